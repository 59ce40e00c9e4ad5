"""`snapshot show`, `refresh` and `explain`."""

from argparse import ArgumentParser, Namespace

from cudasnap import _get_snapshot
from cudasnap._cli.messages import FAILED, error_lines, print_line, print_message
from cudasnap._cli.output import print_json, print_problems, print_table
from cudasnap._diagnosis.explain import explain
from cudasnap._model.snapshot import Snapshot


def add_arguments(command: str, parser: ArgumentParser) -> None:
    if command == "explain":
        parser.add_argument("name", metavar="NAME", help="such as nvrtc, cudart or nvcc")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run={"show": _show, "refresh": _refresh, "explain": _explain}[command])


def _show(options: Namespace) -> int:
    _print_snapshot(_get_snapshot.get_snapshot(cuda=options.cuda), options.json)
    return 0


def _refresh(options: Namespace) -> int:
    from cudasnap._snapshot.diff import differences

    before = _get_snapshot.last_stored(options.cuda)
    snapshot = _get_snapshot.refresh(cuda=options.cuda)
    _print_snapshot(snapshot, options.json)
    if before is not None:
        changes = [f"changed: {each}" for each in differences(before, snapshot)]
        print_message(*changes or ["nothing changed"])
    return 0


def _print_snapshot(snapshot: Snapshot, as_json: bool) -> None:
    if as_json:
        print_json(snapshot)
        return
    if snapshot.cuda:
        print_line(f"CUDA {snapshot.cuda}, because {snapshot.reason} (snapshot {snapshot.id})")
        print_line()
    if snapshot.components:
        rows = [(c.kind, c.name, c.version, c.source, c.path) for c in snapshot.components]
        print_table(("KIND", "NAME", "VERSION", "SOURCE", "PATH"), rows)
    print_problems(snapshot.problems)


def _explain(options: Namespace) -> int:
    explanation = explain(options.name, options.cuda)
    snapshot, verdicts = explanation.snapshot, explanation.verdicts
    if options.json:
        print_json({"cuda": snapshot.cuda, "reason": snapshot.reason, "candidates": verdicts})
    else:
        if snapshot.cuda and explanation.depends_on_cuda:
            print_line(f"The set is CUDA {snapshot.cuda}, because {snapshot.reason}.")
        for each in verdicts:
            label = "chosen" if each.chosen else "rejected"
            print_line()
            print_line(f"{label:<10}{each.kind} {each.name} {each.version or '-'} ({each.source})")
            print_line(f"{'':<10}{each.path}")
            print_line(f"{'':<10}{each.reason}")
    for error in explanation.missing:
        print_message("", *error_lines(error))
    return 0 if any(each.chosen for each in verdicts) else FAILED
