"""What people expect of any command: short forms, help, completion, and output that fits."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

from support import layouts, skeletons


def test_find_needs_no_kind(machine):
    machine.add_toolkit("12.9")
    for name, kind in [("nvrtc", "library"), ("NVCC", "tool"), ("cccl", "headers"), ("device", "bitcode")]:
        short = machine.command("find", name)
        assert short.returncode == 0 and short.stdout == machine.command("find", kind, name).stdout


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["cudnn"], 1, "library cudnn was not found"),
        (["libcublas"], 2, "the nearest known names are cublas,"),
        (["thrust"], 2, "the nearest known names are cccl"),
        (["library"], 2, "snapshot find library NAME"),
        (["lib", "nvrtc"], 2, "the kinds are library,"),
        (["nvrtc", "--python"], 2, "--python: expected one argument"),
    ],
)
def test_find_says_what_is_wrong(machine, words, status, message):
    machine.add_toolkit("12.9")
    done = machine.command("find", *words)
    assert (done.returncode, done.stdout) == (status, "") and message in done.stderr


def test_no_arguments_print_the_help(machine):
    done = machine.command()
    assert done.returncode == 0 and done.stdout == machine.command("--help").stdout and "check" in done.stdout


@pytest.mark.parametrize("wheels", ["wheels-cu12.9-linux", "wheels-cu13.5-linux"])
def test_show_says_each_root_once_and_fits_in_100_columns(machine, wheels):
    layouts.rebuild(wheels, machine.site)
    machine.add_toolkit(wheels.removeprefix("wheels-cu").removesuffix("-linux"))
    environment, _, *lines = machine.command("show").stdout.splitlines()
    assert environment.endswith(f" in {sys.prefix}")
    paths, roots = [], []
    for line in filter(None, lines):
        if line.startswith("  "):
            assert len(line) <= 100
            paths.append(os.path.join(roots[-1], line.split()[-1]))
        else:
            roots.append(line.partition(" in ")[2])
    assert sorted(paths) == sorted(c.path for c in machine.lookup().snapshot.components)
    assert len(paths) > 30 and len(set(roots)) == len(roots) <= 3


def shell_with_snapshot(machine, shell):
    program = shutil.which(shell) or pytest.skip(f"needs {shell}")
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m cudasnap "$@"\n'
    skeletons.write(machine.root / "usr/bin/snapshot", script, executable=True)
    return program, machine.environ(PATH=f"{machine.root}/usr/bin:/usr/bin:/bin", TERM="dumb")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("snapshot ref", "refresh"),
        ("snapshot find cusparseL", "cusparseLt"),
        ("snapshot find tool nvdi", "nvdisasm"),
        ("snapshot explain nvJ", "nvJitLink"),
        ("snapshot run --li", "--libs"),
        ("snapshot check --require tor", "torch"),
    ],
)
def test_a_shell_completes_commands_options_and_names(machine, shell, typed, completed):
    program, env = shell_with_snapshot(machine, shell)
    if shell == "fish":
        code = f"snapshot completion fish | source; complete --do-complete '{typed}'"
        assert subprocess.check_output([program, "-c", code], env=env, text=True).split()[0] == completed
        return
    # These two complete only on a terminal. After the tab, the line is made an argument of `echo`.
    set_up = "autoload -U compinit; compinit -u -D; bindkey -e; " if shell == "zsh" else ""
    keys = f'{set_up}eval "$(snapshot completion {shell})"\n{typed}\t\x01echo >line \nexit\n'
    ours, theirs = os.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs) as terminal:
        flag = "-f" if shell == "zsh" else "--norc"
        streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
        with subprocess.Popen([program, flag, "-i"], env=env, cwd=machine.cwd, **streams) as process:
            keyboard.write(keys.encode())
            try:
                process.wait(60)
            finally:
                process.kill()
    assert (machine.cwd / "line").read_text().split()[-1] == completed
