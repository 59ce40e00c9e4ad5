"""`snapshot check`."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from functools import partial

from cudasnap._argument_errors import BadValueError
from cudasnap._cli.completion import complete_with
from cudasnap._cli.messages import FAILED, print_message
from cudasnap._cli.output import BOLD, RED, YELLOW, print_environment, print_json, print_styled
from cudasnap._cli.verdict_table import VerdictTable
from cudasnap._diagnosis.check import DEFAULT_TIMEOUT, NAMES, check
from cudasnap._diagnosis.repair.installers import run_command, shell_line
from cudasnap._diagnosis.report import Repair, Report

# One fault can hide another, so a repair may be followed by a different one.
_MOST_REPAIRS = 3


def add_arguments(command: str, parser: ArgumentParser) -> None:
    add = parser.add_argument
    require_help = f"fail unless this works in full; may be repeated: {', '.join(NAMES)}"
    require = add("--require", metavar="NAME", action="append", default=[], help=require_help)
    complete_with(require, lambda **_: list(NAMES))
    add("--fix", action="store_true", help="show the repair, ask, run it, and check again")
    add("-y", "--yes", action="store_true", help="with --fix, do not ask")
    timeout_help = "when a consumer counts as hung (default: %(default)g)"
    add("--timeout", metavar="SECONDS", type=float, default=DEFAULT_TIMEOUT, help=timeout_help)
    add("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_run)


def _run(options: Namespace) -> int:
    if options.yes and not options.fix:
        raise BadValueError("--yes has no meaning without --fix", "use --fix --yes")
    report = _check(options)
    tried: list[Repair] = []
    while (
        options.fix and report.repair.commands and report.repair not in tried and len(tried) < _MOST_REPAIRS
    ):
        if options.json:
            _print_repair("repair:", report.repair)
        if report.repair.obstacle:
            print_message("nothing was changed")
            break
        if not (options.yes or _user_agrees()):
            break
        tried.append(report.repair)
        has_run = _run_repair(report.repair)
        print_message("", "checking again")
        report = _check(options)
        if not has_run:
            break
    if options.json:
        print_json(report)
    return 0 if report.ok else FAILED


def _check(options: Namespace) -> Report:
    require = [name for names in options.require for name in names.split(",")]
    run = partial(check, require=require, cuda=options.cuda, timeout=options.timeout)
    if options.json:
        return run()
    with closing(VerdictTable()) as table:

        def start(names: tuple[str, ...]) -> None:
            print_environment()
            table.start(names)

        report = run(on_start=start, on_verdict=table.add)
    if options.verbose:
        _print_logs(report)
    _print_findings(report, is_verbose=options.verbose)
    return report


def _print_logs(report: Report) -> None:
    for step in report.steps:
        first, *rest = step.detail.split("\n")
        heading = f"{step.consumer}: {step.name}: {step.status}"
        print_message(f"{heading}: {first}" if first else heading, *(f"    {line}" for line in rest))


def _print_findings(report: Report, *, is_verbose: bool) -> None:
    failed = {verdict.name for verdict in report.verdicts if verdict.status == "failed"}
    # Beside an error, what could be better about a consumer that works is only in the way.
    findings = [
        each
        for each in report.findings
        if is_verbose or report.ok or not each.consumers or not failed.isdisjoint(each.consumers)
    ]
    if findings:
        print_message("")
    for severity, style in (("note", YELLOW), ("error", RED)):
        for finding in findings:
            if finding.severity == severity:
                print_styled(f"{severity}:", f" {finding.message}", style, stderr=True)
                if finding.hint:
                    print_styled("hint:", f" {finding.hint}", BOLD, stderr=True)
    if report.ok:
        _print_repair("optional:", report.optional)
    else:
        _print_repair("repair:", report.repair)


def _print_repair(label: str, repair: Repair) -> None:
    for command in repair.commands:
        print_styled(label, f" {shell_line(command)}", BOLD, stderr=True)
    if repair.obstacle:
        print_styled("hint:", f" {repair.obstacle}", BOLD, stderr=True)
    if repair.project:
        print_styled("project:", f" {repair.project}", BOLD, stderr=True)


def _user_agrees() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        print_message("nothing was changed: there is no terminal to ask on; add --yes")
        return False
    print("Run the repair? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _run_repair(repair: Repair) -> bool:
    """Whether every command succeeded. None is run after one that fails."""
    for command in (*repair.dry_runs, *repair.commands):
        print_message(f"running {shell_line(command)}")
        try:
            status = run_command(command)
        except OSError as error:
            print_message(f"error: cannot run {command[0]}: {error.strerror}")
            return False
        if status:
            print_message(f"error: that command failed with exit status {status}")
            return False
    return True
