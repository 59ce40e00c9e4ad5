"""Every component that we know. A new one is a row."""

from typing import Literal

import msgspec

from cudasnap._catalog import packages as p
from cudasnap._catalog.packages import Package

Kind = Literal["library", "headers", "tool", "static-library", "bitcode"]
# Only the "cuda" family is bound to the snapshot's major.
Family = Literal["cuda", "rocm", "driver", "any"]
# A soname does not give the CUDA major by itself: this maps its number to the majors that use it.
Sonames = Literal["major"] | dict[int, tuple[int, ...]] | None


class Spec(msgspec.Struct, frozen=True, eq=False):
    kind: Kind
    name: str
    package: Package
    files: tuple[str, ...]
    """Its file without `lib`, version or extension. For headers, the file that marks the set."""
    family: Family = "cuda"
    needs: tuple[str, ...] = ()
    """The libraries to load first, where they are installed."""
    sonames: Sonames = None
    named: bool = True
    """Whether the resolved file name holds the version."""
    device: bool = False
    """Whether these headers belong on the include list for device code."""
    deep_bind: bool = False
    """Whether it must be loaded with RTLD_DEEPBIND."""

    @property
    def id(self) -> str:
        return f"{self.kind} {self.name.lower()}"

    @property
    def variable(self) -> str:
        """The variable that overrides it."""
        return f"CUDASNAP_{self.kind}_{self.name}".upper().replace("-", "_")


def _library(
    name: str,
    package: Package,
    needs: str = "",
    sonames: Sonames = None,
    *,
    files: str = "",
    family: Family = "cuda",
    named: bool = True,
    deep_bind: bool = False,
) -> Spec:
    stems = tuple((files or name).split())
    return Spec(
        "library", name, package, stems, family, tuple(needs.split()), sonames, named, False, deep_bind
    )


def _headers(
    name: str, package: Package, marker: str, family: Family = "cuda", *, device: bool = False
) -> Spec:
    return Spec("headers", name, package, (marker,), family, device=device)


def _tool(name: str, package: Package, family: Family = "cuda") -> Spec:
    return Spec("tool", name, package, (name,), family)


_FFT: Sonames = {10: (11,), 11: (12,), 12: (13,)}
_SOLVER: Sonames = {11: (11, 12), 12: (13,)}
_NPP = ("nppial", "nppicc", "nppidei", "nppif", "nppig", "nppim", "nppist", "nppisu", "nppitc", "npps")

SPECS: tuple[Spec, ...] = (
    # NVRTC opens its builtins by name at compile time, and not every build has a run path to them.
    _library("nvrtc", p.NVRTC, "nvrtc-builtins", "major"),
    _library("nvrtc-builtins", p.NVRTC, "", "major"),
    _library("nvJitLink", p.NVJITLINK, "", "major"),
    _library("nvfatbin", p.NVFATBIN, "", "major"),
    _library("nvvm", p.NVVM, named=False),
    _library("cudart", p.CUDART, "", "major"),
    _library("cupti", p.CUPTI, "", {11: (11,), 12: (12,), 13: (13,)}, named=False),
    _library("nvtx", p.NVTX, files="nvtx3interop nvToolsExt", named=False),
    _library("cudla", p.CUDLA, named=False),
    _library("cublasLt", p.CUBLAS, "", "major"),
    _library("cublas", p.CUBLAS, "cublasLt", "major"),
    _library("nvblas", p.CUBLAS, "cublas", "major"),
    _library("cufft", p.CUFFT, "", _FFT),
    _library("cufftw", p.CUFFT, "cufft", _FFT),
    _library("cufile", p.CUFILE),
    _library("curand", p.CURAND),
    _library("cusparse", p.CUSPARSE, "nvJitLink", {11: (11,), 12: (12, 13)}),
    _library("cusolver", p.CUSOLVER, "cusparse cublas", _SOLVER),
    _library("cusolverMg", p.CUSOLVER, "nvJitLink cusparse cublas", _SOLVER),
    _library("nppc", p.NPP, "", "major"),
    *(_library(name, p.NPP, "nppc", "major") for name in _NPP),
    _library("nvjpeg", p.NVJPEG, "", "major"),
    _library("cublasmp", p.CUBLASMP, "cublas nccl nvshmem_host"),
    _library("cudnn", p.CUDNN, "cublasLt nvrtc"),
    _library("cudss", p.CUDSS, "cublas nvrtc"),
    # It exports cuFFT's symbols, and must call its own.
    _library("cufftMp", p.CUFFTMP, "nvshmem_host", deep_bind=True),
    _library("cusolverMp", p.CUSOLVERMP, "cudart cusolver nccl"),
    _library("cusparseLt", p.CUSPARSELT),
    _library("cutensor", p.CUTENSOR, "cublasLt"),
    _library("cutensorMg", p.CUTENSOR, "cutensor"),
    _library("cutensorMp", p.CUTENSOR, "cutensor cudart nccl"),
    _library("cudensitymat", p.CUQUANTUM["cudensitymat"], "cutensornet curand"),
    _library("cupauliprop", p.CUQUANTUM["cupauliprop"]),
    _library("custabilizer", p.CUQUANTUM["custabilizer"]),
    _library("custatevec", p.CUQUANTUM["custatevec"], "cublas"),
    _library("cutensornet", p.CUQUANTUM["cutensornet"], "cutensor cusolver"),
    _library("mathdx", p.MATHDX, "nvrtc"),
    _library("nccl", p.NCCL),
    _library("nvshmem_host", p.NVSHMEM),
    _library("nvpl_fftw", p.NVPL_FFT, family="any"),
    _library("cuda", p.DRIVER, files="cuda nvcuda", family="driver"),
    _library("nvml", p.DRIVER, files="nvidia-ml nvml", family="driver"),
    _library("nvcudla", p.DRIVER, family="driver"),
    _library("amdhip64", p.HIP_RUNTIME, files="amdhip64 amdhip", family="rocm"),
    _library("hiprtc", p.HIP_RUNTIME, "hiprtc-builtins", family="rocm"),
    _library("hiprtc-builtins", p.HIP_RUNTIME, family="rocm"),
    _headers("cudart", p.CUDART, "cuda_runtime.h", device=True),
    _headers("crt", p.CRT, "crt/host_config.h", device=True),
    _headers("cccl", p.CCCL, "cuda/std/version", device=True),
    _headers("nvrtc", p.NVRTC, "nvrtc.h"),
    _headers("nvcc", p.NVCC_TOOLS, "fatbinary_section.h"),
    _headers("nvvm", p.NVVM, "nvvm.h"),
    _headers("nvjitlink", p.NVJITLINK, "nvJitLink.h"),
    _headers("nvfatbin", p.NVFATBIN, "nvFatbin.h"),
    _headers("nvtx", p.NVTX, "nvtx3/nvToolsExt.h"),
    _headers("profiler", p.PROFILER, "cuda_profiler_api.h"),
    _headers("cudla", p.CUDLA, "cudla.h"),
    _headers("cublas", p.CUBLAS, "cublas_v2.h"),
    _headers("cufft", p.CUFFT, "cufft.h"),
    _headers("cufile", p.CUFILE, "cufile.h"),
    _headers("curand", p.CURAND, "curand.h", device=True),
    _headers("cusolver", p.CUSOLVER, "cusolverDn.h"),
    _headers("cusparse", p.CUSPARSE, "cusparse.h"),
    _headers("npp", p.NPP, "npp.h"),
    _headers("nvjpeg", p.NVJPEG, "nvjpeg.h"),
    _headers("cudnn", p.CUDNN, "cudnn.h"),
    _headers("cusolverMp", p.CUSOLVERMP, "cusolverMp.h"),
    _headers("cusparseLt", p.CUSPARSELT, "cusparseLt.h"),
    _headers("cutensor", p.CUTENSOR, "cutensor.h"),
    *(_headers(name, package, f"{name}.h") for name, package in p.CUQUANTUM.items()),
    _headers("cute", p.CUTLASS, "cute/tensor.hpp", "any", device=True),
    _headers("cutlass", p.CUTLASS, "cutlass/cutlass.h", "any", device=True),
    _headers("mathdx", p.MATHDX, "libmathdx.h"),
    _headers("nccl", p.NCCL, "nccl.h", device=True),
    _headers("nvshmem", p.NVSHMEM, "nvshmem.h", device=True),
    _headers("hip", p.HIP_SDK, "hip/hip_runtime.h", "rocm"),
    _tool("nvcc", p.NVCC),
    _tool("ptxas", p.NVCC_TOOLS),
    _tool("nvlink", p.NVCC),
    _tool("fatbinary", p.NVCC),
    _tool("bin2c", p.NVCC),
    _tool("cicc", p.NVVM_TOOLS),
    _tool("cuobjdump", p.CUOBJDUMP),
    _tool("nvdisasm", p.NVDISASM),
    _tool("nvprune", p.NVPRUNE),
    _tool("nvprof", p.NVPROF),
    _tool("compute-sanitizer", p.SANITIZER),
    _tool("cuda-gdb", p.GDB),
    _tool("cuda-gdbserver", p.GDB),
    _tool("ncu", p.NSIGHT_COMPUTE, "any"),
    _tool("nsight-compute", p.NSIGHT_COMPUTE, "any"),
    _tool("nsys", p.NSIGHT_SYSTEMS, "any"),
    _tool("nsight-sys", p.NSIGHT_SYSTEMS, "any"),
    _tool("nvidia-smi", p.DRIVER, "driver"),
    _tool("hipcc", p.HIP_SDK, "rocm"),
    Spec("static-library", "cudadevrt", p.CUDART_STATIC, ("cudadevrt",)),
    Spec("static-library", "cudart_static", p.CUDART_STATIC, ("cudart_static",)),
    Spec("static-library", "cufft_static", p.CUFFT_STATIC, ("cufft_static",)),
    Spec("bitcode", "device", p.NVVM_TOOLS, ("device.10",)),
    Spec("bitcode", "nccl_device", p.NCCL, ("nccl_device",)),
    Spec("bitcode", "nvshmem_device", p.NVSHMEM, ("nvshmem_device",)),
)

# The start of an #include name, and the set that holds it. The first match counts.
HEADER_PREFIXES = {
    "cuda_profiler": "profiler",
    **dict.fromkeys(("cuda/", "cub/", "thrust/", "nv/"), "cccl"),
    **dict.fromkeys(("cuda_", "cuda.h", "cooperative_groups", "mma.h", "cuComplex.h"), "cudart"),
    **dict.fromkeys(
        ("vector_", "device_", "driver_types.h", "math_constants.h", "builtin_types.h"), "cudart"
    ),
    **{f"{name}/": name for name in ("crt", "cute", "cutlass", "hip")},
    **{name: name for name in ("curand", "cufft", "cublas", "nccl", "nvshmem")},
}

# Components that their wheel has only from some release on. Before 13 the sanitizer's is not executable.
IN_WHEEL_SINCE = {
    "cicc": (13, 0),
    "compute-sanitizer": (13, 0),
    "cudadevrt": (12, 9),
    "cudart_static": (12, 9),
}

# The oldest Linux driver that runs each CUDA major.
MINIMUM_DRIVER = {11: 450, 12: 525, 13: 580}
