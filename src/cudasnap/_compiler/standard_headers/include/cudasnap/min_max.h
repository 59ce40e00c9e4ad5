// The part of <algorithm> that kernels use most. It does not need libcu++.
#pragma once
#include "common.h"

#if __cplusplus >= 201402L
namespace std {
// These do not go through a default comparison, with which the optimiser leaves a constant in local memory.
template <class __T> __device__ constexpr const __T& min(const __T& __a, const __T& __b) {
  if (__b < __a) return __b;
  return __a;
}
template <class __T> __device__ constexpr const __T& max(const __T& __a, const __T& __b) {
  if (__a < __b) return __b;
  return __a;
}
template <class __T>
__device__ constexpr const __T& clamp(const __T& __x, const __T& __low, const __T& __high) {
  return std::min(std::max(__x, __low), __high);
}

template <class __T, class __Less>
__device__ constexpr const __T& min(const __T& __a, const __T& __b, __Less __less) {
  return __less(__b, __a) ? __b : __a;
}
template <class __T, class __Less>
__device__ constexpr const __T& max(const __T& __a, const __T& __b, __Less __less) {
  return __less(__a, __b) ? __b : __a;
}
template <class __T, class __Less>
__device__ constexpr const __T& clamp(const __T& __x, const __T& __low, const __T& __high, __Less __less) {
  return std::min(std::max(__x, __low, __less), __high, __less);
}

#if __NV_BUILTIN_INITIALIZER_LIST
// `__less` is one comparison or none.
template <class __T, class... __Less>
__device__ constexpr __T min(initializer_list<__T> __items, __Less... __less) {
  const __T* __best = __items.begin();
  for (const __T& __item : __items) __best = &std::min(*__best, __item, __less...);
  return *__best;
}
template <class __T, class... __Less>
__device__ constexpr __T max(initializer_list<__T> __items, __Less... __less) {
  const __T* __best = __items.begin();
  for (const __T& __item : __items) __best = &std::max(*__best, __item, __less...);
  return *__best;
}
#endif
}
#endif
