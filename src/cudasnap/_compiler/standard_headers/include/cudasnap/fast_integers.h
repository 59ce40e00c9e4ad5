// For a source that uses one of the four types that both stdint.h and libcu++ declare, each in its own way.
// Once both have been read, the names are pointed at stdint.h's, which are the host's.
#include <cuda/std/cstdint>

#include "../stdint.h"

namespace __cudasnap_fast {
typedef int_fast16_t __cudasnap_int_fast;
typedef uint_fast16_t __cudasnap_uint_fast;
}
namespace cuda {
namespace std {
using namespace ::__cudasnap_fast;
}
}
#define int_fast16_t __cudasnap_int_fast
#define int_fast32_t __cudasnap_int_fast
#define uint_fast16_t __cudasnap_uint_fast
#define uint_fast32_t __cudasnap_uint_fast
