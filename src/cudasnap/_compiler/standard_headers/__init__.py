"""The standard headers that NVRTC lacks, in `include/`, and the rules for when a compile gets them."""
