"""The repair goes to the installer that owns the environment, and `--fix` runs it only when told to."""

import json
import os
import pty

import pytest
from diagnosis.lab import CUBLAS, program, wheel


@pytest.fixture
def lab(lab):
    lab.install("nvidia-nccl-cu13==2.27.7")
    return lab


def test_the_command_names_this_interpreter_and_the_frameworks_whose_pins_must_hold(lab):
    expected = [lab.python, "-m", "pip", "install", "nvidia-nccl-cu13==2.30.7", "torch==2.14.1"]
    assert lab.report().commands == [expected]
    assert f"repair: '{lab.python}' -m pip install" in lab.check().stderr


def test_without_a_terminal_or_yes_it_only_prints(lab):
    done = lab.check("--fix")
    assert done.returncode == 1 and "--yes" in done.stderr
    assert lab.versions()["nvidia_nccl_cu13"] == "2.27.7"


@pytest.mark.parametrize(("answer", "status", "version"), [(b"\n", 1, "2.27.7"), (b"y\n", 0, "2.30.7")])
def test_on_a_terminal_it_asks(lab, answer, status, version):
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    assert lab.check("--fix", stdin=theirs).returncode == status
    assert lab.versions()["nvidia_nccl_cu13"] == version
    os.close(ours)
    os.close(theirs)


def test_json_is_the_report_after_the_repair_and_pip_is_not_redirected(lab):
    elsewhere = lab.machine.base / "elsewhere"
    assert lab.report("--fix", "--yes", env={"PIP_TARGET": elsewhere}).ok
    assert not elsewhere.exists()


def test_an_installer_that_fails_ends_the_repair(lab):
    done = lab.check("--fix", "--yes", env={"PIP_FIND_LINKS": None})
    assert done.returncode == 1
    assert done.stderr.count("that command failed") == 1


def test_the_pin_of_another_framework_is_never_broken(lab):
    wheel(lab.index, "jax", "0.1", {"jax/__init__.py": "", "jaxlib.py": ""}, ["nvidia-nccl-cu13<2.28"])
    lab.install("jax==0.1")
    report = lab.report()
    assert report.commands == []
    assert "jax 0.1 needs nvidia-nccl-cu13<2.28" in report.errors["requirement-unmet"]["hint"]


def test_packages_outside_the_environment_are_left_alone(lab):
    for path in lab.site.iterdir():
        if path.suffix != ".pth":
            path.rename(lab.machine.site / path.name)
    report = lab.report()
    assert report.commands == []
    assert f"{lab.machine.site} is not part of" in report.errors["requirement-unmet"]["hint"]


def test_an_environment_of_uv_is_repaired_by_uv_and_its_project_is_told(lab):
    uv = program(lab.machine.root / "usr/bin", "uv")
    with open(lab.prefix / "pyvenv.cfg", "a") as config:
        config.write("uv = 0.9\n")
    (lock := lab.prefix.parent / "uv.lock").touch()
    report = lab.report("--fix", "--yes")
    arguments = ["pip", "install", "--python", lab.python, "nvidia-nccl-cu13==2.30.7", "torch==2.14.1"]
    assert uv.with_suffix(".log").read_text() == f"{arguments}\n"  # once, though it cured nothing
    advice = report.data["repair"]["project"]
    assert str(lock) in advice and "uv add nvidia-nccl-cu13==2.30.7" in advice


def test_a_project_of_poetry_is_told_too(lab):
    (lab.prefix.parent / "poetry.lock").touch()
    assert "poetry add nvidia-nccl-cu13==2.30.7" in lab.report().data["repair"]["project"]


def test_a_conda_package_is_restored_by_conda(lab):
    lab.install("nvidia-nccl-cu13==2.30.7")
    (lab.site / "nvidia_cublas-13.1.1.dist-info/INSTALLER").write_text("conda\n")
    (lab.site / CUBLAS).unlink()
    site = lab.site.relative_to(lab.prefix)
    (meta := lab.prefix / "conda-meta").mkdir()
    for name, file, depends in (
        ("pytorch", "torch/__init__.py", ["libcublas >=13"]),
        ("libcublas", CUBLAS, []),
    ):
        record = {
            "name": name,
            "version": "1",
            "build": "h0",
            "files": [f"{site}/{file}"],
            "depends": depends,
        }
        (meta / f"{name}-1-h0.json").write_text(json.dumps(record))
    program(lab.machine.root / "usr/bin", "micromamba")
    (command,) = lab.report().commands
    assert command[:5] == ["micromamba", "install", "--yes", "--prefix", str(lab.prefix)]
    assert "--force-reinstall" in command and command[-1] == "libcublas=1=h0"
