"""`snapshot find`: one path, for scripts."""

import sys

from cudasnap._cli.target import choose_target
from cudasnap._entry import ASK_CATALOG, Answer
from cudasnap._host import component_id
from cudasnap._lookup import current_entry, find

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

# Where a name has several kinds and none is given, the first is meant: nvrtc is the library, nvcc the tool.
KINDS = ("library", "tool", "headers", "static-library", "bitcode")


def add_arguments(command: str, parser: "ArgumentParser") -> None:
    from cudasnap._cli.completion import complete_with, kinds_and_names, names_of_kind

    parser.usage = "%(prog)s [-h] [-v] [--cuda VERSION] [--python PATH] [KIND] NAME"
    parser.epilog = "Without KIND, a name that has several kinds means the first of them in the list above."
    first = parser.add_argument("first", metavar="KIND", help=", ".join(KINDS))
    second = parser.add_argument("second", nargs="?", metavar="NAME", help="such as nvrtc, cudart or nvcc")
    complete_with(first, kinds_and_names)
    complete_with(second, names_of_kind)
    parser.set_defaults(run=_run)


def run_plain(arguments: list[str]) -> bool:
    """Answer the usual forms without argparse, whose import takes as long as the interpreter's start."""
    words, options = [], {}
    rest = iter(arguments)
    for argument in rest:
        option, equals, value = argument.partition("=")
        if option in ("--cuda", "--python"):
            options[option] = value if equals else next(rest, "-")
        else:
            words.append(argument)
    if len(words) not in (1, 2) or any(each.startswith("-") for each in (*words, *options.values())):
        return False
    choose_target(options.get("--python"))
    _print_path(words[0], words[1] if words[1:] else None, options.get("--cuda"))
    return True


def _run(options: "Namespace") -> int:
    _print_path(options.first, options.second, options.cuda)
    return 0


def _print_path(first: str, second: str | None, cuda: str | None) -> None:
    if second is None:
        path = find(_kind_of(first.strip(), cuda), first, cuda)
    elif first in KINDS:
        path = find(first, second, cuda)
    else:
        from cudasnap._catalog.index import unknown_name

        raise unknown_name(first, second)
    if sys.stdout.isatty():  # a script needs the path exactly
        from cudasnap._printable import printable

        path = printable(path)
    print(path)


def _kind_of(name: str, cuda: str | None) -> str:
    """The entry has an answer for each component in the catalog, so a hit need not import the catalog."""
    entry = current_entry(cuda, question=ASK_CATALOG)
    for kind in KINDS:
        answer = Answer.read(entry, component_id(kind, name))
        if answer.path or answer.message or answer.is_unpinned:
            return kind
    from cudasnap._argument_errors import BadValueError
    from cudasnap._catalog.index import unknown_name_of_any_kind

    if name in KINDS:
        raise BadValueError(f"{name} is a kind, and the name is missing", f"snapshot find {name} NAME")
    raise unknown_name_of_any_kind(name)
