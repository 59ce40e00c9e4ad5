// For a source that calls pow(float, int), which gives a float in NVRTC and a double everywhere else. The name
// is pointed at a set of functions without that one. Nothing else may be read first, not even libcu++.
__device__ inline float __cudasnap_pow(float __a, float __b) { return pow(__a, __b); }
__device__ inline double __cudasnap_pow(double __a, double __b) { return pow(__a, __b); }
#define pow __cudasnap_pow

#include "common.h"
