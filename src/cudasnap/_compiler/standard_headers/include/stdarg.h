// NVRTC declares va_list and its macros itself.
#pragma once

namespace std {
using ::va_list;
}
