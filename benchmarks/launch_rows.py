"""The host's cost of a launch, on a stand-in driver that does nothing. Needs torch; a CPU build will do."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Row, environ, fresh_rows, interleaved, per_call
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
    ("Checked launch, three DLPack arrays, without the producer's cost", "exported", TORCH, 2.5),
    ("Checked launch, three `__cuda_array_interface__` arrays", "memory", TORCH, None),
]

# Each should cost less than four times the plain launch with addresses.
ADDRESSES = OURS.format("address")
SLOW_PATHS = "from a thread with no current context", "with a cluster", "on another device"
WITH_CUB = f"#include <cub/block/block_reduce.cuh>\n{SOURCE}"
FIRST_LAUNCH = f"""
import cudasnap
cudasnap.compile({SOURCE!r})["add"](0, 0, 0, 0, grid=4, block=256)
"""
CORES_FIRST_LAUNCH = f"""
from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch
from cuda.core.utils import FileStreamProgramCache
import os
device = Device()
device.set_current()
cache = FileStreamProgramCache(os.environ["CUDASNAP_CACHE_DIR"] + "/theirs")
code = Program({SOURCE!r}, "c++", ProgramOptions(arch=f"sm_{{device.arch}}")).compile("cubin", cache=cache)
launch(device.default_stream, LaunchConfig(grid=4, block=256), code.get_kernel("add"), 0, 0, 0, 0)
"""


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        driver = standin.build_driver(Path(directory))
        stand_in = {"LD_LIBRARY_PATH": standin.build_nvml(driver), "STANDIN_NOOP": 1, "STANDIN_NVML": 90}
        # The release is named, since an installed framework would otherwise choose its own.
        compiler = {"PYTHONPATH": wheels.site(*wheels.CU129), "CUDASNAP_CUDA": 12}

        def in_new_process(function: str, gpus: str) -> list[list[float]]:
            env = environ({**stand_in, **compiler, "STANDIN_GPUS": gpus})
            return json.loads(subprocess.check_output([sys.executable, __file__, function], env=env))

        for (work, _, (peer, _), target), pair in zip(WORK, in_new_process("measure", "90"), strict=True):
            yield Row(work, peer, *pair, target)
        pairs = [*in_new_process("measure_slow_paths", "90"), *in_new_process("measure_slow_paths", "90,90")]
        for work, pair in zip(SLOW_PATHS, pairs, strict=True):
            yield Row(f"Launch with raw addresses, {work}", "our plain launch", *pair, 0.25)
        (pair,) = in_new_process("measure_repeat", "90")
        yield Row("The same `compile(...)[name]` again, with cub", "our launch of torch tensors", *pair, 0.05)
        # cuda.core does not look on PYTHONPATH, so this row uses this environment's own NVRTC.
        yield from fresh_rows(
            "Import, a cached kernel and its first launch, with no `arch`",
            "cuda.core with its disk cache",
            FIRST_LAUNCH,
            CORES_FIRST_LAUNCH,
            (2.5, 2),
            {**stand_in, "CUDASNAP_CACHE_DIR": f"{directory}/cache"},
        )


def measure_slow_paths() -> list[tuple[float, float]]:
    """With one GPU, the first two of SLOW_PATHS. With two, the last."""
    import numpy
    from launch import rig

    import cudasnap

    gpu, program = rig.Rig(), cudasnap.compile(SOURCE, "add")
    address = gpu.array(numpy.zeros(1024, "f4"), device=len(gpu.contexts) - 1).address

    def timer(option: str = ""):
        """Each has a Kernel of its own, so that none changes the code that another runs."""
        scope = {"kernel": cudasnap.Kernel(program, "add"), "address": address}
        return per_call(f"{ADDRESSES[:-1]}, {option})", scope)

    if len(gpu.contexts) > 1:
        return [interleaved(timer("device=1"), timer(), 31)]
    with ThreadPoolExecutor(1) as pool:
        elsewhere = timer()
        elsewhere()  # the kernel starts as one that has only been launched with a context
        no_context = interleaved(lambda: pool.submit(elsewhere).result(), timer(), 31)
    return [no_context, interleaved(timer("cluster=2"), timer(), 31)]


def measure_repeat() -> list[tuple[float, float]]:
    import numpy
    from launch import rig

    import cudasnap

    memory = rig.Rig().array(numpy.zeros(1024, "f4"))
    rig.torch_on_stand_in()
    scope = {"cudasnap": cudasnap, "source": WITH_CUB, "tensor": rig.tensor_at(memory.host, memory.address)}
    scope["kernel"] = cudasnap.compile(WITH_CUB, "add")["add"]
    again = per_call('cudasnap.compile(source, "add")["add"]', scope)
    return [interleaved(again, per_call(OURS.format("tensor"), scope), 31)]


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

    return [
        interleaved(per_call(OURS.format(name), scope), per_call(peer[1], scope), 31)
        for _, name, peer, _ in WORK
    ]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
