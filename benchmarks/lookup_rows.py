"""Lookups, loading, discovery and the commands, beside cuda-pathfinder on this environment's CUDA."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Row, environ, fresh, fresh_rows, interleaved, measure, one_core

PEER = "cuda-pathfinder"
FOUND = 'import cudasnap; cudasnap.find_header_dir("cudart")'
PEER_FOUND = 'from cuda import pathfinder; assert pathfinder.find_nvidia_header_directory("cudart")'
MISSING = """
    import cudasnap
    try:
        cudasnap.find_header_dir("cutensor")
    except cudasnap.NotFoundError:
        pass
"""
PEER_MISSING = 'from cuda import pathfinder; assert not pathfinder.find_nvidia_header_directory("cutensor")'
PEER_LOADS = """
from cuda import pathfinder as p
for name in p.SUPPORTED_NVIDIA_LIBNAMES:
    try:
        p.load_nvidia_dynamic_lib(name)
    except RuntimeError:
        pass
"""
# cuda-pathfinder has no public way to find a library without loading it, so this takes its search steps.
PEER_SEARCHES = """
from cuda import pathfinder as p
from cuda.pathfinder._dynamic_libs import search_steps as s
from cuda.pathfinder._dynamic_libs.lib_descriptor import LIB_DESCRIPTORS
from cuda.pathfinder._dynamic_libs.search_platform import search_context
from cuda.pathfinder._utils.platform_aware import current_platform
for library in LIB_DESCRIPTORS.values():
    if library.linux and library.packaged_with != "driver":
        context = search_context(library, current_platform())
        s.run_find_steps(context, (*s.EARLY_FIND_STEPS, *s.LATE_FIND_STEPS))
"""
PEER_FINDS = """
from cuda.pathfinder._headers.header_descriptor import HEADER_DESCRIPTORS
for find, names in (
    (p.find_nvidia_header_directory, HEADER_DESCRIPTORS),
    (p.find_nvidia_binary_utility, p.SUPPORTED_BINARY_UTILITIES),
    (p.find_static_lib, p.SUPPORTED_STATIC_LIBS),
    (p.find_bitcode_lib, p.SUPPORTED_BITCODE_LIBS),
):
    for name in names:
        try:
            find(name)
        except RuntimeError:
            pass
"""
PEER_EVERY_NAME, PEER_INVENTORY = PEER_LOADS + PEER_FINDS, PEER_SEARCHES + PEER_FINDS
DEPENDENCIES = "import filelock, msgspec"
SLOW_DISK = """
import os, time
import cudasnap._discovery.search as discovery
from cudasnap._discovery.probe import Probe
from cudasnap._host import Host
host = Host()
discovery.search(Probe(host))  # so that imports stay out of the timing
def slowed(function):
    return lambda *args, **kwargs: (time.sleep(0.002), function(*args, **kwargs))[1]
os.stat, os.lstat, os.listdir, os.open = map(slowed, (os.stat, os.lstat, os.listdir, os.open))
if {serial}:
    discovery.run_concurrently = lambda tasks, deadline: {{name: task() for name, task in tasks.items()}}
"""
MEMORY = """
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6
before = resident()
{code}
print(resident() - before)
"""


def rows() -> Iterator[Row]:
    with one_core():
        yield from _rows()


def _rows() -> Iterator[Row]:
    yield from fresh_rows("Import and first lookup", PEER, FOUND, PEER_FOUND, (45, 30), rounds=101)
    yield from fresh_rows(
        "Import and first lookup, not found", PEER, MISSING, PEER_MISSING, (25, 20), rounds=101
    )
    ours = 'import cudasnap; cudasnap.load_library("nvrtc")'
    theirs = 'from cuda import pathfinder; pathfinder.load_nvidia_dynamic_lib("nvrtc")'
    yield from fresh_rows('Import and `load_library("nvrtc")`', PEER, ours, theirs, (4, 3.5))
    for peer, code, target in (
        (f"{PEER}, asked for each name", PEER_EVERY_NAME, 1.3),
        (f"{PEER}'s file search alone", PEER_INVENTORY, 1.7),
        ("importing our dependencies alone", DEPENDENCIES, None),
    ):
        yield Row(
            "Empty cache: the whole inventory", peer, *interleaved(cold, partial(fresh, code), 21), target
        )
    yield Row(
        "Empty cache: one lookup", PEER, *interleaved(partial(cold, FOUND), partial(fresh, PEER_FOUND), 21)
    )
    times = interleaved(lambda: slow_discovery(serial=False), lambda: slow_discovery(serial=True), 5)
    yield Row("Discovery, 2 ms added to each file operation", "our strategies in turn", *times, 2)

    snapshot = str(Path(sysconfig.get_path("scripts"), "snapshot"))
    times = interleaved(lambda: process(snapshot, "find", "library", "nvrtc"), lambda: python("pass"), 31)
    yield Row("`snapshot find`, whole process", "a bare interpreter", *times, 0.4)
    other = partial(process, snapshot, "find", "nvrtc", "--python", sys.prefix)
    times = interleaved(other, lambda: python("pass"), 31)
    yield Row("`snapshot find --python`, whole process", "a bare interpreter", *times, 0.4)
    times = interleaved(lambda: process(snapshot, "show"), lambda: python(PEER_INVENTORY), 15)
    yield Row("`snapshot show`, whole process", PEER, *times, 1)
    sizes = interleaved(
        lambda: measure(MEMORY.format(code=FOUND)), lambda: measure(MEMORY.format(code=PEER_FOUND)), 3
    )
    yield Row("Memory added by a first lookup", PEER, *sizes, round(sizes[1], 1), "MB")  # under 1 MB
    if shutil.which("strace"):
        bare, *totals = map(file_calls, ("pass", FOUND, PEER_FOUND))
        calls = [total - bare for total in totals]
        yield Row(
            "File system calls of a first lookup", PEER, *calls, round(calls[1] / 100, 1), "calls"
        )  # 100


def cold(code: str = "import cudasnap; cudasnap.get_snapshot()") -> float:
    with tempfile.TemporaryDirectory() as empty:
        return fresh(code, {"CUDASNAP_CACHE_DIR": empty})


def slow_discovery(*, serial: bool) -> float:
    return fresh("discovery.search(Probe(host))", setup=SLOW_DISK.format(serial=serial))


def process(*command: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, env=environ(), check=True, capture_output=True)
    return time.perf_counter() - start


def python(code: str) -> float:
    return process(sys.executable, "-c", code)


def file_calls(code: str) -> int:
    command = ["strace", "-f", "-e", "trace=%file,%desc", sys.executable, "-c", code]
    return subprocess.run(command, env=environ(), check=True, capture_output=True).stderr.count(b"\n")
