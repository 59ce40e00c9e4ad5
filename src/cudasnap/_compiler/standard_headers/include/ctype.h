// A kernel can use none of this header's names. It is here for sources that include it and use none.
#include "cudasnap/common.h"
