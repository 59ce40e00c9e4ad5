// g++ converts this type itself, independently of our packing.
typedef _Float16 __half;
