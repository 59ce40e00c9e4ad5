"""Runs a script, unchanged, on the stand-in driver: `python -m manual.on_stand_in SCRIPT`.

Each program that the script uses is also built with g++, for the stand-in to run. A CPU build
of torch gets just enough of CUDA: the `FACTORIES` take `device="cuda"`. What they make can be sliced, or
brought back with `cpu()`.
"""

import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

from launch import rig, standin

import cudasnap
from cudasnap._binary.elf import ElfFile
from cudasnap._signature.demangle import read_function
from cudasnap._signature.probe import PREFIX

FACTORIES = ("tensor", "empty", "zeros", "ones", "full", "arange", "rand", "randn")


def build_for_stand_in(program, *names):
    """The kernels and variables go in one library, since they share the variables' memory."""
    # A program that was loaded has no source. An earlier block must have taken the same kernel.
    if not program.source:
        return
    kernels = {name: program.symbols(name)[0] for name in (*program, *names)}
    symbols = ElfFile(program.binary).variables() if program.output == "binary" else ()
    variables = {read_function(symbol)[0]: symbol for symbol in symbols if PREFIX not in symbol}
    standin.build_kernels(os.environ["STANDIN_KERNELS"], program.source, kernels, variables)


def build_programs_when_used():
    take_kernel, take_variable = cudasnap.Program.__getitem__, cudasnap.Program.variable

    def kernel(program, name):
        taken = take_kernel(program, name)
        build_for_stand_in(taken.program, taken.name)
        return taken

    def variable(program, name):
        build_for_stand_in(program)
        return take_variable(program, name)

    cudasnap.Program.__getitem__, cudasnap.Program.variable = kernel, variable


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

    def sliced(tensor, index):
        if not tensor.is_cuda:
            return slice_on_cpu(tensor, index)
        memory = memories[tensor.data_ptr()]
        view = memory.host[index]
        return rig.tensor_at(view, memory.address + view.ctypes.data - memory.host.ctypes.data)

    slice_on_cpu, torch.Tensor.__getitem__ = torch.Tensor.__getitem__, sliced
    for name in FACTORIES:
        setattr(torch, name, on_gpu(getattr(torch, name)))
    properties = SimpleNamespace(multi_processor_count=gpu.attribute("MULTIPROCESSOR_COUNT"))
    torch.cuda.get_device_properties = lambda: properties
    torch.Tensor.cpu = lambda self: (
        torch.from_numpy(memories[self.data_ptr()].get()) if self.is_cuda else self
    )


if __name__ == "__main__":
    del sys.argv[0]
    build_programs_when_used()
    if "import torch" in Path(sys.argv[0]).read_text():
        give_torch_a_gpu()
    runpy.run_path(sys.argv[0], run_name="__main__")
