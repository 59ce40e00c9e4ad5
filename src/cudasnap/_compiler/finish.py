"""The slow half of a compile or a link. It imports little, so that a worker starts as early as it can."""

from cudasnap._compiler.cancellation import Cancellation, runs_signal_handlers
from cudasnap._program import Program
from cudasnap._request import CacheLookup, KernelRecord, Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    # Makes the program, given a result and its `cache_status`.
    MakeProgram = Callable[[KernelRecord, str], Program]


class Miss:
    """A request that the cache's fingerprints could not answer, and what the cache held for it."""

    __slots__ = ("found", "make_program", "request")

    def __init__(self, request: Request, found: CacheLookup, make_program: "MakeProgram") -> None:
        self.make_program = make_program
        self.request = request
        self.found = found

    def finish(self, cancellation: Cancellation | None = None, workers: int | None = None) -> Program:
        """`workers` is how many this call may ask the pool for, if not the default."""
        if not runs_signal_handlers():
            return self._finish_here(cancellation, workers)
        from cudasnap._compiler.batch import run_in_threads

        # A handler's error, such as an alarm's TimeoutError, must reach the caller. In the middle of the work
        # it would pass for a failure to read or write a file, so this thread only waits.
        [(_, result)] = run_in_threads(
            lambda miss, own: miss._finish_here(own, workers), [self], 1, cancellation
        )
        if isinstance(result, Exception):
            raise result
        return result

    def _finish_here(self, cancellation: Cancellation | None, workers: int | None) -> Program:
        try:
            if not self.found.outdated:
                from cudasnap._compiler.workers.pool import start_worker_early

                start_worker_early(self.request)  # it gets ready while this process does the next import
            from cudasnap._compiler.miss import resolve

            outcome = resolve(self.request, self.found, cancellation, workers)
        except (OSError, ImportError) as error:
            from cudasnap.errors import CompileError, passing_fault

            raise passing_fault(error, CompileError, "cannot compile") from error
        self.request.report(outcome.cache_status)
        return self.make_program(outcome.record, outcome.cache_status)
