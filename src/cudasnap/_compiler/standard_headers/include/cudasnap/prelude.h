// Read ahead of a source that uses a standard name with no include, as nvcc allows. It reads only the headers
// that supplements.py asks for, since a source for NVRTC may declare other standard names in its own way.
#ifdef __CUDASNAP_NEEDS_STANDARD_POW_H
#include "standard_pow.h"
#endif
#ifdef __CUDASNAP_NEEDS_FAST_INTEGERS_H
#include "fast_integers.h"
#endif
#ifdef __CUDASNAP_NEEDS_FLOAT_H
#include "../float.h"
#endif
#ifdef __CUDASNAP_NEEDS_LIMITS_H
#include "../limits.h"
#endif
#ifdef __CUDASNAP_NEEDS_MATH_H
#include "../math.h"
#endif
#ifdef __CUDASNAP_NEEDS_STDDEF_H
#include "../stddef.h"
#endif
#ifdef __CUDASNAP_NEEDS_STDINT_H
#include "../stdint.h"
#endif
#ifdef __CUDASNAP_NEEDS_STDIO_H
#include "../stdio.h"
#endif
#ifdef __CUDASNAP_NEEDS_STDLIB_H
#include "../stdlib.h"
#endif
#ifdef __CUDASNAP_NEEDS_STRING_H
#include "../string.h"
#endif
#ifdef __CUDASNAP_NEEDS_SYS_TYPES_H
#include "../sys/types.h"
#endif
#ifdef __CUDASNAP_NEEDS_TIME_H
#include "../time.h"
#endif
#ifdef __CUDASNAP_NEEDS_TYPE_TRAITS
#include "../type_traits"
#endif
#ifdef __CUDASNAP_NEEDS_LIMITS
#include "../limits"
#endif
#ifdef __CUDASNAP_NEEDS_UTILITY
#include "../utility"
#endif
#ifdef __CUDASNAP_NEEDS_MIN_MAX_H
#include "min_max.h"
#endif
#ifdef __CUDASNAP_NEEDS_ALGORITHMS_H
#include "algorithms.h"
#endif
#ifdef __CUDASNAP_NEEDS_HOST_AS_DEVICE_H
#include "host_as_device.h"
#endif
