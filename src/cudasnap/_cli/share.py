"""`snapshot export` and `diff`."""

import os
import sys
from argparse import ArgumentParser, Namespace

from cudasnap import _get_snapshot, _host, _lookup
from cudasnap._argument_errors import BadValueError
from cudasnap._cli.files import write_output
from cudasnap._cli.messages import FAILED, print_message
from cudasnap._cli.output import print_json, print_problems, print_table
from cudasnap._entry import clean_path
from cudasnap._model.export import decode
from cudasnap._model.snapshot import Snapshot
from cudasnap._snapshot.answers import is_partial
from cudasnap._snapshot.diff import differences
from cudasnap.errors import ExplainedError, NotFoundError

PIN = "CUDASNAP_SNAPSHOT"


def add_arguments(command: str, parser: ArgumentParser) -> None:
    if command == "diff":
        parser.add_argument("a", metavar="A", help="an exported snapshot")
        parser.add_argument("b", metavar="B", nargs="?", help="another (default: this machine)")
    else:
        parser.add_argument("-o", "--out", metavar="FILE", help="replace this file, whole or not at all")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_diff if command == "diff" else _export)


def _export(options: Namespace) -> int:
    pin, out = clean_path(os.environ.get(PIN, "")), options.out
    if out == "":
        raise BadValueError("-o is empty", "name a file, such as -o cuda.json")
    if out is not None and out == os.environ.get(PIN):
        out = pin  # the variable may hold quotes or `~`, which the shell passes on as they are
    renews_pin = bool(pin) and _is_same_file(out, pin)
    if renews_pin:
        del os.environ[PIN]  # or the old pin would be exported again
    try:
        snapshot = _whole_snapshot(options.cuda)
    except Exception:
        if renews_pin and out is None:
            print_message(f'note: `>` has emptied {pin}; next time use `snapshot export -o "${PIN}"`')
        raise
    if out is None:
        print(snapshot.to_json())
    else:
        write_output(out, f"{snapshot.to_json()}\n".encode())
    print_problems(snapshot.problems)
    return 0


def _is_same_file(out: str | None, pin: str) -> bool:
    """Whether the export goes to the pin: through -o, or for None through a redirected stdout."""
    if out is not None:
        return os.path.normcase(os.path.realpath(out)) == os.path.normcase(os.path.realpath(pin))
    try:
        return os.path.samestat(os.fstat(1), os.stat(pin))
    except OSError:
        return False


def _diff(options: Namespace) -> int:
    os.environ.pop(PIN, None)  # or a pin would be compared with itself
    prefix = (_host.examined or sys).prefix
    a = _read(options.a, prefix)
    b = _read(options.b, prefix) if options.b else _whole_snapshot(options.cuda)
    found = differences(a, b)
    if options.json:
        print_json({"differences": found})
    elif found:
        print_table(("WHAT", options.a, options.b or "this machine"), [(d.what, d.a, d.b) for d in found])
    return FAILED if found else 0


def _whole_snapshot(cuda: str | None) -> Snapshot:
    snapshot = _get_snapshot.get_snapshot(cuda=cuda)
    # In a pin, a passing fault would become permanent. In a diff, it would pass for missing components.
    if is_partial(_lookup.current_entry(cuda)):
        print_problems(snapshot.problems)
        raise NotFoundError("discovery was cut short", "run this again, or fix the fault above")
    return snapshot


def _read(path: str, prefix: str) -> Snapshot:
    data = _lookup.read_export(path)
    try:
        return decode(data, Snapshot, prefix)
    except ExplainedError as error:
        raise BadValueError(f"{path}: {error.message}", error.hint, error.details) from None
