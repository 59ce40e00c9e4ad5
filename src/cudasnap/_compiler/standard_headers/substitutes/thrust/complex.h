// Thrust's own complex.h has a host function and stream operators, which NVRTC refuses.
#pragma once
#include <complex>
#include <iosfwd>
#include <cudasnap/host_as_device.h>

// Enough for those operators to parse. No stream can be made, so nothing can call them.
namespace std {
struct ios_base { static const int failbit; };
}

#include_next <thrust/complex.h>
