// Lets g++ build a kernel's source. g++ decides the parameter types, which checks the packing independently.
#include "kernel.h"

#define __global__
#define __device__
#define __constant__
#define __managed__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ thread_local
struct dim3 { unsigned x, y, z; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct int3 { int x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim, clusterDim;
thread_local unsigned char dynamic[256 << 10];
inline dim3 __clusterDim() { return clusterDim; }
inline long long clock64() { static long long now; return now += 1 << 24; }
template <class T> T atomicAdd(T* at, T value) { T old = *at; *at += value; return old; }

template <class T> constexpr int standin_pointer = 0;
template <class T> constexpr int standin_pointer<T*> = 1;
template <auto kernel> struct standin;
template <class... T, void (*kernel)(T...)> struct standin<kernel> {
  template <int... i> static void call(void** arguments) { kernel(*static_cast<T*>(arguments[i])...); }
  static dim3 at(unsigned n, dim3 size) { return {n % size.x, n / size.x % size.y, n / size.x / size.y}; }
  static void run(const launch* given) {
    gridDim = {given->grid[0], given->grid[1], given->grid[2]};
    blockDim = {given->block[0], given->block[1], given->block[2]};
    clusterDim = {given->cluster[0], given->cluster[1], given->cluster[2]};
    for (unsigned block = 0; block < gridDim.x * gridDim.y * gridDim.z; block++)
      // Thread 0 goes last, so that it sees what the others left in shared memory.
      for (unsigned thread = blockDim.x * blockDim.y * blockDim.z; thread--;) {
        blockIdx = at(block, gridDim), threadIdx = at(thread, blockDim);
        call<__integer_pack(int(sizeof...(T)))...>(given->arguments);
      }
  }
  static constexpr int sizes[] = {sizeof(T)..., 0}, pointers[] = {standin_pointer<T>..., 0};
  static constexpr entry value = {run, sizeof...(T), sizes, pointers};
};
