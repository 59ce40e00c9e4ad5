"""Runs a script, unchanged, on the stand-in driver: `python -m manual.on_stand_in SCRIPT`.

Each kernel that the script takes from a program is also built with g++, for the stand-in to run. A CPU build
of torch gets just enough of CUDA: the `FACTORIES` take `device="cuda"`, and `cpu()` brings a tensor back.
"""

import os
import runpy
import sys
from pathlib import Path

from launch import rig, standin

import cudasnap

FACTORIES = ("tensor", "empty", "zeros", "ones", "full", "arange", "rand", "randn")


def build_kernels_when_taken():
    take = cudasnap.Program.__getitem__

    def take_and_build(program, name):
        kernel = take(program, name)
        symbols = {kernel.name: kernel.program.symbols(kernel.name)[0]}
        # A program that was loaded has no source. An earlier block must have taken the same kernel.
        if kernel.program.source:
            standin.build_kernels(os.environ["STANDIN_KERNELS"], kernel.program.source, symbols)
        return kernel

    cudasnap.Program.__getitem__ = take_and_build


def give_torch_a_gpu():
    gpu = rig.Rig()
    torch, _ = rig.torch_on_stand_in()
    memories = {}  # by address

    def on_gpu(make):
        def make_there(*arguments, device=None, **options):
            tensor = make(*arguments, **options)
            if not str(device).startswith("cuda"):
                return tensor
            memory = gpu.array(tensor.numpy())
            memories[memory.address] = memory
            return rig.tensor_at(memory.host, memory.address)

        return make_there

    for name in FACTORIES:
        setattr(torch, name, on_gpu(getattr(torch, name)))
    torch.Tensor.cpu = lambda self: (
        torch.from_numpy(memories[self.data_ptr()].get()) if self.is_cuda else self
    )


if __name__ == "__main__":
    del sys.argv[0]
    build_kernels_when_taken()
    if "import torch" in Path(sys.argv[0]).read_text():
        give_torch_a_gpu()
    runpy.run_path(sys.argv[0], run_name="__main__")
