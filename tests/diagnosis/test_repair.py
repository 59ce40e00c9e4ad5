"""The repair goes to the installer that owns the environment, and `--fix` runs it only when told to."""

import json
import os
import pty
import shutil

import pytest
from diagnosis.lab import CUBLAS, library, program, wheel
from environments.venvs import Venv
from msgspec.structs import replace

from cudasnap._diagnosis.cause import Cause, Change
from cudasnap._diagnosis.environment import environment_of
from cudasnap._diagnosis.installed import Installed
from cudasnap._diagnosis.repair.plan import plan_repair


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


def test_nothing_is_removed_while_its_replacement_cannot_be_had(lab):
    lab.install("nvidia-nccl-cu13==2.30.7", "nvidia-nccl-cu12==2.21.5")
    before = lab.versions()
    assert lab.check("--fix", "--yes", env={"PIP_FIND_LINKS": None}).returncode == 1
    assert lab.versions() == before


@pytest.mark.parametrize("setting", ["target = elsewhere", "user = true"])
def test_a_pip_that_is_set_to_install_elsewhere_is_not_run(lab, setting):
    (lab.prefix / "pip.conf").write_text(f"[install]\n{setting}\n")
    done = lab.check("--fix", "--yes", env={"PIP_CONFIG_FILE": None})
    assert f"pip config unset install.{setting.split()[0]}" in done.stderr
    assert done.returncode == 1 and "running" not in done.stderr


def test_a_read_only_environment_is_not_repaired(lab):
    without_privilege = []
    if os.getuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root can write anywhere, and there is no setpriv to stop that")
        without_privilege = [shutil.which("setpriv"), "--bounding-set=-dac_override"]
    lab.site.chmod(0o555)
    done = lab.check("--fix", "--yes", wrapper=without_privilege)
    lab.site.chmod(0o755)
    assert done.returncode == 1
    assert f"hint: {lab.site} cannot be written" in done.stderr and "running" not in done.stderr


@pytest.mark.parametrize(("allowed", "is_refused"), [("", True), ("1", False)])
def test_an_externally_managed_python_is_changed_only_where_its_user_allows(monkeypatch, allowed, is_refused):
    monkeypatch.setenv("PIP_BREAK_SYSTEM_PACKAGES", allowed)
    monkeypatch.setenv("UV_BREAK_SYSTEM_PACKAGES", allowed)
    installed = Installed(replace(environment_of(None), is_externally_managed=True, search_path=()))
    repair = plan_repair([Cause("", "", change=Change(install=("nvidia-cublas",)))], [], installed)
    assert repair.commands and ("externally managed" in (repair.obstacle or "")) == is_refused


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
    remove, install = lab.report().commands
    assert remove == ["micromamba", "remove", "--yes", "--prefix", str(lab.prefix), "--force", "libcublas"]
    assert install[:2] + install[-2:] == ["micromamba", "install", "--no-deps", "libcublas=1=h0"]


def test_a_conda_package_that_nothing_depends_on_is_restored_and_not_installed_again(empty_lab):
    lab = empty_lab
    lab.install("cupy-cuda13x==13.0.0")
    (meta := lab.prefix / "conda-meta").mkdir()
    library(lab.prefix / "lib", "libcudart.so.13", "")
    for name, file in (("cuda-cudart", "lib/libcudart.so.13"), ("libcublas", "lib/libcublas.so.13")):
        record = {"name": name, "version": "13.0.0", "build": "h0", "files": [file]}
        (meta / f"{name}-13.0.0-h0.json").write_text(json.dumps(record))
    (command,) = lab.report().commands
    assert "--force-reinstall" in command and command[-1] == "libcublas=13.0.0=h0"


def test_under_uv_run_with_the_repair_goes_to_the_projects_environment(lab):
    """uv lays a temporary environment over the project's, and deletes it when the command ends."""
    lab.install("nvidia-nccl-cu13==2.27.7")
    temporary = Venv(lab.machine, lab.machine.base / "uv/builds-v0/.tmpB2K")
    (temporary.site / "overlay.pth").write_text(f"import site; site.addsitedir({str(lab.site)!r})\n")
    with (temporary.prefix / "pyvenv.cfg").open("a") as settings:
        settings.write(f"extends-environment = {lab.prefix}\n")
    done = temporary.command("check", "--fix", "--yes")
    assert done.returncode == 0, done.stderr
    assert lab.versions()["nvidia_nccl_cu13"] == "2.30.7"
    assert not list(temporary.site.glob("*.dist-info"))
