"""Have TensorFlow open its CUDA libraries, as it does before it accepts a GPU."""

import ctypes
import importlib.metadata
import os

import tensorflow as tf

assert tf.reduce_sum(tf.ones(2)) == 2

# Without `and-cuda` it is meant for the CPU. With it, one library that does not load costs it every GPU.
if any(importlib.metadata.distributions(name="nvidia-cudnn-cu12")):
    framework = ctypes.CDLL(os.path.join(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2"))
    status = ctypes.c_size_t()  # an absl::Status, which is 1 for success
    framework._ZN3tsl8internal9DsoLoader22TryDlopenCUDALibrariesEv(ctypes.byref(status))
    assert status.value == 1, "it cannot open some GPU libraries"
