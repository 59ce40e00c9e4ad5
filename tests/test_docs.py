"""The manual runs, and agrees with the code."""

import re
import runpy
from pathlib import Path

import pytest

from support.wheels import CU130

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
RUNNABLE = [
    pytest.param(code, id=f"{name}-{index}")
    for name in ("README.md", "docs/reference.md", "docs/recipes.md")
    for index, code in enumerate(re.findall(r"(?s)```python\n(.*?)```", (PROJECT / name).read_text()))
]


@pytest.mark.parametrize("code", RUNNABLE)
def test_the_code_runs(machine, code):
    machine.use(*CU130)
    done = machine.python("-c", code)
    assert (done.returncode, done.stderr) == (0, "")


def test_ci_runs_the_readmes_test_command():
    assert (PROJECT / ".ci/run").read_text().splitlines()[-1] in PAGES[0].read_text().splitlines()


def test_the_list_of_components_is_current():
    generator = runpy.run_path(PROJECT / "docs/components.py")
    assert generator["PAGE"].read_text() == generator["render"]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_troubleshooting_quotes_real_messages():
    source = "".join(path.read_text() for path in (PROJECT / "src").rglob("*.py"))
    quoted = re.findall(r"(?m)^\| `(.+?)` \|", (PROJECT / "docs/troubleshooting.md").read_text())
    assert len(quoted) > 10
    assert [message for message in quoted if message not in source] == []
