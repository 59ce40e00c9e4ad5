"""`snapshot cache info`, `prune` and `clear`."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from cudasnap._cli.messages import print_line, print_message
from cudasnap._cli.options import add_common_options
from cudasnap._cli.output import print_json, print_problems, print_table
from cudasnap._diagnosis.cache import cache_problems
from cudasnap._entry import TOOLKITS, cache_root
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
        action = actions.add_parser(name, help=summary, description=summary)
        add_common_options(action, cuda_help="no effect: one cache serves every version")
        add = action.add_argument
        add("--json", action="store_true", default=SUPPRESS, help="print JSON")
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
        print_line(f"removed {_amount(removed)}, left {_amount(left)}")
    if failures:
        raise CudaSnapError(
            f"cannot remove {failures[0].filename}: {failures[0].strerror} ({len(failures)} failed in all)",
            hint="run this as the cache's owner, where the cache is writable",
        )
    if options.action == "clear":
        _say_what_was_left(left)
    return 0


def _say_what_was_left(left: list[prune.Item]) -> None:
    toolkits = [item for item in left if item.bucket == TOOLKITS and item.role == "data"]
    if toolkits:
        print_message("note: builds point into the toolkits, so only --toolkits removes them")
    if len(left) > len(toolkits):
        print_message("note: files that a running process may be using were left")
    for path in prune.users_directories():
        print_message(f"note: left {path}, which may hold files of yours")


def _info(as_json: bool) -> int:
    limit, items = usage.max_size(), prune.survey()
    groups = {b: [i for i in items if i.bucket == b and i.role == "data"] for b in prune.BUCKETS}
    groups["unfinished"] = [item for item in items if item.role != "data"]
    problems = cache_problems(items)
    if as_json:
        limits = {"max_size": limit, "max_entries": usage.MAX_ENTRIES}
        buckets = {name: _totals(group) for name, group in groups.items()}
        print_json(
            {"path": cache_root(), **_totals(items), **limits, "buckets": buckets, "problems": problems}
        )
        return 0
    print_line(cache_root() or "no cache directory")
    print(f"{_amount(items)}; the limits are {usage.MAX_ENTRIES} items and {_size(limit)}\n")
    rows = [(name, str(len(group)), _size(_totals(group)["size"])) for name, group in groups.items()]
    print_table(("KIND", "ITEMS", "SIZE"), rows)
    print_problems(problems)
    return 0


def _totals(items: list[prune.Item]) -> dict[str, int]:
    return {"entries": len(items), "size": sum(item.size for item in items)}


def _amount(items: list[prune.Item]) -> str:
    return f"{len(items)} item{'' if len(items) == 1 else 's'} ({_size(_totals(items)['size'])})"


def _size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, len(usage.UNITS) - 1)
    return f"{size / 1024**power:.1f} {usage.UNITS[power]}iB" if power else f"{size} B"
