"""The recipes in docs/sharing.md, run as their shell steps."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sharing.subjects import PRELUDE, chmod_all, needs_root, state_of

from support import skeletons

PAGE = (Path(__file__).parents[2] / "docs/sharing.md").read_text()
KERNELS = """
#include "real.h"
extern "C" __global__ void saxpy(real a, const real *x, real *y) { y[threadIdx.x] += a * x[threadIdx.x]; }
"""


def block(language):
    return re.search(f"(?s)```{language}\n(.*?)```", PAGE)[1]


@pytest.fixture
def app(machine, nvrtc_site):
    machine.sites = [nvrtc_site]
    for name, text in {
        "main.py": block("python"),
        "kernels.cu": KERNELS,
        "real.h": "using real = float;",
    }.items():
        (machine.cwd / name).write_text(text)
    for name, arguments in {"python": "", "snapshot": "-m cudasnap"}.items():
        script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n'
        skeletons.write(machine.root / "usr/bin" / name, script, executable=True)
    machine.env["CUDASNAP_CACHE_DIR"] = None
    return machine.cwd


def shell(machine, script, **env):
    command = [shutil.which("bash"), "-ec", script]
    done = subprocess.run(
        command, cwd=machine.cwd, env=machine.environ(**env), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@needs_root
def test_the_docker_recipe_hits_read_only_under_another_uid(machine, app):
    steps = [line.replace("/app", str(app)).split(" ", 1) for line in block("dockerfile").splitlines()]
    for verb, rest in steps:
        if verb == "ENV":
            machine.env.update([rest.split("=", 1)])
        elif verb == "RUN" and not rest.startswith("pip "):
            shell(machine, rest)
    # As an image layer does, this changes every inode and ctime and rounds the mtimes.
    layer = shutil.make_archive(machine.base / "layer", "tar", app)
    shutil.rmtree(app)
    app.mkdir()
    subprocess.run(["tar", "-xf", layer, "-C", app], check=True)
    chmod_all(app, "a-w")
    before = state_of(app)
    run = f"{PRELUDE}import pathlib; become({dict(steps)['USER']}); exec(open('main.py').read())"
    for arch, was_hit in {"sm_80": True, "sm_90": True, "sm_75": False}.items():
        done = machine.python("-c", run, env={"CUDASNAP_ARCH": arch, "HOME": None})
        assert (done.stdout, done.stderr) == (f"{was_hit}\n", "")
    assert state_of(app) == before


def test_the_slurm_recipe_gives_every_rank_a_hit_and_no_write(machine, app):
    srun = 'srun() { for rank in 0 1 2 3; do "$@" & done; wait; }\n'
    env = {"SLURM_JOB_ID": "7", "CUDASNAP_ARCH": "sm_90", "CUDASNAP_SNAPSHOT": app / "an earlier job's"}
    assert shell(machine, srun + block("bash"), **env) == "True\n" * 4
    before = state_of(machine.base / "home")
    env["CUDASNAP_SNAPSHOT"] = app / "cuda-7.json"
    assert shell(machine, srun + "srun python main.py", **env) == "True\n" * 4
    assert state_of(machine.base / "home") == before
