import os
import shutil

import pytest
from compiler.samples import NVRTC_ALONE, PRELUDE, entries, link_wheels, run, value, write

from support import wheels
from support.machine import UNBUILT_MODULES

MODULES_OF_A_HIT = {
    *UNBUILT_MODULES,
    "cudasnap",
    *(f"cudasnap.{name}" for name in ("_entry", "_host", "_lookup", "_compile", "_job", "_request")),
    *("cudasnap._program", "cudasnap._kernel", "cudasnap._compiler_facts"),
}
NESTED = {"a.h": '#include "sub/b.h"', "sub/b.h": '#include "c.h"', "sub/c.h": "#define VALUE 101"}
FP16 = "#include <cuda_fp16.h>\n#define VALUE 101"


def reset_times(directory):
    for path in directory.rglob("*"):
        os.utime(path, (1e9, 1e9), follow_symlinks=False)


def modules_of_a_hit(machine, include_dir):
    script = f"""
import sys
before = set(sys.modules)
import cudasnap
source = '#include <cuda_fp16.h>\\n#include "a.h"\\n__global__ void k() {{}}'
program = cudasnap.compile(source, "k", arch="sm_90", include_dirs=[{include_dir!r}])
program["k"]
print(program.from_cache, "libnvrtc" in open("/proc/self/maps").read(), *set(sys.modules) - before)
"""
    from_cache, loaded, *modules = machine.python("-c", script).stdout.split()
    return set(modules) if (from_cache, loaded) == ("True", "False") else None


def test_a_hit_imports_exactly_its_own_modules(cu13, tmp_path):
    mine = write(tmp_path / "mine", NESTED)
    assert modules_of_a_hit(cu13, mine) is None
    assert modules_of_a_hit(cu13, mine) == MODULES_OF_A_HIT
    reset_times(tmp_path / "mine")
    assert modules_of_a_hit(cu13, mine) > MODULES_OF_A_HIT  # it compares the headers by content
    assert modules_of_a_hit(cu13, mine) == MODULES_OF_A_HIT


def test_a_deep_edit_that_keeps_size_and_mtime_is_noticed(each, tmp_path):
    mine = write(tmp_path / "mine", NESTED)
    assert [value(each, '#include "a.h"', include_dirs=mine) for _ in "12"] == [(101, False), (101, True)]
    status = os.stat(f"{mine}/sub/c.h")
    write(tmp_path / "mine", {"sub/c.h": "#define VALUE 202"})
    os.utime(f"{mine}/sub/c.h", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert value(each, '#include "a.h"', include_dirs=mine) == (202, False)


def test_unread_headers_mtimes_and_a_move_leave_a_hit(machine, tmp_path):
    machine.install(*wheels.CU130)
    files = {**NESTED, "unread.h": "", "top.h": '#include "a.h"\n#if 0\n#include "unread.h"\n#endif'}
    start, mine = '#include <cuda/std/type_traits>\n#include "top.h"', write(machine.site / "mine", files)
    assert value(machine, start, include_dirs=mine) == (101, False)
    write(machine.site / "mine", {"unread.h": "#error edited", "cuda/new.h": ""})
    assert value(machine, start, include_dirs=mine) == (101, True)
    reset_times(machine.site)
    assert value(machine, start, include_dirs=mine) == (101, True)
    machine.sites = [machine.site.rename(tmp_path / "moved")]
    assert value(machine, start, include_dirs=str(tmp_path / "moved/mine")) == (101, True)


@pytest.mark.parametrize(
    ("start", "before", "added"),
    [
        ("#include <v.h>", {}, "first/v.h"),
        ('#include "sub/a.h"', {"second/sub/a.h": '#include "v.h"'}, "second/sub/v.h"),
        ("#include <x/y/v.h>", {"second/x/y/v.h": "#define VALUE 101"}, "first/x/y/v.h"),
        ("#define NAME <v.h>\n#include NAME", {}, "first/v.h"),
        ('#include "v.h"\n#include "s/a.h"', {"second/s/a.h": '#define N "v.h"\n#include N'}, "second/s/v.h"),
        *(
            ('#include "v.h"\n#include "s/a.h"', {"second/s/a.h": again}, "second/s/v.h")
            for again in ('%:include "v.h"', '#include /* #1 */ "v.h"', '#define N "v.h"\n\f#include N')
        ),
        ("/* */ # /* */ include \\\n <v.h>", {}, "first/v.h"),
    ],
)
def test_a_new_header_that_shadows_one_is_noticed(cu13, tmp_path, start, before, added):
    write(tmp_path, {"second/v.h": "#define VALUE 101", **before})
    script = f"""
        dirs = {[str(tmp_path / "first"), str(tmp_path / "second")]}
        result = [value({start!r}, include_dirs=dirs) for _ in "12"]
        added = pathlib.Path({str(tmp_path / added)!r})
        added.parent.mkdir(parents=True, exist_ok=True)
        added.write_text("#undef VALUE\\n#define VALUE 202")
        result.append(value({start!r}, include_dirs=dirs))
    """
    assert run(cu13, script) == [[101, False], [101, True], [202, False]]


@pytest.mark.parametrize(
    ("start", "is_cached"),
    [
        ("#if __has_include(<new.h>)", True),
        ('#if defined(__has_include) && \\\n __has_include ( /* */ "new.h" )', True),
        ("#define HAS(x) __has_include(x)\n#define HAS_TOO(y) HAS(y)\n#if HAS_TOO(<new.h>)", True),
        ('static_assert(true, R"x(\n/*)x");\n#if __has_include(<new.h>)', True),
        ("#define NAME <new.h>\n#if __has_include(NAME)", False),
    ],
)
def test_a_header_that_satisfies_has_include_is_noticed(cu13, tmp_path, start, is_cached):
    script = f"""
        start = {start!r} + "\\n#define VALUE 202\\n#else\\n#define VALUE 101\\n#endif"
        mine = pathlib.Path({write(tmp_path / "mine", {})!r})
        result = [value(start, include_dirs=mine) for _ in "12"]
        (mine / "new.h").touch()
        result.append(value(start, include_dirs=mine))
        (mine / "new.h").unlink()
        result.append(value(start, include_dirs=mine))
    """
    assert run(cu13, script) == [[101, False], [101, is_cached], [202, False], [101, False]]


@pytest.mark.parametrize(
    ("start", "options", "is_cached"),
    [
        ("#if __has_include(<new.h>)", [" -I."], True),
        ("#if __has_include(<new.h>)", ["-I . "], True),
        ("#if __has_include(<new.h>)", ["-I.", "-Xcudafe", "--diag_suppress=177"], True),
        ("#if __has_include(<new.h>)", ["-Xcudafe=-I."], False),
        ("#if __has_include(<new.h>)", ["-Xcudafe", "--sys_include=."], False),
        ("#define HAS(x) __has_include(<x.h>)\n#if HAS(new)", ["-I."], False),
    ],
)
def test_a_new_header_is_noticed_however_it_is_reached(cu13, start, options, is_cached):
    script = f"""
        start = {start!r} + "\\n#define VALUE 202\\n#else\\n#define VALUE 101\\n#endif"
        result = [value(start, options={options}) for _ in "12"]
        pathlib.Path("new.h").touch()
        result.append(value(start, options={options}))
    """
    assert run(cu13, script) == [[101, False], [101, is_cached], [202, False]]


@pytest.mark.parametrize("auto_pch", [False, True])
@pytest.mark.parametrize("options", [["--pre-include=v.h"], ["-I.", "-include", "a.h"]])
def test_relative_paths_follow_the_working_directory(cu13, options, auto_pch):
    for number in (101, 202):
        write(cu13.cwd / str(number), {"a.h": "#include <v.h>", "v.h": f"#define VALUE {number}"})
    script = f"""
        result, top = [], os.getcwd()
        for name in ("101", "202", "101"):
            os.chdir(os.path.join(top, name))
            result.append(value("#define A", options={options}, auto_pch={auto_pch})[0])
    """
    assert run(cu13, script) == [101, 202, 101]


def test_another_arch_option_output_or_header_text_is_another_entry(cu13):
    script = """
        changes = [{}, {"arch": 80}, {"options": ["-DA"]}, {"output": "ptx"}, {"headers": {"a": ""}}]
        compile = lambda change: cudasnap.compile(SAXPY, "saxpy", **{"arch": 90, **change}).from_cache
        result = [[compile(change) for change in changes] for _ in "12"]
    """
    assert run(cu13, script) == [[False] * 5, [True] * 5]


BUILD = "#define VALUE __CUDACC_VER_BUILD__ * 100"


def upgrade(machine):
    """Install NVRTC 13.0.48, and return code that upgrades it to 13.0.88."""
    machine.install("nvidia-cuda-nvrtc==13.0.48")
    link_wheels(wheels.CU130, machine.base / "newer")
    return f"os.rename({str(machine.site)!r}, 'older'); os.rename('../newer', {str(machine.site)!r})"


def test_a_patch_release_recompiles_even_in_a_process_that_loaded_the_old_one(machine):
    script = f"""
        result = [value({BUILD!r}), value({BUILD!r})]
        {upgrade(machine)}
        cudasnap.refresh()
        result.append(value({BUILD!r}))
    """
    assert run(machine, script) == [[4800, False], [4800, True], [8800, False]]
    assert value(machine, BUILD) == (8800, True)


def test_a_compiler_replaced_after_the_lookup_is_followed(machine):
    script = f"cudasnap.find_library('nvrtc'); {upgrade(machine)}; result = value({BUILD!r})"
    assert run(machine, script) == [8800, False]
    assert run(machine, f"result = value({BUILD!r})") == [8800, True]


def test_a_compiler_replaced_just_before_it_is_loaded_is_not_stored_as_the_old_one(machine):
    script = f"""
        from cudasnap._compiler.workers import pool
        start = pool.start_worker_early
        def late(request):
            {upgrade(machine)}
            start(request)
        pool.start_worker_early = late
        result = value({BUILD!r})
    """
    assert run(machine, script) == [8800, False]
    assert entries(machine) == []


def test_eight_processes_compile_once(cu13):
    script = f"import cudasnap\n{PRELUDE}\nprint(*value({FP16!r}))"
    processes = [cu13.popen("-c", script) for _ in range(8)]
    assert sorted(process.communicate()[0] for process in processes) == ["101 False\n", *["101 True\n"] * 7]
    assert [path.suffix for path in entries(cu13)[0].parent.iterdir()] == [".entry"]


def test_two_sets_of_directories_do_not_evict_each_other(cu13, tmp_path):
    dirs = [write(tmp_path / str(number), {"v.h": f"#define VALUE {number}"}) for number in (101, 202)]
    script = f"result = [value('#include <v.h>', include_dirs=mine) for mine in {dirs * 2}]"
    assert run(cu13, script) == [[101, False], [202, False], [101, True], [202, True]]


def test_line_information_names_the_headers_where_they_are_now(cu13, tmp_path):
    files = {"k.h": "__global__ void k(int* x) { *x = 1; }"}
    script = f"""
        options = dict(arch=90, options=["-lineinfo"])
        compile = lambda mine: cudasnap.compile("#include <k.h>", include_dirs=mine, **options)
        dirs = {[write(tmp_path / name, files) for name in ("here", "there")]}
        result = [mine.encode() in compile(mine).binary for mine in dirs]
    """
    assert run(cu13, script) == [True, True]


def test_a_source_that_reads_the_clock_is_not_stored(cu13):
    assert value(cu13, "#define VALUE (sizeof __TIME__) * 100") == (900, False)
    assert entries(cu13) == []


def test_without_the_trace_every_header_that_could_be_read_counts(cu13, tmp_path):
    mine = write(tmp_path / "mine", {**NESTED, "maybe.h": ""})
    script = f"""
        from cudasnap._compiler.backends.nvrtc import Nvrtc
        Nvrtc.trace_options = [b"-Xcudafe=--trace_includes_gone"]  # as a later NVRTC might take ours
        start = '#include "a.h"\\n#if 0\\n#include "maybe.h"\\n#endif'
        compile = lambda start=start: value(start, include_dirs={mine!r})
        result = [compile(), compile()]
        for name in ("maybe.h", "sub/c.h"):
            pathlib.Path({mine!r}, name).write_text("#define VALUE 202")
            result.append(compile())
        result += [compile('#define NAME "a.h"\\n#include NAME') for _ in "12"]
    """
    assert run(cu13, script) == [[101, False], [101, True], [101, False], *[[202, False]] * 3]


@pytest.mark.parametrize("start", ['#include "a.h"', '#define NAME "a.h"\n#include NAME'])
def test_a_header_edited_during_the_compile_leaves_no_stale_entry(cu13, tmp_path, start):
    mine = write(tmp_path / "mine", NESTED)
    script = f"""
        from cudasnap._compiler.workers.worker import Worker
        compile = Worker.run
        def compile_then_edit(*arguments):
            Worker.run = compile
            done = compile(*arguments)
            pathlib.Path({mine!r}, "sub/c.h").write_text("#define VALUE 202")
            return done
        Worker.run = compile_then_edit
        result = [value({start!r}, include_dirs={mine!r}) for _ in "12"]
    """
    assert run(cu13, script) == [[202, False], [202, True]]


def test_odd_characters_in_an_include_directory(cu13, tmp_path):
    directory = tmp_path / os.fsdecode(b'a "b" $c,\n\xc3\xa9\xe9')
    mine = write(directory, NESTED)
    assert [value(cu13, '#include "a.h"', include_dirs=mine) for _ in "12"] == [(101, False), (101, True)]
    write(directory, {"sub/c.h": "#define VALUE 202"})
    assert value(cu13, '#include "a.h"', include_dirs=mine) == (202, False)


def test_bundled_headers_that_were_pruned_or_damaged_are_unpacked_again(machine):
    machine.use(*NVRTC_ALONE)
    assert value(machine, FP16) == (101, False)
    [bundle] = machine.cache.glob("v*/headers/*")
    shutil.rmtree(bundle)
    assert value(machine, FP16)[0] == 101
    (bundle / "cuda_fp16.h").write_bytes(b"#error torn")
    assert value(machine, FP16)[0] == 101
    assert b"#error" not in (bundle / "cuda_fp16.h").read_bytes()[:10]


def test_bundled_headers_work_with_no_cache_and_leave_nothing(machine, tmp_path):
    machine.use(*NVRTC_ALONE)
    machine.env |= {"CUDASNAP_CACHE_DIR": f"{os.devnull}/cache", "TMPDIR": write(tmp_path / "temporary", {})}
    assert value(machine, FP16) == (101, False)
    assert os.listdir(tmp_path / "temporary") == []


def test_a_copied_cache_with_bundled_headers_hits(machine, tmp_path):
    machine.use(*NVRTC_ALONE)
    assert value(machine, FP16) == (101, False)
    machine.env["CUDASNAP_CACHE_DIR"] = shutil.copytree(machine.cache, tmp_path / "layer")
    shutil.rmtree(machine.cache)
    reset_times(tmp_path / "layer")
    assert value(machine, FP16) == (101, True)


def test_threads_that_compile_at_once_each_record_their_own_headers(cu13, tmp_path):
    numbers = range(101, 109)
    mine = write(tmp_path / "mine", {f"{number}.h": f"#define VALUE {number}" for number in numbers})
    script = f"""
        from concurrent.futures import ThreadPoolExecutor
        compile = lambda number: value(f"#include <{{number}}.h>", include_dirs={mine!r})
        result = [list(ThreadPoolExecutor(8).map(compile, {numbers}))]
        for number in {numbers[::2]}:
            pathlib.Path({mine!r}, f"{{number}}.h").write_text("#define VALUE 999")
        result.append(list(map(compile, {numbers})))
    """
    cold, edited = run(cu13, script)
    assert cold == [[number, False] for number in numbers]
    assert edited == [[999, False] if number % 2 else [number, True] for number in numbers]


def test_a_pre_included_header_is_watched(cu13):
    options = ["--pre-include=v.h"]
    write(cu13.cwd, {"v.h": "#define VALUE 101"})
    assert [value(cu13, "", options=options) for _ in "12"] == [(101, False), (101, True)]
    write(cu13.cwd, {"v.h": "#define VALUE 202"})
    assert value(cu13, "", options=options) == (202, False)


def test_a_file_whose_path_is_the_name_of_a_header_in_memory_is_watched(cu13, tmp_path):
    mine = write(tmp_path / "mine", {"v.h": "#define VALUE 101"})
    options = {"include_dirs": mine, "headers": {f"{mine}/v.h": ""}}
    assert [value(cu13, "#include <v.h>", **options) for _ in "12"] == [(101, False), (101, True)]
    write(tmp_path / "mine", {"v.h": "#define VALUE 202"})
    assert value(cu13, "#include <v.h>", **options) == (202, False)


def test_a_link_that_becomes_a_copy_is_a_second_file_to_pragma_once(cu13, tmp_path):
    mine = write(tmp_path / "mine", {"a.h": "#pragma once\n+ 100"})
    os.symlink("a.h", f"{mine}/b.h")
    start = "constexpr int VALUE =\n#include <a.h>\n#include <b.h>\n;"
    value(cu13, start, include_dirs=mine)
    os.replace(shutil.copy(f"{mine}/a.h", tmp_path), f"{mine}/b.h")
    assert value(cu13, start, include_dirs=mine)[0] == value(cu13, start + " ", include_dirs=mine)[0]
