"""Answering a compile that this process has made before, without reading the cache.

A cub kernel rests on 400 of the toolkit's headers, and checking them costs a thousand launches. So a repeat
checks the user's own files each time, and all the rest a few times a second.
"""

import os
import time

from cudasnap import _lookup
from cudasnap._compiler_facts import NVRTC
from cudasnap._entry import Fingerprint, is_debugging, stamp
from cudasnap._program import Program
from cudasnap._request import KernelRecord, Request

# Shorter than anyone takes to edit a toolkit's header and run again.
SECONDS_BETWEEN_FULL_CHECKS = 0.25


class Repeat:
    """What must stay the same for a result that the cache has just given to be given again."""

    __slots__ = ("_expiry", "_generation", "_own_files", "_values", "_variables")

    def __init__(self, request: Request, record: KernelRecord) -> None:
        self._expiry = time.monotonic() + SECONDS_BETWEEN_FULL_CHECKS
        self._generation = _lookup.generation
        self._own_files = _own_files(request, record)
        # PATH chooses the host compiler, or the clang that knows HIP's system headers.
        others = () if request.kind is NVRTC else ("PATH", *request.kind.variables)
        self._variables = ("CUDASNAP_CUDA", "CUDASNAP_CACHE_DIR", *others)
        self._values = list(map(os.environ.get, self._variables))

    def is_current(self) -> bool:
        return (
            time.monotonic() < self._expiry
            and self._generation == _lookup.generation
            and self._values == list(map(os.environ.get, self._variables))
            and self._own_files.first_change() is None
        )


def carry_over(
    earlier: Program, earlier_record: KernelRecord, program: Program, request: Request, record: KernelRecord
) -> Repeat | None:
    """Give a program the loaded kernels of the earlier compile of its job, if their code is the same.

    The result says for how long the program can be given again. It is None if the next call must look.
    """
    # The copies are the headers that another GPU would get.
    before, now = (each.copies and each.copies.texts for each in (earlier_record, record))
    if earlier.identity != program.identity or before != now:
        return None
    program._kernels, program._loaded = earlier._kernels, earlier._loaded
    # On another GPU, too, its variables must be those of the binary that the shared kernels run.
    program._by_capability = earlier._by_capability
    # With CUDASNAP_DEBUG, each call reads the cache and says what it found.
    return Repeat(request, record) if program.from_cache and not is_debugging() else None


def _own_files(request: Request, record: KernelRecord) -> Fingerprint:
    """The part of a result's fingerprint that is not the toolkit's or the system's, and the compiler."""
    job = request.job
    own_dirs = [*job.include_dirs, *([os.path.dirname(job.path)] if job.path else [])]
    # These are in the host compiler's list with the system's, but the user has put them there.
    named = " ".join([*job.options, *(os.environ.get(name, "") for name in request.kind.variables)])
    own_dirs += [
        each for each in record.implicit_dirs if not os.path.isabs(each) or each.rstrip(os.sep) in named
    ]
    other_dirs = [each for each in (*record.include_dirs, *record.implicit_dirs) if each not in own_dirs]
    # A directory of the user's may lie inside the toolkit's, or above it, as a project's holds its venv.
    inner_dirs = _with_separator([each for each in own_dirs if each.startswith(_with_separator(other_dirs))])
    others = _with_separator(other_dirs)

    def is_own(path: str) -> bool:
        return not path.startswith(others) or path.startswith(inner_dirs)

    own = Fingerprint({request.compiler.path: stamp(request.compiler.path)})
    for each in (record, record.copies) if request.follows_device and record.copies else (record,):
        own.stamps |= {path: seen for path, seen in each.fingerprint.stamps.items() if is_own(path)}
        own.contents |= {path: seen for path, seen in each.fingerprint.contents.items() if is_own(path)}
    return own


def _with_separator(directories: list[str]) -> tuple[str, ...]:
    return tuple(os.path.join(directory, "") for directory in directories)
