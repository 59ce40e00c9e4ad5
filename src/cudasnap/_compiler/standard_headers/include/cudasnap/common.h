// What every one of these headers starts with.
//
// They name each other with quotes, so that a header of the user's with a standard name is not taken instead.
// Their own identifiers start with two underscores, since the user's macros may be in force. Their templates
// are in `extern "C++"`, since a C header may be included inside `extern "C"`.
#pragma once

// libcu++ defines many of the same macros, with other spellings, and may be included before or after.
#pragma nv_diag_suppress 47  // "incompatible redefinition of macro"

namespace std {
using ::ptrdiff_t;
using ::size_t;
}

// nvcc gives every source what follows. A source that lacked it would get no error, but another meaning.
#include "math_overloads.h"

// An `#if` takes unknown names for 0, so a test of INT_MAX would fail, and one for big-endian would hold.
#include "../limits.h"
#if defined(__LP64__) && !defined(__BYTE_ORDER__)
#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __BYTE_ORDER__ 1234
#define __LITTLE_ENDIAN 1234
#define __BIG_ENDIAN 4321
#define __BYTE_ORDER 1234
#define LITTLE_ENDIAN 1234
#define BIG_ENDIAN 4321
#define BYTE_ORDER 1234
#define __WORDSIZE 64
#define __SIZEOF_POINTER__ 8
#endif
