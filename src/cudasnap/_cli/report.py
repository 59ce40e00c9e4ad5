"""`snapshot show`, `refresh` and `explain`."""

import sys
from argparse import ArgumentParser, Namespace

from cudasnap import _lookup
from cudasnap._catalog.index import SPECS, Spec, nearest
from cudasnap._cli.output import print_json, print_problems, print_table
from cudasnap._entry import printable
from cudasnap._model.snapshot import Snapshot, rejections, why_missing


def add_arguments(command: str, parser: ArgumentParser) -> None:
    if command == "explain":
        parser.add_argument("name", metavar="NAME", help="such as nvrtc, cudart or nvcc")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run={"show": _show, "refresh": _refresh, "explain": _explain}[command])


def _show(options: Namespace) -> int:
    _print(_lookup.get_snapshot(cuda=options.cuda), options.json)
    return 0


def _refresh(options: Namespace) -> int:
    from cudasnap._snapshot.diff import differences

    before = _lookup.last_stored(options.cuda)
    snapshot = _lookup.refresh(cuda=options.cuda)
    _print(snapshot, options.json)
    if before is not None:
        changes = [f"changed: {printable(str(each))}" for each in differences(before, snapshot)]
        print(*changes or ["nothing changed"], sep="\n", file=sys.stderr)
    return 0


def _print(snapshot: Snapshot, as_json: bool) -> None:
    if as_json:
        print_json(snapshot)
        return
    if snapshot.cuda:
        print(f"CUDA {snapshot.cuda}, because {snapshot.reason} (snapshot {snapshot.id})\n")
    if snapshot.components:
        rows = [(c.kind, c.name, c.version, c.source, c.path) for c in snapshot.components]
        print_table(("KIND", "NAME", "VERSION", "SOURCE", "PATH"), rows)
    print_problems(snapshot.problems)


def _explain(options: Namespace) -> int:
    specs = [spec for spec in SPECS if spec.name.lower() == options.name.strip().lower()]
    if not specs:
        names = nearest(options.name, [spec.name for spec in SPECS])
        raise ValueError(f"unknown name {options.name!r}\nhint: the nearest known names are {names}")
    # A pin leaves the driver out. And unlike get_snapshot, this does not raise where a choice cannot be met.
    overrides = _lookup.DRIVER_ONLY if specs[0].family == "driver" else None
    snapshot = _lookup.snapshot_of(_lookup.current_entry(options.cuda, overrides))
    rows = [row for spec in specs for row in _verdicts(snapshot, spec)]
    won = {row["kind"] for row in rows if row["chosen"]}
    if options.json:
        print_json({"cuda": snapshot.cuda, "reason": snapshot.reason, "candidates": rows})
    else:
        if snapshot.cuda and specs[0].family == "cuda":
            print(f"The set is CUDA {snapshot.cuda}, because {snapshot.reason}.")
        for row in rows:
            verdict = "chosen  " if row["chosen"] else "rejected"
            print(f"\n{verdict}  {row['kind']} {row['name']} {row['version'] or '-'} ({row['source']})")
            print(*(f"          {printable(str(row[field]))}" for field in ("path", "reason")), sep="\n")
    sys.stdout.flush()
    for spec in specs:
        if spec.kind not in won:
            print(f"\n{why_missing(snapshot, spec)}", file=sys.stderr)
    return 0 if won else 1


def _verdicts(snapshot: Snapshot, spec: Spec) -> list[dict[str, object]]:
    losers = rejections(snapshot, spec)
    winners = [c for c in snapshot.components if (c.kind, c.name) == (spec.kind, spec.name)]
    if winners and winners[0].source == "override":
        why = "an override names it, or the compiler that it belongs to"
    elif any(loser.compatible for loser in losers):
        why = "it fits the set best, and ranks first among those that fit as well"
    else:
        why = "it is the only one that fits the set" if losers else "it is the only one"
    reasons = [why] * len(winners) + [loser.reason for loser in losers]
    return [
        {field: getattr(each, field) for field in ("kind", "name", "path", "version", "source")}
        | {"chosen": each in winners, "reason": reason}
        for each, reason in zip([*winners, *losers], reasons, strict=True)
    ]
