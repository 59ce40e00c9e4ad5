"""`snapshot cache info`, `prune` and `clear`."""

import os
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace

from cudasnap._cli.output import print_json, print_problems, print_table
from cudasnap._entry import bucket_dir, cache_root, is_trusted, printable
from cudasnap._model.snapshot import Problem
from cudasnap._store import prune, usage
from cudasnap.errors import CudaSnapError

ACTIONS = {
    "info": "show where the cache is and what it holds",
    "prune": "remove what killed writers left, and the oldest entries over the limit",
    "clear": "remove every entry",
}


def add_arguments(command: str, parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    for name, summary in ACTIONS.items():
        add = actions.add_parser(name, help=summary, description=summary).add_argument
        add("--json", action="store_true", default=SUPPRESS, help="print JSON")
        add("--cuda", metavar="VERSION", default=SUPPRESS, help="no effect: one cache serves every version")
        if name == "prune":
            add("--max-size", metavar="SIZE", help=f"such as 500M (default: {usage.SIZE_VARIABLE}, else 2G)")
        if name == "clear":
            add("--toolkits", action="store_true", help="also the trees that build directories point into")
    parser.set_defaults(run=_run)


def _run(options: Namespace) -> int:
    if options.action == "info":
        return _info(options.json)
    if options.action == "clear":
        removed, failures = prune.prune(0, toolkits=options.toolkits)
    elif options.max_size is None:
        removed, failures = prune.prune(usage.max_size())
    else:
        removed, failures = prune.prune(usage.parse_size(options.max_size, "--max-size"))
    left = prune.survey()
    if options.json:
        print_json({"path": cache_root(), "removed": _totals(removed), "left": _totals(left)})
    else:
        print(f"removed {_amount(removed)}, left {_amount(left)}", flush=True)
    if failures:
        raise CudaSnapError(
            f"cannot remove {failures[0].filename}: {failures[0].strerror} ({len(failures)} failed in all)\n"
            "hint: run this as the cache's owner, where the cache is writable"
        )
    if options.action == "clear":
        _explain(left)
    return 0


def _explain(left: list[prune.Item]) -> None:
    toolkits = [item for item in left if item.bucket == prune.TOOLKITS and item.role == "data"]
    if toolkits:
        print("note: builds point into the toolkits, so only --toolkits removes them", file=sys.stderr)
    if len(left) > len(toolkits):
        print("note: files that a running process may be using were left", file=sys.stderr)


def _info(as_json: bool) -> int:
    limit, items = usage.max_size(), prune.survey()
    groups = {b: [i for i in items if i.bucket == b and i.role == "data"] for b in prune.BUCKETS}
    groups["unfinished"] = [item for item in items if item.role != "data"]
    problems = _problems(items)
    if as_json:
        limits = {"max_size": limit, "max_entries": usage.MAX_ENTRIES}
        buckets = {name: _totals(group) for name, group in groups.items()}
        print_json(
            {"path": cache_root(), **_totals(items), **limits, "buckets": buckets, "problems": problems}
        )
        return 0
    print(printable(cache_root() or "no cache directory"))
    print(f"{_amount(items)}; the limits are {usage.MAX_ENTRIES} items and {_size(limit)}\n")
    rows = [(name, str(len(group)), _size(_totals(group)["size"])) for name, group in groups.items()]
    print_table(("KIND", "ITEMS", "SIZE"), rows)
    print_problems(problems)
    return 0


def _problems(items: list[prune.Item]) -> list[Problem]:
    """Why a process would miss every time. A lookup says nothing of it, since its answer is still right."""
    choose = "set CUDASNAP_CACHE_DIR to a directory of your own"
    nearest = bucket_dir("snapshots")
    if nearest is None:
        return [Problem("there is no home directory, so nothing is cached", choose, "note")]
    while not os.path.exists(nearest) and nearest != os.path.dirname(nearest):
        nearest = os.path.dirname(nearest)
    problems = []
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)):
        problems.append(Problem(f"{nearest} cannot be written, so nothing new is cached", choose, "note"))
    paths = [item.path for item in items if item.role == "data"]
    if untrusted := [
        path for path in (*filter(None, map(bucket_dir, prune.BUCKETS)), *paths) if _is_foreign(path)
    ]:
        more = f" and {len(untrusted) - 1} more" if untrusted[1:] else ""
        fix = f"make this user or root the owner, and run chmod -R go-w on the cache; or {choose}"
        problems.append(Problem(f"ignoring {untrusted[0]}{more}, which another user can write", fix, "note"))
    return problems


def _is_foreign(path: str) -> bool:
    try:
        return not is_trusted(os.stat(path))
    except OSError:
        return False


def _totals(items: list[prune.Item]) -> dict[str, int]:
    return {"entries": len(items), "size": sum(item.size for item in items)}


def _amount(items: list[prune.Item]) -> str:
    return f"{len(items)} item{'' if len(items) == 1 else 's'} ({_size(_totals(items)['size'])})"


def _size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, len(usage.UNITS) - 1)
    return f"{size / 1024**power:.1f} {usage.UNITS[power]}iB" if power else f"{size} B"
