// What every one of these headers starts with.
//
// They name each other with quotes, so that a header of the user's with a standard name is not taken instead.
// Their own identifiers start with two underscores, since the user's macros may be in force.
#pragma once

// libcu++ defines many of the same macros, with other spellings, and may be included before or after.
#pragma nv_diag_suppress 47  // "incompatible redefinition of macro"

namespace std {
using ::ptrdiff_t;
using ::size_t;
}
