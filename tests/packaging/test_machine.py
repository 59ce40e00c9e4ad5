"""The test support itself: a Machine shows a test only what the test put on it."""

import json
import subprocess
import venv
from pathlib import Path

import pytest

import cudasnap
from support import own_packages, skeletons
from support.machine import lookup_was_hit

SCRIPT = """
import json, sys
from support.machine import Machine
machine = Machine(sys.argv[1])
if "reveal" in sys.argv:
    machine.reveal_own_packages()
machine.add_toolkit("12.9")
snapshot = machine.lookup().snapshot
torch = machine.run("import torch.version; result = torch.version.cuda")
print(json.dumps([snapshot.cuda, snapshot.find("library", "nvrtc").source, torch]))
"""


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("hide", ["12.9", "system"]), ("reveal", ["13.0", "wheel"])],
    ids=["hide", "reveal"],
)
def test_the_environments_own_wheels_and_torch_steer_only_a_test_that_asks(machine, tmp_path, mode, expected):
    venv.create(tmp_path / "venv", symlinks=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    skeletons.wheels(packages, "13.0", skeletons.NVRTC_SET)
    skeletons.torch(packages, "13.0")
    (packages / "torch/__init__.py").write_text("")
    (packages / "cudasnap").symlink_to(cudasnap.__path__[0])
    for directory in machine.package_dirs:  # our dependencies
        for path in Path(directory).iterdir():
            if not (path.name.startswith("nvidia") or (packages / path.name).exists()):
                (packages / path.name).symlink_to(path)

    command = [tmp_path / "venv/bin/python", "-c", SCRIPT, tmp_path / "inner", mode]
    output = subprocess.check_output(command, env={"PYTHONPATH": str(Path(__file__).parents[1])})
    assert json.loads(output) == [*expected, "13.0"]


def test_every_directory_that_makes_a_site_matter_is_hidden():
    from cudasnap._host import SITE_DIRS

    assert set(SITE_DIRS) == own_packages.HIDDEN


def test_a_process_that_reports_no_verdict_is_neither_a_hit_nor_a_miss():
    assert lookup_was_hit("cudasnap: snapshot: hit\ncudasnap: kernel: miss: there is no entry\n")
    assert not lookup_was_hit("cudasnap: snapshot: miss: there is no entry\ncudasnap: snapshot: hit\n")
    with pytest.raises(AssertionError, match="neither a hit nor a miss"):
        lookup_was_hit("cudasnap: kernel: hit\n")
