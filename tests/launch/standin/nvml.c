/* A stand-in for libnvidia-ml.so.1.
 *
 * STANDIN_NVML="80,90m,75x" lists the GPUs in bus order. "m" marks one with a MIG instance in its second slot,
 * and "x" one that this process may not open. GPU n has the UUID GPU-nnnn-a, and its instance MIG-nnnn-b. */
#include <stdio.h>
#include <stdlib.h>

enum { SUCCESS, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND = 6, DRIVER_NOT_LOADED = 9 };
struct device { int index, arch; char mark, is_instance; };
static struct device gpus[8], instances[8];
static unsigned count;
int standin_sessions; /* initialisations that have not been shut down */

#define NEED(condition, error) if (!(condition)) return error
#define GIVE(out, value) return *(out) = (value), SUCCESS

int nvmlInit_v2(void) {
  char *at = getenv("STANDIN_NVML");
  NEED(at, DRIVER_NOT_LOADED);
  for (count = 0; *at; count++) {
    gpus[count] = (struct device){count, strtol(at, &at, 10)};
    if (*at && *at != ',') gpus[count].mark = *at++;
    at += *at == ',';
    instances[count] = (struct device){count, .is_instance = 1};
  }
  GIVE(&standin_sessions, standin_sessions + 1);
}
int nvmlShutdown(void) { NEED(standin_sessions, UNINITIALIZED); GIVE(&standin_sessions, standin_sessions - 1); }
int nvmlDeviceGetCount_v2(unsigned *out) { NEED(standin_sessions, UNINITIALIZED); GIVE(out, count); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct device **out) {
  NEED(index < count, INVALID_ARGUMENT); NEED(gpus[index].mark != 'x', NO_PERMISSION);
  GIVE(out, gpus + index);
}
int nvmlDeviceGetCudaComputeCapability(struct device *device, int *major, int *minor) {
  NEED(!device->is_instance, INVALID_ARGUMENT);
  *major = device->arch / 10;
  GIVE(minor, device->arch % 10);
}
int nvmlDeviceGetUUID(struct device *device, char *out, unsigned size) {
  snprintf(out, size, device->is_instance ? "MIG-%04d-b" : "GPU-%04d-a", 1111 * device->index);
  return SUCCESS;
}
int nvmlDeviceGetMaxMigDeviceCount(struct device *device, unsigned *out) {
  NEED(device->mark == 'm', NOT_SUPPORTED);
  GIVE(out, 7);
}
int nvmlDeviceGetMigDeviceHandleByIndex(struct device *device, unsigned slot, struct device **out) {
  NEED(device->mark == 'm', NOT_SUPPORTED); NEED(slot == 1, NOT_FOUND);
  GIVE(out, instances + device->index);
}
