/* A strict stand-in for libcuda.so.1, built against NVIDIA's cuda.h.
 *
 * It enforces contexts, devices and launch limits. Streams are lazy: work runs only when something waits for
 * it, so a missing dependency gives a wrong result every time. A kernel runs as the g++ build of its source,
 * from $STANDIN_KERNELS/<lowered name>.so (see shim.h).
 *
 * STANDIN_GPUS="80,90" lists the devices, STANDIN_VERSION is the CUDA version, STANDIN_INIT is a status for
 * cuInit to fail with, and STANDIN_NOOP makes launches return at once, for timing. */
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernel.h"

enum { MAX_GPUS = 4, DEFAULT_SHARED = 48 << 10, MULTIPROCESSORS = 4 };

struct work { CUkernel kernel; struct launch launch; CUstream awaited; size_t until; void *to, *from; size_t size; };
struct CUgraph_st { struct work *work; size_t count; };
struct CUstream_st { CUcontext context; struct CUgraph_st queue, *capture; size_t done; int spoiled, per_thread, green; };
struct CUctx_st { int device, references; CUresult fault; struct CUstream_st legacy; int green; };
struct CUevent_st { CUcontext context; CUstream stream; size_t until; int captured; };
struct CUlib_st {
  char *image; size_t size; int arch, ptx, release; char suffix; /* as in sm_90a */
  CUkernel kernels; void *builds[MAX_GPUS][64]; char *build_paths[MAX_GPUS][64]; int unloaded;
};
struct CUkern_st {
  CUlibrary library; CUkernel next; char *name; const struct entry *entry[MAX_GPUS];
  int max_threads, loaded[MAX_GPUS], static_shared, dynamic_shared[MAX_GPUS], large_clusters[MAX_GPUS];
};
enum { PINNED = -1, MANAGED = -2 };
struct block { char *start; size_t size; int device; /* or one of the above */ struct block *next; int has_room; };

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int gpus, arch[MAX_GPUS], owner, noop;
static struct CUctx_st primary[MAX_GPUS], green[MAX_GPUS];
static struct block *blocks;
static CUstream streams[4096];
static int stream_count, captures; /* captures in progress */
static __thread CUstream per_thread[MAX_GPUS];
static __thread CUcontext stack[64];
static __thread int depth;
int standin_loads, standin_events; /* libraries loaded, and events alive */
int standin_unloads, standin_priority, standin_dependent; /* the last two are of the latest launch */
int standin_eager;                 /* if set, each launch has run when it returns */
int standin_signal;                /* if set, it arrives during each launch */

static void unlock(int *unused) { pthread_mutex_unlock(&lock); }
#define NEED(condition, error) if (!(condition)) return CUDA_ERROR_##error
#define TRY(call) do { CUresult status = (call); if (status) return status; } while (0)
#define READY NEED(noop || owner == getpid(), NOT_INITIALIZED); \
  __attribute__((cleanup(unlock))) int held = pthread_mutex_lock(&lock)
#define CURRENT (depth ? stack[depth - 1] : NULL)
#define IN_CONTEXT READY; NEED(CURRENT, INVALID_CONTEXT); NEED(CURRENT->references, CONTEXT_IS_DESTROYED)
#define ON(device) READY; NEED(device >= 0 && device < gpus, INVALID_DEVICE)
#define GIVE(out, value) return *(out) = (value), CUDA_SUCCESS
#define NEW(pointer) calloc(1, sizeof *(pointer))

static int version(void) { return atoi(getenv("STANDIN_VERSION") ?: "13090"); }
static int most_shared(int device) { return arch[device] >= 90 ? 232448 : 166912; }

/* Devices and contexts */

CUresult cuInit(unsigned flags) {
  NEED(!flags, INVALID_VALUE);
  if (getenv("STANDIN_INIT")) return atoi(getenv("STANDIN_INIT"));
  if (owner) return owner == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
  int count = sscanf(getenv("STANDIN_GPUS") ?: "90", "%d,%d,%d,%d", arch, arch + 1, arch + 2, arch + 3);
  NEED(count > 0, NO_DEVICE);
  for (gpus = 0; gpus < count; gpus++) primary[gpus] = (struct CUctx_st){gpus, .legacy = {primary + gpus}};
  noop = !!getenv("STANDIN_NOOP");
  GIVE(&owner, getpid());
}
CUresult cuDriverGetVersion(int *out) { GIVE(out, version()); }
CUresult cuDeviceGetCount(int *out) { READY; GIVE(out, gpus); }
CUresult cuDeviceGet(CUdevice *out, int device) { ON(device); GIVE(out, device); }
CUresult cuDeviceGetName(char *out, int size, CUdevice device) {
  ON(device);
  snprintf(out, size, "Stand-in %d", arch[device]);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int *out, CUdevice_attribute which, CUdevice device) {
  ON(device);
#define IS(name, value) if (which == CU_DEVICE_ATTRIBUTE_##name) GIVE(out, value)
  IS(COMPUTE_CAPABILITY_MAJOR, arch[device] / 10); IS(COMPUTE_CAPABILITY_MINOR, arch[device] % 10);
  IS(MAX_GRID_DIM_X, INT_MAX); IS(MAX_GRID_DIM_Y, 65535); IS(MAX_GRID_DIM_Z, 65535);
  IS(MAX_BLOCK_DIM_X, 1024); IS(MAX_BLOCK_DIM_Y, 1024); IS(MAX_BLOCK_DIM_Z, 64);
  IS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, most_shared(device)); IS(MULTIPROCESSOR_COUNT, MULTIPROCESSORS);
  IS(CLUSTER_LAUNCH, arch[device] >= 90); IS(COOPERATIVE_LAUNCH, 1);
  return CUDA_ERROR_INVALID_VALUE;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device) {
  ON(device);
  primary[device].references++;
  GIVE(out, primary + device);
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  ON(device);
  NEED(primary[device].references, INVALID_CONTEXT);
  primary[device].references--;
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  ON(device);
  *flags = 0;
  GIVE(active, primary[device].references > 0);
}
CUresult cuCtxGetCurrent(CUcontext *out) { if (noop) GIVE(out, CURRENT); READY; GIVE(out, CURRENT); }
CUresult cuCtxGetDevice(CUdevice *out) {
  if (noop) { NEED(depth, INVALID_CONTEXT); GIVE(out, CURRENT->device); }
  IN_CONTEXT;
  GIVE(out, CURRENT->device);
}
CUresult cuCtxPushCurrent(CUcontext context) {
  READY;
  int known = (context >= primary && context < primary + gpus) || (context >= green && context < green + gpus);
  NEED(known && depth < 64, INVALID_CONTEXT);
  GIVE(stack + depth++, context);
}
CUresult cuCtxPopCurrent(CUcontext *out) { READY; NEED(depth, INVALID_CONTEXT); GIVE(out, stack[--depth]); }
CUresult cuCtxSetCurrent(CUcontext context) {
  READY;
  depth -= depth > 0;
  return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

/* A green context is a share of a device. Each device has one, whatever resources are asked for. */
CUresult cuGreenCtxCreate(CUgreenCtx *out, CUdevResourceDesc resources, CUdevice device, unsigned flags) {
  ON(device); NEED(version() >= 12040, NOT_SUPPORTED);
  if (!green[device].green) green[device] = (struct CUctx_st){device, 1, .legacy = {green + device}, .green = 1};
  GIVE(out, (CUgreenCtx)(green + device));
}
CUresult cuCtxFromGreenCtx(CUcontext *out, CUgreenCtx context) {
  READY; NEED(context, INVALID_CONTEXT);
  GIVE(out, (CUcontext)context);
}

/* Memory */

static struct block *block_at(const void *address) {
  struct block *at = blocks;
  while (at && ((char *)address < at->start || (char *)address >= at->start + at->size + at->has_room)) at = at->next;
  return at;
}
static CUresult allocate(void *out, size_t size, int device) {
  NEED(size, INVALID_VALUE);
  struct block *made = NEW(made);
  *made = (struct block){memset(aligned_alloc(256, (size | 255) + 1), 0xAB, size), size, device, blocks, 1};
  GIVE((void **)out, (blocks = made)->start);
}
CUresult cuMemAlloc(CUdeviceptr *out, size_t size) { IN_CONTEXT; return allocate(out, size, CURRENT->device); }
CUresult cuMemAllocHost(void **out, size_t size) { IN_CONTEXT; return allocate(out, size, PINNED); }
CUresult cuMemAllocManaged(CUdeviceptr *out, size_t size, unsigned flags) {
  IN_CONTEXT;
  return allocate(out, size, MANAGED);
}
CUresult cuMemFree(CUdeviceptr address) {
  IN_CONTEXT;
  struct block *found = block_at((void *)address);
  NEED(found && found->start == (char *)address, INVALID_VALUE);
  *found = (struct block){.start = (char *)-1, .next = found->next};
  return CUDA_SUCCESS;
}
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **out, CUdeviceptr address) {
  NEED(noop || owner == getpid(), NOT_INITIALIZED); /* the system call would be timed as the caller's cost */
  struct block *found = block_at((void *)address);
  for (unsigned i = 0; i < count; i++) {
    int *value = out[i];
    if (which[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
      *value = !found ? 0 : found->device == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    else if (which[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
      *value = !found ? CU_DEVICE_INVALID : found->device < 0 ? 0 : found->device;
    else if (which[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED) *(char *)value = found && found->device == MANAGED;
    else if (which[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) *(CUdeviceptr *)value = found ? address : 0;
    else return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

/* Streams, events and graphs */

static CUstream new_stream(CUcontext context) {
  CUstream made = streams[stream_count++] = NEW(made);
  made->context = context;
  return made;
}
static CUresult resolve(CUstream *stream) {
  if (*stream == CU_STREAM_PER_THREAD) {
    IN_CONTEXT; NEED(!CURRENT->green, INVALID_HANDLE);
    CUstream *own = per_thread + CURRENT->device;
    if (!*own) (*own = new_stream(CURRENT))->per_thread = 1;
    GIVE(stream, *own);
  }
  if (!*stream || *stream == CU_STREAM_LEGACY) { IN_CONTEXT; GIVE(stream, &CURRENT->legacy); }
  for (int i = 0; i < stream_count; i++) if (streams[i] == *stream) return CUDA_SUCCESS;
  return CUDA_ERROR_INVALID_HANDLE;
}
static CUresult append(CUstream stream, struct work work) {
  CUgraph to = stream->capture ?: &stream->queue;
  to->work = realloc(to->work, (to->count + 1) * sizeof work);
  GIVE(to->work + to->count++, work);
}
/* The legacy stream and the per-thread streams wait for each other. Two per-thread streams do not. */
static CUresult enqueue(CUstream stream, struct work work) {
  CUstream legacy = &stream->context->legacy;
  if (stream->per_thread && !stream->capture)
    append(stream, (struct work){.awaited = legacy, .until = legacy->queue.count});
  for (int i = 0; stream == legacy && i < stream_count; i++) {
    CUstream other = streams[i];
    if (!other->per_thread || other->context != stream->context) continue;
    NEED(!(other->spoiled |= !!other->capture), STREAM_CAPTURE_IMPLICIT);
    append(stream, (struct work){.awaited = other, .until = other->queue.count});
  }
  return append(stream, work);
}
static CUresult drain(CUstream stream, size_t until) {
  CUcontext context = stream->context;
  while (stream->done < until) {
    struct work work = stream->queue.work[stream->done++];
    if (work.awaited) { drain(work.awaited, work.until); continue; }
    if (work.size) { memmove(work.to, work.from, work.size); continue; }
    if (work.kernel->library->unloaded) abort(); /* its code was freed while it was queued */
    const struct entry *entry = work.kernel->entry[context->device];
    for (int i = 0; i < entry->count; i++) {
      struct block *target = entry->pointers[i] ? block_at(*(void **)work.launch.arguments[i]) : NULL;
      if (target && target->device >= 0 && target->device != context->device)
        context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    if (!context->fault) entry->run(&work.launch);
  }
  return context->fault;
}
CUresult cuStreamCreate(CUstream *out, unsigned flags) {
  IN_CONTEXT;
  NEED(flags == CU_STREAM_NON_BLOCKING, NOT_SUPPORTED);
  GIVE(out, new_stream(CURRENT));
}
CUresult cuGreenCtxStreamCreate(CUstream *out, CUgreenCtx context, unsigned flags, int priority) {
  READY; NEED(flags == CU_STREAM_NON_BLOCKING, INVALID_VALUE);
  (*out = new_stream((CUcontext)context))->green = 1;
  return CUDA_SUCCESS;
}
CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx *out) {
  READY; TRY(resolve(&stream));
  GIVE(out, stream->context->green ? (CUgreenCtx)stream->context : NULL);
}
CUresult cuStreamGetCtx(CUstream stream, CUcontext *out) {
  READY; TRY(resolve(&stream));
  NEED(!stream->green || version() >= 13000, NOT_SUPPORTED);
  GIVE(out, stream->context);
}
CUresult cuStreamSynchronize(CUstream stream) {
  READY; TRY(resolve(&stream));
  NEED(!(stream->spoiled = !!stream->capture), STREAM_CAPTURE_UNSUPPORTED);
  return drain(stream, stream->queue.count);
}
CUresult cuCtxSynchronize(void) {
  IN_CONTEXT;
  for (int i = 0; i < stream_count; i++) if (streams[i]->context == CURRENT) TRY(cuStreamSynchronize(streams[i]));
  return cuStreamSynchronize(NULL);
}
static CUresult copy(void *to, const void *from, size_t size, CUdeviceptr address) {
  IN_CONTEXT; TRY(cuStreamSynchronize(NULL));
  struct block *found = block_at((void *)address);
  NEED(found && (char *)address + size <= found->start + found->size, INVALID_VALUE);
  memcpy(to, from, size);
  return CUDA_SUCCESS;
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) { return copy((void *)to, from, size, to); }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { return copy(to, (void *)from, size, from); }
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  IN_CONTEXT; TRY(resolve(&stream));
  for (int i = 0; i < 2; i++) { /* an address in no block is the host's */
    char *address = (char *)(i ? to : from);
    struct block *found = block_at(address);
    NEED(address && (!found || address + size <= found->start + found->size), INVALID_VALUE);
  }
  return size ? enqueue(stream, (struct work){.to = (void *)to, .from = (void *)from, .size = size}) : CUDA_SUCCESS;
}
CUresult cuEventCreate(CUevent *out, unsigned flags) {
  IN_CONTEXT;
  (*out = NEW(*out))->context = CURRENT;
  GIVE(&standin_events, standin_events + 1);
}
CUresult cuEventDestroy(CUevent event) { READY; free(event); GIVE(&standin_events, standin_events - 1); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  READY; TRY(resolve(&stream));
  NEED(event->context == stream->context, INVALID_HANDLE);
  GIVE(event, ((struct CUevent_st){event->context, stream, stream->queue.count, !!stream->capture}));
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  READY; TRY(resolve(&stream));
  if (event->captured && stream == &stream->context->legacy) { /* which no capture can take in */
    event->stream->spoiled = 1;
    return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  }
  NEED(!(stream->spoiled |= stream->capture && !event->captured), STREAM_CAPTURE_ISOLATION);
  return enqueue(stream, (struct work){.awaited = event->stream, .until = event->until});
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *out) {
  READY; TRY(resolve(&stream));
  GIVE(out, stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  READY; TRY(resolve(&stream));
  NEED(stream != &stream->context->legacy && !stream->capture, STREAM_CAPTURE_UNSUPPORTED);
  captures++, stream->spoiled = 0;
  GIVE(&stream->capture, NEW(stream->capture));
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph *out) {
  READY; TRY(resolve(&stream));
  captures -= !!stream->capture;
  *out = stream->capture, stream->capture = NULL;
  return stream->spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph graph, unsigned long long flags) {
  GIVE(out, (CUgraphExec)graph);
}
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  READY; TRY(resolve(&stream));
  for (size_t i = 0; i < ((CUgraph)graph)->count; i++) enqueue(stream, ((CUgraph)graph)->work[i]);
  return CUDA_SUCCESS;
}

#include "launch.inc"

/* Entry points */

CUresult cuGetErrorName(CUresult error, const char **out) {
#define NAME(name) if (error == CUDA_ERROR_##name) GIVE(out, "CUDA_ERROR_" #name)
  NAME(INVALID_VALUE); NAME(NOT_INITIALIZED); NAME(NO_DEVICE); NAME(INVALID_DEVICE); NAME(INVALID_IMAGE);
  NAME(INVALID_CONTEXT); NAME(NO_BINARY_FOR_GPU); NAME(INVALID_PTX); NAME(UNSUPPORTED_PTX_VERSION);
  NAME(INVALID_HANDLE); NAME(NOT_FOUND); NAME(ILLEGAL_ADDRESS); NAME(COOPERATIVE_LAUNCH_TOO_LARGE);
  NAME(NOT_SUPPORTED); NAME(INVALID_CLUSTER_SIZE); NAME(STREAM_CAPTURE_ISOLATION);
  NAME(STREAM_CAPTURE_IMPLICIT); NAME(CONTEXT_IS_DESTROYED); NAME(STREAM_CAPTURE_UNSUPPORTED);
  NAME(SYSTEM_NOT_READY); NAME(SYSTEM_DRIVER_MISMATCH); NAME(COMPAT_NOT_SUPPORTED_ON_DEVICE);
  *out = NULL;
  return CUDA_ERROR_INVALID_VALUE;
}
CUresult cuGetErrorString(CUresult error, const char **out) { return cuGetErrorName(error, out); }
CUresult cuGetExportTable(const void **out, const CUuuid *id) { return CUDA_ERROR_NOT_FOUND; }

static CUresult unsupported(void) { return CUDA_ERROR_NOT_SUPPORTED; }

/* Only the forms in CUDA 12.0 work, and green contexts. The rest must still resolve, or cuda.core
 * refuses the driver. */
CUresult cuGetProcAddress(const char *name, void **out, int wanted, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *found) {
  Dl_info self;
  dladdr(&gpus, &self);
  void *library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  char newer[128];
  snprintf(newer, sizeof newer, "%s_v2", name);
  *out = wanted > 12000 && !strstr(name, "Green") ? NULL : dlsym(library, newer) ?: dlsym(library, name);
  if (found) *found = CU_GET_PROC_ADDRESS_SUCCESS;
  GIVE(out, *out ?: (void *)unsupported);
}
