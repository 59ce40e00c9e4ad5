/* A strict stand-in for libamdhip64.so, built against AMD's headers. Its streams, memory and kernels are those
 * of driver.c. On top of them it has HIP's own rules: each thread has a current device, a module and its
 * functions belong to one device, an error stays until it is fetched, and stream 1 is no stream.
 *
 * STANDIN_TARGETS="gfx90a,gfx1100" names the devices that STANDIN_GPUS counts. */
#include "driver.c"
#include <stddef.h>
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

static __thread int current;
static __thread hipError_t last_error;

static hipError_t keep(int status) { return status ? last_error = status : hipSuccess; }
static CUresult enter(void) {
  CUcontext context;
  TRY(cuInit(0));
  if (!primary[current].references) TRY(cuDevicePrimaryCtxRetain(&context, current));
  return cuCtxSetCurrent(primary + current);
}
/* The two vendors give the same numbers to the statuses that are passed through. */
#define FORWARD(call) return keep(enter() ?: (call))
#define REQUIRE(condition, error) if (!(condition)) return keep(hipError##error)
#define STREAM(stream) (stream == (hipStream_t)1 ? (CUstream)-1 : (CUstream)stream)

static void target_of(int device, char *out) {
  char names[MAX_GPUS][32];
  sscanf(getenv("STANDIN_TARGETS"), "%31[^,],%31[^,]", names[0], names[1]);
  strcpy(out, names[device]);
}

hipError_t hipInit(unsigned flags) { FORWARD(cuInit(flags)); }
hipError_t hipGetLastError(void) { hipError_t error = last_error; last_error = hipSuccess; return error; }
const char *hipGetErrorName(hipError_t error) {
#define HIP_NAME(name) if (error == hipError##name) return "hipError" #name
  HIP_NAME(InvalidValue); HIP_NAME(NoDevice); HIP_NAME(NoBinaryForGpu); HIP_NAME(NotFound);
  HIP_NAME(InvalidHandle); HIP_NAME(InvalidConfiguration); HIP_NAME(CooperativeLaunchTooLarge);
  return "hipErrorUnknown";
}
hipError_t hipGetDeviceCount(int *out) { FORWARD(cuDeviceGetCount(out)); }
hipError_t hipGetDevice(int *out) { FORWARD(cuCtxGetDevice(out)); }
hipError_t hipSetDevice(int device) { REQUIRE(device >= 0 && device < gpus, InvalidDevice); current = device; FORWARD(0); }
hipError_t hipDeviceSynchronize(void) { FORWARD(cuCtxSynchronize()); }
hipError_t hipDeviceGetName(char *out, int size, hipDevice_t device) { FORWARD(cuDeviceGetName(out, size, device)); }
hipError_t hipGetDeviceProperties(hipDeviceProp_t *out, int device) {
  _Static_assert(sizeof *out == 1472, "the caller's buffer has this size");
  memset(out, 'x', sizeof *out);
  target_of(device, out->gcnArchName);
  strcat(out->gcnArchName, ":sramecc+:xnack-");
  FORWARD(0);
}
hipError_t hipDeviceGetAttribute(int *out, hipDeviceAttribute_t which, int device) {
#define HAS(name, value) if (which == hipDeviceAttribute##name) return *out = value, hipSuccess
  HAS(MaxGridDimX, INT_MAX); HAS(MaxGridDimY, 65535); HAS(MaxGridDimZ, 65534);
  HAS(MaxBlockDimX, 1024); HAS(MaxBlockDimY, 1023); HAS(MaxBlockDimZ, 64);
  HAS(MaxSharedMemoryPerBlock, 64 << 10); HAS(MultiprocessorCount, MULTIPROCESSORS); HAS(CooperativeLaunch, 1);
  return keep(hipErrorInvalidValue);
}

hipError_t hipMalloc(void **out, size_t size) { FORWARD(cuMemAlloc((CUdeviceptr *)out, size)); }
hipError_t hipMemcpyAsync(void *to, const void *from, size_t size, hipMemcpyKind kind, hipStream_t stream) {
  REQUIRE(kind == hipMemcpyDefault, InvalidValue);
  FORWARD(cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, size, STREAM(stream)));
}
hipError_t hipPointerGetAttributes(hipPointerAttribute_t *out, const void *address) {
  struct block *found = block_at(address);
  REQUIRE(found, InvalidValue);
  *out = (hipPointerAttribute_t){.type = hipMemoryTypeDevice, .device = found->device, .devicePointer = (void *)address};
  return hipSuccess;
}

hipError_t hipStreamCreate(hipStream_t *out) { FORWARD(cuStreamCreate((CUstream *)out, CU_STREAM_NON_BLOCKING)); }
hipError_t hipStreamSynchronize(hipStream_t stream) { FORWARD(cuStreamSynchronize(STREAM(stream))); }
hipError_t hipStreamGetDevice(hipStream_t stream, hipDevice_t *out) {
  CUcontext context;
  FORWARD(cuStreamGetCtx(STREAM(stream), &context) ?: (*out = context->device, 0));
}
hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *out) {
  FORWARD(cuStreamIsCapturing(STREAM(stream), (CUstreamCaptureStatus *)out));
}
hipError_t hipEventCreateWithFlags(hipEvent_t *out, unsigned flags) {
  REQUIRE(flags == hipEventDisableTiming, InvalidValue);
  FORWARD(cuEventCreate((CUevent *)out, 0));
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { FORWARD(cuEventRecord((CUevent)event, STREAM(stream))); }
hipError_t hipEventDestroy(hipEvent_t event) { FORWARD(cuEventDestroy((CUevent)event)); }
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  FORWARD(cuStreamWaitEvent(STREAM(stream), (CUevent)event, flags));
}

struct ihipModule_t { struct CUlib_st library; int device; };
struct ihipModuleSymbol_t { struct CUkern_st kernel; int device; };

hipError_t hipModuleLoadData(hipModule_t *out, const void *image) {
  const Elf64_Ehdr *head = image;
  REQUIRE(!memcmp(image, ELFMAG, SELFMAG) && head->e_machine == 224 /* EM_AMDGPU */, InvalidImage);
  size_t size = head->e_shoff + head->e_shnum * sizeof(Elf64_Shdr);
  char target[64] = "amdhsa--";
  target_of(current, target + strlen(target));
  REQUIRE(memmem(image, size, target, strlen(target)), NoBinaryForGpu);
  **(*out = NEW(*out), out) = (struct ihipModule_t){{memcpy(malloc(size), image, size), size, arch[current]}, current};
  standin_loads++;
  FORWARD(0);
}
hipError_t hipModuleUnload(hipModule_t module) { FORWARD(cuLibraryUnload(&module->library)); }
hipError_t hipModuleGetFunction(hipFunction_t *out, hipModule_t module, const char *name) {
  REQUIRE(has_symbol(&module->library, name), NotFound);
  **(*out = NEW(*out), out) = (struct ihipModuleSymbol_t){{&module->library, .max_threads = 1024}, module->device};
  (*out)->kernel.dynamic_shared[module->device] = 64 << 10;
  REQUIRE((*out)->kernel.entry[module->device] = find_built(&module->library, "entry_", name, module->device), NotFound);
  return hipSuccess;
}
hipError_t hipModuleGetGlobal(hipDeviceptr_t *out, size_t *size, hipModule_t module, const char *name) {
  FORWARD(find_variable((CUdeviceptr *)out, size, &module->library, name, module->device));
}
hipError_t hipFuncGetAttribute(int *out, hipFunction_attribute which, hipFunction_t function) {
#define AS(name) if (which == HIP_FUNC_ATTRIBUTE_##name) \
  FORWARD(cuKernelGetAttribute(out, CU_FUNC_ATTRIBUTE_##name, &function->kernel, function->device))
  AS(MAX_THREADS_PER_BLOCK); AS(SHARED_SIZE_BYTES); AS(CONST_SIZE_BYTES); AS(LOCAL_SIZE_BYTES); AS(NUM_REGS);
  AS(MAX_DYNAMIC_SHARED_SIZE_BYTES);
  return keep(hipErrorInvalidValue);
}
hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *out, hipFunction_t function, int threads, size_t shared) {
  FORWARD(cuOccupancyMaxActiveBlocksPerMultiprocessor(out, (CUfunction)function, threads, shared));
}
hipError_t hipModuleOccupancyMaxPotentialBlockSize(int *grid, int *block, hipFunction_t function, size_t shared, int limit) {
  FORWARD(cuOccupancyMaxPotentialBlockSize(grid, block, (CUfunction)function, NULL, shared, 0));
}

static hipError_t launch(hipFunction_t function, CUlaunchConfig config, void **arguments) {
  CUcontext context;
  if (keep(enter() ?: cuStreamGetCtx(config.hStream, &context))) return last_error;
  REQUIRE(function->device == current && context->device == current, InvalidHandle);
  REQUIRE(1.0 * config.gridDimX * config.blockDimX <= UINT_MAX, InvalidConfiguration);
  FORWARD(cuLaunchKernelEx(&config, (CUfunction)function, arguments, NULL));
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                 unsigned bz, unsigned shared, hipStream_t stream, void **arguments, void **extra) {
  REQUIRE(!extra, InvalidValue);
  return launch(function, (CUlaunchConfig){gx, gy, gz, bx, by, bz, shared, STREAM(stream)}, arguments);
}
hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                            unsigned by, unsigned bz, unsigned shared, hipStream_t stream, void **arguments) {
  CUlaunchAttribute together = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
  return launch(function, (CUlaunchConfig){gx, gy, gz, bx, by, bz, shared, STREAM(stream), &together, 1}, arguments);
}
