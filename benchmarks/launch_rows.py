"""The host's cost of a launch, on a stand-in driver that does nothing. Needs torch; a CPU build will do."""

import json
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

from harness import Row, environ, interleaved
from launch import standin

from support import wheels

SOURCE = 'extern "C" __global__ void add(const float* a, const float* b, float* c, int n) {}'
OURS = "kernel({0}, {0}, {0}, 1024, grid=4, block=256)"
TORCH = (
    "torch's `_CudaKernel`",
    "theirs((4, 1, 1), (256, 1, 1), [tensor, tensor, tensor, 1024])",
)
CORE = "cuda.core", "launch(stream, LaunchConfig(grid=4, block=256), core, address, address, address, 1024)"
WORK = [
    ("Checked launch, three torch tensors and an int", "tensor", TORCH, 5),
    ("Launch with raw addresses and a per-call grid", "address", CORE, 1),
    ("Checked launch, three DLPack arrays, without the producer's cost", "exported", TORCH, None),
    ("Checked launch, three `__cuda_array_interface__` arrays", "memory", TORCH, None),
]


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        driver = standin.build_driver(Path(directory))
        # The release is named, since an installed framework would otherwise choose its own.
        compiler = {"PYTHONPATH": wheels.site(*wheels.CU129), "CUDASNAP_CUDA": 12}
        env = environ({"LD_LIBRARY_PATH": driver, "STANDIN_NOOP": 1, **compiler})
        times = json.loads(subprocess.check_output([sys.executable, __file__], env=env))
    for (work, _, (peer, _), target), pair in zip(WORK, times, strict=True):
        yield Row(work, peer, *pair, target)


def measure() -> list[tuple[float, float]]:
    import ctypes

    import cuda.core
    import numpy
    from launch import rig

    import cudasnap

    gpu = rig.Rig()
    program = cudasnap.compile(SOURCE, "add")
    memory = gpu.array(numpy.zeros(1024, "f4"))
    torch, _ = rig.torch_on_stand_in()
    from torch.cuda._utils import _CudaKernel

    # Only the calls that a CPU build lacks are replaced, by cheaper ones, which favours torch.
    stream = type("Stream", (), {"_as_parameter_": property(lambda self: ctypes.c_void_p(0))})()
    torch.cuda.current_stream = lambda: stream
    # One capsule for every export, or making it would be most of the time. It is only ever borrowed.
    capsule = rig.Exported(memory).__dlpack__(stream=1, max_version=(1, 1))

    class Exported:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, *, stream, max_version, copy):
            return capsule

    scope = {
        **vars(cuda.core),
        "kernel": program["add"],
        "theirs": _CudaKernel(ctypes.c_void_p(1), None),
        "core": cuda.core.ObjectCode.from_cubin(program.binary).get_kernel("add"),
        "stream": cuda.core.Stream.from_handle(gpu.stream()),
        "tensor": rig.tensor_at(memory.host, memory.address),
        "address": memory.address,
        "exported": Exported(),
        "memory": memory,
    }

    def timer(code: str):
        return lambda: timeit.timeit(code, globals=scope, number=500) / 500

    return [interleaved(timer(OURS.format(name)), timer(peer[1]), 31) for _, name, peer, _ in WORK]


if __name__ == "__main__":
    print(json.dumps(measure()))
