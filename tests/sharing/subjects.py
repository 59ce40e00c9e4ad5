"""One way to ask for a snapshot or for a kernel, so that each test of the cache covers both."""

import json
import os
import shutil
import subprocess
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import wheels

NVRTC = "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
VALUE = 4242
STRANGER = 54321  # a uid with no name
PRELUDE = f"""\
import cudasnap, os, sys
sys.path.append({str(Path(__file__).parent)!r})
from child import *
STRANGER = {STRANGER}
become = lambda uid=STRANGER: drop_root(uid)
"""

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")


def copy_nvrtc(site, requirements=wheels.CU129):
    """The real NVRTC wheel alone. Not by hard links, which would change the shared files' stamps."""
    source = wheels.site(*requirements)
    for path in (source / "nvidia/cuda_nvrtc", *source.glob("nvidia_cuda_nvrtc*")):
        target = site / path.relative_to(source)
        shutil.copytree(path, target, ignore=shutil.ignore_patterns("*.alt.*"))
    return site


def export(machine, *arguments):
    done = machine.command("export", *arguments)
    assert done.returncode == 0, done.stderr
    path = machine.base / "cuda.json"
    path.write_text(done.stdout)
    return path


def chmod_all(directory, mode):
    subprocess.run(["chmod", "-R", mode, directory], check=True)


def state_of(directory):
    """All that a write would change."""
    paths = [directory, *directory.rglob("*")]
    return {path: ((status := path.lstat()).st_ino, status.st_size, status.st_ctime_ns) for path in paths}


class Subject:
    """`bucket` is "snapshots" or "kernels". `ask()` gives `self.miss` or `self.hit` when all is well."""

    def __init__(self, machine, site, bucket):
        self.machine, self.bucket = machine, bucket
        self.header = machine.base / "include/value.h"
        self.header.parent.mkdir(exist_ok=True)
        self.header.write_text(f"#define VALUE {VALUE}\n")
        machine.sites = [site]
        machine.env |= {"SUBJECT": bucket, "INCLUDE": str(self.header.parent)}
        answer = VALUE if bucket == "kernels" else str(site / NVRTC)
        self.miss, self.hit = [answer, False], [answer, True]

    @property
    def directory(self):
        return self.machine.cache / "v1" / self.bucket

    def entry(self):
        (path,) = self.directory.glob("*.entry")
        return path

    def ask(self, setup="", **env):
        return self.run(textwrap.dedent(setup) + "\nresult = ask()", **env)

    def run(self, code, **env):
        with self.start(code, **env) as process:
            return self.finish(process)

    def prove_hit(self, setup="", **env):
        assert [self.ask(setup, **env), self.ask(setup, **env)] == [self.miss, self.hit]
        return self

    def start(self, code, **env):
        script = f"{PRELUDE}result = None\n{textwrap.dedent(code)}\nimport json; print(json.dumps(result))"
        return self.machine.popen("-W", "error", "-c", script, env=env, stdin=subprocess.PIPE)

    def finish(self, process):
        try:
            stdout, stderr = process.communicate(timeout=120)
        finally:
            process.kill()
        assert (process.returncode, stderr) == (0, ""), stderr
        return json.loads(stdout.splitlines()[-1])

    @contextmanager
    def until(self, word, code):
        """A process that has printed `word`. It is killed after the block."""
        with self.start(code) as process:
            try:
                assert process.stdout.readline() == f"{word}\n", process.communicate()
                yield process
            finally:
                process.kill()

    def paused_writer(self, code="result = ask()"):
        return self.until("paused", f"pause_at_publish()\n{code}")

    def at_once(self, count, setup="", **env):
        """The answers of processes that are all released at one moment."""
        code = f"{setup}\nprint('ready', flush=True); sys.stdin.read(); result = ask()"
        gate, opener = os.pipe()
        script = f"{PRELUDE}{code}\nimport json; print(json.dumps(result))"
        processes = [self.machine.popen("-c", script, env=env, stdin=gate) for _ in range(count)]
        ready = [process.stdout.readline() for process in processes]
        os.close(gate)
        os.close(opener)
        answers = [self.finish(process) for process in processes]
        assert set(ready) == {"ready\n"}
        return answers
