// NVRTC declares each function for float and for double. This adds the constants, the overloads that take
// other numbers, and the names in std. A GPU has no long double, so its functions are left out.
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
// The type in which a function computes with a number. Other types have none, so the templates below do not
// apply to them.
template <class __T> struct __cudasnap_real {};
template <> struct __cudasnap_real<float> { typedef float __is; };
#define __CUDASNAP_AS_DOUBLE(__T) template <> struct __cudasnap_real<__T> { typedef double __is; };
__CUDASNAP_AS_DOUBLE(double) __CUDASNAP_AS_DOUBLE(bool) __CUDASNAP_AS_DOUBLE(char)
__CUDASNAP_AS_DOUBLE(signed char) __CUDASNAP_AS_DOUBLE(unsigned char) __CUDASNAP_AS_DOUBLE(short)
__CUDASNAP_AS_DOUBLE(unsigned short) __CUDASNAP_AS_DOUBLE(int) __CUDASNAP_AS_DOUBLE(unsigned)
__CUDASNAP_AS_DOUBLE(long) __CUDASNAP_AS_DOUBLE(unsigned long) __CUDASNAP_AS_DOUBLE(long long)
__CUDASNAP_AS_DOUBLE(unsigned long long)
#undef __CUDASNAP_AS_DOUBLE

// For several numbers it is float only if all of them are.
template <class __A, class __B = __A, class __C = __A>
using __cudasnap_real_t = decltype(typename __cudasnap_real<__A>::__is() +
                                   typename __cudasnap_real<__B>::__is() +
                                   typename __cudasnap_real<__C>::__is());

// Where the arguments fit one of NVRTC's functions exactly, that one is chosen and not the template.
#define __CUDASNAP_UNARY(__f)                                                                \
  template <class __A, class __R = __cudasnap_real_t<__A>>                                   \
  __device__ inline decltype(::__f(0.0)) __f(__A __a) { return ::__f(__R(__a)); }            \
  namespace std { using ::__f; using ::__f##f; }
#define __CUDASNAP_BINARY(__f)                                                               \
  template <class __A, class __B, class __R = __cudasnap_real_t<__A, __B>>                   \
  __device__ inline __R __f(__A __a, __B __b) { return ::__f(__R(__a), __R(__b)); }          \
  namespace std { using ::__f; using ::__f##f; }
#define __CUDASNAP_WITH_SECOND(__f, __Second)                                                \
  template <class __A, class __R = __cudasnap_real_t<__A>>                                   \
  __device__ inline __R __f(__A __a, __Second __b) { return ::__f(__R(__a), __b); }          \
  namespace std { using ::__f; using ::__f##f; }
// NVRTC's tests give an int, as in C, so std has only the template, which gives a bool.
#define __CUDASNAP_TEST(__f)                                                                 \
  namespace std {                                                                            \
  template <class __A, class __R = __cudasnap_real_t<__A>>                                   \
  __device__ inline bool __f(__A __a) { return ::__f(__R(__a)); }                            \
  }                                                                                          \
  using std::__f;
#define __CUDASNAP_COMPARISON(__f, __result)                                                 \
  template <class __A, class __B, class __R = __cudasnap_real_t<__A, __B>>                   \
  __device__ inline bool __f(__A __left, __B __right) {                                      \
    const __R __a = __left, __b = __right;                                                   \
    return __result;                                                                         \
  }                                                                                          \
  namespace std { using ::__f; }

__CUDASNAP_UNARY(acos) __CUDASNAP_UNARY(acosh) __CUDASNAP_UNARY(asin) __CUDASNAP_UNARY(asinh)
__CUDASNAP_UNARY(atan) __CUDASNAP_UNARY(atanh) __CUDASNAP_UNARY(cbrt) __CUDASNAP_UNARY(ceil)
__CUDASNAP_UNARY(cos) __CUDASNAP_UNARY(cosh) __CUDASNAP_UNARY(erf) __CUDASNAP_UNARY(erfc)
__CUDASNAP_UNARY(exp) __CUDASNAP_UNARY(exp2) __CUDASNAP_UNARY(expm1) __CUDASNAP_UNARY(fabs)
__CUDASNAP_UNARY(floor) __CUDASNAP_UNARY(ilogb) __CUDASNAP_UNARY(lgamma) __CUDASNAP_UNARY(llrint)
__CUDASNAP_UNARY(llround) __CUDASNAP_UNARY(log) __CUDASNAP_UNARY(log10) __CUDASNAP_UNARY(log1p)
__CUDASNAP_UNARY(log2) __CUDASNAP_UNARY(logb) __CUDASNAP_UNARY(lrint) __CUDASNAP_UNARY(lround)
__CUDASNAP_UNARY(nearbyint) __CUDASNAP_UNARY(rint) __CUDASNAP_UNARY(round) __CUDASNAP_UNARY(sin)
__CUDASNAP_UNARY(sinh) __CUDASNAP_UNARY(sqrt) __CUDASNAP_UNARY(tan) __CUDASNAP_UNARY(tanh)
__CUDASNAP_UNARY(tgamma) __CUDASNAP_UNARY(trunc)
__CUDASNAP_BINARY(atan2) __CUDASNAP_BINARY(copysign) __CUDASNAP_BINARY(fdim) __CUDASNAP_BINARY(fmax)
__CUDASNAP_BINARY(fmin) __CUDASNAP_BINARY(fmod) __CUDASNAP_BINARY(hypot) __CUDASNAP_BINARY(nextafter)
__CUDASNAP_BINARY(remainder)
__CUDASNAP_WITH_SECOND(frexp, int*) __CUDASNAP_WITH_SECOND(ldexp, int) __CUDASNAP_WITH_SECOND(scalbln, long)
__CUDASNAP_WITH_SECOND(scalbn, int)
__CUDASNAP_TEST(isfinite) __CUDASNAP_TEST(isinf) __CUDASNAP_TEST(isnan) __CUDASNAP_TEST(signbit)
__CUDASNAP_COMPARISON(isgreater, __a > __b) __CUDASNAP_COMPARISON(isgreaterequal, __a >= __b)
__CUDASNAP_COMPARISON(isless, __a < __b) __CUDASNAP_COMPARISON(islessequal, __a <= __b)
__CUDASNAP_COMPARISON(islessgreater, __a < __b || __a > __b)
__CUDASNAP_COMPARISON(isunordered, __a != __a || __b != __b)
#undef __CUDASNAP_UNARY
#undef __CUDASNAP_BINARY
#undef __CUDASNAP_WITH_SECOND
#undef __CUDASNAP_TEST
#undef __CUDASNAP_COMPARISON

// NVRTC's pow(float, int) gives a float, where the standard's gives a double. So std has only the template.
namespace std {
template <class __A, class __B, class __R = __cudasnap_real_t<__A, __B>>
__device__ inline __R pow(__A __a, __B __b) { return ::pow(__R(__a), __R(__b)); }
using ::powf;
}
using std::pow;

template <class __A, class __B, class __C, class __R = __cudasnap_real_t<__A, __B, __C>>
__device__ inline __R fma(__A __a, __B __b, __C __c) { return ::fma(__R(__a), __R(__b), __R(__c)); }

template <class __A, class __B, class __R = __cudasnap_real_t<__A, __B>>
__device__ inline __R remquo(__A __a, __B __b, int* __quotient) {
  return ::remquo(__R(__a), __R(__b), __quotient);
}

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
using ::fma; using ::fmaf; using ::fpclassify; using ::isnormal; using ::modf; using ::modff; using ::nan;
using ::nanf; using ::remquo; using ::remquof;
}
#endif
