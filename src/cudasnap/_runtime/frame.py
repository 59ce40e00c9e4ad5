"""A frame is the memory that the driver reads one launch from.

It holds a CUlaunchConfig, then each argument in a slot of its own, then a pointer to each slot. The driver
copies the arguments from there into the layout that the kernel expects, so no offset is computed here.
"""

import ctypes
import itertools
import struct
from collections.abc import Sequence

from cudasnap._runtime.shape import Shape
from cudasnap._signature.parameters import Parameter

# struct's formats for CUlaunchConfig: grid and block, shared memory, stream, attributes and their count.
DIMS, SHARED, STREAM, ATTRIBUTES = "6I", "I4x", "Q", "QI4x"
CONFIG = DIMS + SHARED + STREAM + ATTRIBUTES

# CUlaunchAttribute is an id and then a union of 64 bytes.
_ATTRIBUTE = struct.Struct("<i4x3I52x")
_COOPERATIVE, _CLUSTER_DIMENSION = 2, 4

# The buffer, then what to pass as `config` and `kernelParams`. A plain tuple is the quickest to unpack.
Frame = tuple[memoryview, object, object]


def slot_format(parameter: Parameter, code: str = "") -> str:
    """struct's format for one argument, padded to keep the next aligned. With no `code`, it takes bytes."""
    size = 8 if parameter.pointer else parameter.size
    return f"{code or f'{size}s'}{-size % 8}x"


def new_frame(parameters: Sequence[Parameter]) -> Frame:
    sizes = [struct.calcsize(slot_format(parameter)) for parameter in parameters]
    *offsets, end = itertools.accumulate(sizes, initial=struct.calcsize("<" + CONFIG))
    words = (ctypes.c_uint64 * (end // 8 + len(offsets)))()
    words[end // 8 :] = [ctypes.addressof(words) + offset for offset in offsets]
    return memoryview(words).cast("B"), ctypes.byref(words), ctypes.byref(words, end) if offsets else None


def launch_attributes(shape: Shape) -> list[bytes]:
    """Each CUlaunchAttribute that a launch of this shape needs."""
    attributes = [_ATTRIBUTE.pack(_CLUSTER_DIMENSION, *shape.cluster)] if shape.cluster else []
    if shape.cooperative:
        attributes.append(_ATTRIBUTE.pack(_COOPERATIVE, 1, 0, 0))
    return attributes
