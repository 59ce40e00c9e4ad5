"""Installs that work, however odd they are."""

import shutil
import subprocess

from frameworks.case import copy_to_system, harmless
from frameworks.environments import installed


@harmless("torch")
def torch_as_installed(environment):
    """torch, as installed"""


@harmless("torch-cu12")
def torch_for_cuda_12_as_installed(environment):
    """torch 2.5, as installed"""


@harmless("jax")
def jax_as_installed(environment):
    """JAX, as installed"""


@harmless("cupy")
def cupy_as_installed(environment):
    """CuPy, as installed"""


@harmless("torch", "jax", "cupy")
def three_frameworks_as_installed(environment):
    """All three, as installed"""


@harmless("torch-cu12")
def torch_upgraded_from_cuda_12(environment):
    """torch, upgraded from 2.5, which leaves the CUDA 12 wheels behind"""
    environment.uninstall("torch", "triton", "sympy")
    environment.add("torch")


@harmless("torch")
def torch_with_newer_cudnn(environment):
    """torch, with a later patch of cuDNN than it pins"""
    environment.install("nvidia-cudnn-cu13==9.24.1.1")


@harmless("torch-cu12")
def torch_with_newer_nvjitlink(environment):
    """torch 2.5, with a later nvJitLink than it pins"""
    environment.install("nvidia-nvjitlink-cu12==12.9.86")


@harmless("torch")
def torch_in_a_slimmed_image(environment):
    """torch, with the headers and static libraries deleted to slim an image"""
    for directory in environment.site.glob("nvidia/*/include"):
        shutil.rmtree(directory)
    for archive in environment.site.glob("nvidia/*/lib/*.a"):
        archive.unlink()


@harmless("torch")
def torch_beside_a_cuda_12_toolkit(environment):
    """torch, with CUDA 12 libraries on `LD_LIBRARY_PATH` and a `CUDA_HOME` that is gone"""
    pins = ("nvidia-cublas-cu12==12.4.5.8", "nvidia-nvjitlink-cu12==12.1.105")
    environment.variables["LD_LIBRARY_PATH"] = str(copy_to_system(environment, *pins))
    environment.variables["CUDA_HOME"] = str(environment.directory / "removed")


@harmless("torch")
def torch_with_old_cudnn_on_the_path(environment):
    """torch, with cuDNN 9.1 on `LD_LIBRARY_PATH`, where it does not look"""
    environment.variables["LD_LIBRARY_PATH"] = str(copy_to_system(environment, "nvidia-cudnn-cu12==9.1.0.70"))


@harmless("torch-cu12")
def torch_with_newer_nvjitlink_on_the_path(environment):
    """torch 2.5, with nvJitLink 12.9 on `LD_LIBRARY_PATH`"""
    directory = copy_to_system(environment, "nvidia-nvjitlink-cu12==12.9.86")
    environment.variables["LD_LIBRARY_PATH"] = str(directory)


@harmless("jax")
def jax_with_its_libraries_elsewhere(environment):
    """JAX, with cuFFT and cuDNN from `LD_LIBRARY_PATH` instead of wheels"""
    environment.uninstall("nvidia-cudnn-cu13", "nvidia-cufft")
    directory = copy_to_system(environment, "nvidia-cudnn-cu13==9.24.0.43", "nvidia-cufft==12.0.0.61")
    environment.variables["LD_LIBRARY_PATH"] = str(directory)


@harmless("cupy")
def cupy_without_optional_libraries(environment):
    """CuPy, without cuSOLVER and cuFFT, which it loads only on use"""
    environment.uninstall("nvidia-cusolver", "nvidia-cufft")


@harmless("numba-cuda")
def numba_as_installed(environment):
    """numba-cuda, as installed"""


@harmless("onnxruntime")
def onnxruntime_as_installed(environment):
    """ONNX Runtime, as installed"""


@harmless("torch-cu12")
def torch_with_another_libtorch_on_the_path(environment):
    """torch 2.5, with another release's libtorch on `LD_LIBRARY_PATH`, where it does not look"""
    environment.variables["LD_LIBRARY_PATH"] = str(next(installed("torch==2.14.1").glob("lib/*/*/torch/lib")))


@harmless("tensorflow")
def tensorflow_as_installed(environment):
    """TensorFlow with `and-cuda`, as installed"""


@harmless("tensorflow")
def tensorflow_for_the_cpu(environment):
    """TensorFlow without `and-cuda`, which runs on the CPU"""
    environment.uninstall(*(name for name in environment.versions() if name.startswith("nvidia-")))


@harmless("torch", "tensorflow")
def tensorflow_installed_over_torch(environment):
    """TensorFlow's CUDA 12 wheels, which are newer, installed over those of torch for CUDA 13"""


@harmless("ctranslate2")
def ctranslate2_as_installed(environment):
    """CTranslate2, as installed, which runs on the CPU"""


@harmless("ctranslate2")
def ctranslate2_with_cublas_on_the_path(environment):
    """CTranslate2, with the cuBLAS wheel on `LD_LIBRARY_PATH`"""
    environment.add_wheels("nvidia-cublas-cu12==12.4.5.8")
    environment.variables["LD_LIBRARY_PATH"] = str(environment.site / "nvidia/cublas/lib")


@harmless("torch", "ctranslate2")
def ctranslate2_beside_torch_for_cuda_13(environment):
    """CTranslate2, which is for CUDA 12, beside torch for CUDA 13"""


@harmless("torch-cu12", "cupy")
def two_majors_side_by_side(environment):
    """torch 2.5 for CUDA 12 beside CuPy for CUDA 13"""


@harmless("torch")
def torch_without_records(environment):
    """torch, with the `dist-info` directories of torch and NVIDIA's wheels deleted"""
    for pattern in ("torch-*.dist-info", "nvidia_*.dist-info", "cuda_toolkit-*.dist-info"):
        for record in environment.site.glob(pattern):
            shutil.rmtree(record)


@harmless("cupy")
def cupy_with_a_stripped_library_on_another_disk(environment):
    """CuPy, with `nvidia` moved and linked, and a library rewritten by `objcopy`"""
    moved = (environment.site / "nvidia").rename(environment.prefix / "elsewhere")
    (environment.site / "nvidia").symlink_to(moved)
    library = moved / "cu13/lib/libcudart.so.13"
    subprocess.run(["objcopy", "--add-section", f".built={__file__}", library, moved / "new"], check=True)
    (moved / "new").rename(library)


@harmless("cupy")
def cupy_with_stale_variables(environment):
    """CuPy, with a `CUDA_PATH` that is gone, no visible GPU, and a `sitecustomize` that prints"""
    environment.variables.update(CUDA_PATH=str(environment.directory / "removed"), CUDA_VISIBLE_DEVICES="")
    (environment.site / "sitecustomize.py").write_text("import sys; print('Welcome', file=sys.stderr)")


@harmless("jax")
def jax_kept_to_the_cpu(environment):
    """JAX, with `JAX_PLATFORMS=cpu` and a directory named `jax` beside the program"""
    environment.variables["JAX_PLATFORMS"] = "cpu"
    (environment.directory / "home/jax").mkdir()


@harmless("onnxruntime")
def onnxruntime_installed_over_its_cpu_build(environment):
    """ONNX Runtime, with `onnxruntime-gpu` installed over the CPU build"""
    environment.add_wheels("onnxruntime==1.30.0", "onnxruntime-gpu==1.30.0")
