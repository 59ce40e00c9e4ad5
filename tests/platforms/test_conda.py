"""A real conda-forge environment: `tox -e conda`."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from support import wheels
from support.machine import lookup_was_hit

pytestmark = pytest.mark.conda

PROJECT = Path(__file__).parents[2]
USE = """
import json, cudasnap
path = cudasnap.find_library("nvrtc")
source = "#include <cuda_fp8.h>\\n#include <cuda/std/type_traits>\\n__global__ void k() {}"
binary = cudasnap.compile(source, "k", arch="sm_90").binary
print(json.dumps([path, cudasnap.load_library("nvrtc")._name, binary[1:4].decode()]))
"""


def test_an_unactivated_environment_is_found_fixed_and_used(machine):
    prefix = machine.base / "conda"
    conda = ["micromamba", "--yes", "--quiet", "--prefix", prefix]
    packages = ["python=3.12", "pip", "cuda-version=12.9", "cuda-nvrtc"]
    subprocess.run([conda[0], "create", *conda[1:], "--channel", "conda-forge", *packages], check=True)
    subprocess.run([prefix / "bin/python", "-m", "pip", "install", "--quiet", PROJECT], check=True)

    def run(program, *arguments, **variables):
        command, env = [prefix / "bin" / program, *arguments], machine.environ(**variables)
        return subprocess.run(command, env=env, cwd=machine.cwd, capture_output=True, text=True)

    failed = run("snapshot", "check")
    assert failed.returncode == 1
    fix = shlex.split(failed.stderr.rpartition("repair: ")[2])
    assert fix[:5] == ["conda", "install", "--yes", "--prefix", str(prefix)]
    subprocess.run([conda[0], *fix[1:], "--quiet"], check=True)

    nvrtc = str(prefix / "lib/libnvrtc.so.12")
    for was_hit in (False, True):
        done = run("python", "-c", USE, CUDASNAP_DEBUG=1)
        assert json.loads(done.stdout) == [nvrtc, nvrtc, "ELF"]
        assert lookup_was_hit(done.stderr) == was_hit
    assert {c["source"] for c in json.loads(run("snapshot", "show", "--json").stdout)["components"]} == {
        "conda"
    }
    assert run("snapshot", "check").returncode == 0


def test_the_advised_nvcc_makes_a_build_set(machine):
    prefix = wheels.conda_prefix("cuda-version=12.9", "cuda-nvcc")
    snapshot = machine.lookup(env={"CONDA_PREFIX": prefix}).snapshot
    assert {(c.cuda, c.source) for c in snapshot.build} == {("12.9", "conda")}
