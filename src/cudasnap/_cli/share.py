"""`snapshot export` and `diff`."""

import os
from argparse import ArgumentParser, Namespace

from cudasnap import _lookup
from cudasnap._cli.output import print_json, print_problems, print_table
from cudasnap._entry import clean_path
from cudasnap._model.snapshot import Snapshot
from cudasnap._snapshot.diff import differences
from cudasnap._snapshot.resolve import is_partial
from cudasnap.errors import NotFoundError

PIN = "CUDASNAP_SNAPSHOT"


def add_arguments(command: str, parser: ArgumentParser) -> None:
    if command == "diff":
        parser.add_argument("a", metavar="A", help="an exported snapshot")
        parser.add_argument("b", metavar="B", nargs="?", help="another (default: this machine)")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_diff if command == "diff" else _export)


def _export(options: Namespace) -> int:
    if _is_writing_the_pin():
        del os.environ[PIN]
    snapshot = _whole_snapshot(options.cuda)
    print(snapshot.to_json())
    print_problems(snapshot.problems)
    return 0


def _is_writing_the_pin() -> bool:
    """As in `snapshot export > "$CUDASNAP_SNAPSHOT"`, where the shell has emptied the file already."""
    try:
        return os.path.samestat(os.fstat(1), os.stat(clean_path(os.environ.get(PIN, ""))))
    except OSError:
        return False


def _diff(options: Namespace) -> int:
    os.environ.pop(PIN, None)  # or a pin would be compared with itself
    a = _read(options.a)
    b = _read(options.b) if options.b else _whole_snapshot(options.cuda)
    found = differences(a, b)
    if options.json:
        print_json({"differences": found})
    elif found:
        print_table(("WHAT", options.a, options.b or "this machine"), [(d.what, d.a, d.b) for d in found])
    return 1 if found else 0


def _whole_snapshot(cuda: str | None) -> Snapshot:
    snapshot = _lookup.get_snapshot(cuda=cuda)
    # In a pin, a passing fault would become permanent. In a diff, it would pass for missing components.
    if is_partial(_lookup.current_entry(cuda)):
        print_problems(snapshot.problems)
        raise NotFoundError("discovery was cut short\nhint: run this again, or fix the fault above")
    return snapshot


def _read(path: str) -> Snapshot:
    data = _lookup.read_export(path)
    try:
        return Snapshot.from_json(data)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
