"""The shape of a launch, and the limits that the kernel and the device put on it."""

import math
import numbers
import struct
from dataclasses import dataclass

from cudasnap._runtime.device import Dims
from cudasnap._runtime.driver import call
from cudasnap._runtime.module import Function
from cudasnap.errors import LaunchError

# CUlaunchAttribute: an id, then a 64-byte union.
_ATTRIBUTE = struct.Struct("<i4x3I52x")
_COOPERATIVE, _CLUSTER_DIMENSION = 2, 4
_PORTABLE_CLUSTER = 8


@dataclass(frozen=True, slots=True)
class Shape:
    grid: Dims
    block: Dims
    shared_mem: int
    cluster: Dims | None
    cooperative: bool

    def attributes(self) -> list[bytes]:
        cluster = [_ATTRIBUTE.pack(_CLUSTER_DIMENSION, *self.cluster)] if self.cluster else []
        return cluster + ([_ATTRIBUTE.pack(_COOPERATIVE, 1, 0, 0)] if self.cooperative else [])


def whole(what: str, value: object, least: int) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{what} must be an int, not {value!r}")
        value = int(value)
    if value < least:
        raise ValueError(f"{what} must be at least {least}, not {value}")
    return value


def read_shape(
    grid: object, block: object, shared_mem: object, cluster: object, cooperative: object
) -> Shape:
    if not isinstance(cooperative, bool):
        raise TypeError(f"cooperative must be True or False, not {cooperative!r}")
    blocks = _dims("grid", grid)
    group = None if cluster is None else _dims("cluster", cluster)
    if group and any(total % size for total, size in zip(blocks, group, strict=True)):
        raise ValueError(f"grid {blocks} counts blocks, so it must be a multiple of cluster {group}")
    return Shape(blocks, _dims("block", block), whole("shared_mem", shared_mem, 0), group, cooperative)


def _dims(what: str, value: object) -> Dims:
    if not isinstance(value, tuple | list):
        return whole(what, value, 1), 1, 1
    if not 1 <= len(value) <= 3:
        raise ValueError(f"{what} must have one to three dimensions, not {value!r}")
    x, y, z = [whole(f"each dimension of {what}", size, 1) for size in (*value, 1, 1)[:3]]
    return x, y, z


def fit(name: str, shape: Shape, function: Function) -> None:
    """Raise if the shape is over a limit, and opt in to what the driver allows only on request."""
    if reason := _excess(shape, function):
        raise LaunchError(f"{name} cannot run on {function.device}: {reason}")
    if shape.shared_mem > function.max_dynamic_shared:
        # All of it at once: threads that each set their own size would lower one another's.
        most = function.device.max_shared - function.static_shared
        function.set("MAX_DYNAMIC_SHARED_SIZE_BYTES", most)
        function.max_dynamic_shared = most
    if shape.cluster and math.prod(shape.cluster) > _PORTABLE_CLUSTER:
        function.set("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)


def _excess(shape: Shape, function: Function) -> str | None:
    device = function.device
    threads = math.prod(shape.block)
    if threads > function.max_threads:
        return (
            f"block {shape.block} has {threads} threads, and this kernel's limit is {function.max_threads}\n"
            "hint: use a smaller block; registers and __launch_bounds__ lower the limit"
        )
    for what, asked, most in (
        ("grid", shape.grid, device.max_grid),
        ("block", shape.block, device.max_block),
    ):
        if asked[0] > most[0] or asked[1] > most[1] or asked[2] > most[2]:
            return f"{what} {asked} is over the limit of {most}\nhint: give each thread more of the work"
    if shape.shared_mem + function.static_shared > device.max_shared:
        return (
            f"{shape.shared_mem} dynamic and {function.static_shared} static bytes of shared memory are over "
            f"the limit of {device.max_shared}\n"
            f"hint: pass at most shared_mem={device.max_shared - function.static_shared}"
        )
    if shape.cluster and not device.clusters:
        return "clusters need sm_90 or later\nhint: leave out cluster="
    if shape.cooperative and not device.cooperative:
        return "it has no cooperative launches\nhint: split the kernel where it synchronises the grid"
    return None


def too_many_blocks(name: str, shape: Shape, function: Function) -> LaunchError:
    """The error for a cooperative grid whose blocks cannot all be resident."""
    loaded = call("cuKernelGetFunction", function.handle)
    threads = math.prod(shape.block)
    each = call("cuOccupancyMaxActiveBlocksPerMultiprocessor", loaded, threads, shape.shared_mem)
    return LaunchError(
        f"{name} cannot run on {function.device}: a cooperative grid of {math.prod(shape.grid)} blocks is "
        f"over the limit of {each * function.device.multiprocessors}\nhint: use fewer blocks, and loop"
    )
