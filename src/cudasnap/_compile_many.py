"""`compile_many`: answer each job from the kernel cache, and compile the rest at once.

This module runs on every hit of that call, so it imports nothing heavy.
"""

import cudasnap
from cudasnap._compile import finish, start
from cudasnap._job import Job
from cudasnap._program import Program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Literal, overload

    from cudasnap._compiler.cancellation import Cancellation
    from cudasnap._compiler.finish import Miss


if TYPE_CHECKING:

    @overload
    def compile_many(
        jobs: "Iterable[Job]", *, workers: "int | None" = None, return_exceptions: "Literal[False]" = False
    ) -> "list[Program]": ...
    @overload
    def compile_many(
        jobs: "Iterable[Job]", *, workers: "int | None" = None, return_exceptions: bool
    ) -> "list[Program | Exception]": ...


def compile_many(
    jobs: "cudasnap._hints.Iterable[Job]", *, workers: "int | None" = None, return_exceptions: bool = False
) -> "list[Program] | list[Program | Exception]":
    """Compile jobs in parallel, and return their programs in order. Every job runs even if one fails.

    Args:
        jobs: What to compile.
        workers: How many to compile at once. The default is one for each processor, up to 16.
        return_exceptions: Whether each failure takes its program's place. Otherwise the first is raised.
    """
    return in_order(compile_each(jobs, workers), return_exceptions=return_exceptions)


def check_workers(workers: "int | None") -> None:
    if workers is not None and (type(workers) is not int or workers < 1):
        raise ValueError(f"workers must be a whole number of at least 1, not {workers!r}")


def compile_each(
    jobs: "Iterable[Job]", workers: "int | None", cancellation: "Cancellation | None" = None
) -> "Iterator[tuple[int, Program | Exception]]":
    """Each job's index and result, as it finishes."""
    check_workers(workers)
    if not hasattr(jobs, "__iter__"):
        raise TypeError(f"compile_many takes a list of cudasnap.Job, not {type(jobs).__name__}")
    # Jobs that would give the same result are compiled once.
    misses: dict[tuple[bytes, bool], tuple[Miss, list[int]]] = {}
    for index, job in enumerate(list(jobs)):
        if not isinstance(job, Job):
            raise TypeError(f"jobs[{index}] must be a cudasnap.Job, not {type(job).__name__}")
        try:
            started = start(job)
        except (cudasnap.CudaSnapError, ValueError) as error:
            yield index, error
            continue
        if isinstance(started, Program):
            yield index, started
        else:
            request = started.request
            _, indexes = misses.setdefault((request.key_with_dirs(), request.follows_device), (started, []))
            indexes.append(index)
    if not misses:
        return
    from cudasnap._compiler.batch import run_in_threads

    def finish_group(group: "tuple[Miss, list[int]]", of_batch: "Cancellation") -> Program:
        return finish(group[0], of_batch, workers)

    for (_, indexes), result in run_in_threads(finish_group, list(misses.values()), workers, cancellation):
        yield from ((index, result) for index in indexes)


def in_order(
    finished: "Iterable[tuple[int, Program | Exception]]", *, return_exceptions: bool
) -> "list[Program | Exception]":
    results = dict(finished)
    ordered = [results[index] for index in range(len(results))]
    failures = [(index, result) for index, result in enumerate(ordered) if isinstance(result, Exception)]
    if failures and not return_exceptions:
        index, error = failures[0]
        error.add_note(f"in jobs[{index}]; {len(failures)} of {len(ordered)} jobs failed")
        raise error
    return ordered
