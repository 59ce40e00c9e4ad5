"""What a script needs around a launch on the stand-in for HIP. Importing it loads that, as torch would."""

import ctypes
import os

import numpy as np
from launch import standin
from launch.rig import move_capsule

import cudasnap
from cudasnap._runtime.declarations import find_lowered_name

ROCM = 10  # kDLROCM
ONE = {"grid": 1, "block": 1}
SOURCE = """
namespace tuning { __constant__ float bias[2]; }
extern "C" __global__ void saxpy(float a, const float* x, float* y) { *y += a * *x + tuning::bias[1]; }
"""
hip = ctypes.CDLL(os.environ["STANDIN_HIP"])


def compile_saxpy(**options):
    program = cudasnap.compile(SOURCE, **options)
    variables = {"tuning::bias": find_lowered_name(program, "tuning::bias")}
    standin.build_kernels(os.environ["STANDIN_KERNELS"], SOURCE, {"saxpy": "saxpy"}, variables)
    return program


def current_device():
    device = ctypes.c_int()
    assert not hip.hipGetDevice(ctypes.byref(device))
    return device.value


def call_on(device, function, *arguments):
    previous = current_device()
    assert not (hip.hipSetDevice(device) or hip[function](*arguments) or hip.hipSetDevice(previous))


def new_stream(device=0):
    handle = ctypes.c_void_p()
    call_on(device, "hipStreamCreate", ctypes.byref(handle))
    return handle.value


class Number:
    """One float on a device, which offers DLPack. The stand-in's memory is the host's."""

    def __init__(self, value, device=0):
        memory, self.device, self.host, self.streams = ctypes.c_void_p(), device, np.zeros(1, "f4"), []
        call_on(device, "hipMalloc", ctypes.byref(memory), ctypes.c_size_t(4))
        self.address = memory.value
        ctypes.c_float.from_address(self.address).value = value

    def __dlpack_device__(self):
        return ROCM, self.device

    def __dlpack__(self, *, stream, **options):
        self.streams.append(stream)
        return move_capsule(self.host.__dlpack__(**options), self.address, self.device, ROCM)

    def get(self, stream=0):
        call_on(self.device, "hipStreamSynchronize", ctypes.c_void_p(stream))
        return ctypes.c_float.from_address(self.address).value
