"""Windows for real: conda-forge's Python and NVIDIA's DLLs under Wine, with `tox -e wine`."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from compiler.samples import ENDLESS, write

import cudasnap
from support import wheels
from support.machine import lookup_was_hit

pytestmark = pytest.mark.wine

WINDOWS = ("--platform", "win_amd64", "--python-version", "3.12", "--only-binary", ":all:")
SETS = {
    "12.9": (
        *(
            "nvidia-cuda-nvrtc-cu12==12.9.86",
            "nvidia-cuda-runtime-cu12==12.9.79",
            "nvidia-cuda-cccl-cu12==12.9.27",
        ),
        *("nvidia-cuda-nvcc-cu12==12.9.86", "nvidia-nvjitlink-cu12==12.9.86"),
    ),
    "13.0": (
        *("nvidia-cuda-nvrtc==13.0.88", "nvidia-cuda-runtime==13.0.96", "nvidia-cuda-cccl==13.0.85"),
        *("nvidia-cuda-crt==13.0.88", "nvidia-nvjitlink==13.0.88"),
        *("nvidia-cuda-nvcc==13.0.88", "nvidia-nvvm==13.0.88"),
    ),
}
USE = """
import json, cudasnap
path = cudasnap.find_library("nvrtc")
loaded = cudasnap.load_library("nvrtc")._name == path and bool(cudasnap.load_library("nvJitLink"))
source = '#include <cuda_fp8.h>\\n#include <cuda/std/type_traits>\\n#include "mine.h"\\n'
source += "__global__ void k(int* x) { *x = VALUE; }"
program = cudasnap.compile(source, "k", arch=90, include_dirs=".")
cuda = cudasnap.get_snapshot().cuda
print(json.dumps([cuda, loaded, program.binary[1:4].decode(), program.from_cache]))
"""


@pytest.fixture(scope="module")
def wine_prefix(tmp_path_factory):
    env = {**os.environ, "WINEPREFIX": str(tmp_path_factory.mktemp("wine")), "WINEDEBUG": "-all"}
    # Python's `platform` asks WMI, on which Wine 8 aborts. Without WMI it gets its answers in another way.
    env["WINEDLLOVERRIDES"] = "wbemprox=d"
    subprocess.run(["wine", "wineboot", "--init"], env=env, check=True, capture_output=True)
    yield env
    subprocess.run(["wineserver", "--wait"], env=env, check=True)


@pytest.fixture
def windows(wine_prefix, tmp_path):
    python = wheels.conda_prefix("--platform", "win-64", "python=3.12") / "python.exe"
    dependencies = ("anyio", "msgspec", "filelock", "packaging", "platformdirs", "rich", "cuda-bindings")
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours/cudasnap").symlink_to(Path(cudasnap.__file__).parent)

    def run(release, *arguments, **variables):
        sites = [
            tmp_path / "ours",
            *(wheels.site(*each, pip_options=WINDOWS) for each in (dependencies, SETS[release])),
        ]
        env = {**wine_prefix, **variables, "PYTHONPATH": ";".join(f"Z:{site}" for site in sites)}
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run(["wine", python, *arguments], env=env, cwd=tmp_path, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run


@pytest.mark.parametrize("release", SETS)
def test_discover_hit_load_and_compile(windows, tmp_path, release):
    for value, was_hit, from_cache in [(1, False, False), (None, True, True), (2, True, False)]:
        if value:
            (tmp_path / "mine.h").write_text(f"#define VALUE {value}")
        done = windows(release, "-c", USE, CUDASNAP_DEBUG="1")
        assert json.loads(done.stdout) == [release, True, "ELF", from_cache]
        assert lookup_was_hit(done.stderr) == was_hit
    assert json.loads(windows(release, "-m", "cudasnap", "check", "--json").stdout)["ok"]


def test_headers_under_a_path_with_accents_and_cjk_letters_are_found(windows, tmp_path):
    (tmp_path / "en-t\u00eate \u982d").mkdir()
    (tmp_path / "en-t\u00eate \u982d/mine.h").write_text("#define VALUE 1")
    code = USE.replace('include_dirs="."', r'include_dirs="en-t\u00eate \u982d"')
    assert json.loads(windows("13.0", "-c", code).stdout) == ["13.0", True, "ELF", False]


@pytest.mark.parametrize("release", SETS)
def test_a_file_finds_its_neighbour_and_the_standard_headers_and_is_linked(windows, tmp_path, release):
    source = '#include <cmath>\n#include "mine.h"\n__global__ void k(int64_t* x) { *x = VALUE + LONG_MAX; }'
    write(tmp_path / "sourc\u00e9 \u982d", {"k.cu": source, "mine.h": "#define VALUE -47"})
    code = r"""
import cudasnap, pathlib
part = cudasnap.compile(pathlib.Path("sourc\u00e9 \u982d/k.cu"), arch=90, output="ptx", options=["-rdc=true"])
program = cudasnap.link([part])
print(b"2147483600" in part.binary, part.from_cache, program.from_cache, program["k"].signature)
"""
    for was_cached in (False, True):
        printed = windows(release, "-c", code).stdout.strip()
        assert printed == f"True {was_cached} {was_cached} void k(long long* x)"


def test_a_cancelled_compile_ends_its_worker_and_leaves_no_files(windows, tmp_path):
    (tmp_path / "temp").mkdir()
    (tmp_path / "endless.cu").write_text(ENDLESS)
    code = """
import asyncio, glob, os, subprocess, time, cudasnap
os.environ["TMPDIR"] = os.path.abspath("temp")
workers = []
class Noted(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        workers.append(self)
async def main():
    task = asyncio.create_task(cudasnap.aio.compile(open("endless.cu").read(), arch=90))
    while not glob.glob("temp/**/cudasnap-trace-*", recursive=True):
        await asyncio.sleep(0.05)
    task.cancel()
cudasnap.get_snapshot()
subprocess.Popen = Noted
asyncio.run(main())
workers[0].wait(60)
cudasnap.compile("// after", arch=90)
print(len(workers), workers[1].wait(60))  # it ends by itself once it is idle
"""
    assert windows("13.0", "-c", code).stdout.split() == ["2", "0"]
    assert not list((tmp_path / "temp").iterdir())


def test_a_worker_ends_with_a_parent_that_is_killed(windows, tmp_path):
    (tmp_path / "temp").mkdir()
    (tmp_path / "endless.cu").write_text(ENDLESS)
    (tmp_path / "parent.py").write_text("""
import os, subprocess, cudasnap
os.environ["TMPDIR"] = os.path.abspath("temp")
class Noted(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        print(self.pid, flush=True)
cudasnap.get_snapshot()
subprocess.Popen = Noted
cudasnap.compile(open("endless.cu").read(), arch=90)
""")
    code = """
import _winapi, glob, subprocess, sys, time
parent = subprocess.Popen([sys.executable, "parent.py"], stdout=subprocess.PIPE)
worker = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, int(parent.stdout.readline()))
while not glob.glob("temp/**/cudasnap-trace-*", recursive=True):
    time.sleep(0.05)
parent.kill()
print(_winapi.WaitForSingleObject(worker, 60_000) == _winapi.WAIT_OBJECT_0)
"""
    assert windows("13.0", "-c", code).stdout.strip() == "True"


def test_a_frozen_application_compiles_in_its_own_process(windows, tmp_path):
    (tmp_path / "mine.h").write_text("#define VALUE 3")
    done = windows("13.0", "-c", "import sys; sys.frozen = True" + USE)
    assert json.loads(done.stdout) == ["13.0", True, "ELF", False]


def test_nvcc_runs_from_an_assembled_root(windows):
    assert "release 13.0" in windows("13.0", "-m", "cudasnap", "run", "--", "nvcc", "--version").stdout


def test_the_cache_directory_is_the_one_that_platformdirs_gives(windows):
    code = """
from platformdirs import user_cache_dir
from cudasnap._entry import cache_root
print(cache_root() == user_cache_dir("cudasnap", appauthor=False))
"""
    assert windows("13.0", "-c", code).stdout.strip() == "True"
