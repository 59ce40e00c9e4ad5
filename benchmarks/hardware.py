"""The host's time for a launch on the real driver, beside torch, CuPy and cuda.core.

Run `python benchmarks/hardware.py` in an environment that has those three and a GPU. The kernel is empty, and
the GPU is idle before each batch, so that no launch waits for room in the driver's queue.
"""

import tempfile
from unittest import mock

import cuda.core
import cupy
import numpy
import torch
from harness import Row, interleaved, per_call
from run import line

import cudasnap

SOURCE = 'extern "C" __global__ void add(const float* a, const float* b, float* c, int n) {}'
OURS = "kernel({0}, {0}, {0}, 1024, grid=4, block=256)"
WORK = [
    (
        "Three torch tensors",
        "tensor",
        "torch's `_compile_kernel`",
        "torchs((4, 1, 1), (256, 1, 1), [{0}, 1024])",
    ),
    ("Three CuPy arrays", "array", "CuPy's `RawKernel`", "cupys((4,), (256,), ({0}, n))"),
    (
        "Three addresses",
        "address",
        "cuda.core",
        "launch(stream, LaunchConfig(grid=4, block=256), cores, {0}, n)",
    ),
]


def torchs_kernel():
    """torch compiles only with a CUDA_HOME, which wheels do not give. This source needs nothing there."""
    with tempfile.TemporaryDirectory() as empty, mock.patch("torch.utils.cpp_extension.CUDA_HOME", empty):
        return torch.cuda._compile_kernel(SOURCE, "add")


def main() -> None:
    tensor, device = torch.zeros(1024, device="cuda"), cuda.core.Device()
    device.set_current()
    program = cudasnap.compile(SOURCE)
    scope = {
        **vars(cuda.core),
        "kernel": program["add"],
        "torchs": torchs_kernel(),
        "cupys": cupy.RawKernel(SOURCE, "add"),
        "cores": cuda.core.ObjectCode.from_cubin(program.binary).get_kernel("add"),
        "stream": device.default_stream,
        "tensor": tensor,
        "array": cupy.zeros(1024, "f4"),
        "address": tensor.data_ptr(),
        "n": numpy.int32(1024),
    }

    def timer(code: str):
        batch = per_call(code, scope, number=200)
        return lambda: torch.cuda.synchronize() or batch()

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, CuPy {cupy.__version__}\n")
    print("| Work | cudasnap | Peer | Peer's figure | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
    for work, name, peer, theirs in WORK:
        times = interleaved(timer(OURS.format(name)), timer(theirs.format(", ".join([name] * 3))), 51)
        print(line(Row(work, peer, *times)))


if __name__ == "__main__":
    main()
