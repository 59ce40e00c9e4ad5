"""The manual agrees with the code, and with itself."""

import json
import re
import runpy

import pytest
from manual.pages import PAGES, PROJECT, blocks_of, prose_of, read

from support import wheels

GENERATOR = runpy.run_path(str(PROJECT / "docs/generate.py"))
SOURCE = "".join(path.read_text(encoding="utf-8") for path in (PROJECT / "src").rglob("*.py"))
# A command for each that takes --json, in an order in which each has something to report.
JSON_COMMANDS = {
    "show": [],
    "refresh": [],
    "explain": ["nvrtc"],
    "check": [],
    "export": [],
    "diff": [PROJECT / "tests/sharing/format-1.json"],
    "env": ["--libs"],
    "compile": ["k.cu", "--arch", "sm_90"],
    "cache info": [],
    "cache prune": [],
    "cache clear": [],
}


@pytest.mark.parametrize("page", GENERATOR["PAGES"])
def test_a_generated_page_is_current(page):
    assert read(f"docs/{page}") == GENERATOR["render"](page), "run `python docs/generate.py`"


def test_the_reference_has_each_of_our_variables():
    # An override's name is a prefix, which ends in an underscore, and then the component's.
    ours = set(re.findall(r"\bCUDASNAP_[A-Z_]*[A-Z]\b", SOURCE))
    assert [name for name in ours if name not in read("docs/reference.md")] == []


def test_the_reference_has_each_field_that_a_command_prints(machine):
    commands = dict(GENERATOR["commands"]())
    with_json = {name for name, parser in commands.items() if "--json" in parser.format_usage()}
    assert with_json == set(JSON_COMMANDS)

    def fields(value):
        if isinstance(value, dict):
            return set(value).union(*map(fields, value.values()))
        return set().union(*map(fields, value)) if isinstance(value, list) else set()

    machine.use(*wheels.CU130)
    (machine.cwd / "k.cu").write_text("__global__ void k() {}")
    pages = read("docs/reference.md") + read("docs/reference-python.md") + read("docs/export-format.md")
    # The first two are data: the kernel's name, and the variable that `env` gives.
    documented = {"k", "LD_LIBRARY_PATH", *re.findall(r"`(\w+)`", pages)}
    for command, arguments in JSON_COMMANDS.items():
        printed = json.loads(machine.command(*command.split(), *arguments, "--json").stdout)
        assert printed and fields(printed) <= documented, (command, fields(printed) - documented)


@pytest.mark.parametrize("page", PAGES)
def test_a_command_in_a_sentence_exists_and_has_its_options(page):
    usages = {name: parser.format_help() for name, parser in GENERATOR["commands"]()}
    for command, rest in re.findall(r"`snapshot ([a-z]+)([^`]*)`", prose_of(page)):
        usage = "".join(text for name, text in usages.items() if name.split()[0] == command)
        options = re.findall(r"--[a-z-]+", rest.partition(" -- ")[0])
        assert usage and all(option in usage for option in options), f"snapshot {command}{rest}"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    def anchors(target):
        headings = re.findall(r"(?m)^#+ (.*)", prose_of(target))
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    here = PROJECT / page
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", prose_of(page))):
        target = here.parent / path if path else here
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_links_to_every_page():
    assert [page for page in PAGES[1:] if f"]({page})" not in read("README.md")] == []


def test_ci_runs_the_readmes_test_command():
    command = read(".ci/run").splitlines()[-1]
    assert f"{command}\n" in [block.text for block in blocks_of("README.md")]
    assert f"run: {command}\n" in read(".github/workflows/tests.yml")


def test_the_checks_guide_explains_each_finding():
    assert [code for code in GENERATOR["finding_codes"]() if f"`{code}`" not in read("docs/check.md")] == []


def test_troubleshooting_quotes_real_messages():
    quoted = re.findall(r"(?m)^\| `(.+?)` \|", read("docs/troubleshooting.md"))
    assert len(quoted) > 10
    assert [message for message in quoted if message not in SOURCE] == []
