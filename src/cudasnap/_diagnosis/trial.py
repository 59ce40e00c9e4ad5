"""A trial: one consumer's actions, run in a subprocess with a deadline."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Literal

import msgspec

from cudasnap._catalog.consumers import Action
from cudasnap._diagnosis.environment import Environment
from cudasnap._diagnosis.loader_trace import LoaderTrace, read_trace, tracing_variables
from cudasnap._discovery.ask import stop_process

_MAIN = os.path.join(os.path.dirname(__file__), "child", "main.py")
_POLL_SECONDS = 0.01
_LOG_BYTES = 1 << 14


class Trial(msgspec.Struct, frozen=True, eq=False):
    """What to run.

    Attributes:
        name: The consumer's name.
        environment: Where to run it.
        actions: What to do, in order.
        given: Variables that the actions' code can read.
        changes: Environment variables to set, or with None to remove.
    """

    name: str
    environment: Environment
    actions: tuple[Action, ...]
    given: Mapping[str, object] = {}
    changes: Mapping[str, str | None] = {}


class Result(msgspec.Struct, frozen=True):
    """How one action went.

    Attributes:
        action: The action.
        status: Whether it worked.
        summary: What it gave, why it was skipped, or the error, in one line.
        errors: The text of the exception, and then of those that led to it.
        hint: The next step, if the error was ours and gave one.
        log: The traceback, the compiler's log, or what a process wrote before it died.
    """

    action: Action
    status: Literal["ok", "failed", "skipped"]
    summary: str = ""
    errors: tuple[str, ...] = ()
    hint: str | None = None
    log: str = ""


class Facts(msgspec.Struct, frozen=True):
    """What the subprocess learnt on the way.

    Attributes:
        cuda: The CUDA release that the consumer was built for.
        architectures: Its targets, such as "sm_90" and "compute_90", where it tells them.
        driver_cuda: The newest CUDA major that the driver runs.
        capability: The first GPU's compute capability, such as 90.
        origin: The file that importing the consumer runs.
    """

    cuda: str = ""
    architectures: tuple[str, ...] = ()
    driver_cuda: int | None = None
    capability: int | None = None
    origin: str | None = None


class Outcome(msgspec.Struct, frozen=True, eq=False):
    """`results` has the actions that were reached. A crash or a hang is the failure of the last of them."""

    trial: Trial
    results: tuple[Result, ...]
    facts: Facts
    trace: LoaderTrace

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.status == "failed"]


def run_trials(trials: Sequence[Trial], timeout: float) -> Generator[Outcome, None, None]:
    """Run them all at once, and give each outcome as it comes. Closing the iterator ends the processes."""
    with ExitStack() as cleanup:
        running = []
        for trial in trials:
            directory = tempfile.TemporaryDirectory(prefix="cudasnap-", ignore_cleanup_errors=True)
            running.append(_Run(trial, cleanup.enter_context(directory), timeout))
            cleanup.callback(running[-1].stop)
        while running:
            finished = next((run for run in running if run.is_over()), None)
            if finished is None:
                time.sleep(_POLL_SECONDS)
            else:
                running.remove(finished)
                yield finished.outcome()


class _Run:
    """A trial's process. It reports through files, since a pipe stays open while any descendant lives."""

    def __init__(self, trial: Trial, directory: str, timeout: float) -> None:
        self._trial, self._directory, self._timeout = trial, os.path.abspath(directory), timeout
        self._deadline = time.monotonic() + timeout
        self._is_stopped = False
        job = {"actions": msgspec.to_builtins(trial.actions), "given": trial.given, "timeout": timeout}
        job["search_path"] = _search_path(trial)
        with open(self._path("job"), "w", encoding="ascii") as file:
            json.dump(job, file)
        env = {**os.environ, **tracing_variables(self._path("trace")), **trial.changes}
        if sys.dont_write_bytecode or trial.environment.other:
            # Another environment stays unchanged. Unlike -B, this reaches the Pythons that a trial starts.
            env["PYTHONDONTWRITEBYTECODE"] = "1"
        with open(self._path("log"), "wb") as log:
            self._process = subprocess.Popen(
                [trial.environment.python, _MAIN, self._directory],
                env={name: value for name, value in env.items() if value is not None},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def is_over(self) -> bool:
        return self._process.poll() is not None or time.monotonic() > self._deadline

    def stop(self) -> None:
        """End the process, and whatever it started."""
        if self._is_stopped:
            return
        self._is_stopped = True
        stop_process(self._process, 2)

    def outcome(self) -> Outcome:
        exit_status = self._process.poll()
        self.stop()
        events: list[dict[str, Any]] = []
        for line in self._read("events").splitlines():
            with suppress(ValueError):  # the process died as it wrote this line
                events.append(json.loads(line))
        actions = self._trial.actions
        reports = [event["result"] for event in events if "result" in event]
        results = [
            Result(action, **report | {"errors": tuple(report.get("errors", ()))})
            for action, report in zip(actions, reports, strict=False)
        ]
        if len(results) < len(actions) and not any("stopped" in event for event in events):
            results.append(self._death(actions[len(results)], exit_status))
        facts = {name: value for event in events for name, value in event.get("facts", {}).items()}
        trace = read_trace(self._read(f"trace.{self._process.pid}"))
        return Outcome(self._trial, tuple(results), Facts(**facts), trace)

    def _death(self, action: Action, exit_status: int | None) -> Result:
        if exit_status is None or time.monotonic() > self._deadline:
            summary = f"it hung: there was no answer in {self._timeout:g} s"
        elif exit_status < 0:
            summary = f"it crashed: {signal.strsignal(-exit_status)}"
        else:
            summary = f"it ended the process with exit status {exit_status}"
        log = self._read("log")[-_LOG_BYTES:]
        last_words = log.strip().splitlines()[-3:]
        if last_words and exit_status is not None and exit_status > 0:
            summary += f": {last_words[-1]}"
        stack = self._read("stack")
        return Result(action, "failed", summary, (summary, *last_words), log=log + stack)

    def _path(self, name: str) -> str:
        return os.path.join(self._directory, name)

    def _read(self, name: str) -> str:
        try:
            with open(self._path(name), encoding="utf-8", errors="surrogateescape") as file:
                return file.read()
        except FileNotFoundError:
            return ""


def python_path(variables: Mapping[str, str | None]) -> list[str]:
    """The directories in PYTHONPATH."""
    value = variables.get("PYTHONPATH")
    return [os.path.abspath(entry) for entry in value.split(os.pathsep)] if value else []


def _search_path(trial: Trial) -> list[str]:
    """The environment's `sys.path`, less what the trial takes out of PYTHONPATH."""
    dropped = set(python_path(os.environ)) - set(python_path({**os.environ, **trial.changes}))
    dropped -= set(trial.environment.sites)
    return [entry for entry in trial.environment.search_path if entry not in dropped]
