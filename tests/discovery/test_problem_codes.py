"""Each problem has a stable code, also in an export that was written before there were codes."""

import json
import re
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from cudasnap import Component, NotFoundError, Problem, Rejected, Snapshot
from cudasnap._model.problems import ProblemCode

PAGE = Path(__file__).parents[2] / "docs/troubleshooting.md"
# Problems as cudasnap 0.1.0 exported them, under the code that each must be given. Never regenerate it.
WITHOUT_CODES = json.loads(Path(__file__).with_name("problems-without-codes.json").read_text())


def test_the_manual_lists_every_code():
    section = PAGE.read_text().partition("## Problems")[2].partition("\n## ")[0]
    assert re.findall(r"(?m)^\| \*\*([a-z-]+)\*\* \|", section) == list(get_args(ProblemCode))


def test_a_problem_is_made_from_the_same_positional_arguments():
    problem = Problem("fact", "step", "note", ("build",))
    assert (problem.blocks, problem.code, str(problem)) == (("build",), "unknown", "fact\nhint: step")


def test_codes_are_exported_and_one_from_a_later_version_is_kept(machine):
    machine.add_wheels("13.0")
    machine.add_driver("550.54.15")
    export = machine.lookup().snapshot.to_json()
    assert [problem["code"] for problem in json.loads(export)["problems"]] == ["driver-too-old"]
    later = Snapshot.from_json(export.replace("driver-too-old", "something-new"))
    assert later.problems[0].code == "something-new"


@pytest.mark.parametrize("code", WITHOUT_CODES)
def test_an_export_without_codes_gets_them(code):
    export = {"format": 1, "id": "a", "cuda": None, "components": [], "problems": [WITHOUT_CODES[code]]}
    assert Snapshot.from_json(json.dumps(export)).problems[0].code == code


def test_an_export_without_codes_pins_without_the_exporters_driver_and_variables(machine):
    machine.add_wheels("13.0")
    export = json.loads(machine.lookup().snapshot.to_json())
    kept = WITHOUT_CODES["variable-not-a-directory"]
    export["problems"] = [WITHOUT_CODES["driver-too-old"], WITHOUT_CODES["cuda-homes-differ"], kept]
    (pin := machine.base / "pin.json").write_text(json.dumps(export))
    pinned = machine.lookup(env={"CUDASNAP_SNAPSHOT": pin}).snapshot
    assert [problem.message for problem in pinned.problems] == [kept["message"]]


def test_a_failed_lookup_comes_in_parts(machine):
    machine.add_wheels("12.9")
    toolkit = machine.add_toolkit("13.0")
    with pytest.raises(NotFoundError) as caught:
        machine.discover().find("library", "curand")
    assert caught.value.message == "library curand was not found for CUDA 12.9"
    assert caught.value.hint == 'pip install "cuda-toolkit[curand]==12.9.*"'
    [detail] = caught.value.details
    assert detail.startswith(f"  rejected {toolkit}/lib64/libcurand.so.10: it is CUDA 13.0")


@pytest.mark.parametrize("cls", [Snapshot, Component, Rejected, Problem])
def test_each_public_field_is_explained(cls):
    assert re.findall(r"(?m)^(?: {4}){1,2}(\w+): ", cls.__doc__) == list(get_type_hints(cls))


def test_a_problem_carries_its_repair_as_data_through_an_export(machine):
    [problem] = Snapshot.from_json(machine.discover().to_json()).problems
    assert (problem.code, problem.repair.installer, problem.repair.force) == ("no-cuda", "pip", False)
    assert problem.fix == "pip install " + " ".join(f'"{each}"' for each in problem.repair.pip)
    assert problem.repair.conda[0] == "cuda-nvrtc"
