"""Find one CUDA installation that works together, once, and compile and launch kernels on it."""

import _thread
import os
import sys

__version__ = "0.2.0"

# Importing `typing` for this name would cost several times a whole cached lookup.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap import _hints as _hints
    from cudasnap import aio
    from cudasnap._compile import compile
    from cudasnap._compile_many import compile_many
    from cudasnap._diagnosis.check import check
    from cudasnap._diagnosis.report import Finding, Repair, Report, Step, Verdict
    from cudasnap._get_snapshot import get_snapshot, refresh
    from cudasnap._home import build_env, cuda_home, runtime_env
    from cudasnap._job import Job
    from cudasnap._kernel import Kernel
    from cudasnap._link import link
    from cudasnap._load import load_library
    from cudasnap._load_binary import load
    from cudasnap._lookup import (
        find_bitcode,
        find_header_dir,
        find_include_dirs,
        find_library,
        find_static_library,
        find_tool,
    )
    from cudasnap._model.snapshot import Component, Problem, Rejected, Snapshot
    from cudasnap._program import Program
    from cudasnap._runtime.arguments.arrays import strided
    from cudasnap._runtime.inspection import KernelAttributes
    from cudasnap._runtime.variable import Variable
    from cudasnap.errors import CompileError, CudaSnapError, LaunchError, LoadError, NotFoundError

__all__ = [
    "CompileError",
    "Component",
    "CudaSnapError",
    "Finding",
    "Job",
    "Kernel",
    "KernelAttributes",
    "LaunchError",
    "LoadError",
    "NotFoundError",
    "Problem",
    "Program",
    "Rejected",
    "Repair",
    "Report",
    "Snapshot",
    "Step",
    "Variable",
    "Verdict",
    "aio",
    "build_env",
    "check",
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
    "link",
    "load",
    "load_library",
    "refresh",
    "runtime_env",
    "strided",
]

# The module that defines each public name. It is imported when the name is first used.
_MODULES = {
    "_lookup": "find_bitcode find_header_dir find_include_dirs find_library find_static_library find_tool",
    "_get_snapshot": "get_snapshot refresh",
    "_load": "load_library",
    "errors": "CompileError CudaSnapError LaunchError LoadError NotFoundError",
    "_compile": "compile",
    "_compile_many": "compile_many",
    "_link": "link",
    "_load_binary": "load",
    "_job": "Job",
    "_program": "Program",
    "_kernel": "Kernel",
    "_runtime.arguments.arrays": "strided",
    "_runtime.inspection": "KernelAttributes",
    "_runtime.variable": "Variable",
    "_model.snapshot": "Component Problem Rejected Snapshot",
    "_home": "build_env cuda_home runtime_env",
    "_diagnosis.check": "check",
    "_diagnosis.report": "Finding Repair Report Step Verdict",
}

# For some of those modules, the ones to import by path, dependencies first. One left out only costs a search.
_LOOKUP = ("_entry", "_host", "_lookup")
_HIT_MODULES = {
    "_lookup": _LOOKUP,
    "_home": (*_LOOKUP, "_home"),
    "_load": (*_LOOKUP, "_library_file", "_dlopen", "_load_step", "_load"),
    "_compile": (*_LOOKUP, "_job", "_program", "_compiler_facts", "_request", "_compile"),
    "_kernel": ("_kernel",),
    "errors": ("errors",),
}


def _import_without_searching(modules: "tuple[str, ...]") -> None:
    """Import modules that lie beside this file. Searching for them would add a tenth to a hit.

    This uses two private parts of importlib, and suits only plain source files. Otherwise it does nothing,
    and the usual import finds the modules.
    """
    importlib = sys.modules.get("_frozen_importlib")
    lock_for, load = (
        getattr(importlib, "_ModuleLockManager", None),
        getattr(importlib, "_load_unlocked", None),
    )
    own_spec = globals()["__spec__"]
    loader_class: type = type(getattr(own_spec, "loader", None))
    if lock_for is None or load is None or loader_class.__name__ != "SourceFileLoader":
        return
    for module in modules:
        name, path = f"cudasnap.{module}", f"{__path__[0]}{os.sep}{module}.py"
        with lock_for(name):
            if name not in sys.modules:
                spec = type(own_spec)(name, loader_class(name, path), origin=path)
                spec.has_location = True
                try:
                    globals()[module] = load(spec)
                except FileNotFoundError as error:
                    if error.filename != path:
                        raise
                    return  # a packager has kept it in compiled form alone


if not TYPE_CHECKING:  # hidden, so that type checkers still flag a misspelt name

    def __getattr__(name: str) -> object:
        if name in ("aio", "_hints"):
            __import__(f"cudasnap.{name}")
            return globals()[name]
        for module, names in _MODULES.items():
            if name in names.split():
                _import_without_searching(_HIT_MODULES.get(module, ()))
                value = globals()[name] = getattr(__import__(f"cudasnap.{module}", fromlist=[name]), name)
                return value
        raise AttributeError(f"module 'cudasnap' has no attribute {name!r}")


def __dir__() -> "list[str]":
    return [*__all__, "__version__"]


# Nearly all of this package and its dependencies is imported on first use, in whichever thread that is. If
# another thread forks meanwhile, the child inherits that import's lock with no thread to release it, and
# waits for ever. So the child drops such locks, and runs each half-imported module again when it needs it.
# This lies here because it must be in place before the first of those imports. It does nothing before the
# fork: waiting there for an import deadlocks with the fork handlers of `logging` and others.


def _release_imports_of_other_threads() -> None:
    """Runs in a forked child, where only the thread that forked is alive."""
    locks = getattr(sys.modules.get("_frozen_importlib"), "_module_locks", {})
    this_thread = _thread.get_ident()
    abandoned = [name for name, lock in list(locks.items()) if getattr(lock(), "owner", 0) != this_thread]
    # The locks are dropped before anything is imported, since an import could fail.
    half_run = []
    # Submodules come first, while their packages are still in sys.modules.
    for name in sorted(abandoned, reverse=True):
        locks.pop(name, None)
        module = sys.modules.get(name)
        spec = getattr(module, "__spec__", None)
        if module is None or spec is None:
            continue
        package, _, attribute = name.rpartition(".")
        if getattr(spec, "_initializing", False):
            del sys.modules[name]
            if hasattr(module, "__builtins__"):  # its Python code had started to run
                half_run.append((module, spec))
        elif package in sys.modules:
            vars(sys.modules[package]).setdefault(attribute, module)  # the last step of an import
    if half_run:
        from cudasnap._fork_imports import rerun_in_place

        rerun_in_place(half_run)
    if abandoned and sys.version_info < (3, 13):
        # When msgspec's extension starts a second time, it calls PyState_FindModule, which in these versions
        # can read one slot past the end of a list. Loading any other module of its kind lengthens that list.
        import _tracemalloc  # noqa: F401


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_release_imports_of_other_threads)
