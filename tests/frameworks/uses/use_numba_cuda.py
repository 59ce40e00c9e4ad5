"""Compile a Numba kernel to PTX, which needs no GPU."""

from numba import cuda, float32


def clear(array):
    array[0] = 0


ptx, _ = cuda.compile_ptx(clear, (float32[:],), cc=(8, 0))
assert ".entry" in ptx
