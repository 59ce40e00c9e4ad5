"""The last step for a pointer argument, once the device and the stream are known."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cudasnap._runtime import streams
from cudasnap._runtime.arguments import dlpack
from cudasnap._runtime.arguments.arrays import Array, OnEachDevice, Strided, check_array
from cudasnap._runtime.arguments.pointers import export_for_stream
from cudasnap._runtime.arguments.signals import raise_if_interruption
from cudasnap._runtime.contexts import Device
from cudasnap._runtime.driver import LEGACY_STREAM
from cudasnap._signature.parameters import Parameter

# A caller whose shapes never repeat must not grow a table without end.
_MAX_LAYOUTS = 1024


def make_ready(parameter: Parameter, value: object, array: Array, device: Device, stream: int) -> Array:
    """The array read from `value`: exported, checked, and with its producer's work ahead of `stream`."""
    inner = value.array if isinstance(value, Strided) else value
    if array.awaits_export:
        if isinstance(inner, OnEachDevice):
            array = inner.array_on(device)
        else:
            array = export_for_stream(inner, stream, device.driver)
    check_array(parameter, array if inner is value else replace(array, contiguous=True))
    if array.producer_stream is not None:
        streams.wait_for(device.driver, array.producer_stream, stream)
    return array


def dlpack_borrower(
    parameter: Parameter, default_stream: int
) -> Callable[[Any, Array, Device, int], tuple[int, object]]:
    """A quicker `make_ready` for DLPack arrays. It returns the address, and what keeps that valid.

    A tensor's layout is all that it says but its address. The checks are run once for each layout.
    """
    layouts: set[tuple[object, ...]] = set()
    alignment = parameter.alignment or 1
    memory, read_head, tensor_in = dlpack.MEMORY, dlpack.VERSIONED_TENSOR.unpack_from, dlpack.capsule_pointer
    has_refused = False  # as a producer from before DLPack 1 does each time

    def borrow(value: Any, array: Array, device: Device, stream: int) -> tuple[int, object]:
        nonlocal has_refused
        if array.awaits_export and not has_refused:
            handle = stream if stream > LEGACY_STREAM else default_stream
            try:
                capsule = value.__dlpack__(stream=handle, max_version=(1, 1), copy=False)
                head = read_head(memory, tensor_in(capsule, b"dltensor_versioned"))
            except Exception as error:
                raise_if_interruption(error, lambda: dlpack.export_versioned(value, handle))
                has_refused = True
            else:
                major, flags, data, ndim, dtype, shape, strides, offset = head
                if major == 1:  # another version may have other things in those places
                    size = 8 * ndim
                    steps = memory[strides : strides + size] if strides else None
                    layout = flags, dtype, memory[shape : shape + size], steps
                    if layout in layouts and data and not (data + offset) % alignment:
                        return data + offset, capsule
                array = dlpack.read_capsule(value, capsule)
                check_array(parameter, array)
                if len(layouts) < _MAX_LAYOUTS:
                    layouts.add(layout)
                return array.address, capsule
        array = make_ready(parameter, value, array, device, stream)
        return array.address, array

    return borrow
