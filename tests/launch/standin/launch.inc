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

static void read_target(CUlibrary library, const char *marker) {
  char *found = memmem(library->image, library->size, marker, strlen(marker));
  if (!found) return;
  library->arch = strtol(found + strlen(marker), &found, 10);
  if (*found == 'a' || *found == 'f') library->suffix = *found;
}
static CUresult read_image(CUlibrary library, const void *code) {
  const Elf64_Ehdr *head = code;
  library->ptx = !!memcmp(code, ELFMAG, SELFMAG);
  if (library->ptx) {
    library->size = strlen(code) + 1;
  } else {
    size_t sections = head->e_shoff + head->e_shnum * sizeof(Elf64_Shdr);
    size_t segments = head->e_phoff + head->e_phnum * sizeof(Elf64_Phdr);
    library->size = sections > segments ? sections : segments;
  }
  library->image = memcpy(malloc(library->size), code, library->size);
  if (!library->ptx && head->e_ident[EI_ABIVERSION] < 8) { /* later cubins spell these out, as PTX does */
    library->arch = head->e_flags & 255, library->suffix = head->e_flags & 0x800 ? 'a' : 0;
    library->release = head->e_version / 10 * 1000 + head->e_version % 10 * 10;
  }
  read_target(library, library->ptx ? ".target sm_" : "-arch sm_");
  int major, minor;
  const char *release = memmem(library->image, library->size, "release ", 8);
  if (release && sscanf(release, "release %d.%d", &major, &minor) == 2) library->release = major * 1000 + minor * 10;
  NEED(library->arch && library->release, INVALID_IMAGE);
  if (library->ptx) return library->release <= version() ? CUDA_SUCCESS : CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  NEED(library->release / 1000 <= version() / 1000 && head->e_type == ET_EXEC, INVALID_IMAGE);
  return CUDA_SUCCESS;
}

/* The stand-in has no PTX compiler. The one instruction that it refuses is called "nonsense". */
static int has_bad_ptx(CUlibrary library) { return library->ptx && strstr(library->image, "nonsense"); }

static CUresult runs_on(CUlibrary library, int device) {
  int made = library->arch, has = arch[device];
  int same_major = made / 10 == has / 10, same_family = same_major && (made == 101) == (has == 101);
  int fits = library->suffix == 'a'   ? made == has
             : library->suffix == 'f' ? made <= has && same_family
                                      : made <= has && (same_major || library->ptx);
  if (library->ptx) return fits && !has_bad_ptx(library) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
  return fits ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

/* Before 12.3, loading code into a context is forbidden during a capture, and spoils it. */
static CUresult may_load(void) {
  if (!captures || version() >= 12030) return CUDA_SUCCESS;
  for (int i = 0; i < stream_count; i++) streams[i]->spoiled |= !!streams[i]->capture;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult cuLibraryLoadData(CUlibrary *out, const void *code, CUjit_option *jit, void **jit_values,
                           unsigned jit_count, CUlibraryOption *options, void **values, unsigned count) {
  READY;
  CUlibrary library = NEW(library);
  TRY(read_image(library, code));
  standin_loads++;
  GIVE(out, library);
}

CUresult cuModuleLoadDataEx(CUmodule *out, const void *code, unsigned count, CUjit_option *jit, void **values) {
  IN_CONTEXT; TRY(may_load());
  CUlibrary library = NEW(library);
  TRY(read_image(library, code));
  char *log = NULL;
  size_t log_size = 0;
  for (unsigned i = 0; i < count; i++) {
    if (jit[i] == CU_JIT_ERROR_LOG_BUFFER) log = values[i];
    if (jit[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) log_size = (unsigned)(size_t)values[i];
  }
  if (has_bad_ptx(library)) snprintf(log, log_size, "ptxas: unknown instruction 'nonsense'\nptxas: aborted");
  TRY(runs_on(library, CURRENT->device));
  GIVE(out, (CUmodule)library);
}
CUresult cuModuleUnload(CUmodule module) { IN_CONTEXT; free(module); return CUDA_SUCCESS; }

CUresult cuLibraryUnload(CUlibrary library) {
  READY;
  if (library->unloaded++) abort();
  GIVE(&standin_unloads, standin_unloads + 1);
}

/* Each library opens its own copy of a g++ build for each device, so that it has its own variables there. */
static void *open_build(CUlibrary library, const char *symbol, int device) {
  char link[PATH_MAX], path[PATH_MAX], copy[PATH_MAX + 64], block[4096];
  if (library->unloaded) abort();
  snprintf(link, sizeof link, "%s/%s.so", getenv("STANDIN_KERNELS"), symbol);
  if (!realpath(link, path)) return NULL;
  int at = 0;
  while (library->builds[device][at] && strcmp(library->build_paths[device][at], path)) at++;
  if (library->builds[device][at]) return library->builds[device][at];
  snprintf(copy, sizeof copy, "%s.%d.%p.%d", path, getpid(), (void *)library, device);
  FILE *from = fopen(path, "rb"), *to = fopen(copy, "wb");
  for (size_t size; (size = fread(block, 1, sizeof block, from));) fwrite(block, 1, size, to);
  fclose(from), fclose(to);
  library->build_paths[device][at] = strdup(path);
  return library->builds[device][at] = dlopen(copy, RTLD_NOW);
}
static const void *find_built(CUlibrary library, const char *prefix, const char *symbol, int device) {
  char name[PATH_MAX];
  snprintf(name, sizeof name, "%s%s", prefix, symbol);
  void *built = open_build(library, symbol, device);
  return built ? dlsym(built, name) : NULL;
}

static int has_symbol(CUlibrary library, const char *name) {
  return memmem(library->image, library->size, name, strlen(name) + !library->ptx) != NULL;
}
static CUresult find_variable(CUdeviceptr *out, size_t *size, CUlibrary library, const char *name, int device) {
  NEED(has_symbol(library, name), NOT_FOUND);
  const struct variable *found = find_built(library, "variable_", name, device < 0 ? 0 : device);
  NEED(found && found->is_managed == (device == MANAGED), NOT_FOUND);
  if (!block_at(found->address)) {
    struct block *made = NEW(made);
    *made = (struct block){found->address, found->size, device, blocks};
    blocks = made;
  }
  *size = found->size;
  GIVE(out, (CUdeviceptr)found->address);
}
CUresult cuLibraryGetGlobal(CUdeviceptr *out, size_t *size, CUlibrary library, const char *name) {
  IN_CONTEXT; NEED(!runs_on(library, CURRENT->device), NOT_FOUND);
  return find_variable(out, size, library, name, CURRENT->device);
}
CUresult cuLibraryGetManaged(CUdeviceptr *out, size_t *size, CUlibrary library, const char *name) {
  READY;
  return find_variable(out, size, library, name, MANAGED);
}

/* The limit from __launch_bounds__. In a cubin it is attribute 5 of the kernel's list, whose entries are a
 * format, an id and 16 bits. In format 4, those bits are the size of a value that follows. */
static int launch_bound(CUlibrary library, const char *name) {
  if (library->ptx) {
    char entry[PATH_MAX];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    const char *start = strstr(library->image, entry), *bound = start ? strstr(start, ".maxntid ") : NULL;
    return bound && bound < strchr(start, '{') ? atoi(bound + 9) : 1024;
  }
  Elf64_Shdr *info = section(library, ".nv.info.", name);
  unsigned char *at = (void *)(library->image + info->sh_offset), *end = at + info->sh_size;
  for (; at < end; at += 4 + (at[0] == 4 ? at[2] | at[3] << 8 : 0))
    if (at[1] == 5) return *(int *)(at + 4);
  return 1024;
}

CUresult cuLibraryGetKernel(CUkernel *out, CUlibrary library, const char *name) {
  READY;
  for (*out = library->kernels; *out; *out = (*out)->next) if (!strcmp((*out)->name, name)) return CUDA_SUCCESS;
  NEED(library->ptx ? !!strstr(library->image, name) : !!section(library, ".text.", name), NOT_FOUND);
  CUkernel kernel = NEW(kernel);
  *kernel = (struct CUkern_st){library, library->kernels, strdup(name), .max_threads = launch_bound(library, name)};
  for (int i = 0; i < gpus && !noop; i++) NEED(kernel->entry[i] = find_built(library, "entry_", name, i), NOT_SUPPORTED);
  Elf64_Shdr *shared = library->ptx ? NULL : section(library, ".nv.shared.", name);
  /* From sm_90 the section includes 1 KiB that the system reserves. */
  if (shared) kernel->static_shared = shared->sh_size - (library->arch >= 90 && shared->sh_size >= 1024) * 1024;
  for (int i = 0; i < gpus; i++) kernel->dynamic_shared[i] = DEFAULT_SHARED - kernel->static_shared;
  GIVE(out, library->kernels = kernel);
}

static CUresult load_into(CUkernel kernel, int device) {
  if (kernel->library->unloaded) abort(); /* the real driver would read freed memory */
  if (kernel->loaded[device]) return CUDA_SUCCESS;
  TRY(may_load()); TRY(runs_on(kernel->library, device));
  GIVE(kernel->loaded + device, 1);
}
CUresult cuKernelGetFunction(CUfunction *out, CUkernel kernel) {
  IN_CONTEXT;
  NEED(!runs_on(kernel->library, CURRENT->device), NOT_FOUND); /* the only such error that it documents */
  TRY(load_into(kernel, CURRENT->device));
  GIVE(out, (CUfunction)kernel);
}
CUresult cuKernelGetAttribute(int *out, CUfunction_attribute which, CUkernel kernel, CUdevice device) {
  ON(device); TRY(load_into(kernel, device));
  if (which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) GIVE(out, kernel->max_threads);
  if (which == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) GIVE(out, kernel->static_shared);
  if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) GIVE(out, kernel->dynamic_shared[device]);
  /* These three are the stand-in's own figures, each unlike the others. */
  if (which == CU_FUNC_ATTRIBUTE_NUM_REGS) GIVE(out, 24);
  if (which == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES) GIVE(out, 8);
  if (which == CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES) GIVE(out, 40);
  return CUDA_ERROR_INVALID_VALUE;
}
CUresult cuFuncGetAttribute(int *out, CUfunction_attribute which, CUfunction function) {
  IN_CONTEXT;
  return cuKernelGetAttribute(out, which, (CUkernel)function, CURRENT->device);
}
CUresult cuKernelSetAttribute(CUfunction_attribute which, int value, CUkernel kernel, CUdevice device) {
  ON(device); TRY(load_into(kernel, device));
  if (which == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) GIVE(kernel->large_clusters + device, value);
  NEED(which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, INVALID_VALUE);
  NEED(value >= 0 && value + kernel->static_shared <= most_shared(device), INVALID_VALUE);
  GIVE(kernel->dynamic_shared + device, value);
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *out, CUfunction function, int threads, size_t shared) {
  IN_CONTEXT;
  CUkernel kernel = (CUkernel)function;
  int by_threads = threads < 64 ? 32 : 2048 / threads;
  int by_memory = most_shared(CURRENT->device) / (shared + kernel->static_shared + 1);
  if (shared > kernel->dynamic_shared[CURRENT->device]) GIVE(out, 0);
  GIVE(out, by_memory < by_threads ? by_memory ?: 1 : by_threads);
}
CUresult cuOccupancyMaxPotentialBlockSize(int *grid, int *block, CUfunction function, CUoccupancyB2DSize callback,
                                          size_t shared, int limit) {
  IN_CONTEXT; NEED(!callback && !limit, INVALID_VALUE);
  CUkernel kernel = (CUkernel)function;
  *grid = MULTIPROCESSORS;
  GIVE(block, shared > kernel->dynamic_shared[CURRENT->device] ? 0 : kernel->max_threads);
}

/* The real contents are opaque. These are the address and then a count, for a test's kernel to read back. */
CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
                                const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
                                const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  cuuint64_t words[16] = {(cuuint64_t)address};
  for (int i = 1; i < 16; i++) words[i] = i;
  memcpy(map, words, sizeof words);
  return CUDA_SUCCESS;
}

static CUresult check_shape(const CUlaunchConfig *config, CUkernel kernel, int device, struct launch *launch) {
  unsigned *grid = launch->grid, *block = launch->block;
  for (int i = 0; i < 3; i++) {
    NEED(grid[i] && grid[i] <= (i ? 65535 : INT_MAX), INVALID_VALUE);
    NEED(block[i] && block[i] <= (i < 2 ? 1024 : 64), INVALID_VALUE);
  }
  int threads = block[0] * block[1] * block[2];
  NEED(threads <= kernel->max_threads, INVALID_VALUE);
  NEED(config->sharedMemBytes <= (unsigned)kernel->dynamic_shared[device], INVALID_VALUE);
  standin_priority = standin_dependent = 0;
  for (unsigned i = 0; i < config->numAttrs; i++) {
    CUlaunchAttribute given = config->attrs[i];
    if (given.id == CU_LAUNCH_ATTRIBUTE_PRIORITY) { standin_priority = given.value.priority; continue; }
    if (given.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      NEED(arch[device] >= 90, NOT_SUPPORTED);
      standin_dependent = given.value.programmaticStreamSerializationAllowed;
      continue;
    }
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
  if (noop) return depth || config->hStream > CU_STREAM_PER_THREAD ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
  sched_yield(); /* so that a thread which shares its arguments' memory gets the chance to overwrite them */
  READY;
  CUstream stream = config->hStream;
  CUkernel kernel = (CUkernel)function;
  TRY(resolve(&stream)); NEED(stream->context->references, CONTEXT_IS_DESTROYED); TRY(stream->context->fault);
  struct launch launch = {{config->gridDimX, config->gridDimY, config->gridDimZ},
                          {config->blockDimX, config->blockDimY, config->blockDimZ}, {1, 1, 1}};
  int device = stream->context->device;
  CUresult refusal = load_into(kernel, device) ?: check_shape(config, kernel, device, &launch);
  stream->spoiled |= refusal && stream->capture;
  TRY(refusal);
  const struct entry *entry = kernel->entry[device];
  NEED(!extra && (arguments || !entry->count), INVALID_VALUE);
  launch.arguments = calloc(entry->count, sizeof(void *));
  for (int i = 0; i < entry->count; i++)
    launch.arguments[i] = memcpy(aligned_alloc(64, (entry->sizes[i] | 63) + 1), arguments[i], entry->sizes[i]);
  if (standin_signal) raise(standin_signal);
  TRY(enqueue(stream, (struct work){kernel, launch}));
  return standin_eager ? drain(stream, stream->queue.count) : CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **arguments, void **extra) {
  return cuLaunchKernelEx(&(CUlaunchConfig){gx, gy, gz, bx, by, bz, shared, stream}, function, arguments, extra);
}
