"""Who ships what: each package's name on PyPI, on conda-forge and in a toolkit's version.json."""

import msgspec
from msgspec.structs import replace


class Package(msgspec.Struct, frozen=True, eq=False):
    wheel: str = ""
    """The wheel's name without `-cu12`. Empty if there is none."""
    conda: tuple[str, ...] = ()
    """The package with the binaries first, and the one with the headers last."""
    key: str = ""
    """Its key in version.json."""
    extra: str = ""
    """Its extra of `cuda-toolkit`, for a part of the toolkit. From CUDA 13 those wheels have no suffix."""
    tracks: bool = False
    """Whether its version starts with the CUDA release."""
    before_13: str | None = None
    """The wheel that held it until CUDA 13, where that differs. Empty if none did."""
    suffixed: bool = True
    """False for a wheel that serves every CUDA major under one name."""
    since: int = 11
    """The first CUDA major that it can be installed for."""
    firsts: tuple[str, ...] = ()
    """For a major whose early wheels are missing or incomplete, the first release that will do."""

    def wheel_for(self, major: int) -> str:
        name = self.before_13 if major < 13 and self.before_13 is not None else self.wheel
        plain = not self.suffixed or (self.extra and major >= 13)
        return name if plain or not name else f"{name}-cu{major}"


def _core(name: str, *conda: str, wheel: str = "", key: str = "", before_13: str | None = None) -> Package:
    wheel = wheel or f"nvidia-cuda-{name}"
    return Package(wheel, conda, key or f"cuda_{name}", name, tracks=True, before_13=before_13)


def _math(name: str, *, tracks: bool = False) -> Package:
    return Package(f"nvidia-{name}", (f"lib{name}", f"lib{name}-dev"), f"lib{name}", name, tracks)


def _conda_only(name: str, *, tracks: bool = True) -> Package:
    return Package("", (name,), name.replace("-", "_"), tracks=tracks)


_NVCC_WHEEL = "nvidia-cuda-nvcc"

CUDART = _core("cudart", "cuda-cudart", "cuda-cudart-dev", wheel="nvidia-cuda-runtime")
CUDART_STATIC = _core("cudart", "cuda-cudart-static", wheel="nvidia-cuda-runtime")
NVRTC = _core("nvrtc", "cuda-nvrtc", "cuda-nvrtc-dev")
NVCC = _core("nvcc", "cuda-nvcc", "cuda-nvcc-tools", before_13="")
NVCC_TOOLS = _core("nvcc", "cuda-nvcc-tools", "cuda-nvcc-impl")
CRT = _core("crt", "cuda-crt-dev", key="cuda_nvcc", before_13=_NVCC_WHEEL)
NVVM = _core("nvvm", "cuda-nvvm-impl", wheel="nvidia-nvvm", key="cuda_nvcc", before_13=_NVCC_WHEEL)
NVVM_TOOLS = _core("nvvm", "cuda-nvvm-tools", wheel="nvidia-nvvm", key="cuda_nvcc", before_13=_NVCC_WHEEL)
# Until 12.3 this wheel left out every header that has no suffix, such as cuda/std/version.
CCCL = replace(_core("cccl", "cuda-cccl"), firsts=("11.8", "12.3"))
CUPTI = _core("cupti", "cuda-cupti")
CUDLA = _core("cudla", "libcudla", "libcudla-dev", wheel="nvidia-cudla", key="libcudla", before_13="")
NVTX = _core("nvtx", "cuda-nvtx", "cuda-nvtx-dev", wheel="nvidia-nvtx")
PROFILER = _core("profiler", "cuda-profiler-api", wheel="nvidia-cuda-profiler-api", key="cuda_profiler_api")
SANITIZER = _core(
    "sanitizer", "cuda-sanitizer-api", wheel="nvidia-cuda-sanitizer-api", key="cuda_sanitizer_api"
)
CUOBJDUMP = _core("cuobjdump", "cuda-cuobjdump", before_13="")
NVDISASM = _core("nvdisasm", "cuda-nvdisasm", before_13="")
NVJITLINK = replace(_math("nvjitlink", tracks=True), since=12)
NVFATBIN = replace(_math("nvfatbin", tracks=True), since=12, firsts=("12.4",))
CUBLAS = _math("cublas")
CUFFT = _math("cufft")
CUFILE = replace(_math("cufile"), since=12, firsts=("12.8",))
CURAND = _math("curand")
CUSOLVER = _math("cusolver")
CUSPARSE = _math("cusparse")
NPP = _math("npp")
NVJPEG = _math("nvjpeg")
CUFFT_STATIC = Package("", ("libcufft-static",), "libcufft")
GDB = _conda_only("cuda-gdb")
NVPROF = _conda_only("cuda-nvprof")
NVPRUNE = _conda_only("cuda-nvprune")
NSIGHT_COMPUTE = _conda_only("nsight-compute", tracks=False)
NSIGHT_SYSTEMS = Package(key="nsight_systems")

CUBLASMP = Package("nvidia-cublasmp", ("libcublasmp",), since=12)
CUDNN = Package("nvidia-cudnn", ("libcudnn", "libcudnn-dev", "cudnn"))
CUDSS = Package("nvidia-cudss", ("libcudss",), since=12)
CUFFTMP = Package("nvidia-cufftmp", since=12)
CUSOLVERMP = Package("nvidia-cusolvermp", since=12)
CUSPARSELT = Package("nvidia-cusparselt", ("cusparselt",), since=12)
CUTENSOR = Package("cutensor", ("cutensor",))
CUTLASS = Package("nvidia-cutlass", ("cutlass",), suffixed=False)
MATHDX = Package("nvidia-libmathdx", since=12)
NCCL = Package("nvidia-nccl", ("nccl",))
NVPL_FFT = Package("nvpl-fft", ("libnvpl-fft0",), suffixed=False)
NVSHMEM = Package("nvidia-nvshmem", ("libnvshmem3", "libnvshmem-dev"))
CUQUANTUM = {
    name: Package(name, (name,), since=12)
    for name in ("cudensitymat", "cupauliprop", "custabilizer", "custatevec", "cutensornet")
}

DRIVER = Package()
HIP_RUNTIME = Package("rocm-sdk-core", ("hip-runtime-amd",), suffixed=False)
HIP_SDK = Package()
