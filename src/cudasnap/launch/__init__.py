"""Launch compiled kernels, with every argument checked against the kernel's C++ signature."""

from cudasnap.launch.kernel import Kernel

__all__ = ["Kernel"]
