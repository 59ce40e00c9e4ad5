"""The names that the actions of `_catalog/consumers.py` can use."""

from __future__ import annotations

import ctypes
import os
import re as re
import shutil as shutil
import subprocess
import sys
from collections.abc import Iterable
from glob import escape, glob
from importlib import import_module as import_module
from importlib.util import find_spec as find_spec
from types import ModuleType
from typing import Any

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_STUB_LIBRARY = 34
_BUSY = r"(?i)out.of.memory|busy or unavailable|DEVICE_UNAVAILABLE|ALLOC_FAILED|RESOURCE_EXHAUSTED"
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
# By the major of cuDNN, the functions that make it open a part and compare that part's release with its own.
_CUDNN_CHECKS = {
    8: ("cudnnOpsInferVersionCheck", "cudnnCnnInferVersionCheck"),
    9: ("cudnnGraphVersionCheck", "cudnnOpsVersionCheck", "cudnnCnnVersionCheck", "cudnnAdvVersionCheck"),
}
# The parts that cuDNN 9 opens only once it has a GPU.
_CUDNN_ENGINES = ("engines_precompiled", "engines_runtime_compiled", "heuristic")
# What dlinfo can tell of a loaded library: its file, and the directories in which it looks for others.
_LINK_MAP, _SEARCH_PATH, _SEARCH_PATH_SIZE = 2, 4, 5

# The trial's `given`.
given: dict[str, Any] = {}
# The fields of `trial.Facts` that are known so far.
facts: dict[str, object] = {}
# The names of the actions that have failed so far.
lacking: list[str] = []


class Absent(Exception):
    """Skips an action. Its text is the reason."""


def built_for(cuda: object, architectures: Iterable[str] = ()) -> None:
    """Tell the CUDA release that the consumer was built for, and its targets."""
    facts.update(cuda=str(cuda or ""), architectures=list(architectures))


def require_gpu() -> None:
    """Raise Absent unless a framework would find a GPU. The driver's faults have their own verdict."""
    has_driver = given["has_driver"]
    try:
        driver = ctypes.CDLL(_DRIVER)
        status = driver.cuInit(0)
    except (OSError, AttributeError) as error:
        raise Absent("the loader finds no driver" if has_driver else "there is no GPU") from error
    if status == _STUB_LIBRARY and has_driver:
        raise OSError(f"{loaded_path(_DRIVER)} is a stub, and hides the driver")
    version, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    for number, attribute in ((major, _CAPABILITY_MAJOR), (minor, _CAPABILITY_MINOR)):
        if status or driver.cuDeviceGetAttribute(ctypes.byref(number), attribute, 0):
            raise Absent("there is no GPU")
    driver.cuDriverGetVersion(ctypes.byref(version))
    facts.update(driver_cuda=version.value // 1000, capability=major.value * 10 + minor.value)


def is_gpu_busy(error: BaseException) -> bool:
    """Whether an error says only that other programs hold the GPU, which is no fault of the install."""
    return bool(re.search(_BUSY, str(error)))


def has_gpu() -> bool:
    try:
        require_gpu()
    except Absent:
        return False
    return True


def soname(library: str) -> str:
    """The file name of a toolkit library, in the CUDA major that `built_for` was told."""
    major = _built_major()
    number = given["soname_numbers"].get(library, {}).get(str(major), major)
    if sys.platform == "win32":
        return f"{library}64_{number}.dll"
    return f"lib{library}.so.{number}" + (".0" if (library, major) == ("cudart", 11) else "")


def loaded_path(name: str) -> str | None:
    """The file that this process has loaded under a name or a path. None if it has not, and on Windows."""
    link_map = ctypes.POINTER(ctypes.c_char_p)()
    return os.fsdecode(link_map[1] or b"") if _ask_loader(name, _LINK_MAP, ctypes.byref(link_map)) else None


def load_as(opener: str, name: str) -> None:
    """Load a library by name, from where the loaded library `opener` would find it."""
    paths = (os.path.join(directory, name) for directory in _search_path_of(opener))
    ctypes.CDLL(loaded_path(name) or next(filter(os.path.exists, paths), name))


def _search_path_of(library: str) -> list[str]:
    # The answer is a header of its size and its count, then rows of a directory and flags, then the text.
    header = (ctypes.c_size_t * 2)()
    if not _ask_loader(library, _SEARCH_PATH_SIZE, header):
        return []
    answer = ctypes.create_string_buffer(bytes(header), header[0])
    _ask_loader(library, _SEARCH_PATH, answer)
    rows = (ctypes.c_char_p * (2 * header[1])).from_buffer(answer, ctypes.sizeof(header))
    return [os.fsdecode(rows[2 * index] or b"") for index in range(header[1])]


def _ask_loader(library: str, question: int, answer: object) -> bool:
    """Whether the library is loaded, and the loader filled in the answer."""
    if sys.platform != "linux":
        return False
    try:
        handle = ctypes.CDLL(library, os.RTLD_NOLOAD)._handle
    except OSError:
        return False
    libdl = ctypes.CDLL(None)
    libdl = libdl if hasattr(libdl, "dlinfo") else ctypes.CDLL("libdl.so.2")  # before glibc 2.34
    return not libdl.dlinfo(ctypes.c_void_p(handle), question, answer)


def load_needs_of(path: str) -> None:
    """Load what a library links against, except the driver, without loading that library."""
    if sys.platform != "linux" or not shutil.which("ldd"):
        raise Absent("there is no ldd to list them")
    listing = subprocess.run(["ldd", path], capture_output=True, text=True, errors="surrogateescape")
    if listing.returncode:
        raise OSError(f"{path} cannot be loaded: {listing.stderr.strip()}")
    errors = []
    for name, found in re.findall(r"(\S+) => (?:not found|(.+) \(0x)", listing.stdout):
        try:
            if name != _DRIVER:
                ctypes.CDLL(loaded_path(name) or found or name)
        except OSError as error:
            errors.append(str(error))
    if errors:  # all of them, so that one repair covers them
        raise OSError("; ".join(errors))


def bundled(package: ModuleType, pattern: str) -> list[str]:
    """The libraries of these names that a package's wheel brought along."""
    return glob(os.path.join(escape(package.__path__[0] + ".libs"), pattern))


def load_if_shipped(package: ModuleType, relative_path: str) -> None:
    """Load a library that a package opens on first use, if this build has it."""
    path = os.path.join(package.__path__[0], relative_path)
    if os.path.exists(path):
        ctypes.CDLL(path)


def cudnn_release(number: int) -> str:
    """9.24 for 92400, and 8.9 for 8902."""
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return f"{major}.{rest // 100}" if number else "none"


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


def compile_with_loaded_nvrtc(header: str = "") -> None:
    """If the consumer loaded NVRTC, compile with that copy. Only a compile opens NVRTC's builtins.

    `header` is the path of a file to include.
    """
    paths = filter(None, (loaded_path(f"libnvrtc.so.{number}") for number in ("13", "12", "11.2")))
    if (path := next(paths, None)) is None:
        return
    nvrtc, program = ctypes.CDLL(path), ctypes.c_void_p()
    source = (f"#include <{os.path.basename(header)}>\n" if header else "") + "__global__ void k() {}"
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), os.fsencode(source), b"k.cu", 0, None, None)
    options = [os.fsencode(f"-I{os.path.dirname(header)}")] if header else []
    if nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * 1)(*options)):
        size = ctypes.c_size_t()
        nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        log = ctypes.create_string_buffer(size.value + 1)
        nvrtc.nvrtcGetProgramLog(program, log)
        raise OSError(f"{path} cannot compile: {log.value.decode(errors='replace')}")
