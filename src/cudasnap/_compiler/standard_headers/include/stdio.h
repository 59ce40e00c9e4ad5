// A kernel has no files, so printf is the only function. FILE can be named, as cublasLt.h does.
#pragma once
#include "cudasnap/common.h"

#define EOF (-1)
struct FILE;

namespace std {
using ::FILE;
using ::printf;
}
