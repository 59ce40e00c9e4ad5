// NVRTC declares va_list and its macros itself.
#pragma once
#include "cudasnap/common.h"

namespace std {
using ::va_list;
}
