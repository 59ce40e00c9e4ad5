"""The command with stdout or stderr closed or full, and with paths that could drive a terminal."""

import os
import pty
import sys

import pytest

from support import skeletons

PRINTING = ["find library nvrtc", "show", "export", "env", "explain nvrtc", "cache info", "--version"]
ODD, ESCAPED = "a\nb\x1b[2J", r"a\nb\x1b[2J"
FAULTS = {
    "closed": os.close,
    "full": lambda descriptor: os.dup2(os.open("/dev/full", os.O_WRONLY), descriptor),
}


@pytest.fixture
def machine(machine):
    machine.add_wheels("13.0", "nvrtc", *skeletons.NVCC_SET)
    return machine


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("arguments", PRINTING)
def test_output_that_cannot_be_delivered_is_one_error(machine, arguments, fault):
    done = machine.command(*arguments.split(), preexec_fn=lambda: FAULTS[fault](1))
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert line.startswith("error: cannot write to stdout: ")


def test_a_reader_that_has_gone_gets_no_message(machine):
    reader, writer = os.pipe()
    os.close(reader)
    done = machine.command("show", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


def test_run_needs_no_stdout_and_passes_it_on_closed(machine):
    code = "import sys; sys.exit(42 if sys.stdout is None else 0)"
    done = machine.command("run", sys.executable, "-c", code, preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (42, "")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("arguments", ["export", "refresh --json", "find library cudnn", "explain cudnn"])
def test_a_stderr_that_takes_nothing_changes_neither_stdout_nor_the_status(machine, arguments, fault):
    env = {"CUDA_HOME": "/no/such", "CUDASNAP_DEBUG": "1"}
    usual = machine.command(*arguments.split(), env=env)
    faulty = machine.command(*arguments.split(), env=env, preexec_fn=lambda: FAULTS[fault](2))
    assert usual.stderr
    assert (faulty.returncode, faulty.stdout) == (usual.returncode, usual.stdout)


@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        (["find", "library", "nvrtc"], {"CUDASNAP_LIBRARY_NVRTC": f"/{ODD}"}),
        (["explain", "nvrtc"], {"CUDASNAP_LIBRARY_NVRTC": f"/{ODD}"}),
        (["check"], {"CUDASNAP_LIBRARY_NVRTC": f"/{ODD}"}),
        (["show"], {"CUDASNAP_SNAPSHOT": f"/{ODD}"}),
        (["find", "library", "nvrtc", "--cuda", "11"], {"CUDA_HOME": ODD}),
        (["diff", ODD], {}),
        (["diff", f"{ODD}.json"], {}),
        (["run", ODD], {}),
        (["show", ODD], {}),
    ],
    ids=lambda value: ascii(" ".join(value)),
)
def test_a_path_cannot_break_a_line_or_drive_the_terminal(machine, arguments, env):
    (machine.cwd / f"{ODD}.json").write_text('{"format": 1, "id": "", "cuda": null, "components": []}')
    machine.add_toolkit("12.9", at=machine.cwd / ODD)
    done = machine.command(*arguments, env=env)
    assert ESCAPED in done.stdout + done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    assert "a\nb" not in done.stdout + done.stderr


@pytest.mark.parametrize("arguments", ["find library nvrtc", "env"])
def test_a_script_gets_a_path_exactly_and_a_terminal_gets_it_escaped(machine, arguments):
    machine.sites = [machine.add_wheels("13.0", "nvrtc", *skeletons.NVCC_SET, into=machine.base / ODD)]
    assert ODD in machine.command(*arguments.split()).stdout
    ours, theirs = pty.openpty()
    machine.command(*arguments.split(), stdout=theirs)
    os.close(theirs)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    assert ESCAPED in shown
    assert "\x1b" not in shown
