#pragma once
#include "cudasnap/common.h"

// The 64-bit types are `long long`, where nvcc on Linux has `long`. libcu++, cooperative groups and many
// sources for NVRTC declare these names too, and a second typedef is allowed only if it is the same.
typedef signed char int8_t, int_least8_t, int_fast8_t;
typedef short int16_t, int_least16_t;
typedef int int32_t, int_least32_t;
typedef long long int64_t, int_least64_t, int_fast64_t, intptr_t, intmax_t;
typedef unsigned char uint8_t, uint_least8_t, uint_fast8_t;
typedef unsigned short uint16_t, uint_least16_t;
typedef unsigned int uint32_t, uint_least32_t;
typedef unsigned long long uint64_t, uint_least64_t, uint_fast64_t, uintptr_t, uintmax_t;

// libcu++ makes these four narrower than the host does. They have a namespace so that both can be declared:
// a use that could mean either is then an error, and not a struct of another layout. That error brings in
// cudasnap/fast_integers.h.
namespace __cudasnap_fast {
#ifdef __LP64__
typedef long int_fast16_t, int_fast32_t;
typedef unsigned long uint_fast16_t, uint_fast32_t;
#define INT_FAST16_MAX INT64_MAX
#define UINT_FAST16_MAX UINT64_MAX
#else  // Windows
typedef int int_fast16_t, int_fast32_t;
typedef unsigned int uint_fast16_t, uint_fast32_t;
#define INT_FAST16_MAX INT32_MAX
#define UINT_FAST16_MAX UINT32_MAX
#endif
}
#define INT_FAST16_MIN (-INT_FAST16_MAX - 1)
#define INT_FAST32_MIN INT_FAST16_MIN
#define INT_FAST32_MAX INT_FAST16_MAX
#define UINT_FAST32_MAX UINT_FAST16_MAX
using namespace __cudasnap_fast;

namespace std {
using namespace ::__cudasnap_fast;
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::int_least8_t;
using ::int_least16_t; using ::int_least32_t; using ::int_least64_t; using ::int_fast8_t;
using ::int_fast64_t; using ::intptr_t; using ::intmax_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::uint_least8_t;
using ::uint_least16_t; using ::uint_least32_t; using ::uint_least64_t; using ::uint_fast8_t;
using ::uint_fast64_t; using ::uintptr_t; using ::uintmax_t;
}

#define INT8_MIN (-128)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT16_MIN (-32768)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT32_MIN (-2147483647 - 1)
#define INT32_MAX 2147483647
#define UINT32_MAX 4294967295U
#define INT64_MIN (-9223372036854775807LL - 1)
#define INT64_MAX 9223372036854775807LL
#define UINT64_MAX 18446744073709551615ULL

#define INT_LEAST8_MIN INT8_MIN
#define INT_LEAST8_MAX INT8_MAX
#define UINT_LEAST8_MAX UINT8_MAX
#define INT_LEAST16_MIN INT16_MIN
#define INT_LEAST16_MAX INT16_MAX
#define UINT_LEAST16_MAX UINT16_MAX
#define INT_LEAST32_MIN INT32_MIN
#define INT_LEAST32_MAX INT32_MAX
#define UINT_LEAST32_MAX UINT32_MAX
#define INT_LEAST64_MIN INT64_MIN
#define INT_LEAST64_MAX INT64_MAX
#define UINT_LEAST64_MAX UINT64_MAX
#define INT_FAST8_MIN INT8_MIN
#define INT_FAST8_MAX INT8_MAX
#define UINT_FAST8_MAX UINT8_MAX
#define INT_FAST64_MIN INT64_MIN
#define INT_FAST64_MAX INT64_MAX
#define UINT_FAST64_MAX UINT64_MAX
#define INTPTR_MIN INT64_MIN
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define INTMAX_MIN INT64_MIN
#define INTMAX_MAX INT64_MAX
#define UINTMAX_MAX UINT64_MAX

#ifdef __LP64__
#define PTRDIFF_MAX 9223372036854775807L
#define SIZE_MAX 18446744073709551615UL
#else  // Windows
#define PTRDIFF_MAX INT64_MAX
#define SIZE_MAX UINT64_MAX
#endif
#define PTRDIFF_MIN (-PTRDIFF_MAX - 1)

#define INT8_C(__n) __n
#define UINT8_C(__n) __n
#define INT16_C(__n) __n
#define UINT16_C(__n) __n
#define INT32_C(__n) __n
#define UINT32_C(__n) __n##U
#define INT64_C(__n) __n##LL
#define UINT64_C(__n) __n##ULL
#define INTMAX_C(__n) __n##LL
#define UINTMAX_C(__n) __n##ULL
