"""`snapshot check`."""

from argparse import ArgumentParser, Namespace

from cudasnap._cli.messages import FAILED, error_lines, print_line
from cudasnap._cli.output import GREEN, RED, YELLOW, print_json, print_problems, print_styled
from cudasnap._diagnosis.check import Step, check

STYLES = {"ok": GREEN, "failed": RED, "skipped": YELLOW}


def add_arguments(command: str, parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_run)


def _run(options: Namespace) -> int:
    if options.json:
        report = check(options.cuda)
        steps = [{"name": s.name, "status": s.status, "detail": "\n".join(_detail(s))} for s in report.steps]
        snapshot = report.snapshot
        print_json({"ok": report.ok, "id": snapshot.id, "steps": steps, "problems": snapshot.problems})
    else:
        printed: list[list[str]] = []
        report = check(options.cuda, lambda step: _print_step(step, printed))
        print_problems(report.snapshot.problems)
    return 0 if report.ok else FAILED


def _print_step(step: Step, printed: list[list[str]]) -> None:
    """`printed` collects the details so far. A cause that fails several steps is printed once."""
    detail = _detail(step)
    first, *rest = ["as above"] if step.status == "failed" and detail in printed else detail
    printed.append(detail)
    print(f"{step.name:<29}", end="")
    print_styled(f"{step.status:<8}", f" {first}", STYLES[step.status])
    for line in rest:
        print_line(f"    {line}")


def _detail(step: Step) -> list[str]:
    if isinstance(step.outcome, str):
        return [step.outcome]
    lines = error_lines(step.outcome)  # a bad mix can give a hundred errors, and the hint is at the end
    return lines if len(lines) < 16 else [*lines[:8], "...", *lines[-4:]]
