// The part of <algorithm> that kernels use most. It does not need libcu++.
#pragma once
#include "common.h"

#if __cplusplus >= 201402L
namespace std {
struct __cudasnap_less {
  template <class __T> __device__ constexpr bool operator()(const __T& __a, const __T& __b) const {
    return __a < __b;
  }
};

template <class __T, class __Less = __cudasnap_less>
__device__ constexpr const __T& min(const __T& __a, const __T& __b, __Less __less = {}) {
  return __less(__b, __a) ? __b : __a;
}
template <class __T, class __Less = __cudasnap_less>
__device__ constexpr const __T& max(const __T& __a, const __T& __b, __Less __less = {}) {
  return __less(__a, __b) ? __b : __a;
}
template <class __T, class __Less = __cudasnap_less>
__device__ constexpr const __T& clamp(const __T& __x, const __T& __low, const __T& __high, __Less __less = {}) {
  return __less(__x, __low) ? __low : __less(__high, __x) ? __high : __x;
}

#if __NV_BUILTIN_INITIALIZER_LIST
template <class __T, class __Less = __cudasnap_less>
__device__ constexpr __T min(initializer_list<__T> __items, __Less __less = {}) {
  const __T* __best = __items.begin();
  for (const __T& __item : __items) __best = &std::min(*__best, __item, __less);
  return *__best;
}
template <class __T, class __Less = __cudasnap_less>
__device__ constexpr __T max(initializer_list<__T> __items, __Less __less = {}) {
  const __T* __best = __items.begin();
  for (const __T& __item : __items) __best = &std::max(*__best, __item, __less);
  return *__best;
}
#endif
}
#endif
