// NVRTC declares the functions that a kernel can call. The others, such as rand and exit, are left out.
#pragma once
#include "cudasnap/common.h"

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#ifdef __LP64__
#define RAND_MAX 2147483647
#else  // Windows
#define RAND_MAX 32767
#endif

namespace std {
using ::abs;
using ::free;
using ::labs;
using ::llabs;
using ::malloc;
}
