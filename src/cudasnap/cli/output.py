"""Tables and problems, for a terminal or a pipe."""

import os
import sys
from collections.abc import Iterable, Sequence

from cudasnap.model import Problem, dumps

BOLD, RED, GREEN, YELLOW = "1", "1;31", "1;32", "1;33"


def print_json(value: object) -> None:
    print(dumps(value, indent=2))


def as_text(text: str) -> str:
    """A path may hold a newline or an escape code, which must not break a row or drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | None]]) -> None:
    """One line a row, whatever the width, so that a path can be copied and a pipe can be searched."""
    cells = [list(header), *([as_text(cell or "-") for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    print_styled(lines[0], "", BOLD)
    print(*lines[1:], sep="\n")


def print_styled(label: str, rest: str, style: str, *, stderr: bool = False) -> None:
    """A line whose label has an ANSI style, where the stream is a terminal that wants one."""
    stream = sys.stderr if stderr else sys.stdout
    wanted = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM", "dumb") != "dumb"
    print(f"\x1b[{style}m{label}\x1b[0m{rest}" if wanted else label + rest, file=stream)


def print_problems(problems: Iterable[Problem]) -> None:
    sys.stdout.flush()
    for problem in problems:
        style = RED if problem.severity == "error" else YELLOW
        print_styled(f"{problem.severity}:", f" {as_text(problem.message)}", style, stderr=True)
        print_styled("hint:", f" {as_text(problem.fix)}", BOLD, stderr=True)
