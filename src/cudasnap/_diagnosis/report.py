"""What `cudasnap.check()` returns. `snapshot check --json` prints the same fields."""

from typing import Literal

import msgspec

from cudasnap._model.problems import Problem

Status = Literal["ok", "partial", "absent", "failed"]
Severity = Literal["error", "note"]


class Verdict(msgspec.Struct, frozen=True):
    """Whether one consumer works.

    Attributes:
        name: A framework such as "torch", or "driver", "kernels", "builds" or "libraries".
        status: "ok"; "partial" if it works but lacks something optional; "absent" if it is not installed or
            has no CUDA; "failed" if it is broken, or is required and not "ok".
        version: Its version, or None if that is unknown.
        summary: What was done or what went wrong, in one line.
    """

    name: str
    status: Status
    version: str | None
    summary: str


class Step(msgspec.Struct, frozen=True):
    """One thing that was tried.

    Attributes:
        name: Such as "import" or "compile mma.h".
        status: "ok", "failed" or "skipped".
        detail: What it gave, why it was skipped, or the error with its log.
        consumer: The name of the verdict that it counts for.
    """

    name: str
    status: Literal["ok", "failed", "skipped"]
    detail: str
    consumer: str


class Finding(msgspec.Struct, frozen=True):
    """A cause of a failure, or something worth knowing.

    Attributes:
        code: A stable name for its kind, such as "files-overwritten". docs/check.md lists them.
        severity: An "error" fails the check, and a "note" does not.
        message: The fact, in one line. Its wording may change.
        consumers: The names of the verdicts that it bears on.
        hint: What to do by hand, in one line. None if the repair covers it, or nothing needs doing.
    """

    code: str
    severity: Severity
    message: str
    consumers: tuple[str, ...] = ()
    hint: str | None = None


class Repair(msgspec.Struct, frozen=True):
    """Changes to the environment's packages.

    Attributes:
        commands: The arguments of each command, in the order to run them. Empty if there is nothing to run.
        project: For an environment that a lock file governs, what to change in the project too. Else None.
        obstacle: Why the commands cannot be run as things are, such as a read-only environment. Else None.
        dry_runs: Commands that change nothing and must succeed first, so that no package is removed while
            its replacement cannot be had.
    """

    commands: tuple[tuple[str, ...], ...] = ()
    project: str | None = None
    obstacle: str | None = None
    dry_runs: tuple[tuple[str, ...], ...] = ()


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """The result of a check.

    Attributes:
        ok: Whether nothing that is installed is broken, and all that is required works.
        verdicts: One for each consumer.
        findings: The errors, and then the notes.
        repair: What repairs the errors. `snapshot check --fix` runs it.
        optional: What would add or restore the things that the notes mention.
        steps: All that was tried.
        prefix: The environment that was checked.
        id: The id of the snapshot that was checked.
        problems: That snapshot's problems. `findings` has those that matter, with their weight in this check.
    """

    ok: bool
    verdicts: tuple[Verdict, ...]
    findings: tuple[Finding, ...]
    repair: Repair
    optional: Repair
    steps: tuple[Step, ...]
    prefix: str
    id: str
    problems: tuple[Problem, ...]
