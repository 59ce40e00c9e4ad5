// A kernel has no files, so printf is the only function.
#pragma once
#include "cudasnap/common.h"

#define EOF (-1)

namespace std {
using ::printf;
}
