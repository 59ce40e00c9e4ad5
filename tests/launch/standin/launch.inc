/* The part of driver.c that loads and launches kernels. */

static Elf64_Shdr *section(CUlibrary library, const char *prefix, const char *name) {
  Elf64_Ehdr *head = (void *)library->image;
  Elf64_Shdr *all = (void *)(library->image + head->e_shoff);
  for (int i = 0; i < head->e_shnum; i++) {
    const char *has = library->image + all[head->e_shstrndx].sh_offset + all[i].sh_name;
    if (!strncmp(has, prefix, strlen(prefix)) && !strcmp(has + strlen(prefix), name)) return all + i;
  }
  return NULL;
}

CUresult cuLibraryLoadData(CUlibrary *out, const void *code, CUjit_option *jit, void **jit_values,
                           unsigned jit_count, CUlibraryOption *options, void **values, unsigned count) {
  READY;
  CUlibrary library = NEW(library);
  const Elf64_Ehdr *head = code;
  if (!memcmp(code, ELFMAG, SELFMAG)) {
    size_t sections = head->e_shoff + head->e_shnum * sizeof(Elf64_Shdr);
    size_t segments = head->e_phoff + head->e_phnum * sizeof(Elf64_Phdr);
    library->size = sections > segments ? sections : segments;
    library->arch = head->e_flags >> (head->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 255;
  } else {
    const char *target = strstr(code, ".target sm_"), *release = strstr(code, "release ");
    int major, minor;
    NEED(target && release && sscanf(release, "release %d.%d", &major, &minor) == 2, INVALID_IMAGE);
    NEED(major * 1000 + minor * 10 <= version(), UNSUPPORTED_PTX_VERSION);
    *library = (struct CUlib_st){.size = strlen(code) + 1, .arch = atoi(target + 11), .ptx = 1};
  }
  library->image = memcpy(malloc(library->size), code, library->size);
  standin_loads++;
  GIVE(out, library);
}

CUresult cuLibraryGetKernel(CUkernel *out, CUlibrary library, const char *name) {
  READY;
  for (*out = library->kernels; *out; *out = (*out)->next) if (!strcmp((*out)->name, name)) return CUDA_SUCCESS;
  NEED(library->ptx ? !!strstr(library->image, name) : !!section(library, ".text.", name), NOT_FOUND);
  CUkernel kernel = NEW(kernel);
  *kernel = (struct CUkern_st){library, library->kernels, strdup(name)};
  if (!noop) {
    char link[PATH_MAX], path[PATH_MAX], symbol[PATH_MAX];
    snprintf(link, sizeof link, "%s/%s.so", getenv("STANDIN_KERNELS"), name);
    snprintf(symbol, sizeof symbol, "entry_%s", name);
    void *built = realpath(link, path) ? dlopen(path, RTLD_NOW) : NULL;
    NEED(built && (kernel->entry = dlsym(built, symbol)), NOT_SUPPORTED);
  }
  Elf64_Shdr *shared = library->ptx ? NULL : section(library, ".nv.shared.", name);
  /* From sm_90 the section includes 1 KiB that the system reserves. */
  if (shared) kernel->static_shared = shared->sh_size - (library->arch >= 90 && shared->sh_size >= 1024) * 1024;
  for (int i = 0; i < gpus; i++) kernel->dynamic_shared[i] = DEFAULT_SHARED - kernel->static_shared;
  GIVE(out, library->kernels = kernel);
}

static CUresult runs_on(CUkernel kernel, int device) {
  int made = kernel->library->arch;
  if (kernel->library->ptx) return made <= arch[device] ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
  NEED(made / 10 == arch[device] / 10 && made <= arch[device], NO_BINARY_FOR_GPU);
  return CUDA_SUCCESS;
}
CUresult cuKernelGetFunction(CUfunction *out, CUkernel kernel) {
  IN_CONTEXT; NEED(!runs_on(kernel, CURRENT->device), NOT_FOUND); /* the only such error that it documents */
  GIVE(out, (CUfunction)kernel);
}
CUresult cuKernelGetAttribute(int *out, CUfunction_attribute which, CUkernel kernel, CUdevice device) {
  ON(device); TRY(runs_on(kernel, device));
  if (which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) GIVE(out, 1024);
  if (which == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) GIVE(out, kernel->static_shared);
  if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) GIVE(out, kernel->dynamic_shared[device]);
  return CUDA_ERROR_INVALID_VALUE;
}
CUresult cuKernelSetAttribute(CUfunction_attribute which, int value, CUkernel kernel, CUdevice device) {
  ON(device); TRY(runs_on(kernel, device));
  if (which == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) GIVE(kernel->large_clusters + device, value);
  NEED(which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, INVALID_VALUE);
  NEED(value >= 0 && value + kernel->static_shared <= most_shared(device), INVALID_VALUE);
  GIVE(kernel->dynamic_shared + device, value);
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *out, CUfunction function, int threads, size_t shared) {
  IN_CONTEXT;
  GIVE(out, threads < 64 ? 32 : 2048 / threads);
}

static CUresult check_shape(const CUlaunchConfig *config, CUkernel kernel, int device, struct launch *launch) {
  unsigned *grid = launch->grid, *block = launch->block;
  for (int i = 0; i < 3; i++) {
    NEED(grid[i] && grid[i] <= (i ? 65535 : INT_MAX), INVALID_VALUE);
    NEED(block[i] && block[i] <= (i < 2 ? 1024 : 64), INVALID_VALUE);
  }
  int threads = block[0] * block[1] * block[2];
  NEED(threads <= 1024 && config->sharedMemBytes <= (unsigned)kernel->dynamic_shared[device], INVALID_VALUE);
  for (unsigned i = 0; i < config->numAttrs; i++) {
    CUlaunchAttribute given = config->attrs[i];
    if (given.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      double most = MULTIPROCESSORS * (threads < 64 ? 32 : 2048 / threads);
      NEED(!given.value.cooperative || 1.0 * grid[0] * grid[1] * grid[2] <= most, COOPERATIVE_LAUNCH_TOO_LARGE);
      continue;
    }
    NEED(given.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, INVALID_VALUE);
    NEED(arch[device] >= 90, NOT_SUPPORTED);
    unsigned *size = memcpy(launch->cluster, &given.value.clusterDim, sizeof launch->cluster);
    for (int axis = 0; axis < 3; axis++) NEED(size[axis] && grid[axis] % size[axis] == 0, INVALID_CLUSTER_SIZE);
    NEED(size[0] * size[1] * size[2] <= (kernel->large_clusters[device] ? 16 : 8), INVALID_CLUSTER_SIZE);
  }
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) {
  if (noop) return CUDA_SUCCESS;
  sched_yield(); /* so that a thread which shares its arguments' memory gets the chance to overwrite them */
  READY;
  CUstream stream = config->hStream;
  CUkernel kernel = (CUkernel)function;
  TRY(resolve(&stream)); NEED(stream->context->references, CONTEXT_IS_DESTROYED); TRY(stream->context->fault);
  struct launch launch = {{config->gridDimX, config->gridDimY, config->gridDimZ},
                          {config->blockDimX, config->blockDimY, config->blockDimZ}, {1, 1, 1}};
  int device = stream->context->device;
  CUresult refusal = runs_on(kernel, device) ?: check_shape(config, kernel, device, &launch);
  stream->spoiled |= refusal && stream->capture;
  TRY(refusal);
  const struct entry *entry = kernel->entry;
  NEED(!extra && (arguments || !entry->count), INVALID_VALUE);
  launch.arguments = calloc(entry->count, sizeof(void *));
  for (int i = 0; i < entry->count; i++)
    launch.arguments[i] = memcpy(aligned_alloc(64, (entry->sizes[i] | 63) + 1), arguments[i], entry->sizes[i]);
  if (standin_signal) raise(standin_signal);
  return enqueue(stream, (struct work){kernel, launch});
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **arguments, void **extra) {
  return cuLaunchKernelEx(&(CUlaunchConfig){gx, gy, gz, bx, by, bz, shared, stream}, function, arguments, extra);
}
