"""Host data that is copied to or from a variable, checked against the variable's type."""

import array
import ctypes
from dataclasses import replace
from typing import Any

from cudasnap._argument_errors import BadTypeError, BadValueError
from cudasnap._runtime.arguments import dlpack
from cudasnap._runtime.arguments.arrays import Array, OnEachDevice, check_array
from cudasnap._runtime.arguments.fields import VOID
from cudasnap._runtime.arguments.objects import describe_value, is_instance
from cudasnap._runtime.arguments.structs import read_data
from cudasnap._runtime.arguments.values import pack_value
from cudasnap._signature.parameters import Parameter

_BUFFERS = (bytes, bytearray, memoryview, array.array, ctypes.Array, ctypes.Structure, ctypes.Union)


def is_on_gpu(value: Any) -> bool:
    if hasattr(value, "__dlpack_device__") and not hasattr(value, "__array_interface__"):
        if is_instance(value, "torch", "Tensor"):
            return not value.is_cpu
        return bool(value.__dlpack_device__()[0] != dlpack.CPU)
    return isinstance(value, OnEachDevice) or hasattr(value, "__cuda_array_interface__")


def to_bytes(element: Parameter, value: Any) -> bytes:
    """The elements in row-major order. Python numbers go by value, and an array must have the right type."""
    if is_instance(value, "torch", "Tensor"):
        dense = value.detach().resolve_conj().resolve_neg().contiguous()
        _check(element, str(dense.dtype).removeprefix("torch."), dense.itemsize, dense.nbytes)
        return ctypes.string_at(dense.data_ptr(), dense.nbytes)
    if isinstance(value, _BUFFERS) or (hasattr(value, "__array_interface__") and value.shape != ()):
        return _checked_content(element, value)
    if element.is_opaque:
        raise BadTypeError(
            f"the binary does not say what it holds, so {describe_value(value)} cannot be checked",
            "pass bytes",
        )
    return b"".join(pack_value(element, each) for each in _elements(value, element))


def as_output(element: Parameter, out: Any) -> Array:
    """The memory of a host array that a variable can be read into."""
    if hasattr(out, "__array_interface__") and hasattr(out, "flags"):
        address, read_only = out.__array_interface__["data"]
        is_usable = out.flags.c_contiguous and not read_only and not is_instance(out, "numpy", "generic")
    elif isinstance(out, _BUFFERS):
        view = memoryview(out)
        is_usable = view.c_contiguous and not view.readonly
        address = ctypes.addressof((ctypes.c_char * 0).from_buffer(view)) if is_usable else 0
    else:
        raise BadTypeError(f"out must be a numpy array or a buffer on the host, not {describe_value(out)}")
    if not is_usable:
        raise BadValueError("out is read-only or not contiguous in row-major order", "pass a new array")
    return Array(address, nbytes=len(_checked_content(element, out)))


def _checked_content(element: Parameter, value: Any) -> bytes:
    data = read_data(element, value)
    is_plain_bytes = data.dtype == VOID and data.fields is None
    if not is_plain_bytes or getattr(value, "dtype", None) == "uint8":
        size = len(data.content)
        if data.fields is not None and data.content:
            itemsize = _record_size(value)
            fields = data.fields[: len(data.fields) * itemsize // size]
            _check(element, VOID, itemsize, size, fields)
        else:
            _check(element, "uint8" if is_plain_bytes else data.dtype, 1, size)
    return data.content


def _record_size(value: Any) -> int:
    return int(value.dtype.itemsize if hasattr(value, "dtype") else memoryview(value).itemsize)


def _check(
    element: Parameter, dtype: str, itemsize: int, nbytes: int, fields: tuple[str, ...] | None = None
) -> None:
    """The same check as for an array that is passed for a pointer to the element."""
    as_pointer = replace(element, pointer=True, alignment=1, size=0 if element.is_opaque else element.size)
    check_array(as_pointer, Array(1, None, dtype, itemsize, nbytes, fields=fields))


def _elements(value: Any, element: Parameter) -> list[object]:
    """The elements in nested lists. The innermost list is itself one element if that is a vector."""
    if not isinstance(value, list | tuple | range):
        return [value]
    if element.lanes > 1 and value and not isinstance(value[0], list | tuple | complex):
        return [value]
    return [each for item in value for each in _elements(item, element)]
