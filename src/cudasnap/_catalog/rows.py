"""Every component that we know. A new one is a row; `Spec` explains the keywords."""

from typing import Literal, TypedDict, Unpack

from cudasnap._catalog import packages as p
from cudasnap._catalog.spec import Family, Package, Spec
from cudasnap._release import Release


class _Keywords(TypedDict, total=False):
    family: Family
    needs: tuple[str, ...]
    parts: tuple[str, ...]
    plugins: tuple[str, ...]
    soname_majors: Literal["same"] | dict[int, tuple[int, ...]]
    soname_has_minor: bool
    version_in_filename: bool
    deep_bind: bool
    for_device_code: bool
    include_prefixes: tuple[str, ...]
    in_wheel_since: Release
    first_major: int


def _library(name: str, package: Package, *, files: tuple[str, ...] = (), **rest: Unpack[_Keywords]) -> Spec:
    return Spec("library", name, package, files or (name,), **rest)


def _headers(name: str, package: Package, *, marker: str, **rest: Unpack[_Keywords]) -> Spec:
    return Spec("headers", name, package, (marker,), **rest)


def _tool(name: str, package: Package, **rest: Unpack[_Keywords]) -> Spec:
    return Spec("tool", name, package, (name,), **rest)


def _static_library(name: str, package: Package, **rest: Unpack[_Keywords]) -> Spec:
    return Spec("static-library", name, package, (name,), **rest)


def _bitcode(name: str, package: Package, *, file: str = "", **rest: Unpack[_Keywords]) -> Spec:
    return Spec("bitcode", name, package, (file or name,), **rest)


_FFT: dict[int, tuple[int, ...]] = {10: (11,), 11: (12,), 12: (13,)}
_SOLVER: dict[int, tuple[int, ...]] = {11: (11, 12), 12: (13,)}
_NPP = ("nppial", "nppicc", "nppidei", "nppif", "nppig", "nppim", "nppist", "nppisu", "nppitc", "npps")
_CUDNN_PARTS = ("graph", "ops", "cnn", "adv", "heuristic", "engines_precompiled", "engines_runtime_compiled")
_MATHDX = ("cufftdx", "cublasdx", "cusolverdx", "curanddx", "nvcompdx")
_CUDART_PREFIXES = (
    *("cuda_", "cuda.h", "cooperative_groups", "mma.h", "cuComplex.h"),
    *("vector_", "device_", "driver_types.h", "math_constants.h", "builtin_types.h"),
)

SPECS: tuple[Spec, ...] = (
    # NVRTC opens its builtins by name at compile time, and not every build has a run path to them.
    _library("nvrtc", p.NVRTC, needs=("nvrtc-builtins",), soname_majors="same"),
    _library("nvrtc-builtins", p.NVRTC, soname_majors="same", soname_has_minor=True),
    _library("nvJitLink", p.NVJITLINK, soname_majors="same"),
    _library("nvfatbin", p.NVFATBIN, soname_majors="same"),
    _library("nvvm", p.NVVM, version_in_filename=False),
    _library("cudart", p.CUDART, soname_majors="same"),
    _library(
        "cupti",
        p.CUPTI,
        plugins=("*nvperf_*", "*checkpoint.*", "*pcsamplingutil.*"),
        soname_majors={11: (11,), 12: (12,), 13: (13,)},
        version_in_filename=False,
    ),
    _library("nvtx", p.NVTX, files=("nvtx3interop", "nvToolsExt"), version_in_filename=False),
    _library("cudla", p.CUDLA, version_in_filename=False),
    _library("cublasLt", p.CUBLAS, soname_majors="same"),
    _library("cublas", p.CUBLAS, needs=("cublasLt",), soname_majors="same"),
    _library("nvblas", p.CUBLAS, needs=("cublas",), soname_majors="same"),
    _library("cufft", p.CUFFT, soname_majors=_FFT),
    _library("cufftw", p.CUFFT, needs=("cufft",), soname_majors=_FFT),
    _library("cufile", p.CUFILE, plugins=("libcufile_rdma.*",)),
    _library("curand", p.CURAND),
    _library("cusparse", p.CUSPARSE, needs=("nvJitLink",), soname_majors={11: (11,), 12: (12, 13)}),
    _library("cusolver", p.CUSOLVER, needs=("cusparse", "cublas"), soname_majors=_SOLVER),
    _library("cusolverMg", p.CUSOLVER, needs=("nvJitLink", "cusparse", "cublas"), soname_majors=_SOLVER),
    _library("nppc", p.NPP, soname_majors="same"),
    *(_library(name, p.NPP, needs=("nppc",), soname_majors="same") for name in _NPP),
    _library("nvjpeg", p.NVJPEG, soname_majors="same"),
    _library("cublasmp", p.CUBLASMP, needs=("cublas", "nccl", "nvshmem_host")),
    _library("cudnn", p.CUDNN, needs=("cublas", "nvrtc"), parts=_CUDNN_PARTS),
    _library("cudss", p.CUDSS, needs=("cublas", "nvrtc"), plugins=("*cudss_*",)),
    # It exports cuFFT's symbols, and must call its own.
    _library("cufftMp", p.CUFFTMP, needs=("nvshmem_host",), deep_bind=True),
    _library("cusolverMp", p.CUSOLVERMP, needs=("cudart", "cusolver", "nccl")),
    _library("cusparseLt", p.CUSPARSELT),
    _library("cutensor", p.CUTENSOR, needs=("cublasLt",)),
    _library("cutensorMg", p.CUTENSOR, needs=("cutensor",)),
    _library("cutensorMp", p.CUTENSOR, needs=("cutensor", "cudart", "nccl"), first_major=12),
    _library("cudensitymat", p.CUQUANTUM["cudensitymat"], needs=("cutensornet", "curand")),
    _library("cupauliprop", p.CUQUANTUM["cupauliprop"]),
    _library("custabilizer", p.CUQUANTUM["custabilizer"]),
    _library("custatevec", p.CUQUANTUM["custatevec"], needs=("cublas",)),
    _library("cutensornet", p.CUQUANTUM["cutensornet"], needs=("cutensor", "cusolver")),
    _library("mathdx", p.LIBMATHDX, needs=("nvrtc",)),
    _library("nccl", p.NCCL),
    _library("nvshmem_host", p.NVSHMEM, plugins=("nvshmem_*",)),
    _library("nvpl_fftw", p.NVPL_FFT, family="any"),
    _library("cuda", p.DRIVER, files=("cuda", "nvcuda"), family="driver"),
    _library("nvml", p.DRIVER, files=("nvidia-ml", "nvml"), family="driver"),
    _library("nvcudla", p.DRIVER, family="driver"),
    _library("amdhip64", p.HIP_RUNTIME, files=("amdhip64", "amdhip"), family="rocm"),
    _library("hiprtc", p.HIP_RUNTIME, needs=("hiprtc-builtins",), family="rocm"),
    _library("hiprtc-builtins", p.HIP_RUNTIME, family="rocm"),
    _headers(
        "cudart", p.CUDART, marker="cuda_runtime.h", for_device_code=True, include_prefixes=_CUDART_PREFIXES
    ),
    _headers("crt", p.CRT, marker="crt/host_config.h", for_device_code=True, include_prefixes=("crt/",)),
    _headers(
        "cccl",
        p.CCCL,
        marker="cuda/std/version",
        for_device_code=True,
        include_prefixes=("cuda/", "cub/", "thrust/", "nv/"),
    ),
    _headers("nvrtc", p.NVRTC, marker="nvrtc.h"),
    _headers("nvcc", p.NVCC_TOOLS, marker="fatbinary_section.h"),
    _headers("nvvm", p.NVVM, marker="nvvm.h"),
    _headers("nvjitlink", p.NVJITLINK, marker="nvJitLink.h"),
    _headers("nvfatbin", p.NVFATBIN, marker="nvFatbin.h"),
    _headers("nvtx", p.NVTX, marker="nvtx3/nvToolsExt.h"),
    _headers("profiler", p.PROFILER, marker="cuda_profiler_api.h", include_prefixes=("cuda_profiler",)),
    _headers("cudla", p.CUDLA, marker="cudla.h"),
    _headers("cublas", p.CUBLAS, marker="cublas_v2.h", for_device_code=True, include_prefixes=("cublas",)),
    _headers("cufft", p.CUFFT, marker="cufft.h", include_prefixes=("cufft",)),
    _headers("cufile", p.CUFILE, marker="cufile.h"),
    _headers("curand", p.CURAND, marker="curand.h", for_device_code=True, include_prefixes=("curand",)),
    _headers("cusolver", p.CUSOLVER, marker="cusolverDn.h"),
    _headers("cusparse", p.CUSPARSE, marker="cusparse.h"),
    _headers("npp", p.NPP, marker="npp.h"),
    _headers("nvjpeg", p.NVJPEG, marker="nvjpeg.h"),
    _headers("cudnn", p.CUDNN, marker="cudnn.h"),
    _headers("cusolverMp", p.CUSOLVERMP, marker="cusolverMp.h"),
    _headers("cusparseLt", p.CUSPARSELT, marker="cusparseLt.h"),
    _headers("cutensor", p.CUTENSOR, marker="cutensor.h"),
    *(_headers(name, package, marker=f"{name}.h") for name, package in p.CUQUANTUM.items()),
    _headers(
        "cute",
        p.CUTLASS,
        marker="cute/tensor.hpp",
        family="any",
        for_device_code=True,
        include_prefixes=("cute/",),
    ),
    _headers(
        "cutlass",
        p.CUTLASS,
        marker="cutlass/cutlass.h",
        family="any",
        for_device_code=True,
        include_prefixes=("cutlass/",),
    ),
    _headers("mathdx", p.LIBMATHDX, marker="libmathdx.h"),
    *(
        _headers(
            name, p.MATHDX, marker=f"{name}.hpp", family="any", for_device_code=True, include_prefixes=(name,)
        )
        for name in _MATHDX
    ),
    _headers("nccl", p.NCCL, marker="nccl.h", for_device_code=True, include_prefixes=("nccl",)),
    _headers("nvshmem", p.NVSHMEM, marker="nvshmem.h", for_device_code=True, include_prefixes=("nvshmem",)),
    _headers("hip", p.HIP_SDK, marker="hip/hip_runtime.h", family="rocm", include_prefixes=("hip/",)),
    _tool("nvcc", p.NVCC),
    _tool("ptxas", p.NVCC_TOOLS),
    _tool("nvlink", p.NVCC),
    _tool("fatbinary", p.NVCC),
    _tool("bin2c", p.NVCC),
    _tool("cicc", p.NVVM_TOOLS, in_wheel_since=Release((13, 0))),
    _tool("cuobjdump", p.CUOBJDUMP),
    _tool("nvdisasm", p.NVDISASM),
    _tool("nvprune", p.NVPRUNE),
    _tool("nvprof", p.NVPROF),
    # Earlier wheels have this file, but it is not executable.
    _tool("compute-sanitizer", p.SANITIZER, in_wheel_since=Release((13, 0))),
    _tool("cuda-gdb", p.GDB),
    _tool("cuda-gdbserver", p.GDB),
    _tool("ncu", p.NSIGHT_COMPUTE, family="any"),
    _tool("nsight-compute", p.NSIGHT_COMPUTE, family="any"),
    _tool("nsys", p.NSIGHT_SYSTEMS, family="any"),
    _tool("nsight-sys", p.NSIGHT_SYSTEMS, family="any"),
    _tool("nvidia-smi", p.DRIVER, family="driver"),
    _tool("hipcc", p.HIP_SDK, family="rocm"),
    _static_library("cudadevrt", p.CUDART_STATIC, in_wheel_since=Release((12, 9))),
    _static_library("cudart_static", p.CUDART_STATIC, in_wheel_since=Release((12, 9))),
    _static_library("cufft_static", p.CUFFT_STATIC),
    _bitcode("device", p.NVVM_TOOLS, file="device.10"),
    _bitcode("nccl_device", p.NCCL, first_major=12),
    _bitcode("nvshmem_device", p.NVSHMEM),
)
