"""The components that must come from one release to work together, by their ids."""

# The components whose release is that of a snapshot.
COMPILERS = ("library nvrtc", "tool nvcc")

# The headers that ordinary kernels include.
CORE_HEADERS = ("headers cudart", "headers crt", "headers cccl")
# What to install to compile kernels at run time.
NVRTC_SET = ("library nvrtc", *CORE_HEADERS)

# The build set is nvcc and these parts of its own minor. It cannot build without the required ones.
BUILD_REQUIRED = ("tool cicc", "bitcode device", "tool ptxas", "headers crt", "headers cudart")
BUILD_OPTIONAL = (
    *("headers cccl", "tool nvlink", "tool fatbinary", "tool bin2c"),
    *("library nvvm", "library cudart", "static-library cudadevrt"),
)
BUILD_PARTS = (*BUILD_REQUIRED, *BUILD_OPTIONAL)
# What to install to get a whole build set.
NVCC_SET = ("tool nvcc", "tool cicc", *CORE_HEADERS)
# These must be of nvcc's minor, so an assembled toolkit never takes them from outside the build set.
BUILD_ONLY = ("tool nvcc", *BUILD_PARTS, "headers nvcc", "headers nvvm", "static-library cudart_static")

# What a compiler that an override names brings with it from its own installation.
COMPANIONS = {
    "library nvrtc": ("library nvrtc-builtins", "library nvjitlink", *CORE_HEADERS),
    "library hiprtc": ("library hiprtc-builtins", "library amdhip64", "headers hip"),
    "library nvvm": ("bitcode device",),
    "tool nvcc": BUILD_PARTS,
}
