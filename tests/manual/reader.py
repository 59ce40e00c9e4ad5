"""Follows a page as its reader would: block by block, in one shell and one working directory."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from manual.transcripts import assert_shows, commands_of, shown_by_comments

from support import skeletons, wheels

# All that a page's shell lines can call, besides `python` and `snapshot`.
PROGRAMS = (
    *("sh", "bash", "cat", "cp", "env", "grep", "head", "ls", "mkdir", "mv", "rm", "tar"),
    *("gcc", "g++", "cc", "c++", "as", "ld", "ar", "ranlib", "cmake", "ninja"),
)
SHOWN_PREFIX, SHOWN_SITE, SHOWN_CWD = "/venv", "/venv/lib/python3.11/site-packages", "/project"
TESTS = Path(__file__).parents[1]


class Reader:
    """The machine starts with the `cu13` extra, and with no nvcc and no GPU."""

    def __init__(self, machine, driver_dir):
        self.machine = machine
        self.driver_dir = driver_dir
        machine.use(*wheels.CU13)
        machine.env["TMPDIR"] = machine.base
        # The variables that the page's shell lines have changed so far, and where they have gone with `cd`.
        self.exported = {}
        self.cwd = machine.cwd

        programs = machine.root / "usr/bin"
        python = shlex.quote(sys.executable)
        for name, command in {
            "python": f"{python} $ON_STAND_IN",
            "snapshot": f"{python} -m cudasnap",
        }.items():
            skeletons.write(programs / name, f'#!/bin/sh\nexec {command} "$@"\n', executable=True)
        search = os.pathsep.join((os.path.dirname(sys.executable), os.environ["PATH"]))
        for name in PROGRAMS:
            if path := shutil.which(name, path=search):
                (programs / name).symlink_to(path)

    def follow(self, block):
        if "nvcc" in block.needs and wheels.site(*wheels.NVCC13) not in self.machine.sites:
            self.machine.use(*wheels.NVCC13)
        if "file" in block.marks:
            skeletons.write(self.cwd / block.marks["file"], block.text)
        elif not block.is_run_here:
            return
        elif block.language == "python":
            script = skeletons.write(self.machine.base / "example.py", block.text)
            printed = self._run(block, f"python {shlex.quote(str(script))}")
            assert_shows(shown_by_comments(block.text), printed, block.where)
        elif block.language == "console":
            commands = commands_of(block)
            assert commands, f"{block.where} has no line that starts with `$ `"
            for number, (command, shown) in enumerate(commands, 1):
                assert_shows(shown, self._run(block, command, is_last=number == len(commands)), block.where)
        else:
            self._run(block, block.text)

    def _run(self, block, script, *, is_last=True):
        """Returns stdout and stderr together, with this machine's paths as the pages write them."""
        before = self.machine.environ(**self.exported)
        if "GPU" in block.needs:
            before |= self._stand_in_variables(before)
        saved = self.machine.base / "variables"
        # bash's -e overlooks a failure on the left of `&&`, so the last status is tested too.
        script += f"\n[ $? = 0 ]\nenv -0 > {shlex.quote(str(saved))}"
        done = subprocess.run(
            [shutil.which("bash"), "-eo", "pipefail", "-c", script],
            cwd=self.cwd,
            env=before | {"PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        must_fail = is_last and "fails" in block.marks
        assert bool(done.returncode) == must_fail, f"{block.where}: status {done.returncode}\n{done.stdout}"
        if not must_fail:
            after = dict(pair.split("=", 1) for pair in saved.read_text().split("\0")[:-1])
            self.exported |= {
                name: after.get(name) for name in before | after if before.get(name) != after.get(name)
            }
            self.cwd = Path(after["PWD"])
        return self._as_shown(done.stdout)

    def _stand_in_variables(self, variables):
        kernels = self.machine.base / "kernels"
        kernels.mkdir(exist_ok=True)
        return {
            "LD_LIBRARY_PATH": str(self.driver_dir),
            "STANDIN_KERNELS": str(kernels),
            "ON_STAND_IN": "-m manual.on_stand_in",
            "PYTHONPATH": os.pathsep.join((variables["PYTHONPATH"], str(TESTS))),
        }

    def _as_shown(self, text):
        paths = dict.fromkeys(self.machine.sites, SHOWN_SITE)
        paths |= {
            self.machine.cache: "~/.cache/cudasnap",
            self.machine.cwd: SHOWN_CWD,
            sys.prefix: SHOWN_PREFIX,
        }
        for real, shown in paths.items():
            text = text.replace(str(real), shown)
        return text
