"""What a hit and a miss do to the process, and how they say which they were."""

import os
import shutil
import subprocess
import sys
import typing
from collections.abc import Iterable
from pathlib import Path

import pytest

import cudasnap
from support import skeletons
from support.machine import UNBUILT_MODULES

HIT_MODULES = {"cudasnap", "cudasnap._entry", "cudasnap._host", "cudasnap._lookup"} | UNBUILT_MODULES
# Each call, and what its hit imports besides. An addition here costs every program that starts.
HITS = {
    "find_library('NVRTC')": set(),
    "find_header_dir('cudart')": set(),
    "find_tool('ptxas')": set(),
    "find_bitcode('device')": set(),
    "find_static_library('cudadevrt')": {"cudasnap.errors"},
    "find_include_dirs()": set(),
    "find_tool('ncu')": {"cudasnap.errors"},
    "load_library('curand')": {
        f"cudasnap._{name}" for name in ("dlopen", "library_file", "load", "load_step")
    },
}


def answer_and_imports(machine, call):
    """Without `site`, so that no .pth file has imported anything first."""
    paths = [str(Path(cudasnap.__file__).parents[1]), *map(str, machine.package_dirs)]
    code = f"""if True:
        import os, sys{", ctypes" if call.startswith("load") else ""}
        sys.prefix, sys.path[1:1] = {sys.prefix!r}, {paths!r}
        before = set(sys.modules)
        import cudasnap
        try:
            answer = cudasnap.{call}
        except cudasnap.NotFoundError as error:
            answer = error.message, error.hint, error.details
        print(repr(getattr(answer, "_name", answer)))
        print(*set(sys.modules) - before)
    """
    done = machine.python("-S", "-c", code)
    assert done.stderr == ""
    answer, imports = done.stdout.splitlines()
    return answer, set(imports.split())


@pytest.mark.parametrize("kind", ["chosen cache", "default cache", "pinned"])
def test_a_hit_imports_exactly_these_modules(machine, kind):
    machine.add_toolkit("12.9")
    library = machine.base / "libcurand.so.10"
    subprocess.run(["gcc", "-shared", "-o", library, "-xc", os.devnull], check=True)
    machine.env["CUDASNAP_LIBRARY_CURAND"] = library
    if kind == "default cache":
        del machine.env["CUDASNAP_CACHE_DIR"]
    elif kind == "pinned":
        export = skeletons.write(machine.base / "cuda.json", machine.command("export").stdout)
        machine.env["CUDASNAP_SNAPSHOT"] = export
    for call, others in HITS.items():
        shutil.rmtree(machine.cache, ignore_errors=True)
        shutil.rmtree(machine.base / "home/.cache", ignore_errors=True)
        answer, imported_by_miss = answer_and_imports(machine, call)
        assert "msgspec" in imported_by_miss
        assert answer_and_imports(machine, call) == (answer, HIT_MODULES | others), call


def test_the_debug_lines_say_why_a_lookup_missed_or_was_not_stored(machine):
    def debug_lines(**env):
        done = machine.command("find", "library", "nvrtc", env={"CUDASNAP_DEBUG": 1, **env})
        return [line.removeprefix("cudasnap: snapshot: ") for line in done.stderr.splitlines()]

    library = machine.add_wheels("12.9") / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    assert debug_lines() == ["miss: there is no entry"]
    assert debug_lines() == ["hit"]
    assert debug_lines(CUDASNAP_DEBUG=0) == []
    os.utime(library, (0, 0))
    assert debug_lines() == [f"miss: {library} changed"]
    miss, not_stored = debug_lines(CUDASNAP_CACHE_DIR=library)
    assert miss.startswith("miss: ") and not_stored.startswith("not stored: the cache cannot be written")


def test_a_miss_leaves_the_garbage_collector_alone(machine):
    machine.add_wheels("12.9")
    code = """
        import gc, sys
        states = set()
        sys.addaudithook(lambda event, arguments: event == "os.listdir" and states.add(gc.isenabled()))
        cudasnap.find_library("nvrtc")
        result = list(states)
    """
    assert machine.run(code) == [True]


def test_without_cpythons_private_hash_the_cache_still_works(machine):
    machine.add_wheels("12.9")
    code = "import _imp; del _imp.source_hash; import cudasnap; print(cudasnap.find_library('nvrtc'))"
    miss, hit = (machine.python("-c", code, env={"CUDASNAP_DEBUG": 1}) for _ in range(2))
    assert miss.stdout == hit.stdout and hit.stdout.endswith("libnvrtc.so.12\n")
    assert hit.stderr == "cudasnap: snapshot: hit\n"


FIRST_USE = """if True:
    import sys
    import cudasnap
    searched = []
    class Spy:
        def find_spec(name, *rest):
            searched.append(name)
    sys.meta_path.insert(0, Spy)
    {first}
    for name in "find_tool cuda_home load_library compile Kernel NotFoundError".split():
        assert getattr(cudasnap, name).__module__ in sys.modules
    module = cudasnap._entry
    print(module.__name__, module.__package__, module.__file__, module.__cached__, type(module.__loader__))
    print(*(name for name in searched if name.startswith("cudasnap.")))
"""


def test_a_hits_modules_are_imported_without_a_search_and_are_the_same_as_with_one(machine):
    direct, usual = (
        machine.python("-c", FIRST_USE.format(first=first)).stdout.split("\n")
        for first in ("", "cudasnap._HIT_MODULES.clear()")
    )
    assert direct[0] == usual[0] and direct[0].startswith("cudasnap._entry cudasnap ")
    assert direct[1] == "" and "cudasnap._entry" in usual[1].split()


def test_without_importlibs_private_parts_a_hits_modules_are_searched_for(machine):
    first = "sys.modules['_frozen_importlib'] = sys"
    assert "cudasnap._entry" in machine.python("-c", FIRST_USE.format(first=first)).stdout.splitlines()[1]


def test_threads_that_make_their_first_calls_at_once_run_each_module_once(machine):
    code = """if True:
        import os, sys, threading, time
        import cudasnap
        runs, barrier = [], threading.Barrier(8)
        def pause_in_module(event, arguments):
            if event == "exec" and os.path.dirname(arguments[0].co_filename) == cudasnap.__path__[0]:
                runs.append(arguments[0].co_filename)
                time.sleep(0.01)
        sys.addaudithook(pause_in_module)
        def use(name):
            barrier.wait()
            getattr(cudasnap, name) if name else __import__("cudasnap._request")
        names = ["find_tool", "compile", "load_library", ""] * 2
        threads = [threading.Thread(target=use, args=[name]) for name in names]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(len(runs) > 10, len(runs) - len(set(runs)))
    """
    done = machine.python("-c", code)
    assert (done.stdout, done.stderr) == ("True 0\n", "")


@pytest.mark.parametrize(
    "name", ["get_snapshot", "refresh", "find_library", "find_include_dirs", "load_library"]
)
def test_the_type_hints_of_a_lookup_resolve(name):
    assert typing.get_type_hints(getattr(cudasnap, name))["cuda"] == str | None


def test_the_type_hints_of_an_error_resolve():
    assert typing.get_type_hints(cudasnap.NotFoundError.__init__)["details"] == Iterable[str]
