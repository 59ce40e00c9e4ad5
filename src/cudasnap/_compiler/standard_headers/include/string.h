// As under nvcc, a kernel can call only these two.
#pragma once
#include "cudasnap/common.h"

namespace std {
using ::memcpy;
using ::memset;
}
