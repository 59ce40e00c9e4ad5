"""Prepare ONNX Runtime's CUDA provider as far as that goes without a GPU."""

import ctypes

import onnxruntime

assert "CUDAExecutionProvider" in onnxruntime.get_available_providers()
onnxruntime.preload_dlls()
# The provider itself links against the driver, so only the other libraries that it needs can be opened.
for name in ("cublasLt.so.13", "cublas.so.13", "cudnn.so.9", "cufft.so.12", "curand.so.10", "cudart.so.13"):
    ctypes.CDLL(f"lib{name}")
