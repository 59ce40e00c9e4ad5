"""Installed as a tool, the command examines the user's environment."""

import os
import sys

import pytest
from environments.venvs import Venv, printed_json


@pytest.fixture(params=["uv-receipt.toml", "pipx_metadata.json", "uvx"])
def tool(request, machine):
    place = "uv/archive-v0/Xb3" if request.param == "uvx" else "tools/cudasnap"
    made = Venv(machine, machine.base / place).add_cudasnap()
    if request.param == "uvx":
        machine.env["PATH"] = f"{made.python.parent}:{machine.env['PATH']}"
    else:
        (made.prefix / request.param).touch()
    return made


def examined(installed, **options):
    return printed_json(installed.command("show", "--json", **options))["prefix"]


def test_the_active_environment_comes_first_then_the_projects_then_the_one_on_path(machine, tool):
    done = tool.command("show")
    assert done.returncode == 2 and done.stderr.endswith("hint: name one with --python\n")

    on_path, project, conda, active, named = (
        Venv(machine, machine.base / name) for name in ("on-path", ".venv", "conda", "active", "named")
    )
    machine.env["PATH"] += f":{on_path.python.parent}"
    assert examined(tool, cwd="/") == str(on_path.prefix)
    assert examined(tool) == str(project.prefix)
    machine.env |= {"CONDA_PREFIX": conda.prefix, "CONDA_DEFAULT_ENV": "base"}
    assert examined(tool) == str(project.prefix)
    machine.env["CONDA_DEFAULT_ENV"] = "work"
    assert examined(tool) == str(conda.prefix)
    machine.env["VIRTUAL_ENV"] = active.prefix
    assert examined(tool) == str(active.prefix)
    first_line = tool.command("show", "--python", named.prefix).stdout.splitlines()[0]
    assert first_line == f"Python {sys.version.split()[0]} in {named.prefix}"


def test_a_command_that_is_run_does_not_get_the_tools_python(machine, tool):
    project = Venv(machine, machine.cwd / ".venv").add_wheels("12.9")
    assert tool.command("find", "nvrtc").stdout.startswith(str(project.site))
    done = tool.command("run", "--libs", "--", "python", "-c", "import sys; print(sys.prefix)")
    assert done.stdout == f"{project.prefix}\n", done.stderr


def test_a_nested_command_examines_the_environment_that_the_outer_one_named(machine, tool):
    named, active = (Venv(machine, machine.base / name).add_wheels("12.9") for name in ("named", "active"))
    inner = [tool.python, "-m", "cudasnap", "find", "nvrtc"]
    env = {"VIRTUAL_ENV": active.prefix}
    done = tool.command("run", "--libs", "--python", named.prefix, "--", *inner, env=env)
    assert done.stdout.startswith(str(named.site)), done.stderr


def test_an_active_environment_that_was_deleted_is_blamed_on_its_variable(machine, tool):
    done = tool.command("show", env={"VIRTUAL_ENV": machine.base / "gone"})
    assert done.returncode == 2 and f"VIRTUAL_ENV is {machine.base / 'gone'}," in done.stderr


def test_commands_that_read_no_environment_need_none(machine, tool):
    export = machine.base / "cuda.json"
    machine.command("export", "-o", export)
    for command in (["cache", "info"], ["diff", export, export], ["--version"]):
        assert tool.command(*command).returncode == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a directory of another user's")
def test_another_users_venv_in_a_shared_directory_is_not_run(machine, tool):
    own, planted = Venv(machine, machine.base / ".venv"), Venv(machine, machine.cwd / ".venv")
    os.chown(planted.prefix, 12345, 12345)
    assert examined(tool) == str(planted.prefix)  # as in a container, with the project mounted from outside
    machine.cwd.chmod(0o1777)
    assert examined(tool) == str(own.prefix)


def test_in_an_ordinary_environment_it_examines_that_one(machine):
    own = Venv(machine, machine.base / "own").add_cudasnap()
    active = Venv(machine, machine.cwd / ".venv")
    assert examined(own, env={"VIRTUAL_ENV": active.prefix}) == str(own.prefix)
