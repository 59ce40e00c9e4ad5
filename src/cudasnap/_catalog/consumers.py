"""The frameworks that `snapshot check` tries. A new one is a row.

A row's actions are Python source. They run in order in one subprocess and share their variables. Each may use
the names of `_diagnosis/child/tools.py`, and may leave a few words for the table in `result`.
`distributions` lists the names that it is installed under, and `declared_major` is the CUDA major that
those or its requirements give. The source must run on Python 3.8, and cannot import cudasnap.
"""

import msgspec


class Action(msgspec.Struct, frozen=True):
    """One thing to try.

    Attributes:
        name: What it does, as the report names it.
        code: The source that does it.
        component: The id of the component that it proves, if it proves one.
        is_optional: Whether the consumer is of use without that component. If it is installed, it must work.
        is_essential: Whether the later actions are pointless if this one does not succeed.
        needs_gpu: Whether it runs only with a GPU, and only if no earlier action failed.
    """

    name: str
    code: str
    component: str = ""
    is_optional: bool = False
    is_essential: bool = False
    needs_gpu: bool = False


class Consumer(msgspec.Struct, frozen=True, kw_only=True):
    """A package that uses CUDA.

    Attributes:
        name: Its name in the table and for `--require`.
        distributions: A regular expression for the names that it is installed under.
        module: The package that it is imported as. Empty if that says nothing of whether it is installed.
        extras: Its extras that bring CUDA wheels. Nothing records whether they were asked for, so what they
            require may be absent, but must be of the right version if present. `{major}` is its CUDA major.
        variables: The environment variables, besides the loader's, that can make it fail. One that ends in
            `*` stands for all that start so, and of those, only one that the failure names is suspected.
        when_lacking: What the table says that it does without its optional components.
        actions: What to try. `built_for(...)` tells what it was built for.
    """

    name: str
    distributions: str
    module: str = ""
    extras: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    when_lacking: str = "works"
    actions: tuple[Action, ...]


def _import(code: str) -> Action:
    return Action("import", code, is_essential=True)


def _load(library: str, code: str, *, is_optional: bool = False) -> Action:
    return Action(f"load {library}", code, f"library {library}", is_optional)


def _run(code: str) -> Action:
    return Action("run on the GPU", code, needs_gpu=True)


_TORCH = Consumer(
    name="torch",
    distributions="torch",
    module="torch",
    variables=("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF", "PYTORCH_*", "TORCH*"),
    actions=(
        _import("""
            import torch
            if not torch.version.cuda:
                raise Absent("this build has no CUDA")
            built_for(torch.version.cuda, (torch._C._cuda_getArchFlags() or "").split())
        """),
        _load("cudnn", "torch.backends.cudnn.version(); load_cudnn_parts()"),
        _load("nvrtc", "compile_with_loaded_nvrtc()"),
        _load("cusolver", "load_if_shipped(torch, 'lib/libtorch_cuda_linalg.so')"),
        _run("""
            x = torch.ones(1, 1, 4, 4, device="cuda")
            assert (x @ x).sum().item() == 64
            assert torch.nn.functional.conv2d(x, x).item() == 16
        """),
    ),
)

_JAX = Consumer(
    name="jax",
    distributions=r"jax|jax-cuda\d+-(plugin|pjrt)",
    module="jax",
    extras=("cuda{major}", "with-cuda"),
    variables=("CUDA_ROOT", "XLA_FLAGS", "JAX_PLATFORMS", "JAX_*", "XLA_*"),
    actions=(
        _import("""
            import jax, jaxlib
            majors = sorted(re.findall(r"jax-cuda(\\d+)-", " ".join(distributions)))
            if not majors:
                raise Absent("it has no CUDA plugin")
            built_for(majors[-1])
        """),
        # JAX logs a plugin's failure and goes on with the CPU, so its steps are taken one by one.
        Action(
            "load the CUDA plugin",
            """
            assert len(set(majors)) == 1, "it has plugins for two CUDA majors, and can register only one"
            plugin = import_module(f"jax_plugins.xla_cuda{majors[-1]}")
            getattr(plugin, "_load_nvidia_libraries", lambda: None)()
            extensions = f"jax_cuda{majors[-1]}_plugin"
            versions = import_module(f"{extensions}._versions")
            import_module(f"{extensions}.cuda_plugin_extension")
            ctypes.CDLL(os.path.join(plugin.__path__[0], "xla_cuda_plugin.so"))
            if find_spec("jaxlib.plugin_support"):
                solver = import_module("jaxlib.plugin_support").import_from_plugin("cuda", "_solver")
                assert solver, f"jaxlib {jaxlib.__version__} refuses the CUDA plugin"
            """,
            is_essential=True,
        ),
        _load("cudart", "versions.cuda_runtime_get_version()"),
        _load("cublas", "versions.cublas_get_version()"),
        _load("cufft", "versions.cufft_get_version()"),
        _load("cupti", "versions.cupti_get_version()"),
        _load("cusparse", "versions.cusparse_get_version()"),
        _load("cusolver", "versions.cusolver_get_version()"),
        # XLA refuses an older minor than it was built with, which the plugin's own comparison lets pass.
        _load(
            "cudnn",
            """
            found, built = versions.cudnn_get_version(), versions.cudnn_build_version()
            assert found // 100 >= built // 100, (
                f"it needs cuDNN {cudnn_release(built)} or later, and finds {cudnn_release(found)}"
            )
            load_cudnn_parts()
            """,
        ),
        Action(
            "compare the libraries' versions",
            """
            if lacking or not hasattr(plugin, "_import_extensions"):
                raise Absent("it is left to the run")
            plugin._import_extensions()
            if not os.environ.get("JAX_SKIP_CUDA_CONSTRAINTS_CHECK"):
                count_devices, versions.cuda_device_count = versions.cuda_device_count, lambda: 0
                plugin._check_cuda_versions(raise_on_first_error=True)
                versions.cuda_device_count = count_devices
            """,
        ),
        # XLA reads its flags, and JAX its platforms, only when the first backend starts.
        Action(
            "start its backends",
            """
            asked = (jax.config.jax_platforms or "").split(",")
            others = [name for name in asked if name not in ("", "cuda", "gpu", "cpu")]
            if has_gpu():
                raise Absent("it is left to the run")
            jax.config.update("jax_platforms", ",".join([*others, "cpu"]))
            jax.devices()
            """,
        ),
        _run("""
            os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
            jax.config.update("jax_platforms", ",".join([*others, "cuda", "cpu"]))
            x = jax.device_put(jax.numpy.zeros((4, 4)), jax.devices("cuda")[0])
            assert float(jax.numpy.exp(x @ x).sum()) == 16
        """),
    ),
)

_CUPY = Consumer(
    name="cupy",
    distributions=r"cupy(-cuda\d+x?)?",
    module="cupy",
    extras=("ctk",),
    variables=("CUDA_PATH", "CUDA_HOME", "CUPY_*"),
    actions=(
        _import("""
            import cupy
            if cupy.cuda.runtime.is_hip:
                raise Absent("this build has no CUDA")
            built_for(cupy.cuda.driver.get_build_version() // 1000)
        """),
        _load("nvrtc", "cupy.cuda.nvrtc.getVersion(); compile_with_loaded_nvrtc()"),
        Action(
            "find the headers",
            """
            if int(cupy.__version__.split(".")[0]) >= 14:
                from cuda.pathfinder import find_nvidia_header_directory
                headers = find_nvidia_header_directory("cudart")
                assert headers, "the CUDA headers were not found"
                compile_with_loaded_nvrtc(os.path.join(headers, "cuda_fp16.h"))
            """,
            "headers cudart",
        ),
        *(
            _load(name, f"from cupy_backends.cuda.libs import {name}", is_optional=True)
            for name in ("cublas", "curand", "cusparse", "cusolver")
        ),
        _load("cufft", "from cupy.cuda import cufft", is_optional=True),
        _run("assert int((cupy.arange(4) * 2).sum()) == 12"),
    ),
)

_NUMBA = Consumer(
    name="numba-cuda",
    distributions="numba-cuda",
    extras=("cu{major}",),
    variables=("CUDA_HOME", "CUDA_PATH", "NUMBA_*"),
    actions=(
        _import("""
            import numba, numpy
            from numba import cuda
            def fill(out):
                out[0] = 7
        """),
        _load("nvrtc", "from cuda.bindings import nvrtc; nvrtc.nvrtcVersion(); compile_with_loaded_nvrtc()"),
        Action("compile", "cuda.compile_ptx(fill, (numba.int64[::1],), cc=(8, 0))", "library nvvm"),
        _run("""
            out = cuda.to_device(numpy.zeros(1, "int64"))
            cuda.jit(fill)[1, 1](out)
            assert out.copy_to_host()[0] == 7
        """),
    ),
)

_TRITON = Consumer(
    name="triton",
    distributions="(pytorch-)?triton|triton-windows",
    variables=("TRITON_PTXAS_PATH", "TRITON_LIBCUDA_PATH", "TRITON_*"),
    actions=(
        _import("import triton, triton.language as tl"),
        Action(
            "run ptxas",
            """
            if find_spec("triton.backends") and find_spec("triton.backends.nvidia"):
                getattr(import_module("triton.backends.nvidia.compiler"), "get_ptxas_version", lambda: None)()
            """,
        ),
        _run("""
            if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
                raise Absent("there is no C compiler")
            try:
                import torch
                out = torch.zeros(1, device="cuda")
            except Exception:
                raise Absent("there is no torch that works") from None
            @triton.jit
            def fill(out):
                tl.store(out, 7.0)
            fill[(1,)](out)
            assert out.item() == 7
        """),
    ),
)

# The wheels of the next two are CUDA builds that most people run on the CPU: each library is optional.
_TENSORFLOW = Consumer(
    name="tensorflow",
    distributions="tensorflow|tf-nightly",
    extras=("and-cuda",),
    variables=("XLA_FLAGS", "TF_*", "KERAS_*"),
    when_lacking="works on the CPU",
    actions=(
        _import("""
            os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
            import tensorflow as tf
            build = tf.sysconfig.get_build_info()
            if not build.get("is_cuda_build"):
                raise Absent("this build has no CUDA")
            # Later releases leave the versions out, and only their requirements tell.
            release = build.get("cuda_version", declared_major or 12)
            built_for(release, build.get("cuda_compute_capabilities", ()))
            cudnn = "libcudnn.so." + str(build.get("cudnn_version", 9)).split(".")[0]
            opener = os.path.join(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2")
        """),
        *(
            _load(name, f"load_as(opener, soname({name!r}))", is_optional=True)
            for name in ("cudart", "cublas", "cufft", "cusparse", "cusolver")
        ),
        _load("cudnn", "load_as(opener, cudnn); load_cudnn_parts()", is_optional=True),
        _run("""
            if lacking:
                raise Absent("it lacks libraries")
            tf.config.set_soft_device_placement(False)
            with tf.device("/GPU:0"):
                assert float(tf.reduce_sum(tf.ones((4, 4)) @ tf.ones((4, 4)))) == 64
        """),
    ),
)

_CTRANSLATE2 = Consumer(
    name="ctranslate2",
    distributions="ctranslate2",
    when_lacking="works on the CPU",
    actions=(
        _import("""
            import ctranslate2, numpy
            built_for(12 if int(ctranslate2.__version__.split(".")[0]) >= 4 else 11)
        """),
        _load("cublas", "ctypes.CDLL(soname('cublas'))", is_optional=True),
        # Some releases bring cuDNN's front library without the parts, which it opens by name.
        _load(
            "cudnn",
            """
            for front in bundled(ctranslate2, "libcudnn-*"):
                ctypes.CDLL("libcudnn_ops_infer.so.8" if ".so.8" in front else "libcudnn_ops.so.9")
            """,
            is_optional=True,
        ),
        _run("""
            if lacking:
                raise Absent("it lacks libraries")
            ctranslate2.StorageView.from_array(numpy.ones(4, "float32")).to_device(ctranslate2.Device.cuda)
        """),
    ),
)

_ONNXRUNTIME = Consumer(
    name="onnxruntime",
    distributions="onnxruntime-gpu",
    extras=("cuda", "cudnn"),
    actions=(
        _import("""
            import numpy, onnxruntime
            provider = "CUDAExecutionProvider"
            assert provider in onnxruntime.get_available_providers(), f"it has no {provider}"
            built_for(getattr(onnxruntime, "cuda_version", ""))
        """),
        # The provider itself crashes if anything but a session opens it.
        Action(
            "load the CUDA provider's libraries",
            """
            getattr(onnxruntime, "preload_dlls", lambda: None)()
            load_needs_of(os.path.join(onnxruntime.__path__[0], "capi", "libonnxruntime_providers_cuda.so"))
            load_cudnn_parts()
            """,
        ),
        # Recent releases do not link against cuDNN. They open it for the first operator that needs it.
        _load(
            "cudnn",
            """
            if sys.platform == "linux" and not loaded_path("libcudnn.so.8"):
                ctypes.CDLL("libcudnn.so.9")
                load_cudnn_parts()
            """,
            is_optional=True,
        ),
        _run("""
            from onnxruntime.datasets import get_example
            session = onnxruntime.InferenceSession(get_example("sigmoid.onnx"), providers=[provider])
            assert provider in session.get_providers(), "the session fell back to the CPU"
            session.run(None, {"x": numpy.zeros((3, 4, 5), "float32")})
        """),
    ),
)

CONSUMERS = (_TORCH, _JAX, _CUPY, _NUMBA, _TRITON, _TENSORFLOW, _ONNXRUNTIME, _CTRANSLATE2)

# By module, the package of each that some release of a consumer imports without requiring it. The name of any
# other module is never taken for that of a package to install.
UNDECLARED_IMPORTS = {
    "setuptools": "setuptools",
    "distutils": "setuptools",
    "numpy": "numpy",
    "packaging": "packaging",
}
