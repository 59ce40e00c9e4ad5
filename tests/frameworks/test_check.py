"""`snapshot check` agrees with really using the frameworks, names each cause, and repairs it."""

import json
import re
import shlex
import shutil

import pytest
from frameworks import table
from frameworks.cases import CASES, SPARE_WHEELS
from frameworks.environments import Environment, build_cudasnap, download, read_lock
from frameworks.truth import PACKAGES, use_frameworks

pytestmark = pytest.mark.frameworks

BREAKS = [pytest.param(case, id=case.name) for case in CASES if case.broken]
HARMLESS = [pytest.param(case, id=case.name) for case in CASES if not case.broken]


@pytest.fixture(scope="session")
def cudasnap(tmp_path_factory):
    download(*SPARE_WHEELS, *(pin for pins in read_lock().values() for pin in pins))
    return build_cudasnap(tmp_path_factory.mktemp("cudasnap"))


@pytest.fixture
def environment(case, cudasnap, tmp_path):
    environment = Environment(tmp_path, cudasnap, *case.stacks)
    case.change(environment)
    yield environment
    shutil.rmtree(environment.prefix)  # even after a failure, since a repair may have written gigabytes


def check(environment, *options):
    done = environment.run("snapshot", "check", "--json", *options)
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
    print(done.stderr)
    report = json.loads(done.stdout)
    assert report["ok"] == (done.returncode == 0)
    return report


def really_broken(environment):
    uses = use_frameworks(environment)
    print(*(f"{name}: {done.stderr[-500:]}" for name, done in uses.items() if done.returncode), sep="\n")
    return {name for name, done in uses.items() if done.returncode}


def said_to_be_broken(report):
    failed = {verdict["name"] for verdict in report["verdicts"] if verdict["status"] == "failed"}
    return failed & PACKAGES.keys()


def errors(report):
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


def follow_hints(environment, report):
    """Set or unset each variable as the report says."""
    for finding in errors(report):
        if command := re.match(r"(export|unset) [^,]+", finding["hint"] or ""):
            verb, assignment = shlex.split(command[0])
            name, _, value = assignment.partition("=")
            del environment.variables[name]
            if verb == "export":
                environment.variables[name] = value


@pytest.mark.parametrize("case", BREAKS)
def test_a_break_is_found_named_and_repaired(case, environment):
    broken = really_broken(environment)
    assert broken == set(case.broken), "the case does not do what it says"
    pip_is_content = environment.pip_check().returncode == 0
    report = check(environment)
    print(*errors(report), report["repair"], sep="\n")
    causes = " ".join(finding["message"] for finding in errors(report)).lower()
    unnamed = [word for word in (*case.cause, case.variable) if word.lower() not in causes]

    before = environment.versions()
    if case.variable:
        follow_hints(environment, report)
    repaired = check(environment, "--fix", "--yes")
    after = environment.versions()
    faults = {
        "still fails the check": not repaired["ok"] and errors(repaired),
        "still broken": really_broken(environment),
        "breaks a pin": (done := environment.pip_check()).returncode and done.stdout,
        "removes a framework": [name for name in broken if not PACKAGES[name] & after.keys()],
        "replaces torch": after.get("torch") != before.get("torch"),
        "changes packages for a variable's fault": case.variable and after != before,
    }
    faults = {fault: evidence for fault, evidence in faults.items() if evidence}

    agrees = not report["ok"] and said_to_be_broken(report) == broken
    table.record(
        case, pip_is_content=pip_is_content, agrees=agrees, is_named=not unnamed, is_repaired=not faults
    )
    assert (report["ok"], said_to_be_broken(report), unnamed, faults) == (False, broken, [], {})


@pytest.mark.parametrize("case", HARMLESS)
def test_an_install_that_works_passes_and_is_left_alone(case, environment):
    assert really_broken(environment) == set(), "the case does not do what it says"
    pip_is_content = environment.pip_check().returncode == 0
    report = check(environment)
    print(*report["verdicts"], *report["findings"], sep="\n")
    working = {verdict["name"] for verdict in report["verdicts"] if verdict["status"] in ("ok", "partial")}
    installed = {name for name, packages in PACKAGES.items() if packages & environment.versions().keys()}

    agrees = report["ok"] and installed <= working and not report["repair"]["commands"]
    table.record(case, pip_is_content=pip_is_content, agrees=agrees)
    assert agrees


def test_torch_alone_lacks_only_optional_headers_and_is_told_so_once(cudasnap, tmp_path):
    environment = Environment(tmp_path, cudasnap, "torch")
    done = environment.run("snapshot", "check")
    output = done.stdout + done.stderr
    assert done.returncode == 0, output
    assert output.count("pip install") == 1, output
    assert len(output.splitlines()) < 15, output
    assert environment.run("snapshot", "check", "--require", "kernels").returncode == 1
