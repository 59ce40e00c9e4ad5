"""Objects of CuPy, cuda.core and cuda.bindings that stand for a handle or a descriptor."""

import ctypes
import sys
from typing import Any

from cudasnap._argument_errors import BadTypeError, BadValueError
from cudasnap._runtime.arguments.objects import describe_value, has_class

_TENSOR_MAP_SIZE = 128


def read_handle(value: Any) -> int | None:
    """The number of a texture, a surface or any handle of cuda.bindings. None for anything else."""
    kind = type(value)
    if has_class(value, "cupy", "TextureObject", "SurfaceObject"):
        return int(value.ptr)
    if has_class(value, "cuda.core", "TextureObject", "SurfaceObject"):
        if value.is_closed:
            raise BadValueError(f"the {kind.__name__} is closed", "keep it open until the kernel has run")
        return int(value.handle)
    if kind.__module__.startswith("cuda.bindings.") and hasattr(kind, "getPtr") and hasattr(kind, "__int__"):
        return int(value)
    return None


def read_tensor_map(value: Any) -> bytes | None:
    """The bytes of a CUtensorMap, or None if the value is not one."""
    if has_class(value, "cuda.bindings", "CUtensorMap_st"):
        return ctypes.string_at(value.getPtr(), _TENSOR_MAP_SIZE)
    if not has_class(value, "cuda.core", "TensorMapDescriptor"):
        return None
    # cuda.core has no public way to the bytes. This class is what its own `launch` packs arguments with.
    package = type(value).__module__.rpartition(".")[0]
    holder_class = getattr(sys.modules.get(f"{package}._kernel_arg_handler"), "ParamHolder", None)
    if holder_class is None:
        raise BadTypeError(
            f"this release of cuda.core does not give the bytes of {describe_value(value)}",
            "make a CUtensorMap with cuda.bindings",
        )
    holder = holder_class([value])
    return ctypes.string_at(ctypes.c_size_t.from_address(holder.ptr).value, _TENSOR_MAP_SIZE)
