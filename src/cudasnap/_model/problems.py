"""What can be wrong with an installation. docs/troubleshooting.md explains each code."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from cudasnap._catalog.requirements import Advice, Requirements
from cudasnap.errors import NotFoundError

# A code never changes its meaning, since programs and exports hold it.
ProblemCode = Literal[
    # Reading the machine
    "read-failed",
    "source-timed-out",
    "path-unreadable",
    "version-file-invalid",
    "variable-not-a-directory",
    "variable-without-components",
    "cuda-homes-differ",
    "nvcc-not-traced",
    # Explicit choices
    "override-unusable",
    "choices-conflict",
    "release-not-installed",
    # The set
    "no-cuda",
    "major-passed-over",
    "framework-major-differs",
    "framework-requirement-unmet",
    "driver-too-old",
    "file-damaged",
    "wheel-files-missing",
    "nvrtc-without-builtins",
    "nvrtc-without-headers",
    "headers-of-other-minor",
    "nvjitlink-missing",
    "nvjitlink-too-old",
    "nvcc-cannot-build",
    "nvcc-without-cccl",
    # A pinned snapshot
    "pin-build-set-incomplete",
    "pin-release-differs",
    # The cache
    "no-cache-directory",
    "cache-not-writable",
    "cache-not-trusted",
    # A problem that was made, or exported, without a code
    "unknown",
]

# Besides the ids of components, `Problem.blocks` may hold these.
ALL_CUDA = "*"  # every lookup that depends on the CUDA major
BUILD = "build"  # the build set
INCLUDES = "includes"  # the include directories, and so each compile with NVRTC
# In `Problem.affects`, every component but the driver.
ANY_COMPONENT = "*"


class Problem(msgspec.Struct, frozen=True):
    """Something that is wrong with the installation.

    Attributes:
        message: The fact, in one line. Its wording may change.
        fix: The next step, in one line. It is often a command.
        severity: An "error" fails `snapshot check`, and a "note" does not.
        blocks: The lookups that it fails: a component such as "library nvrtc", "build" for the build set,
            "includes" for the include directories, or "*" for all of CUDA.
        code: A stable name for this kind of problem, such as "driver-too-old". An export from a later
            version of cudasnap may hold one that this version does not list.
        repair: The packages that `fix` installs, or None if installing packages is not the fix.
        affects: The components that it may explain a failure of, though it blocks no lookup of them, or "*"
            for any. A failed lookup or load of one of them repeats the problem.
    """

    message: str
    fix: str
    severity: Literal["error", "note"] = "error"
    blocks: tuple[str, ...] = ()
    code: str = "unknown"
    repair: Requirements | None = None
    affects: tuple[str, ...] = ()

    def __str__(self) -> str:
        return str(as_exception(self))


def error(
    code: ProblemCode,
    message: str,
    fix: str | Advice,
    *,
    blocks: tuple[str, ...] = (),
    affects: tuple[str, ...] = (),
) -> Problem:
    """A problem that fails `snapshot check`."""
    advice = Advice(fix) if isinstance(fix, str) else fix
    return Problem(message, advice.text, "error", blocks, code, advice.requirements, affects)


def note(
    code: ProblemCode,
    message: str,
    fix: str | Advice,
    *,
    blocks: tuple[str, ...] = (),
    affects: tuple[str, ...] = (),
) -> Problem:
    """A problem that `snapshot check` only mentions."""
    return replace(error(code, message, fix, blocks=blocks, affects=affects), severity="note")


def as_exception(problem: Problem) -> NotFoundError:
    """What a lookup raises when the problem is all that there is to say."""
    return NotFoundError(problem.message, problem.fix)
