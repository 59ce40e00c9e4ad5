// NVRTC declares each mathematical function for float and for double. This adds the overloads that take other
// numbers, and the names in std. Without them `fmax(x, 0)` would compile, and be a float and not a double.
#pragma once

#if __cplusplus >= 201103L
extern "C++" {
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
#undef __CUDASNAP_UNARY
#undef __CUDASNAP_BINARY
#undef __CUDASNAP_WITH_SECOND
#undef __CUDASNAP_TEST

// NVRTC's pow(float, int) gives a float, where the standard's gives a double. So std has only the template.
namespace std {
template <class __A, class __B, class __R = __cudasnap_real_t<__A, __B>>
__device__ inline __R pow(__A __a, __B __b) { return ::pow(__R(__a), __R(__b)); }
using ::powf;
}
using std::pow;
// No template can win against that function. A second declaration makes a call of it ambiguous instead, and
// that error brings in standard_pow.h.
#ifndef pow
namespace __cudasnap_pow_of_int {
__device__ double pow(float, int);
}
using namespace __cudasnap_pow_of_int;
#endif

template <class __A, class __B, class __C, class __R = __cudasnap_real_t<__A, __B, __C>>
__device__ inline __R fma(__A __a, __B __b, __C __c) { return ::fma(__R(__a), __R(__b), __R(__c)); }

template <class __A, class __B, class __R = __cudasnap_real_t<__A, __B>>
__device__ inline __R remquo(__A __a, __B __b, int* __quotient) {
  return ::remquo(__R(__a), __R(__b), __quotient);
}

namespace std {
using ::fma; using ::fmaf; using ::modf; using ::modff; using ::nan; using ::nanf; using ::remquo;
using ::remquof;
}
}
#endif
