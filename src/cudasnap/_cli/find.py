"""`snapshot find`: one path, for scripts."""

import sys

from cudasnap._entry import printable
from cudasnap._lookup import find

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

KINDS = ("library", "headers", "tool", "static-library", "bitcode")


def add_arguments(command: str, parser: "ArgumentParser") -> None:
    parser.add_argument("kind", choices=KINDS, metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("name", metavar="NAME", help="such as nvrtc, cudart or nvcc")
    parser.set_defaults(run=_run)


def run_plain(arguments: list[str]) -> bool:
    """Answer the usual forms without argparse, whose import takes as long as the interpreter's start."""
    cuda = None
    if len(arguments) == 4 and arguments[2] == "--cuda":
        *arguments, _, cuda = arguments
    if len(arguments) != 2 or arguments[0] not in KINDS or arguments[1].startswith("-"):
        return False
    _print_path(find(arguments[0], arguments[1], cuda))
    return True


def _print_path(path: str) -> None:
    print(printable(path) if sys.stdout.isatty() else path)  # a script needs the path exactly


def _run(options: "Namespace") -> int:
    _print_path(find(options.kind, options.name, options.cuda))
    return 0
