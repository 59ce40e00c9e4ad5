"""A job bound to the build set's nvcc and a host compiler. This module runs on every hit of such a job."""

import os
import sys

from cudasnap._compiler_facts import NVCC, CompilerKind, CompilerRecord
from cudasnap._entry import ASK_BUILD_SET, encode
from cudasnap._home import cuda_home
from cudasnap._job import option_name
from cudasnap._lookup import get_answer, include_dirs_in, require_found
from cudasnap._request import Request, cupy_include_dirs

EXE = ".exe" if sys.platform == "win32" else ""
HOST_COMPILER_OPTIONS = ("ccbin", "compiler-bindir")
_DEFAULT_HOST_COMPILER = "cl" if sys.platform == "win32" else "gcc"


class NvccRequest(Request):
    """A compile by nvcc. The compiler's identity is its toolkit root, and a result's record has its programs.

    Attributes:
        root: That root.
        last_dirs: The snapshot's and CuPy's include directories, for what the root lacks, such as CUTLASS.
        host_compiler: The name or the path of the compiler that nvcc runs as its preprocessor.
        host_compiler_paths: Each program of that name. The first may only be a wrapper of the next.
    """

    def implicit_options(self) -> "list[str]":
        return " ".join(os.environ.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND")).split()

    def _choose_kind(self) -> CompilerKind:
        return NVCC

    def _find_compiler(self) -> CompilerRecord:
        job = self.job
        if job.snapshot is None:
            entry, _ = get_answer(ASK_BUILD_SET, job.cuda)
            self.root = cuda_home(cuda=job.cuda)
        else:
            from cudasnap._get_snapshot import entry_of_passed_snapshot, snapshot_of
            from cudasnap._toolkit.home import make_home

            entry = entry_of_passed_snapshot(job.snapshot, job.cuda)
            require_found(entry, ASK_BUILD_SET)
            self.root = make_home(snapshot_of(entry)).root
        self.last_dirs = [*include_dirs_in(entry), *cupy_include_dirs(job)]
        self.host_compiler = self._name_host_compiler()
        self.host_compiler_paths = _find_programs(self.host_compiler)
        return CompilerRecord(os.path.join(self.root, "bin", "nvcc" + EXE), identity=self.root)

    def _name_host_compiler(self) -> str:
        """As for nvcc, the last option wins, and it may name a directory."""
        name = os.environ.get("NVCC_CCBIN", "")
        before, after = (os.environ.get(f"NVCC_{end}_FLAGS", "").split() for end in ("PREPEND", "APPEND"))
        options = iter([*before, *self.job.options, *after])
        for option in options:
            if (flag := option_name(option)) in HOST_COMPILER_OPTIONS:
                name = option.partition(flag)[2].lstrip("= ") or next(options, "")
        return os.path.join(name, _DEFAULT_HOST_COMPILER) if not name or os.path.isdir(name) else name

    def _make_key(self) -> bytes:
        fields = ["", *self.last_dirs, "", *self.host_compiler_paths]
        return super()._make_key() + encode("\0".join(fields))


def _find_programs(name: str) -> "list[str]":
    directories = [""] if os.path.dirname(name) else os.environ.get("PATH", os.defpath).split(os.pathsep)
    paths = (os.path.join(directory, name.removesuffix(EXE) + EXE) for directory in directories)
    return list(dict.fromkeys(os.path.abspath(path) for path in paths if os.access(path, os.X_OK)))
