"""The caller's handle on a compiler that runs in a worker process.

The first compile of a process waits for this module's import, so it imports nothing heavy.
"""

import os
import sys
import time

from cudasnap._compiler.cancellation import POLL_SECONDS, Cancellation
from cudasnap._compiler.workers import protocol
from cudasnap._compiler.workers.process import Process
from cudasnap._compiler.workers.protocol import Failure, LibraryInfo, Message, Task
from cudasnap._compiler_facts import HIPRTC, CompilerRecord

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cudasnap._compiler.scratch import Scratch

# A program that has not greeted us by then is not Python, whatever its name.
GREETING_SECONDS = 15.0


class WorkerDiedError(Exception):
    """The worker ended without a reply. `status` is its exit status, negative for a signal."""

    def __init__(self, status: int) -> None:
        self.status = status


class NotAWorkerError(Exception):
    """The program that was started did not run the worker's code."""


class Worker:
    """One worker process, which has loaded one compiler. One thread uses it at a time.

    Attributes:
        owes_a_reply: Whether it has a task that it has not answered. If the wait for that answer was
            interrupted, the worker must not get another task, which would receive this one's result.
    """

    is_in_process = False

    def __init__(
        self, interpreter: str, kind: str, compiler: CompilerRecord, *, for_pch: bool = False
    ) -> None:
        self.interpreter = interpreter
        self.owes_a_reply = False
        self._scratch: Scratch | None = None
        # Elsewhere a compile writes no temporary file.
        temporary_dir = self._make_temporary_dir() if kind == HIPRTC.name or sys.platform != "linux" else ""
        purpose = protocol.FOR_PCH if for_pch else ""
        self.process = Process(
            interpreter, [kind, compiler.path, compiler.builtins or "", temporary_dir, purpose]
        )
        self._info: LibraryInfo | None = None

    def load(self, cancellation: Cancellation) -> LibraryInfo:
        """Wait until the compiler is loaded. Raises Failure if it cannot be."""
        if self._info is None:
            self._await_greeting(cancellation)
            info = self._receive(cancellation)
            assert isinstance(info, LibraryInfo)
            self._info = info
        return self._info

    def run(
        self, task: Task, cancellation: Cancellation, meanwhile: "Callable[[], None] | None" = None
    ) -> Message:
        """The reply to a task. `meanwhile` is called while the worker works.

        Raises Failure or WorkerDiedError.
        """
        if self.owes_a_reply:
            raise WorkerDiedError(self.process.stop())
        self.owes_a_reply = True
        unsent = memoryview(protocol.pack(task))
        while unsent:
            self._check(cancellation)
            try:
                unsent = unsent[self.process.write_some(unsent, POLL_SECONDS) :]
            except OSError:
                raise WorkerDiedError(self.process.stop()) from None
        if meanwhile is not None:
            meanwhile()
        return self._receive(cancellation)

    def stop(self) -> None:
        self.process.stop()
        if self._scratch is not None:
            self._scratch.remove()

    def _make_temporary_dir(self) -> str:
        """A worker that is killed cannot remove its files, so they go in a directory that we remove."""
        from cudasnap._compiler.paths import spelling_for_compiler
        from cudasnap._compiler.scratch import Scratch

        try:
            self._scratch = Scratch()
            return spelling_for_compiler(self._scratch.path)
        except OSError:
            return ""

    def _await_greeting(self, cancellation: Cancellation) -> None:
        try:
            greeting = self._read(len(protocol.GREETING), cancellation, time.monotonic() + GREETING_SECONDS)
        except WorkerDiedError as death:
            if death.status < 0:
                raise  # something killed it, which says nothing of the program
            raise NotAWorkerError from None
        if greeting != protocol.GREETING:
            raise NotAWorkerError

    def _receive(self, cancellation: Cancellation) -> Message:
        size = int.from_bytes(self._read(protocol.LENGTH_SIZE, cancellation), "little")
        message = protocol.unpack(self._read(size, cancellation))
        self.owes_a_reply = False
        if isinstance(message, Failure):
            raise message
        return message

    def _read(self, size: int, cancellation: Cancellation, deadline: float = float("inf")) -> bytes:
        """`size` bytes, or fewer if the deadline passes."""
        chunks, pipe = [], self.process.replies
        while size:
            cancellation.raise_if_cancelled()
            # Asked before the wait, so that whatever the worker wrote before it ended is still read.
            has_ended = self.process.poll() is not None
            if protocol.wait_ready(pipe, POLL_SECONDS):
                chunks.append(chunk := os.read(pipe, min(size, 1 << 20)))
                size -= len(chunk)
                has_ended = not chunk
            elif time.monotonic() > deadline:
                break
            if has_ended:
                raise WorkerDiedError(self.process.stop())
        return b"".join(chunks)

    def _check(self, cancellation: Cancellation) -> None:
        cancellation.raise_if_cancelled()
        if self.process.poll() is not None:
            raise WorkerDiedError(self.process.stop())
