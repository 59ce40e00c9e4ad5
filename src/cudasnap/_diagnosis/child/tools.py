"""The names that the actions of `_catalog/consumers.py` can use."""

import ctypes
import os
import re as re
import shutil as shutil
import sys
from collections.abc import Iterable
from importlib import import_module as import_module
from importlib.util import find_spec as find_spec
from types import ModuleType

from cudasnap._dlopen import _LibraryFile, loaded_path

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_STUB_LIBRARY = 34
_CAPABILITY_ATTRIBUTES = (75, 76)
# By the major of cuDNN, the functions that make it open a part and compare that part's release with its own.
_CUDNN_CHECKS = {
    8: ("cudnnOpsInferVersionCheck", "cudnnCnnInferVersionCheck"),
    9: ("cudnnGraphVersionCheck", "cudnnOpsVersionCheck", "cudnnCnnVersionCheck", "cudnnAdvVersionCheck"),
}
# The parts that cuDNN 9 opens only once it has a GPU.
_CUDNN_ENGINES = ("engines_precompiled", "engines_runtime_compiled", "heuristic")

# The fields of `trial.Facts` that are known so far.
facts: dict[str, object] = {}
# The names of the actions that have failed so far.
lacking: list[str] = []


class Absent(Exception):
    """Skips an action. Its text is the reason."""


def built_for(cuda: object, architectures: Iterable[str] = ()) -> None:
    """Tell the CUDA release that the consumer was built for, and its targets."""
    facts.update(cuda=str(cuda or ""), architectures=list(architectures))


def require_gpu(*, has_driver: bool) -> None:
    """Raise Absent unless a framework would find a GPU. The driver's faults have their own verdict."""
    try:
        driver = ctypes.CDLL(_DRIVER)
        status = driver.cuInit(0)
    except (OSError, AttributeError) as error:
        raise Absent("the loader finds no driver" if has_driver else "there is no GPU") from error
    if status == _STUB_LIBRARY and has_driver:
        raise OSError(f"{loaded_path(_DRIVER)} is a stub, and hides the driver")
    version, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    for number, attribute in zip((major, minor), _CAPABILITY_ATTRIBUTES, strict=True):
        if status or driver.cuDeviceGetAttribute(ctypes.byref(number), attribute, 0):
            raise Absent("there is no GPU")
    driver.cuDriverGetVersion(ctypes.byref(version))
    facts.update(driver_cuda=version.value // 1000, capability=major.value * 10 + minor.value)


def soname(library: str) -> str:
    """The file name of a toolkit library, in the CUDA major that `built_for` was told."""
    from cudasnap._catalog.index import get_spec

    major = _built_major()
    majors = get_spec("library", library).soname_majors
    number = next(n for n, fits in majors.items() if major in fits) if isinstance(majors, dict) else major
    if sys.platform == "win32":
        return f"{library}64_{number}.dll"
    return f"lib{library}.so.{number}" + (".0" if (library, major) == ("cudart", 11) else "")


def load_as(opener: str, name: str) -> None:
    """Load a library by name, from where the library at `opener` would find it."""
    file = _LibraryFile(opener)
    variable = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    directories = [*([] if file.runpath else file.rpath), *variable, *file.runpath]
    paths = (os.path.join(directory, name) for directory in directories)
    ctypes.CDLL(loaded_path(name) or next(filter(os.path.exists, paths), name))


def load_needs_of(path: str) -> None:
    """Load what a library links against, except the driver, without loading that library."""
    if sys.platform == "linux":
        for name in _LibraryFile(path).needs:
            if name != _DRIVER:
                load_as(path, name)


def load_if_shipped(package: ModuleType, relative_path: str) -> None:
    """Load a library that a package opens on first use, if this build has it."""
    path = os.path.join(package.__path__[0], relative_path)
    if os.path.exists(path):
        ctypes.CDLL(path)


def load_cudnn_parts() -> None:
    """If cuDNN is loaded, have it open its parts, as it does on first use."""
    for major, checks in _CUDNN_CHECKS.items():
        if front := loaded_path(f"libcudnn.so.{major}"):
            cudnn = ctypes.CDLL(front)
            for check in checks:
                if hasattr(cudnn, check) and (status := getattr(cudnn, check)()):
                    raise OSError(f"the parts of {front} do not go together: {check} gave {status}")
            _load_cublas_of_other_major(cudnn, front)
    if graph := loaded_path("libcudnn_graph.so.9"):
        for part in _CUDNN_ENGINES:
            name = f"libcudnn_{part}.so.9"
            beside = os.path.join(os.path.dirname(graph), name)
            ctypes.CDLL(beside if os.path.exists(beside) else name)


def _load_cublas_of_other_major(cudnn: ctypes.CDLL, front: str) -> None:
    """cuDNN has one file name for every CUDA major, and opens the cuBLAS of its own major on first use."""
    if hasattr(cudnn, "cudnnGetCudartVersion") and facts.get("cuda"):
        major = cudnn.cudnnGetCudartVersion() // 1000
        if major and major != _built_major():
            load_as(front, f"libcublasLt.so.{major}")


def _built_major() -> int:
    return int(str(facts["cuda"]).partition(".")[0])


def compile_with_loaded_nvrtc() -> None:
    """If the consumer loaded NVRTC, compile with that copy. Only a compile opens NVRTC's builtins."""
    paths = filter(None, (loaded_path(f"libnvrtc.so.{number}") for number in ("13", "12", "11.2")))
    if (path := next(paths, None)) is None:
        return
    nvrtc, program = ctypes.CDLL(path), ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void k() {}", b"k.cu", 0, None, None)
    if nvrtc.nvrtcCompileProgram(program, 0, None):
        size = ctypes.c_size_t()
        nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        log = ctypes.create_string_buffer(size.value + 1)
        nvrtc.nvrtcGetProgramLog(program, log)
        raise OSError(f"{path} cannot compile: {log.value.decode(errors='replace')}")
