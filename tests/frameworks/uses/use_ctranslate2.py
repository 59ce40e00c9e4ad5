"""Use CTranslate2 as far as that goes without a GPU."""

import ctypes
import importlib.metadata

import ctranslate2
import numpy

assert ctranslate2.StorageView.from_array(numpy.ones(4, "float32")).shape == [4]

# It opens cuBLAS by name on first use. One that is absent is no fault, but one that is there must load.
if any(importlib.metadata.distributions(name="nvidia-cublas-cu12")):
    ctypes.CDLL("libcublas.so.12")
