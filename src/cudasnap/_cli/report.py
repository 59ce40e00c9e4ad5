"""`snapshot show`, `refresh` and `explain`."""

import os
from argparse import ArgumentParser, Namespace

from cudasnap import _get_snapshot
from cudasnap._cli.completion import complete_with, names
from cudasnap._cli.grouping import group_by_root
from cudasnap._cli.messages import FAILED, error_lines, print_line, print_message
from cudasnap._cli.output import BOLD, align, print_environment, print_json, print_problems, print_styled
from cudasnap._model.snapshot import Component, Snapshot

_COLUMNS = 100


def add_arguments(command: str, parser: ArgumentParser) -> None:
    if command == "explain":
        complete_with(
            parser.add_argument("name", metavar="NAME", help="such as nvrtc, cudart or nvcc"), names
        )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run={"show": _show, "refresh": _refresh, "explain": _explain}[command])


def _show(options: Namespace) -> int:
    _print_snapshot(_get_snapshot.get_snapshot(cuda=options.cuda), options.json)
    return 0


def _refresh(options: Namespace) -> int:
    import asyncio

    from cudasnap import aio
    from cudasnap._snapshot.diff import differences

    before = _get_snapshot.last_stored(options.cuda)
    snapshot = asyncio.run(aio.refresh(cuda=options.cuda))
    _print_snapshot(snapshot, options.json)
    if before is not None:
        changes = [f"changed: {each}" for each in differences(before, snapshot)]
        print_message(*changes or ["nothing changed"])
    return 0


def _print_snapshot(snapshot: Snapshot, as_json: bool) -> None:
    if as_json:
        print_json(snapshot)
        return
    print_environment()
    if snapshot.cuda:
        print_line(f"CUDA {snapshot.cuda}, because {snapshot.reason} (snapshot {snapshot.id})")
    _print_components(snapshot.components)
    print_problems(snapshot.problems)


def _print_components(components: tuple[Component, ...]) -> None:
    """One line each, under a heading that gives their source and the directory that they share."""
    starts = dict(zip(components, align([(c.kind, c.name, c.version) for c in components]), strict=True))
    room = _COLUMNS - 4 - max(map(len, starts.values()), default=0)
    for root, group in group_by_root(components, room):
        print_line()
        print_styled(group[0].source, f" in {root}", BOLD)
        for component in group:
            print_line(f"  {starts[component]}  {os.path.relpath(component.path, root)}")


def _explain(options: Namespace) -> int:
    from cudasnap._diagnosis.explain import explain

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
