"""Writes the tables of docs/check-results.md from the results of the last run."""

import json

from frameworks.cases import CASES
from frameworks.environments import PROJECT, STORE

PAGE = PROJECT / "docs/check-results.md"
RESULTS = STORE / "results"
START, END = "<!-- results -->", "<!-- end of results -->"


def record(case, **result):
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{case.name}.json").write_text(json.dumps(result))


def render():
    results = [(case, json.loads((RESULTS / f"{case.name}.json").read_text())) for case in CASES]
    breaks = [(case, result) for case, result in results if case.broken]
    harmless = [(case, result) for case, result in results if not case.broken]

    def count(rows, field, value=True):
        return f"{sum(result[field] == value for _, result in rows)} of {len(rows)}"

    return "\n\n".join(
        [
            _table(
                ("", "`pip check`", "`snapshot check`"),
                ("Breaks found", count(breaks, "pip_is_content", False), count(breaks, "agrees")),
                ("Causes named", "not measured", count(breaks, "is_named")),
                ("Breaks repaired", "it does not repair", count(breaks, "is_repaired")),
                ("False alarms", count(harmless, "pip_is_content", False), count(harmless, "agrees", False)),
            ),
            "## Broken installs",
            _table(
                ("Break", "Source", "Really works?", "`pip check`", "`snapshot check`", "`--fix`"),
                *(_break_row(case, result) for case, result in breaks),
            ),
            "## Installs that work",
            _table(
                ("Install", "Really works?", "`pip check`", "`snapshot check`"),
                *(_harmless_row(case, result) for case, result in harmless),
            ),
        ]
    )


def _break_row(case, result):
    source = (
        f"[{case.source}](https://github.com/{case.source.replace('#', '/issues/')})" if case.source else ""
    )
    verdict = "names the cause" if result["is_named"] else "**finds it, but not the cause**"
    repair = "its hint repairs it" if case.variable else "repairs it"
    return (
        case.description,
        source,
        "no",
        "**misses it**" if result["pip_is_content"] else "finds it",
        verdict if result["agrees"] else "**wrong verdict**",
        repair if result["is_repaired"] else "**does not repair it**",
    )


def _harmless_row(case, result):
    verdicts = (
        "passes" if passes else "**false alarm**" for passes in (result["pip_is_content"], result["agrees"])
    )
    return (case.description, "yes", *verdicts)


def _table(heading, *rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))


if __name__ == "__main__":
    page = PAGE.read_text()
    PAGE.write_text(f"{page[: page.index(START)]}{START}\n{render()}\n{page[page.index(END) :]}")
