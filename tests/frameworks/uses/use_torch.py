"""Use torch's CUDA side as far as that goes without a GPU."""

import ctypes
from pathlib import Path

import torch

assert torch.ones(2).sum() == 2
assert torch.backends.cudnn.version()
assert torch.cuda.nccl.version()

# torch opens this on the first linear algebra call.
ctypes.CDLL(str(Path(torch.__file__).parent / "lib/libtorch_cuda_linalg.so"))

# cuDNN opens its parts on the first convolution or recurrent layer, and checks their versions.
cudnn = ctypes.CDLL("libcudnn.so.9")
for part in ("Ops", "Cnn", "Adv"):
    assert getattr(cudnn, f"cudnn{part}VersionCheck")() == 0, f"cuDNN's part {part} does not load"

# torch compiles operators such as `torch.special.i0` with NVRTC when they are first used.
major = torch.version.cuda.partition(".")[0]
directory = "cuda_nvrtc" if major == "12" else f"cu{major}"
nvrtc = ctypes.CDLL(str(Path(torch.__file__).parents[1] / f"nvidia/{directory}/lib/libnvrtc.so.{major}"))
program = ctypes.c_void_p()
assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void f() {}", b"f.cu", 0, None, None) == 0
assert nvrtc.nvrtcCompileProgram(program, 0, None) == 0, "NVRTC does not compile"
