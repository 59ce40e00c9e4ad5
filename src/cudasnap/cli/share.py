"""`snapshot export` and `diff`."""

import os
from argparse import ArgumentParser, Namespace

from cudasnap import lookup
from cudasnap.cli.output import print_json, print_problems, print_table
from cudasnap.errors import NotFoundError
from cudasnap.host import clean_path
from cudasnap.manager.diff import differences
from cudasnap.model import LATE, Snapshot


def add_arguments(command: str, parser: ArgumentParser) -> None:
    if command == "diff":
        parser.add_argument("a", metavar="A", help="an exported snapshot")
        parser.add_argument("b", metavar="B", nargs="?", help="another (default: this machine)")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_diff if command == "diff" else _export)


def _export(options: Namespace) -> int:
    snapshot = (
        _this_machine(options.cuda) if _is_writing_the_pin() else lookup.get_snapshot(cuda=options.cuda)
    )
    # Pinning an answer that a hung mount cut short would make a passing fault permanent.
    if late := next((p for p in snapshot.problems if LATE in p.message), None):
        raise NotFoundError(str(late))
    print(snapshot.to_json())
    print_problems(snapshot.problems)
    return 0


def _is_writing_the_pin() -> bool:
    """As in `snapshot export > "$CUDASNAP_SNAPSHOT"`, where the shell has emptied the file already."""
    try:
        return os.path.samestat(os.fstat(1), os.stat(clean_path(os.environ.get("CUDASNAP_SNAPSHOT", ""))))
    except OSError:
        return False


def _diff(options: Namespace) -> int:
    a = _read(options.a)
    b = _read(options.b) if options.b else _this_machine(options.cuda)
    found = differences(a, b)
    if options.json:
        print_json({"differences": found})
    elif found:
        print_table(("WHAT", options.a, options.b or "this machine"), [(d.what, d.a, d.b) for d in found])
    return 1 if found else 0


def _this_machine(cuda: str | None) -> Snapshot:
    """What discovery finds, whatever is pinned."""
    os.environ.pop("CUDASNAP_SNAPSHOT", None)
    return lookup.get_snapshot(cuda=cuda)


def _read(path: str) -> Snapshot:
    data = lookup.read_export(path)
    try:
        return Snapshot.from_json(data)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
