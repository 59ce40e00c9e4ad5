"""All the cases, and the wheels that they need besides the stacks."""

from frameworks import cuda_breaks, oddities, other_breaks  # noqa: F401 (they register their cases)
from frameworks.case import CASES as CASES

# The wheels that the cases install, and those that a repair could choose instead of a stack's own.
SPARE_WHEELS = [
    *("nvidia-nccl-cu13==2.27.7", "nvidia-nccl-cu11==2.14.3", "nvidia-nvshmem-cu12==3.4.5"),
    *("nvidia-cudnn-cu13==9.13.0.50", "nvidia-cudnn-cu13==9.24.1.1", "nvidia-cudnn-cu12==8.9.2.26"),
    *("nvidia-cusparse-cu12==12.5.9.5", "nvidia-nvjitlink-cu12==12.1.105", "nvidia-nvjitlink-cu12==12.9.86"),
    *("jax==0.9.2", "jaxlib==0.9.2", "jax-cuda13-plugin==0.9.2", "jax-cuda13-pjrt==0.9.2"),
    *("jax-cuda12-plugin==0.10.2", "jax-cuda12-pjrt==0.10.2", "cupy-cuda12x==14.3.0"),
    *("cuda-bindings==12.9.8", "cuda-toolkit==12.4.1", "onnxruntime==1.30.0"),
    *("typing-extensions==4.5.0", "numpy==1.24.4", "llvmlite==0.43.0", "protobuf==3.20.3"),
]
