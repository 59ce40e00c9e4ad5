"""Who ships what: each package's name on PyPI, on conda-forge and in a toolkit's version.json."""

from msgspec.structs import replace

from cudasnap._catalog.spec import Package
from cudasnap._release import Release

# It has no files. Each of its extras pins a part of the toolkit to its own release.
TOOLKIT_WHEEL = "cuda-toolkit"


def _core(
    name: str,
    *,
    conda: tuple[str, ...],
    wheel: str = "",
    version_json_key: str = "",
    wheel_before_13: str | None = None,
    first_releases: tuple[Release, ...] = (),
) -> Package:
    """A part of the toolkit that is versioned with CUDA itself."""
    return Package(
        wheel=wheel or f"nvidia-cuda-{name}",
        wheel_before_13=wheel_before_13,
        toolkit_extra=name,
        conda=conda,
        version_json_key=version_json_key or f"cuda_{name}",
        version_follows_cuda=True,
        first_releases=first_releases,
    )


def _toolkit_library(name: str) -> Package:
    """A part of the toolkit that conda and version.json call `lib<name>`."""
    conda = (f"lib{name}", f"lib{name}-dev")
    return Package(wheel=f"nvidia-{name}", toolkit_extra=name, conda=conda, version_json_key=f"lib{name}")


def _without_wheel(name: str, *, version_follows_cuda: bool = True) -> Package:
    key = name.replace("-", "_")
    return Package(conda=(name,), version_json_key=key, version_follows_cuda=version_follows_cuda)


CUDART = _core("cudart", conda=("cuda-cudart", "cuda-cudart-dev"), wheel="nvidia-cuda-runtime")
CUDART_STATIC = replace(CUDART, conda=("cuda-cudart-static",))
NVRTC = _core("nvrtc", conda=("cuda-nvrtc", "cuda-nvrtc-dev"))
NVCC = _core("nvcc", conda=("cuda-nvcc", "cuda-nvcc-tools"), wheel_before_13="")
NVCC_TOOLS = _core("nvcc", conda=("cuda-nvcc-tools", "cuda-nvcc-impl"))
CRT = _core("crt", conda=("cuda-crt-dev",), version_json_key="cuda_nvcc", wheel_before_13=NVCC.wheel)
NVVM = _core(
    "nvvm",
    conda=("cuda-nvvm-impl",),
    wheel="nvidia-nvvm",
    version_json_key="cuda_nvcc",
    wheel_before_13=NVCC.wheel,
)
NVVM_TOOLS = replace(NVVM, conda=("cuda-nvvm-tools",))
# Until 12.3 this wheel left out every header that has no suffix, such as cuda/std/version.
CCCL = _core("cccl", conda=("cuda-cccl",), first_releases=(Release((11, 8)), Release((12, 3))))
CUPTI = _core("cupti", conda=("cuda-cupti",))
CUDLA = _core(
    "cudla",
    conda=("libcudla", "libcudla-dev"),
    wheel="nvidia-cudla",
    version_json_key="libcudla",
    wheel_before_13="",
    first_releases=(Release((13, 2)),),
)
NVTX = _core("nvtx", conda=("cuda-nvtx", "cuda-nvtx-dev"), wheel="nvidia-nvtx")
PROFILER = _core(
    "profiler",
    conda=("cuda-profiler-api",),
    wheel="nvidia-cuda-profiler-api",
    version_json_key="cuda_profiler_api",
    first_releases=(Release((11, 8)),),
)
SANITIZER = _core(
    "sanitizer",
    conda=("cuda-sanitizer-api",),
    wheel="nvidia-cuda-sanitizer-api",
    version_json_key="cuda_sanitizer_api",
)
CUOBJDUMP = _core(
    "cuobjdump", conda=("cuda-cuobjdump",), wheel_before_13="", first_releases=(Release((13, 2)),)
)
NVDISASM = _core("nvdisasm", conda=("cuda-nvdisasm",), wheel_before_13="", first_releases=(Release((13, 2)),))
NVJITLINK = replace(_toolkit_library("nvjitlink"), version_follows_cuda=True, first_major=12)
NVFATBIN = replace(
    _toolkit_library("nvfatbin"),
    version_follows_cuda=True,
    first_major=12,
    first_releases=(Release((12, 4)),),
)
CUBLAS = _toolkit_library("cublas")
CUFFT = _toolkit_library("cufft")
CUFILE = replace(_toolkit_library("cufile"), first_major=12, first_releases=(Release((12, 8)),))
CURAND = _toolkit_library("curand")
CUSOLVER = _toolkit_library("cusolver")
CUSPARSE = _toolkit_library("cusparse")
NPP = replace(_toolkit_library("npp"), wheel_dir="nvidia/npp")
NVJPEG = _toolkit_library("nvjpeg")
CUFFT_STATIC = Package(conda=("libcufft-static",), version_json_key="libcufft")
GDB = _without_wheel("cuda-gdb")
NVPROF = replace(_without_wheel("cuda-nvprof"), last_major=12)
NVPRUNE = _without_wheel("cuda-nvprune")
NSIGHT_COMPUTE = _without_wheel("nsight-compute", version_follows_cuda=False)
NSIGHT_SYSTEMS = Package(version_json_key="nsight_systems")

CUBLASMP = Package(wheel="nvidia-cublasmp", conda=("libcublasmp",), first_major=12)
CUDNN = Package(wheel="nvidia-cudnn", conda=("libcudnn", "libcudnn-dev", "cudnn"))
CUDSS = Package(wheel="nvidia-cudss", conda=("libcudss",), first_major=12)
CUFFTMP = Package(wheel="nvidia-cufftmp", first_major=12)
CUSOLVERMP = Package(wheel="nvidia-cusolvermp", first_major=12)
CUSPARSELT = Package(wheel="nvidia-cusparselt", conda=("cusparselt",), first_major=12)
CUTENSOR = Package(wheel="cutensor", wheel_dir="cutensor", conda=("cutensor",))
CUTLASS = Package(
    wheel="nvidia-cutlass", wheel_dir="cutlass_library", has_major_suffix=False, conda=("cutlass",)
)
LIBMATHDX = Package(wheel="nvidia-libmathdx", first_major=12)
MATHDX = Package(wheel="nvidia-mathdx", wheel_dir="nvidia/mathdx", has_major_suffix=False)
NCCL = Package(wheel="nvidia-nccl", wheel_dir="nvidia/nccl", conda=("nccl",))
NVPL_FFT = Package(wheel="nvpl-fft", wheel_dir="nvpl", has_major_suffix=False, conda=("libnvpl-fft0",))
NVSHMEM = Package(wheel="nvidia-nvshmem", conda=("libnvshmem3", "libnvshmem-dev"))
CUQUANTUM = {
    name: Package(wheel=name, wheel_dir="cuquantum", conda=(name,), first_major=12)
    for name in ("cudensitymat", "cupauliprop", "custabilizer", "custatevec", "cutensornet")
}

DRIVER = Package()
HIP_RUNTIME = Package(
    wheel="rocm-sdk-core", wheel_dir="_rocm_sdk_core", has_major_suffix=False, conda=("hip-runtime-amd",)
)
HIP_SDK = Package()
