"""Ways in which people break a framework through its Python packages, its files or their shell."""

import shutil
import subprocess
import zipfile

from frameworks.case import breaks
from frameworks.environments import wheel_for_python


@breaks("torch", cause=("typing-extensions", "4.5.0"), source="pytorch/pytorch#116945")
def torch_with_old_typing_extensions(environment):
    """torch: `typing_extensions` is downgraded to 4.5"""
    environment.install("typing-extensions==4.5.0")


@breaks("torch", cause=("nvidia-nccl-cu13", "RECORD"))
def torch_library_without_its_record(environment):
    """torch: an interrupted install left NCCL with no library and no `RECORD`"""
    (environment.site / "nvidia/nccl/lib/libnccl.so.2").unlink()
    (environment.site / "nvidia_nccl_cu13-2.30.7.dist-info/RECORD").unlink()


@breaks("torch", broken=("triton",), cause=("ptxas", "executable"), source="facebookexperimental/triton#704")
def triton_ptxas_not_executable(environment):
    """Triton: its `ptxas` is not executable, as after a copy through a zip file"""
    ptxas = environment.site / "triton/backends/nvidia/bin/ptxas"
    shutil.copyfile(ptxas, ptxas.with_name("copy")).rename(ptxas)


@breaks("jax", cause=("numpy", "1.24.4"))
def jax_with_old_numpy(environment):
    """JAX: NumPy is downgraded to 1.24"""
    environment.install("numpy==1.24.4")


@breaks("jax", cause=("ml-dtypes", "3.12"))
def jax_with_a_wheel_for_another_python(environment):
    """JAX: `ml_dtypes` was copied from an environment of Python 3.12"""
    environment.uninstall("ml-dtypes")
    zipfile.ZipFile(wheel_for_python("ml-dtypes==0.7.0", "3.12")).extractall(environment.site)


@breaks("jax", cause=("ml_dtypes",), variable="PYTHONPATH")
def jax_with_another_pythons_packages_on_the_path(environment):
    """JAX: `PYTHONPATH` holds the packages of another Python"""
    directory = environment.directory / "python3.12/site-packages"
    zipfile.ZipFile(wheel_for_python("ml-dtypes==0.7.0", "3.12")).extractall(directory)
    environment.variables["PYTHONPATH"] = str(directory)


@breaks("jax", cause=(), variable="XLA_FLAGS", source="AI-Hypercomputer/maxtext#645")
def jax_with_a_flag_that_was_removed(environment):
    """JAX: `XLA_FLAGS` has a flag that XLA no longer knows"""
    environment.variables["XLA_FLAGS"] = "--xla_gpu_enable_async_collectives=true"


@breaks("jax", cause=(), variable="JAX_PLATFORMS")
def jax_sent_to_a_tpu(environment):
    """JAX: `JAX_PLATFORMS=tpu` is left over from another machine"""
    environment.variables["JAX_PLATFORMS"] = "tpu"


@breaks("cupy", cause=("libstdc++",), variable="LD_LIBRARY_PATH", source="pytorch/pytorch#87279")
def cupy_with_an_old_cpp_library(environment):
    """CuPy: `LD_LIBRARY_PATH` holds a `libstdc++` that lacks the newer symbol versions"""
    (directory := environment.directory / "old").mkdir()
    (directory / "versions").write_text("GLIBCXX_3.4 { global: *; };")
    options = ["-shared", "-Wl,-soname,libstdc++.so.6,--version-script,versions", "-o", "libstdc++.so.6"]
    subprocess.run(["gcc", *options, "-x", "c", "/dev/null"], cwd=directory, check=True)
    environment.variables["LD_LIBRARY_PATH"] = str(directory)


@breaks("cupy", cause=("cupy-cuda13x",))
def cupy_half_uninstalled(environment):
    """CuPy: an interrupted pip left its directory renamed to `~upy`"""
    (environment.site / "cupy").rename(environment.site / "~upy")


@breaks("cupy", cause=("nvidia-cuda-nvrtc",))
def cupy_with_links_into_a_cleaned_cache(environment):
    """CuPy: NVRTC's files are links into a cache that was cleaned"""
    for library in environment.site.glob("nvidia/cu13/lib/libnvrtc*"):
        library.unlink()
        library.symlink_to(environment.directory / "cache" / library.name)


@breaks("cupy", cause=("nvidia-cuda-runtime", "cuda_fp16"), source="cupy/cupy#8466")
def cupy_without_the_headers_that_it_compiles_with(environment):
    """CuPy: `cuda_fp16.h`, which its kernels include, is deleted"""
    (environment.site / "nvidia/cu13/include/cuda_fp16.h").unlink()


@breaks("numba-cuda", cause=("llvmlite",))
def numba_with_old_llvmlite(environment):
    """numba-cuda: llvmlite is older than Numba needs"""
    environment.install("llvmlite==0.43.0")


@breaks("tensorflow", cause=("protobuf", "3.20.3"), source="tensorflow/models#11192")
def tensorflow_with_old_protobuf(environment):
    """TensorFlow: protobuf is downgraded to 3.20"""
    environment.install("protobuf==3.20.3")


@breaks("tensorflow", cause=("nvidia-cusolver-cu12",))
def tensorflow_cusolver_truncated(environment):
    """TensorFlow: `libcusolver.so.11` is cut short"""
    environment.truncate("nvidia/cusolver/lib/libcusolver.so.11", 1 << 20)


@breaks("tensorflow", cause=("nvidia-cudnn-cu12",))
def tensorflow_with_cudnn_8(environment):
    """TensorFlow: cuDNN 8 replaces cuDNN 9"""
    environment.install("nvidia-cudnn-cu12==8.9.2.26")


@breaks("ctranslate2", cause=("ctranslate2", "libctranslate2"))
def ctranslate2_without_its_bundled_libraries(environment):
    """CTranslate2: `ctranslate2.libs` was left out of a copy"""
    shutil.rmtree(environment.site / "ctranslate2.libs")


@breaks("ctranslate2", cause=("nvidia-cublas-cu12",))
def ctranslate2_cublas_truncated(environment):
    """CTranslate2: the `libcublasLt.so.12` on its `LD_LIBRARY_PATH` is cut short"""
    environment.add_wheels("nvidia-cublas-cu12==12.4.5.8")
    environment.variables["LD_LIBRARY_PATH"] = str(environment.site / "nvidia/cublas/lib")
    environment.truncate("nvidia/cublas/lib/libcublasLt.so.12", 1 << 20)
