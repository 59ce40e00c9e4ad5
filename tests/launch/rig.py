"""What a test needs around a launch, through cuda.bindings alone: the same on the stand-in and on a GPU."""

import ctypes
import os
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from launch import standin

import cudasnap

SAXPY = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
"""


def cu(function, *arguments):
    from cuda.bindings import driver

    status, *outputs = getattr(driver, function)(*arguments)
    assert not status, f"{function}: {status!r}"
    return outputs[0] if len(outputs) == 1 else outputs


class Memory:
    """A copy of a numpy array on a device, which offers `__cuda_array_interface__`."""

    def __init__(self, rig, host, device, **interface):
        self.rig, self.host, self.device = rig, host, device
        with rig.on(device):
            self.address = int(cu("cuMemAlloc", max(host.nbytes, 1)))
            if host.nbytes:
                cu("cuMemcpyHtoD", self.address, host.tobytes("A"), host.nbytes)
            cu("cuStreamSynchronize", 0)
        data = (self.address, not host.flags.writeable)
        self.__cuda_array_interface__ = {**host.__array_interface__, "data": data, **interface}

    def get(self, stream=0):
        """The contents, once this one stream is idle."""
        result = np.empty_like(self.host)
        with self.rig.on(self.device):
            cu("cuStreamSynchronize", stream)
            cu("cuMemcpyDtoH", result.ctypes.data, self.address, result.nbytes)
        return result


def move_capsule(capsule, address, device, device_type=2):
    """Make a DLPack capsule of a host array describe the same layout in device memory."""
    name = b"dltensor_versioned" if "versioned" in repr(capsule) else b"dltensor"
    read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = read(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name) + 32 * (name != b"dltensor")
    ctypes.c_uint64.from_address(tensor).value = address
    (ctypes.c_int * 2).from_address(tensor + 8)[:] = device_type, device
    return capsule


class Exported:
    """The same memory through DLPack. numpy fills in the capsule."""

    def __init__(self, memory):
        self.memory, self.get, self.streams = memory, memory.get, []

    def __dlpack_device__(self):
        return 2, self.memory.device

    def __dlpack__(self, *, stream, **options):
        self.streams.append(stream)
        return move_capsule(self.memory.host.__dlpack__(**options), self.memory.address, self.memory.device)


class Rig:
    def __init__(self):
        self.kernels = os.environ.get("STANDIN_KERNELS")  # None on real hardware
        cu("cuInit", 0)
        self.contexts = [cu("cuDevicePrimaryCtxRetain", index) for index in range(cu("cuDeviceGetCount"))]
        cu("cuCtxSetCurrent", self.contexts[0])

    def need_two(self):
        if len(self.contexts) < 2:
            pytest.skip("needs two GPUs")

    def counter(self, name):
        if not self.kernels:
            pytest.skip("only the stand-in counts calls")
        return ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), f"standin_{name}")

    def attribute(self, name, device=0):
        from cuda.bindings.driver import CUdevice_attribute

        return cu("cuDeviceGetAttribute", getattr(CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device)

    @contextmanager
    def on(self, device):
        cu("cuCtxPushCurrent", self.contexts[device])
        try:
            yield
        finally:
            cu("cuCtxPopCurrent")

    def compile(self, source, names, **options):
        program = cudasnap.compile(source, names, **options)
        if self.kernels:
            standin.build_kernels(self.kernels, source, {name: program.symbols(name)[0] for name in program})
        return program

    def with_variables(self, source, names, variables, program=None, **options):
        """A program whose variables the stand-in has too."""
        from cudasnap._runtime.declarations import find_lowered_name

        program = program or cudasnap.compile(source, **options)
        if self.kernels:
            listed = program if program.output != "ltoir" else cudasnap.link([program])
            lowered = {name: find_lowered_name(listed, name) for name in variables}
            standin.build_kernels(self.kernels, source, {x: program.symbols(x)[0] for x in names}, lowered)
        return program

    def kernel(self, source=SAXPY, name="saxpy", **options):
        """One that has not been launched yet, which `program[name]` may have been in an earlier test."""
        return cudasnap.Kernel(self.compile(source, name, **options), name)

    def array(self, values, dtype=np.float32, device=0, **interface):
        host = values if isinstance(values, np.ndarray) else np.array(values, dtype)
        return Memory(self, host, device, **interface)

    def stream(self, device=0):
        with self.on(device):
            return int(cu("cuStreamCreate", 1))

    @contextmanager
    def capture(self, stream):
        """Record what is launched on a stream, and give a function that replays it."""
        from cuda.bindings.driver import CUstreamCaptureMode

        cu("cuStreamBeginCapture", stream, CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        yield lambda: cu("cuGraphLaunch", graph, stream)
        graph = cu("cuGraphInstantiate", cu("cuStreamEndCapture", stream), 0)


# By framework and device. A launch with no arrays follows them too, so each test must leave them at 0.
CURRENT_STREAMS = {name: dict.fromkeys(range(4), 0) for name in ("torch", "cupy")}


def reset_streams():
    for streams in CURRENT_STREAMS.values():
        streams.update(dict.fromkeys(streams, 0))


def torch_on_stand_in():
    """CPU torch, made to accept CUDA tensors. Returns it, and each device's current stream to set."""
    import torch

    streams = CURRENT_STREAMS["torch"]
    torch.cuda._lazy_init = lambda: None
    torch.cuda.is_initialized = lambda: True
    torch._C._cuda_getCurrentRawStream = streams.__getitem__
    return torch, streams


def cupy_on_stand_in():
    """CuPy, whose runtime does not start here. Returns it, and each device's current stream to set."""
    import cupy

    streams = CURRENT_STREAMS["cupy"]
    cupy.cuda.get_current_stream = lambda device_id: cupy_stream(streams[device_id])
    return cupy, streams


def cupy_stream(handle):
    import cupy

    return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


def cupy_at(host, address, device=0):
    """A real CuPy array with the layout of a numpy array."""
    import cupy

    memory = cupy.cuda.UnownedMemory(address, host.nbytes, None, device)
    return cupy.ndarray(host.shape, host.dtype, cupy.cuda.MemoryPointer(memory, 0), host.strides)


def tensor_at(host, address, device=0):
    """A real CUDA tensor with the layout of a numpy array."""
    import torch

    return torch._C._from_dlpack(move_capsule(host.__dlpack__(), address, device))
