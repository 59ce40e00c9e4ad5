"""A frame is the memory that the driver reads one launch from.

It holds a CUlaunchConfig, then each argument in a slot of its own, then a pointer to each slot. The driver
copies the arguments from there into the layout that the kernel expects, so no offset is computed here.
"""

import ctypes
import itertools
import struct
import weakref
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from cudasnap._signature.parameters import Parameter

# struct's formats for CUlaunchConfig: grid and block, shared memory, stream, attributes and their count.
DIMS, SHARED, STREAM, ATTRIBUTES = "6I", "I4x", "Q", "QI4x"
CONFIG = DIMS + SHARED + STREAM + ATTRIBUTES

# CUlaunchAttribute is an id and then a union of 64 bytes.
_ATTRIBUTE = struct.Struct("<i4x3i52x")
_COOPERATIVE, _CLUSTER_DIMENSION, _PROGRAMMATIC_STREAM_SERIALIZATION, _PRIORITY = 2, 4, 6, 8

# The buffer, then what to pass as `config` and `kernelParams`. A plain tuple is the quickest to unpack.
Frame = tuple[memoryview, object, object]


def slot_format(parameter: Parameter, code: str = "") -> str:
    """struct's format for one argument, padded to keep the next aligned. With no `code`, it takes bytes."""
    size = 8 if parameter.pointer else parameter.size
    return f"{code or f'{size}s'}{-size % 8}x"


class FramePool:
    """One kernel's frames. Each launch takes one for itself, so that no thread sees another's arguments."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        # A list would free and allocate its storage each time that its only frame was taken and returned.
        self.spare: deque[Frame] = deque()
        self._sizes = [struct.calcsize(slot_format(parameter)) for parameter in parameters]
        self._made: list[weakref.ref[object]] = []  # weak, since a signal can make a launch drop its frame
        self._withdrawn: list[Frame] = []
        self._scopes: list[dict[str, object]] = []
        self._is_closed = False

    def lend_to(self, scope: dict[str, object]) -> None:
        """Give unrolled code `return_frame`, and `take_frame`, which raises IndexError if it has none."""
        scope.update(take_frame=self.spare.pop, return_frame=self.spare.append)
        self._scopes.append(scope)
        if self._is_closed:
            scope["take_frame"] = deque().pop

    def take(self) -> Frame:
        """A frame, to be appended to `spare` after the launch."""
        try:
            return self.spare.pop()
        except IndexError:
            pass
        *offsets, end = itertools.accumulate(self._sizes, initial=struct.calcsize("<" + CONFIG))
        words = (ctypes.c_uint64 * (end // 8 + len(offsets)))()
        words[end // 8 :] = [ctypes.addressof(words) + offset for offset in offsets]
        self._made.append(weakref.ref(words))
        return memoryview(words).cast("B"), ctypes.byref(words), ctypes.byref(words, end) if offsets else None

    def take_all(self) -> bool:
        """Withdraw the spare frames, and say whether no launch still holds one.

        The fast path makes no frames. So once this is true, it cannot launch, and it pays nothing for that.
        """
        # A thread that launches in a loop would take its frame again before this one ever saw it spare.
        self._is_closed = True
        for scope in self._scopes:
            scope["take_frame"] = deque().pop
        try:
            while True:
                self._withdrawn.append(self.spare.pop())
        except IndexError:
            return len(self._withdrawn) >= sum(made() is not None for made in self._made)


class LaunchAttributes(NamedTuple):
    """The options that reach the driver as attributes. The fast path looks one up by an equal plain tuple."""

    cluster: tuple[int, int, int] | None = None
    cooperative: bool = False
    priority: int | None = None
    dependent_launch: bool = False


class AttributeList:
    """An array of CUlaunchAttribute, which is valid for as long as this object lives."""

    __slots__ = ("_memory", "address", "count")

    def __init__(self, attributes: LaunchAttributes) -> None:
        packed = [_ATTRIBUTE.pack(_CLUSTER_DIMENSION, *attributes.cluster)] if attributes.cluster else []
        if attributes.cooperative:
            packed.append(_ATTRIBUTE.pack(_COOPERATIVE, 1, 0, 0))
        if attributes.priority is not None:
            packed.append(_ATTRIBUTE.pack(_PRIORITY, attributes.priority, 0, 0))
        if attributes.dependent_launch:
            packed.append(_ATTRIBUTE.pack(_PROGRAMMATIC_STREAM_SERIALIZATION, 1, 0, 0))
        self._memory = ctypes.create_string_buffer(b"".join(packed))
        self.address = ctypes.addressof(self._memory) if packed else 0
        self.count = len(packed)
