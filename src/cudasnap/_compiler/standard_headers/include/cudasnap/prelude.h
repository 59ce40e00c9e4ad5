// What nvcc has read before the first line of a source.
#include "../limits.h"
#include "../math.h"
#include "../stddef.h"
#include "../stdio.h"
#include "../stdlib.h"
#include "../string.h"

// The rest are read only if the source has missed one of their names. They are slow to parse, or have names
// that sources for NVRTC declare in their own way.
#ifdef __CUDASNAP_NEEDS_FLOAT_H
#include "../float.h"
#endif
#ifdef __CUDASNAP_NEEDS_STDINT_H
#include "../stdint.h"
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
#ifdef __CUDASNAP_NEEDS_CUDASNAP_MIN_MAX_H
#include "min_max.h"
#endif

#ifdef __CUDASNAP_NEEDS_CUDASNAP_HOST_AS_DEVICE_H
#include "host_as_device.h"
#endif
