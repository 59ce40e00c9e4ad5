"""The shape of a launch, and the limits that the kernel and the device put on it."""

import math
import numbers
from dataclasses import dataclass

from cudasnap._argument_errors import BadTypeError, BadValueError
from cudasnap._runtime.driver import AMD
from cudasnap._runtime.frame import LaunchAttributes
from cudasnap._runtime.module import LoadedKernel
from cudasnap.errors import LaunchError

Dims = tuple[int, int, int]

_PORTABLE_CLUSTER = 8  # blocks in a cluster, beyond which the kernel must opt in
_PRIORITY_LIMIT = 1 << 31
_NO_ATTRIBUTES = LaunchAttributes()


@dataclass(slots=True, eq=False, repr=False)
class Shape:
    grid: Dims
    block: Dims
    shared_mem: int
    attributes: LaunchAttributes = _NO_ATTRIBUTES


def whole_number(what: str, value: object, least: int) -> int:
    """`value` as an int of at least `least`. `what` names it in an error."""
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise BadTypeError(f"{what} must be an int, not {value!r}")
        value = int(value)
    if value < least:
        raise BadValueError(f"{what} must be at least {least}, not {value}")
    return value


def read_shape(options: dict[str, object]) -> Shape:
    """The shape that a launch's keyword arguments ask for."""
    grid, block = read_dims("grid", options["grid"]), read_dims("block", options["block"])
    cluster = None if options.get("cluster") is None else read_dims("cluster", options["cluster"])
    if cluster and any(total % size for total, size in zip(grid, cluster, strict=True)):
        raise BadValueError(f"grid {grid} counts blocks, so it must be a multiple of cluster {cluster}")
    shared_mem = whole_number("shared_mem", options.get("shared_mem", 0), least=0)
    priority = options.get("priority")
    if priority is not None:
        # The driver moves any priority into the device's range, so one beyond a C int may be moved too.
        priority = min(whole_number("priority", priority, least=-_PRIORITY_LIMIT), _PRIORITY_LIMIT - 1)
    cooperative, is_dependent = _flag("cooperative", options), _flag("dependent_launch", options)
    return Shape(grid, block, shared_mem, LaunchAttributes(cluster, cooperative, priority, is_dependent))


def _flag(name: str, options: dict[str, object]) -> bool:
    value = options.get(name, False)
    if not isinstance(value, bool):
        raise BadTypeError(f"{name} must be True or False, not {value!r}")
    return value


def read_dims(what: str, value: object) -> Dims:
    if not isinstance(value, tuple | list):
        return whole_number(what, value, least=1), 1, 1
    if not 1 <= len(value) <= 3:
        raise BadValueError(f"{what} must have one to three dimensions, not {value!r}")
    x, y, z = [whole_number(f"each dimension of {what}", size, least=1) for size in (*value, 1, 1)[:3]]
    return x, y, z


def admit_shape(name: str, shape: Shape, kernel: LoadedKernel) -> None:
    """Raise if the shape is over a limit, and opt in to what the driver allows only on request."""
    if excess := _excess(shape, kernel):
        reason, hint = excess
        raise LaunchError(f"{name} cannot run on {kernel.device}: {reason}", hint)
    if shape.shared_mem > kernel.max_dynamic_shared:
        # All of it at once: threads that each set their own size would lower one another's.
        most = kernel.device.max_shared - kernel.static_shared
        kernel.set_attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES", most)
        kernel.max_dynamic_shared = most
    if shape.attributes.cluster and math.prod(shape.attributes.cluster) > _PORTABLE_CLUSTER:
        kernel.set_attribute("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)


def _excess(shape: Shape, kernel: LoadedKernel) -> tuple[str, str] | None:
    """The first limit that the shape is over, and the next step."""
    device = kernel.device
    threads = math.prod(shape.block)
    if threads > kernel.max_threads:
        return (
            f"block {shape.block} has {threads} threads, and this kernel's limit is {kernel.max_threads}",
            "use a smaller block; registers and __launch_bounds__ lower the limit",
        )
    for what, asked, most in (
        ("grid", shape.grid, device.max_grid),
        ("block", shape.block, device.max_block),
    ):
        if asked[0] > most[0] or asked[1] > most[1] or asked[2] > most[2]:
            return f"{what} {asked} is over the limit of {most}", "give each thread more of the work"
    if shape.shared_mem + kernel.static_shared > device.max_shared:
        return (
            f"{shape.shared_mem} dynamic and {kernel.static_shared} static bytes of shared memory are over "
            f"the limit of {device.max_shared}",
            f"pass at most shared_mem={device.max_shared - kernel.static_shared}",
        )
    attributes, is_amd = shape.attributes, device.driver.vendor == AMD
    if attributes.cluster and not device.has_clusters:
        return "clusters need sm_90 or later", "leave out cluster="
    if attributes.dependent_launch and not device.has_clusters:  # the two came with the same GPUs
        return "a dependent launch needs sm_90 or later", "leave out dependent_launch="
    if attributes.priority is not None and is_amd:
        return "HIP has no priority for one launch", "launch on a stream that has that priority"
    if attributes.cooperative and not device.has_cooperative_launch:
        return "it has no cooperative launches", "split the kernel where it synchronises the grid"
    return None


def too_many_blocks(name: str, shape: Shape, kernel: LoadedKernel) -> LaunchError:
    """The error for a cooperative grid whose blocks cannot all be resident."""
    each = kernel.device.driver.blocks_per_multiprocessor(
        kernel.handle, math.prod(shape.block), shape.shared_mem
    )
    return LaunchError(
        f"{name} cannot run on {kernel.device}: a cooperative grid of {math.prod(shape.grid)} blocks is "
        f"over the limit of {each * kernel.device.multiprocessors}",
        "use fewer blocks, and loop",
    )
