"""The memory that the driver reads a launch from: a CUlaunchConfig, the arguments, and pointers to them."""

import ctypes
import functools
import itertools
from collections.abc import Sequence
from typing import Any

from cudasnap._runtime.driver import library
from cudasnap._signature.parameters import Parameter

# struct's formats for CUlaunchConfig: grid and block, shared memory, stream, attributes and their count.
DIMS, SHARED, STREAM, ATTRIBUTES = "6I", "I4x", "Q", "QI4x"
_CONFIG_SIZE = 56

# The buffer, then what to pass as `config` and `kernelParams`.
Frame = tuple[memoryview, object, object]


def size_of(parameter: Parameter) -> int:
    return 8 if parameter.pointer else parameter.size


def slot(parameter: Parameter, code: str = "") -> str:
    """struct's format for one argument, padded to keep the next aligned. The driver does the real layout."""
    size = size_of(parameter)
    return f"{code or f'{size}s'}{-size % 8}x"


def new_frame(parameters: Sequence[Parameter]) -> Frame:
    sizes = [-(-size_of(parameter) // 8) * 8 for parameter in parameters]
    *offsets, end = itertools.accumulate(sizes, initial=_CONFIG_SIZE)
    words = (ctypes.c_uint64 * (end // 8 + len(offsets)))()
    words[end // 8 :] = [ctypes.addressof(words) + offset for offset in offsets]
    return memoryview(words).cast("B"), ctypes.byref(words), ctypes.byref(words, end) if offsets else None


@functools.cache
def launch_function() -> Any:
    """cuLaunchKernelEx through ctypes, which with ready-made arguments costs less than cuda.bindings."""
    # Indexing makes a new object, so argtypes that someone else set on the library do not apply.
    return library()["cuLaunchKernelEx"]


def as_argument(handle: Any) -> object:
    return ctypes.c_void_p.from_param(int(handle))
