"""Running builds in worker processes, since NVRTC's front end takes one compile at a time in a process."""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread

from cudasnap._compiler import diagnose
from cudasnap._compiler.worker import READY, Outcome, attempt
from cudasnap._entry import Entry
from cudasnap._request import Request
from cudasnap.errors import CompileError

MAX_DEFAULT_WORKERS = 16  # each can take several hundred megabytes


class Worker:
    """A `sys.executable -m` process. A fork would copy the caller's threads' locks and its CUDA state."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._libraries: dict[str, str] = {}
        self._cancelled = False

    def run(self, request: Request) -> Outcome:
        # Two NVRTC builds of one minor cannot share a process.
        minor = request.compiler + ".".join(request.version.split(".")[:2])
        if self._libraries.setdefault(minor, request.library) != request.library:
            self.stop()
            self._libraries = {minor: request.library}
        process = self._process or self._start()
        if process is None or process.stdin is None or process.stdout is None:
            return CompileError("the batch was cancelled") if self._cancelled else attempt(request)
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            outcome: Outcome = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.stop()
            return diagnose.worker_died(request, process.returncode)
        return outcome

    def _start(self) -> subprocess.Popen[bytes] | None:
        """None where there is no interpreter to start, as in a frozen application."""
        if not sys.executable or getattr(sys, "frozen", False) or self._cancelled:
            return None
        try:
            process = self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "cudasnap._compiler.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, "PYTHONPATH": _import_path()},
            )
        except OSError:
            return None
        if not self._cancelled and any(line.endswith(READY) for line in process.stdout or ()):
            return process
        self.stop()
        return None

    def cancel(self) -> None:
        self._cancelled = True
        if process := self._process:
            process.kill()

    def stop(self) -> None:
        if process := self._process:
            # The worker is asked to leave, so that it removes its temporary files. Closing its input would
            # not do: a child that the caller forked meanwhile holds that pipe too.
            with suppress(OSError):
                process.communicate(pickle.dumps(None))
            process.wait()
            self._process = None


def _import_path() -> str:
    """A worker must import what we did, wherever the caller put it. -P keeps its working directory out."""
    entries = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
    # A relative entry may have supplied this package, and means another place after a chdir.
    ours = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    return os.pathsep.join(entries if ours in entries else [ours, *entries])


def build_in_worker(request: Request) -> tuple[Entry, bool]:
    [(_, outcome)] = build_all({0: request}, 1)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def build_all(requests: Mapping[int, Request], limit: int | None) -> Iterator[tuple[int, Outcome]]:
    """Each request's outcome, as it finishes. No thread or process outlives the iterator."""
    twins: dict[object, list[int]] = {}
    for index, request in requests.items():
        twins.setdefault((request.private_key(), request.device), []).append(index)
    waiting = deque(twins.values())
    finished: SimpleQueue[tuple[list[int], Outcome]] = SimpleQueue()

    def serve(worker: Worker) -> None:
        with suppress(IndexError):
            while True:
                indexes = waiting.popleft()
                try:
                    finished.put((indexes, worker.run(requests[indexes[0]])))
                except Exception as error:  # or the caller would wait for this outcome for ever
                    finished.put((indexes, error))
        worker.stop()

    workers = [Worker() for _ in range(min(len(twins), limit or _processors()))]
    threads = [Thread(target=serve, args=(worker,), name="cudasnap-compile") for worker in workers]
    try:
        for thread in threads:
            thread.start()
        for _ in twins:
            indexes, outcome = finished.get()
            yield from ((index, outcome) for index in indexes)
    except BaseException:
        waiting.clear()
        for worker in workers:
            worker.cancel()
        raise
    finally:
        for thread in threads:
            if thread.ident is not None:
                thread.join()


def _processors() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, MAX_DEFAULT_WORKERS)
