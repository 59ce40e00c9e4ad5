// NVRTC declares size_t, ptrdiff_t and NULL itself.
#pragma once
#include "cudasnap/common.h"

// NVRTC 13.0 has no __builtin_offsetof. This older builtin gives a constant as well.
#define offsetof(__type, __member) ((size_t)__INTADDR__(&((__type*)0)->__member))

#if __cplusplus >= 201103L
namespace std {
typedef decltype(nullptr) nullptr_t;
#ifdef __LP64__
struct __cudasnap_max_align { long long __a; long double __b; };
typedef __cudasnap_max_align max_align_t;
#else  // Windows
typedef double max_align_t;
#endif
}
using std::max_align_t;
using std::nullptr_t;
#endif

#if __cplusplus >= 201703L
extern "C++" {
namespace std {
enum class byte : unsigned char {};
template <class __I> __device__ constexpr __I to_integer(byte __a) noexcept { return __I(__a); }
__device__ constexpr byte operator~(byte __a) noexcept { return byte(~unsigned(__a)); }
#define __CUDASNAP_OPERATOR(__op, __Right)                                                \
  __device__ constexpr byte operator __op(byte __a, __Right __b) noexcept {               \
    return byte(unsigned(__a) __op unsigned(__b));                                        \
  }                                                                                       \
  __device__ constexpr byte& operator __op##=(byte& __a, __Right __b) noexcept { return __a = __a __op __b; }
__CUDASNAP_OPERATOR(|, byte)
__CUDASNAP_OPERATOR(&, byte)
__CUDASNAP_OPERATOR(^, byte)
__CUDASNAP_OPERATOR(<<, unsigned)
__CUDASNAP_OPERATOR(>>, unsigned)
#undef __CUDASNAP_OPERATOR
}
}
#endif
