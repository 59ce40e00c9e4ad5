// In C++, bool, true and false are keywords.
#include "cudasnap/common.h"
