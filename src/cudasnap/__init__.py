"""Find one CUDA installation that works together, once, and compile and launch kernels on it."""

__version__ = "0.1.0"

# Importing `typing` for this name would cost several times a whole cached lookup.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap import _hints as _hints
    from cudasnap import aio
    from cudasnap._compile import Job, Program, compile, compile_many
    from cudasnap._home import build_env, cuda_home
    from cudasnap._load import load_library
    from cudasnap._lookup import (
        find_bitcode,
        find_header_dir,
        find_include_dirs,
        find_library,
        find_static_library,
        find_tool,
        get_snapshot,
        refresh,
    )
    from cudasnap._model.snapshot import Component, Problem, Rejected, Snapshot
    from cudasnap._runtime.kernel import Kernel
    from cudasnap.errors import CompileError, CudaSnapError, LaunchError, LoadError, NotFoundError

__all__ = [
    "CompileError",
    "Component",
    "CudaSnapError",
    "Job",
    "Kernel",
    "LaunchError",
    "LoadError",
    "NotFoundError",
    "Problem",
    "Program",
    "Rejected",
    "Snapshot",
    "aio",
    "build_env",
    "compile",
    "compile_many",
    "cuda_home",
    "find_bitcode",
    "find_header_dir",
    "find_include_dirs",
    "find_library",
    "find_static_library",
    "find_tool",
    "get_snapshot",
    "load_library",
    "refresh",
]

_MODULES = {
    "_lookup": "find_bitcode find_header_dir find_include_dirs find_library find_static_library find_tool "
    "get_snapshot refresh",
    "_load": "load_library",
    "errors": "CompileError CudaSnapError LaunchError LoadError NotFoundError",
    "_compile": "Job Program compile compile_many",
    "_runtime.kernel": "Kernel",
    "_model.snapshot": "Component Problem Rejected Snapshot",
    "_home": "build_env cuda_home",
}

if not TYPE_CHECKING:  # hidden, so that type checkers still flag a misspelt name

    def __getattr__(name: str) -> object:
        if name in ("aio", "_hints"):
            __import__(f"cudasnap.{name}")
            return globals()[name]
        for module, names in _MODULES.items():
            if name in names.split():
                value = globals()[name] = getattr(__import__(f"cudasnap.{module}", fromlist=[name]), name)
                return value
        raise AttributeError(f"module 'cudasnap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
