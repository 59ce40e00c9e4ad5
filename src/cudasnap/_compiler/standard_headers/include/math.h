// The constants, and the functions that NVRTC lacks. Its own get their overloads in cudasnap/math_overloads.h.
// A GPU has no long double, so those functions are left out.
#pragma once
#include "cudasnap/common.h"
#include "stdlib.h"

#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
#define INFINITY __builtin_bit_cast(float, 0x7f800000U)
#define NAN __builtin_bit_cast(float, 0x7fc00000U)
#define HUGE_VAL __builtin_bit_cast(double, 0x7ff0000000000000ULL)
#else  // a kernel may do these divisions when it runs
#define INFINITY (1.0F / 0.0F)
#define NAN (-(0.0F / 0.0F))
#define HUGE_VAL (1.0 / 0.0)
#endif
#define HUGE_VALF ((float)INFINITY)
#define MAXFLOAT 3.4028234663852886e+38F

#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#ifndef M_PI  // nvcc reads math.h first, so a definition of the user's always wins there
#define M_PI 3.141592653589793
#endif
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

#define M_Ef 2.718281828459045F
#define M_LOG2Ef 1.4426950408889634F
#define M_LOG10Ef 0.4342944819032518F
#define M_LN2f 0.6931471805599453F
#define M_LN10f 2.302585092994046F
#define M_PIf 3.141592653589793F
#define M_PI_2f 1.5707963267948966F
#define M_PI_4f 0.7853981633974483F
#define M_1_PIf 0.3183098861837907F
#define M_2_PIf 0.6366197723675814F
#define M_2_SQRTPIf 1.1283791670955126F
#define M_SQRT2f 1.4142135623730951F
#define M_SQRT1_2f 0.7071067811865476F

#ifdef __LP64__
#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4
#else  // Windows
#define FP_NAN 2
#define FP_INFINITE 1
#define FP_ZERO 0
#define FP_SUBNORMAL (-2)
#define FP_NORMAL (-1)
#endif

typedef float float_t;
typedef double double_t;

namespace std {
using ::double_t;
using ::float_t;
}

#if __cplusplus >= 201103L
extern "C++" {
#define __CUDASNAP_COMPARISON(__f, __result)                                                 \
  template <class __A, class __B, class __R = __cudasnap_real_t<__A, __B>>                   \
  __device__ inline bool __f(__A __left, __B __right) {                                      \
    const __R __a = __left, __b = __right;                                                   \
    return __result;                                                                         \
  }                                                                                          \
  namespace std { using ::__f; }
__CUDASNAP_COMPARISON(isgreater, __a > __b) __CUDASNAP_COMPARISON(isgreaterequal, __a >= __b)
__CUDASNAP_COMPARISON(isless, __a < __b) __CUDASNAP_COMPARISON(islessequal, __a <= __b)
__CUDASNAP_COMPARISON(islessgreater, __a < __b || __a > __b)
__CUDASNAP_COMPARISON(isunordered, __a != __a || __b != __b)
#undef __CUDASNAP_COMPARISON

template <class __A, class __R = __cudasnap_real_t<__A>> __device__ inline int fpclassify(__A __a) {
  const __R __size = __R(__a) < 0 ? -__R(__a) : __R(__a);
  const __R __least_normal = sizeof(__R) == 4 ? 1.1754943508222875e-38 : 2.2250738585072014e-308;
  if (__size != __size) return FP_NAN;
  if (__size == INFINITY) return FP_INFINITE;
  return __size >= __least_normal ? FP_NORMAL : __size == 0 ? FP_ZERO : FP_SUBNORMAL;
}

template <class __A, class = __cudasnap_real_t<__A>>
__device__ inline bool isnormal(__A __a) { return ::fpclassify(__a) == FP_NORMAL; }

namespace std {
using ::fpclassify;
using ::isnormal;
}
}
#endif
