"""Precompiled headers: finding or making those of a source, and compiling with them.

The *preamble* of a source is its text up to the last `#include` ahead of its code. The preamble is compiled
alone, to a file that `pch_file` describes. That file is kept in the cache if the worker has fixed addresses
(see `workers.addresses`) and there is room. Otherwise it is kept in a directory of that one worker.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from cudasnap._compiler import pch_file
from cudasnap._compiler.cancellation import POLL_SECONDS, Cancellation
from cudasnap._compiler.includes.trace import Trace
from cudasnap._compiler.paths import spelling_for_compiler
from cudasnap._compiler.pch_file import Pch
from cudasnap._compiler.scratch import Scratch
from cudasnap._compiler.workers.pool import PooledCompiler
from cudasnap._compiler.workers.protocol import PCH_HEAP_SIZE, CompileReply, CompileTask
from cudasnap._entry import PRECOMPILED, Entry, Fingerprint, bucket_dir, encode, entry_name
from cudasnap._store import usage
from cudasnap._store.lock import make_once
from cudasnap._store.prune import after_write
from cudasnap._store.publish import writable_bucket
from cudasnap._store.temporary import temporary_name

LOCK_WAIT = 30.0
MAX_PRIVATE_FILES = 4
# One file may take this share of the cache's limit. A larger one would push out everything else.
MAX_SHARE_OF_CACHE = 0.5

# NVRTC writes the file when it meets the first line of code.
_FIRST_CODE = b"\nstruct __cudasnap_end_of_preamble;\n"
_FOR_THIS_PROCESS = "made for this process alone, since "
_MESSAGE = r'(?m)^".*": %s precompiled header file ".*"\r?\n'


class NotPrecompiledError(Exception):
    """The source must be compiled without a PCH. The text says why."""


class Precompiler:
    """The precompiled headers of one attempt at a compile.

    Attributes:
        status: What happened in the last run, for `cache_status`.
    """

    def __init__(
        self,
        compiler: PooledCompiler,
        cancellation: Cancellation,
        preamble: bytes,
        source_path: str | None,
        send: Callable[[CompileTask, Trace | None], CompileReply],
        track: Callable[[CompileReply], tuple[Trace | None, Fingerprint]],
    ) -> None:
        """`send` runs the compiler, and is told the headers in the file that the task uses, if any.

        `track` says what a run read, or raises NotPrecompiledError.
        """
        self._compiler, self._cancellation, self._preamble = compiler, cancellation, preamble
        self._source_path = source_path
        self._send, self._track = send, track
        self._found: dict[bytes, tuple[Pch, str]] = {}  # by key, with the status
        self._refused: dict[bytes, str] = {}  # by key, the status
        self.status = ""

    def run(self, task: CompileTask) -> tuple[CompileReply, Trace | None] | None:
        """The reply, and the headers that its trace omits. None if the task must be run as it is."""
        key = self._key(task)
        if key not in self._refused:
            try:
                return self._run(task, key)
            except NotPrecompiledError as error:
                self._refused[key] = f"not used, since {error}"
        self.status = self._refused[key]
        return None

    def _run(self, task: CompileTask, key: bytes) -> tuple[CompileReply, Trace | None]:
        for _ in range(2):  # the file may be pruned or replaced just as the compiler opens it
            pch, self.status = self._found.pop(key) if key in self._found else self._find_or_make(task, key)
            reply = self._send(self._with_option(task, task.source, b"--use-pch=", pch.path), pch.trace)
            log, times_used = re.subn(_MESSAGE % "using", "", reply.log)
            if pch.is_in_place():
                if times_used:
                    self._found[key], reply.log = (pch, self.status), pch.log + log
                    return reply, pch.trace
                _remove(pch.path)
                if self.status != "used":
                    break  # it is new, so another would fare no better
        raise NotPrecompiledError("the compiler did not take them")

    def _key(self, task: CompileTask) -> bytes:
        info = self._compiler.info
        texts = self._preamble, self._source_path, task.headers
        return encode(repr((info.identity, info.addresses, task.options, task.trace_options, texts)))

    def _find_or_make(self, task: CompileTask, key: bytes) -> tuple[Pch, str]:
        name, scratch = entry_name(key), self._compiler.pch_dir
        if scratch and isinstance(pch := pch_file.read_pch(os.path.join(scratch.path, name), key), Pch):
            return pch, "used"
        directory = bucket_dir(PRECOMPILED)
        if self._compiler.info.addresses is None or self._compiler.info.identity is None:
            return self._make_private(task, key, "the compiler cannot have fixed addresses here")
        if directory is None:
            return self._make_private(task, key, "there is no cache directory")
        path, reason = os.path.join(directory, name), ""

        def find() -> tuple[Pch, str] | str:
            nonlocal reason
            self._cancellation.raise_if_cancelled()
            if isinstance(pch := pch_file.read_pch(path, key), Pch):
                return pch, "used"
            return (reason := pch)

        if not isinstance(found := find(), str):
            return found
        if writable_bucket(PRECOMPILED) is None:
            return self._make_private(task, key, "the cache cannot be written")
        if not _has_room(directory):
            return self._make_private(task, key, "the cache's disk is nearly full")
        return make_once(
            path + ".lock",
            find,
            lambda: self._make_shared(task, key, path, reason),
            wait=LOCK_WAIT,
            longest_pause=POLL_SECONDS,  # the other workers of a batch wait here, and each pause idles a core
        )

    def _make_shared(self, task: CompileTask, key: bytes, path: str, reason: str) -> tuple[Pch, str]:
        with self._precompile(task, key, path) as (sealed, entry):
            size = os.path.getsize(sealed)
            if size > usage.max_size_or_default() * MAX_SHARE_OF_CACHE:
                private = self._private_path(key)
                pch = pch_file.move_into_place(shutil.move(sealed, temporary_name(private)), private, entry)
                return pch, _FOR_THIS_PROCESS + f"they would take over half of {usage.SIZE_VARIABLE}"
            pch = pch_file.move_into_place(sealed, path, entry)
        after_write(path, size)
        return pch, f"made again, since {reason}" if reason else "made"

    def _make_private(self, task: CompileTask, key: bytes, reason: str) -> tuple[Pch, str]:
        path = self._private_path(key)
        with self._precompile(task, key, path) as (sealed, entry):
            return pch_file.move_into_place(sealed, path, entry), _FOR_THIS_PROCESS + reason

    def _private_path(self, key: bytes) -> str:
        """Where this worker alone keeps a file. Room is made for it."""
        compiler = self._compiler
        try:
            if compiler.pch_dir is None or not os.path.isdir(compiler.pch_dir.path):
                compiler.pch_dir = Scratch()
            newest_first = sorted(os.scandir(compiler.pch_dir.path), key=lambda each: -each.stat().st_mtime)
        except OSError as error:
            raise NotPrecompiledError(f"they cannot be written ({error.strerror})") from None
        for each in newest_first[MAX_PRIVATE_FILES - 1 :]:
            _remove(each.path)
        # NVRTC dies of SIGBUS when the disk fills. That costs a worker, but in the caller it would be fatal.
        if not (compiler.is_worker or _has_room(compiler.pch_dir.path)):
            compiler.pch_dir = None
            raise NotPrecompiledError("the temporary directory's disk is nearly full")
        return os.path.join(compiler.pch_dir.path, entry_name(key))

    @contextmanager
    def _precompile(self, task: CompileTask, key: bytes, path: str) -> Iterator[tuple[str, Entry]]:
        """A sealed file beside `path` and its entry, for the block to move into place."""
        temporary = temporary_name(path)
        try:
            reply = self._send(
                self._with_option(task, self._preamble + _FIRST_CODE, b"--create-pch=", temporary), None
            )
            log = re.sub(_MESSAGE % "creating", "", reply.log)
            if reply.outgrew_pch_heap:  # the larger heap has another address, which no other file suits
                self._compiler.info.addresses = self._compiler.pch_dir = None
                raise NotPrecompiledError("they outgrew the compiler's heap")
            if not reply.ok:
                raise NotPrecompiledError("the headers do not compile by themselves")
            if not os.path.exists(temporary):
                raise NotPrecompiledError("the compiler did not write them")
            trace, fingerprint = self._track(reply)
            try:
                yield temporary, pch_file.seal(temporary, key, fingerprint, trace, log)
            except OSError as error:
                raise NotPrecompiledError(f"they cannot be written ({error.strerror})") from None
        finally:
            _remove(temporary)

    def _with_option(self, task: CompileTask, source: bytes, flag: bytes, path: str) -> CompileTask:
        directory, name = os.path.split(path)
        spelled = os.fsencode(spelling_for_compiler(directory))
        is_private = self._compiler.pch_dir is not None and directory == self._compiler.pch_dir.path
        return task.replace(
            source=source,
            expressions=task.expressions if source is task.source else [],
            options=[*task.options, flag + os.path.join(spelled, os.fsencode(name))],
            has_pch=True,
            pch_dir=spelled if is_private else b"",
        )


def _has_room(directory: str) -> bool:
    try:
        return shutil.disk_usage(directory).free > PCH_HEAP_SIZE
    except OSError:
        return False


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
