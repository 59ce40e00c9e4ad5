// NVRTC refuses a function that is marked __host__ alone, even one that nothing calls. Without the mark it
// is a device function like any unannotated one, and the compiler drops it if no kernel calls it.
#undef __host__
#define __host__
