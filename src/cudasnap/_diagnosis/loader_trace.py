"""Which libraries a process opened, as glibc's loader tells it.

/proc/self/maps would not do: a load that fails unmaps its files, and a process that crashes cannot read it.
Other loaders write no trace, and the trace is then empty.
"""

import os
import re

import msgspec

TRACE_VARIABLES = ("LD_DEBUG", "LD_DEBUG_OUTPUT")
_EVENT = re.compile(
    r"(?m)^ *\d+:\t(?:file=(?P<asked>.+) \[\d+\];  (?:needed|dynamically loaded) by"
    r"|  trying file=(?P<tried>.+)|file=.+;  generating link map)"
)


class LoaderTrace(msgspec.Struct, frozen=True):
    """The libraries of one process.

    Attributes:
        opened: The paths of the files that the loader took, in order, even if it then gave them up.
        not_found: The names that were asked for and never found.
    """

    opened: tuple[str, ...] = ()
    not_found: tuple[str, ...] = ()

    def path_of(self, stem: str) -> str | None:
        """The last file that was opened for a library such as "nccl"."""
        return next((path for path in reversed(self.opened) if stem_of(path) == stem.lower()), None)


def tracing_variables(path: str) -> dict[str, str]:
    """What makes the loader write its trace to `path`, followed by a dot and the process id."""
    return dict(zip(TRACE_VARIABLES, ("files,libs", path), strict=True))


def stem_of(path: str) -> str:
    """A library's name in lower case: "nvjitlink" for /lib/libnvJitLink.so.12."""
    return os.path.basename(path).partition(".")[0].removeprefix("lib").lower()


def read_trace(text: str) -> LoaderTrace:
    asked: list[str] = []
    opened: list[str] = []
    candidate = ""
    for event in _EVENT.finditer(text):
        if event["asked"]:
            candidate = event["asked"]
            asked.append(os.path.basename(candidate))
        elif event["tried"]:
            candidate = event["tried"]
        else:
            opened.append(os.path.abspath(candidate))
    found = set(map(os.path.basename, opened))
    return LoaderTrace(tuple(dict.fromkeys(opened)), tuple(n for n in dict.fromkeys(asked) if n not in found))
