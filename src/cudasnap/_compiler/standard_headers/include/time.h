// In a kernel, clock counts cycles. CLOCKS_PER_SEC would not turn those into seconds, so it is left out.
#pragma once
#include "cudasnap/common.h"

typedef long long time_t;  // as libcu++ declares it

namespace std {
using ::clock;
using ::clock_t;
using ::time_t;
}
