"""`snapshot env`, `snapshot run`, and the build that `snapshot check` makes."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from toolchain.builds import NESTED, ODD_NAMES, build, copy_wheels, cuda_home, variables

from support import wheels

DUMP = "import json, os; print(json.dumps(dict(os.environ)))"
SNAPSHOT = (sys.executable, "-m", "cudasnap")
# The documented line for each shell, then a dump of what it exported.
SHELLS = {
    "sh": ("-c", 'eval "$("$PY" -m cudasnap env)"; "$PY" dump.py'),
    "bash": ("-c", 'eval "$("$PY" -m cudasnap env)"; "$PY" dump.py'),
    "fish": ("--no-config", "-c", "$PY -m cudasnap env --shell fish | source; $PY dump.py"),
    "pwsh": (
        *("-NoProfile", "-Command"),
        "& $env:PY -m cudasnap env --json > expected.json;"
        "& $env:PY -m cudasnap env --shell powershell | Invoke-Expression; & $env:PY dump.py",
    ),
}


@pytest.fixture
def machine(machine):
    machine.use(*wheels.NVCC130)
    return machine


def test_each_tools_variable_names_the_tree_and_the_process_is_left_alone(machine):
    home, env, unchanged = machine.run("""
        import os
        before = dict(os.environ)
        result = [cudasnap.cuda_home(), cudasnap.build_env(), before == dict(os.environ)]
    """)
    assert unchanged
    assert env == variables(machine)
    assert {env[name] for name in ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT")} == {home}
    assert env["CUDACXX"] == shutil.which("nvcc", path=env["PATH"]) == f"{home}/bin/nvcc"
    assert "LD_LIBRARY_PATH" not in env


def test_what_the_user_has_in_lists_and_flags_is_kept(machine):
    theirs = {
        "PATH": "/a::/b",
        "LIBRARY_PATH": "/c",
        "LD_RUN_PATH": "/d",
        "LDFLAGS": "-L'/x  y' -s",
        "NVCC_PREPEND_FLAGS": "-ccbin g++-12",
    }
    alone, kept = variables(machine, env={"PATH": ""}), variables(machine, env=theirs)
    for name, value in theirs.items():
        assert kept[name] == alone[name] + (" " if "FLAGS" in name else ":") + value
        assert "" not in alone[name].split(":")  # which would mean the working directory


def test_a_nested_run_changes_nothing(machine):
    env = {"LDFLAGS": "-s"}
    once = build(machine, sys.executable, "-c", DUMP, env=env)
    assert json.loads(
        build(machine, *SNAPSHOT, "run", "--", sys.executable, "-c", DUMP, env=env)
    ) == json.loads(once)
    inner = build(machine, *NESTED)
    assert inner.strip() == str(cuda_home(machine))


def test_another_environments_variables_are_replaced_and_the_users_kept(machine):
    outer = variables(machine, env={"LDFLAGS": "-s"})
    outer["PATH"] = "/added/since:" + outer["PATH"]
    machine.sites = [wheels.site(*wheels.NVCC13)]
    direct = variables(machine, env={"LDFLAGS": "-s", "PATH": "/added/since:" + machine.env["PATH"]})
    assert variables(machine, env=outer) == direct
    assert direct["CUDA_HOME"] != outer["CUDA_HOME"]


@pytest.mark.parametrize("callers", [None, "0", "1"])
def test_verbose_is_not_passed_on_to_the_command(machine, callers):
    done = machine.command("run", "-v", "--", sys.executable, "-c", DUMP, env={"CUDASNAP_DEBUG": callers})
    assert "cudasnap: toolkit: miss" in done.stderr
    assert json.loads(done.stdout).get("CUDASNAP_DEBUG") == callers


def test_a_chosen_major_reaches_the_command(machine):
    machine.sites.insert(0, wheels.site(*wheels.CU129))
    assert machine.command("env").returncode == 1
    done = machine.command("run", "--cuda", "13", "--", *NESTED)
    assert done.stdout.strip() == variables(machine, "--cuda", "13")["CUDA_HOME"]


@pytest.mark.parametrize("shell", SHELLS)
def test_each_shell_gets_the_exact_text_and_runs_none_of_it(machine, shell):
    if not (program := shutil.which(shell)):
        pytest.skip(f"{shell} is not installed")
    odd = " ".join(name for name in ODD_NAMES if shell != "pwsh" or "\udcff" not in name) + " 🙂 \\"
    machine.sites = [machine.base / odd]
    copy_wheels(machine.sites[0])
    (machine.cwd / "dump.py").write_text(DUMP)
    env = {"PY": sys.executable, "LDFLAGS": odd + "\n", "PATH": f"/usr/bin:/{odd}"}
    env |= {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    env |= {name: value for name, value in os.environ.items() if name.startswith("DOTNET_")}
    output = subprocess.check_output([program, *SHELLS[shell]], env=machine.environ(**env), cwd=machine.cwd)
    if shell == "pwsh":  # it puts its own directory on PATH
        expected = json.loads((machine.cwd / "expected.json").read_text())
    else:
        expected = variables(machine, env=env)
    assert all(odd in expected[name] for name in ("PATH", "LDFLAGS", "LD_RUN_PATH"))
    assert {name: json.loads(output)[name] for name in expected} == expected
    assert not list(machine.base.rglob("ran"))


def test_powershell_is_refused_bytes_that_it_would_change(machine):
    done = machine.command("env", "--shell", "powershell", env={"LDFLAGS": "\udcff"})
    assert (done.returncode, done.stdout) == (2, "")
    assert "LDFLAGS" in done.stderr


@pytest.mark.parametrize("separator", [["--"], []])
def test_run_passes_arguments_as_they_are_and_returns_the_status(machine, separator):
    words = [*ODD_NAMES, "", "--", "--cuda", "-h", "env"]
    code = "import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(42)"
    done = machine.command("run", *separator, sys.executable, "-c", code, *words)
    assert (done.returncode, json.loads(done.stdout)) == (42, words)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGPIPE])
def test_a_signal_reaches_the_command_and_shows_in_the_status(machine, number):
    with machine.popen(
        "-m", "cudasnap", "run", "/bin/sh", "-c", "echo; read x", stdin=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(60) == -number


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["--"], 2, "no command"),
        (["cmkae"], 127, "cmkae: no such command"),
        (["/"], 126, "Permission denied"),
    ],
)
def test_a_command_that_cannot_run_is_an_error(machine, words, status, cause):
    done = machine.command("run", *words)
    assert done.returncode == status
    assert done.stderr.startswith("error: ")
    assert cause in done.stderr


def test_the_checks_build_is_skipped_without_a_host_compiler(machine):
    done = machine.command("check")
    assert done.returncode == 0
    assert [line for line in done.stdout.splitlines() if line.startswith("builds") and "no host comp" in line]


def test_check_builds_a_program_and_fails_if_it_cannot(builder):
    done = builder.command("check")
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line for line in done.stdout.splitlines() if line.startswith("build") and "linked" in line]
    assert os.listdir(builder.cwd) == os.listdir(builder.base / "tmp") == []
    broken = builder.command("check", env={"NVCC_APPEND_FLAGS": "-labsent"})
    assert broken.returncode == 1
    assert "cannot find -labsent" in broken.stdout + broken.stderr
