// What the C++ headers start with. Each lists the names that it takes from libcu++. To take its whole
// namespace would make its sqrt and NVRTC's ambiguous after `using namespace std`.
#pragma once
#include <cuda/std/type_traits>

#include "../stddef.h"

namespace std {
namespace __cu = ::cuda::std;
}
