"""A warm `cuda_home()` on the nvcc wheels, beside cuda-pathfinder's search for nvcc."""

from collections.abc import Iterator

from harness import Row, fresh_rows

from support import wheels

OURS = "import cudasnap; cudasnap.cuda_home()"
THEIRS = "from cuda.pathfinder import find_nvidia_binary_utility as find; assert find('nvcc')"


def rows() -> Iterator[Row]:
    site = wheels.site(*wheels.NVCC130)
    # cuda-pathfinder does not look on PYTHONPATH, and would be timed on its slowest fallback.
    env = {"PYTHONPATH": site, "CUDA_HOME": site / "nvidia/cu13"}
    yield from fresh_rows(
        "Import and `cuda_home()`", "cuda-pathfinder, for nvcc", OURS, THEIRS, (15, 15), env
    )
