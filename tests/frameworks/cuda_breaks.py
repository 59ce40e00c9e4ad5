"""Ways in which people break a framework's CUDA libraries, plugins and builds."""

from frameworks.case import breaks, copy_to_system
from frameworks.environments import read_lock


@breaks("torch", cause=("nvidia-nccl-cu13", "2.30.7"), source="pytorch/pytorch#119932")
def torch_with_old_nccl(environment):
    """torch: NCCL is downgraded to 2.27"""
    environment.install("nvidia-nccl-cu13==2.27.7")


@breaks("torch", cause=("nvidia-cudnn-cu13", "9.24.0.43"), source="pytorch/pytorch#104757")
def torch_with_old_cudnn(environment):
    """torch: cuDNN is downgraded to 9.13"""
    environment.install("nvidia-cudnn-cu13==9.13.0.50")


@breaks("torch", cause=("nvidia-nccl-cu12",), source="pytorch/pytorch#186591")
def torch_nccl_overwritten(environment):
    """torch: `nvidia-nccl-cu12` overwrites the CUDA 13 wheel's library"""
    environment.install("nvidia-nccl-cu12==2.21.5")


@breaks("torch", cause=("nvidia-nccl-cu12", "nvidia-cudnn-cu12"), source="pytorch/pytorch#186591")
def torch_under_a_cuda_12_set(environment):
    """torch: a whole set of CUDA 12 wheels is installed on top"""
    environment.add("torch-cu12")


@breaks("torch", cause=("nvidia-nvshmem-cu13",), source="sgl-project/sglang#31035")
def torch_file_removed_with_the_other_major(environment):
    """torch: uninstalling `nvidia-nvshmem-cu12` removes the CUDA 13 wheel's files"""
    environment.install("nvidia-nvshmem-cu12==3.4.5")
    environment.uninstall("nvidia-nvshmem-cu12")


@breaks("torch", cause=("nvidia-cublas", "libcublas.so.13"))
def torch_cublas_deleted(environment):
    """torch: `libcublas.so.13` is deleted"""
    (environment.site / "nvidia/cu13/lib/libcublas.so.13").unlink()


@breaks("torch", cause=("nvidia-cudnn-cu13",), source="pytorch/pytorch#104259")
def torch_cudnn_uninstalled(environment):
    """torch: cuDNN is uninstalled"""
    environment.uninstall("nvidia-cudnn-cu13")


@breaks("torch", cause=("cuda-toolkit", "nvidia-cudnn-cu13"), source="pytorch/pytorch#100974")
def torch_without_nvidia_wheels(environment):
    """torch: no NVIDIA wheel is installed, as after a lock file that omits them"""
    names = [pin.partition("==")[0] for pin in read_lock()["torch"]]
    environment.uninstall("cuda-toolkit", *(name for name in names if name.startswith("nvidia-")))


@breaks("torch", cause=("nvidia-cusolver",), source="pytorch/pytorch#104259")
def torch_cusolver_uninstalled(environment):
    """torch: cuSOLVER, which it opens only for linear algebra, is uninstalled"""
    environment.uninstall("nvidia-cusolver")


@breaks("torch", cause=("nvidia-cublas", "libcublasLt.so.13"))
def torch_cublas_truncated(environment):
    """torch: `libcublasLt.so.13` is cut short, as by a full disk"""
    environment.truncate("nvidia/cu13/lib/libcublasLt.so.13", 1 << 20)


@breaks("torch", cause=("libc10_cuda.so",))
def torch_own_library_truncated(environment):
    """torch: its own `libc10_cuda.so` is cut short"""
    environment.truncate("torch/lib/libc10_cuda.so", 1 << 16)


@breaks("torch", cause=("nvidia-cudnn-cu13", "libcudnn_cnn.so.9"))
def torch_cudnn_part_empty(environment):
    """torch: cuDNN's convolution library is an empty file"""
    environment.truncate("nvidia/cudnn/lib/libcudnn_cnn.so.9", 0)


@breaks("torch", cause=("nvidia-cuda-nvrtc", "libnvrtc-builtins"), source="pytorch/pytorch#58101")
def torch_nvrtc_builtins_deleted(environment):
    """torch: `libnvrtc-builtins` is missing"""
    (environment.site / "nvidia/cu13/lib/libnvrtc-builtins.so.13.0").unlink()


@breaks("torch", cause=("libnccl.so.2",), variable="LD_PRELOAD")
def torch_old_nccl_preloaded(environment):
    """torch: `LD_PRELOAD` holds NCCL 2.21"""
    directory = copy_to_system(environment, "nvidia-nccl-cu12==2.21.5")
    environment.variables["LD_PRELOAD"] = str(directory / "libnccl.so.2")


@breaks("torch-cu12", cause=("nvjitlink", "cusparse"), source="pytorch/pytorch#131312")
def torch_cusparse_newer_than_nvjitlink(environment):
    """torch 2.5: cuSPARSE from CUDA 12.9 is beside nvJitLink 12.4"""
    environment.install("nvidia-cusparse-cu12==12.5.9.5")


@breaks("torch-cu12", cause=("nvidia-nvjitlink-cu12",), source="pytorch/pytorch#131312")
def torch_with_old_nvjitlink(environment):
    """torch 2.5: nvJitLink is downgraded to 12.1"""
    environment.install("nvidia-nvjitlink-cu12==12.1.105")


@breaks("torch-cu12", cause=("libnvJitLink",), variable="LD_LIBRARY_PATH", source="infiniflow/ragflow#4466")
def torch_old_nvjitlink_on_the_path(environment):
    """torch 2.5: `LD_LIBRARY_PATH` holds nvJitLink 12.1"""
    directory = copy_to_system(environment, "nvidia-nvjitlink-cu12==12.1.105")
    environment.variables["LD_LIBRARY_PATH"] = f"/usr/local/lib:{directory}"


@breaks("torch-cu12", cause=("nvidia-cudnn-cu12", "9.1.0.70"), source="pytorch/pytorch#104259")
def torch_with_cudnn_8(environment):
    """torch 2.5: cuDNN 8 replaces cuDNN 9"""
    environment.install("nvidia-cudnn-cu12==8.9.2.26")


@breaks("torch-cu12", cause=("nvidia-nccl-cu11",), source="rwth-i6/returnn#1802")
def torch_nccl_overwritten_by_cuda_11(environment):
    """torch 2.5: `nvidia-nccl-cu11` overwrites the CUDA 12 wheel's library"""
    environment.install("nvidia-nccl-cu11==2.14.3")


@breaks("jax", cause=("jax-cuda13-plugin", "0.9.2"), source="ma-gilles/recovar#64")
def jax_plugin_older_than_jaxlib(environment):
    """JAX: the plugin is older than jaxlib"""
    environment.install("jax-cuda13-plugin==0.9.2", "jax-cuda13-pjrt==0.9.2")


@breaks("jax", cause=("jax-cuda13-plugin", "0.9.2"), source="jax-ml/jax#24901")
def jax_downgraded_under_its_plugin(environment):
    """JAX: jax and jaxlib are downgraded, and the plugin stays"""
    environment.install("jax==0.9.2", "jaxlib==0.9.2")


@breaks("jax", cause=("jaxlib",), source="xai-org/grok-1#315")
def jax_older_than_jaxlib(environment):
    """JAX: jax is older than jaxlib"""
    environment.install("jax==0.9.2")


@breaks("jax", cause=("jax-cuda13-pjrt",))
def jax_without_pjrt(environment):
    """JAX: the plugin's `pjrt` half is uninstalled"""
    environment.uninstall("jax-cuda13-pjrt")


@breaks("jax", cause=("nvidia-cusparse",), source="jax-ml/jax#30050")
def jax_without_cusparse(environment):
    """JAX: cuSPARSE is missing"""
    environment.uninstall("nvidia-cusparse")


@breaks("jax", cause=("nvidia-cudnn-cu12",), source="jax-ml/jax#22416")
def jax_cudnn_overwritten(environment):
    """JAX: an older cuDNN, for CUDA 12, overwrites its own"""
    environment.add_wheels("nvidia-cublas-cu12==12.4.5.8", "nvidia-cudnn-cu12==9.1.0.70")


@breaks("jax", cause=("jax-cuda12-plugin",), source="NixOS/nixpkgs#560004")
def jax_plugin_of_the_other_major(environment):
    """JAX: the CUDA 12 plugin is installed with CUDA 13 libraries"""
    environment.uninstall("jax-cuda13-plugin", "jax-cuda13-pjrt")
    environment.install("jax-cuda12-plugin==0.10.2", "jax-cuda12-pjrt==0.10.2")


@breaks("jax", cause=("jax-cuda12",))
def jax_with_two_plugins(environment):
    """JAX: the plugins for CUDA 12 and 13 are both installed"""
    environment.install("jax-cuda12-plugin==0.10.2", "jax-cuda12-pjrt==0.10.2")


@breaks("jax", cause=("cudnn",), source="jax-ml/jax#22416")
def jax_with_an_old_system_cudnn(environment):
    """JAX: there is no cuDNN wheel, and the system's cuDNN is too old"""
    environment.uninstall("nvidia-cudnn-cu13")
    environment.variables["LD_LIBRARY_PATH"] = str(copy_to_system(environment, "nvidia-cudnn-cu12==9.1.0.70"))


@breaks("cupy", cause=("cupy-cuda12x", "cupy-cuda13x"), source="gpustack/gpustack#5459")
def cupy_with_two_builds(environment):
    """CuPy: `cupy-cuda12x` is installed over `cupy-cuda13x`"""
    environment.install("cupy-cuda12x==14.3.0")


@breaks("cupy", cause=("cupy-cuda13x",), source="gpustack/runner#176")
def cupy_removed_with_the_other_build(environment):
    """CuPy: uninstalling one of two builds removes the other's files"""
    environment.install("cupy-cuda12x==14.3.0")
    environment.uninstall("cupy-cuda12x")


@breaks("cupy", cause=("cupy-cuda12x",), source="rapidsai/deployment#709")
def cupy_of_the_other_major(environment):
    """CuPy: the CUDA 12 build is installed with CUDA 13 libraries"""
    environment.uninstall("cupy-cuda13x")
    environment.install("cupy-cuda12x==14.3.0")


@breaks("cupy", cause=("nvrtc",), source="cupy/cupy#9318")
def cupy_without_nvrtc(environment):
    """CuPy: NVRTC is missing"""
    environment.uninstall("nvidia-cuda-nvrtc")


@breaks("torch", broken=("triton",), cause=("ptxas",))
def triton_ptxas_deleted(environment):
    """Triton: its `ptxas` is deleted"""
    (environment.site / "triton/backends/nvidia/bin/ptxas").unlink()


@breaks("torch-cu12", broken=("triton",), cause=("setuptools",))
def triton_without_setuptools(environment):
    """Triton 3.1: setuptools, which it imports but does not require, is absent"""
    environment.uninstall("setuptools")


@breaks("numba-cuda", cause=("nvidia-nvvm", "libnvvm"))
def numba_nvvm_truncated(environment):
    """numba-cuda: `libnvvm.so.4` is cut short"""
    environment.truncate("nvidia/cu13/lib/libnvvm.so.4", 1 << 20)


@breaks("onnxruntime", cause=("onnxruntime-gpu",), source="microsoft/onnxruntime#26996")
def onnxruntime_overwritten_by_its_cpu_build(environment):
    """ONNX Runtime: the CPU build is installed over `onnxruntime-gpu`"""
    environment.install("onnxruntime==1.30.0")


@breaks("onnxruntime", cause=("cublas",), source="commaai/openpilot#31708")
def onnxruntime_without_cublas(environment):
    """ONNX Runtime: cuBLAS is missing"""
    environment.uninstall("nvidia-cublas")


@breaks("torch", cause=("nvidia-nccl-cu12",), source="pytorch/pytorch#186591")
def torch_nccl_overwritten_under_uv(environment):
    """torch, installed by uv: `nvidia-nccl-cu12` overwrites the CUDA 13 wheel's library"""
    environment.install("nvidia-nccl-cu12==2.21.5")
    environment.hand_to_uv()


@breaks("torch", "jax", "cupy", broken=("torch", "jax", "cupy"), cause=("nvidia-cublas", "nvidia-nccl-cu13"))
def three_frameworks_with_two_faults(environment):
    """All three: `libcublasLt.so.13` is deleted and NCCL downgraded"""
    environment.install("nvidia-nccl-cu13==2.27.7")
    (environment.site / "nvidia/cu13/lib/libcublasLt.so.13").unlink()
