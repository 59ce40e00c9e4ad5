"""Tables and problems, for a terminal or a pipe."""

import sys
from collections.abc import Iterable, Sequence

from cudasnap import _host
from cudasnap._cli.hints import aimed
from cudasnap._model.export import dumps
from cudasnap._model.problems import Problem
from cudasnap._printable import printable

BOLD, RED, GREEN, YELLOW = "bold", "bold red", "bold green", "bold yellow"


def print_json(value: object) -> None:
    print(dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | None]]) -> None:
    """One line a row, whatever the width, so that a path can be copied and a pipe can be searched."""
    lines = [line.rstrip() for line in align([header, *rows])]
    print_styled(lines[0], "", BOLD)
    print(*lines[1:], sep="\n")


def align(rows: Iterable[Sequence[str | None]]) -> list[str]:
    """Each row as a line, with its cells padded to their columns."""
    cells = [[printable(cell or "-") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in cells]


def print_environment() -> None:
    """Say which environment a report is about."""
    python = _host.examined or sys
    print(printable(f"Python {python.version.split()[0]} in {python.prefix}"))


def print_styled(label: str, rest: str, style: str, *, stderr: bool = False) -> None:
    """A line whose label is styled on a terminal."""
    stream, rest = sys.stderr if stderr else sys.stdout, printable(rest)
    if not stream.isatty():
        print(label + rest, file=stream)
        return
    # Importing rich takes longer than the rest of `snapshot show`, so a pipe does without it.
    from rich.console import Console
    from rich.text import Text

    Console(file=stream).print(Text.assemble((label, style), rest), soft_wrap=True)


def print_problems(problems: Iterable[Problem]) -> None:
    sys.stdout.flush()
    for problem in problems:
        style = RED if problem.severity == "error" else YELLOW
        print_styled(f"{problem.severity}:", f" {problem.message}", style, stderr=True)
        print_styled("hint:", f" {aimed(problem.fix)}", BOLD, stderr=True)
