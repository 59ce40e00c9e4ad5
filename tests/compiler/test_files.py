"""A file as the source, and text that is given a file's name."""

import os
import re
import shutil
from pathlib import Path

import pytest
from compiler.samples import STORE_VALUE, failure, run, stored_value, write

releases = pytest.mark.parametrize("each", ["12.9", "13"], indirect=True)


def value_of(machine, file, **options):
    """The VALUE that a file's kernel stores, and whether it was cached."""
    script = f"""
        program = cudasnap.compile(pathlib.Path({str(file)!r}), arch=90, output="ptx", **{options!r})
        result = program.binary.decode(), program.from_cache
    """
    ptx, from_cache = run(machine, script)
    return stored_value(ptx.encode()), from_cache


@releases
def test_only_a_quoted_include_is_looked_for_beside_the_file(each):
    files = {
        "src/quoted.cu": f'#include "config.h"\n{STORE_VALUE}',
        "src/angled.cu": f"#include <config.h>\n{STORE_VALUE}",
        "src/macro.cu": f'#define NAME "config.h"\n#include NAME\n{STORE_VALUE}',
        "src/config.h": "#define VALUE 101",
        "include/config.h": "#define VALUE 202",
    }
    write(each.cwd, files)
    values = [value_of(each, name, include_dirs="include")[0] for name in list(files)[:3]]
    assert values == [101, 202, 101]
    done = each.command("compile", "src/angled.cu", "-I", "include", "--arch", "90", "-o", "k.ptx")
    assert (done.returncode, stored_value((each.cwd / "k.ptx").read_bytes())) == (0, 202)


def test_a_header_that_appears_or_changes_beside_the_file_is_noticed(cu13):
    write(
        cu13.cwd, {"src/k.cu": f'#include "config.h"\n{STORE_VALUE}', "include/config.h": "#define VALUE 101"}
    )
    assert [value_of(cu13, "src/k.cu", include_dirs="include") for _ in "12"] == [(101, False), (101, True)]
    for number in (202, 303):
        write(cu13.cwd, {"src/config.h": f"#define VALUE {number}"})
        assert value_of(cu13, "src/k.cu", include_dirs="include") == (number, False)


def test_one_text_in_two_directories_gets_the_headers_of_each(cu13):
    for name, number in (("a", 101), ("b", 202)):
        write(cu13.cwd / name, {"k.cu": f'#include "v.h"\n{STORE_VALUE}', "v.h": f"#define VALUE {number}"})
    values = [value_of(cu13, f"{name}/k.cu") for name in "abab"]
    assert values == [(101, False), (202, False), (101, True), (202, True)]


@releases
@pytest.mark.parametrize(
    ("code", "survives"),
    [
        ("__global__ void k(int* x) { *x = 1; }", True),
        ("__global__ void first() {} namespace { __global__ void k(int* x) {} }", False),
        ("__global__ void k(int* x) { *x = sizeof(__FILE__); }", False),
        ("__global__ void k(int* x) { assert(*x); }", False),
        ("__global__ void k(int* x) { int unused; }", False),
    ],
)
def test_a_moved_file_hits_unless_its_name_is_in_the_result(each, code, survives):
    names = ["first/k.cu", "second/longer/k.cu", "first/other.cu"]
    write(each.cwd, dict.fromkeys(names, code))
    script = f"""
        programs = [cudasnap.compile(pathlib.Path(name), arch=90) for name in {names}]
        result = [(each.binary.hex(), each.log) for each in programs], [each.from_cache for each in programs]
    """
    results, hits = run(each, script)
    assert hits == [False, survives, survives]
    assert run(each, script, env={"CUDASNAP_CACHE_DIR": os.devnull}) == [results, [False] * 3]


def test_text_with_a_name_is_treated_as_that_file(cu13):
    write(cu13.cwd, {"src/v.h": "#define VALUE 101"})
    script = """
        program = cudasnap.compile("__global__ void k() { int unused; }", name="src/k.cu", arch=90)
        result = value('#include "v.h"', name="src/k.cu"), program.log
    """
    value, log = run(cu13, script)
    assert value == [101, False]
    assert log.startswith("src/k.cu(1): warning")
    assert "\nsrc/k.cu(2): error" in failure(cu13, "'\\nint x = ;', name='src/k.cu', arch=90")


@releases
def test_line_info_names_files_that_hold_the_code(each):
    source = '#include "lib/a.h"\n__global__ void k(int* x) { *x = twice(*x); }\n'
    header = "__device__ int twice(int x) { return 2 * x; }\n"
    write(each.cwd, {"k.cu": source.encode(), "lib/a.h": header.encode()})
    script = f"""
        options = dict(arch=90, output="ptx", options=["-lineinfo"])
        from_text = cudasnap.compile({source!r}, headers={{"lib/a.h": {header!r}}}, **options)
        from_file = cudasnap.compile(pathlib.Path("k.cu"), **options)
        result = from_text.binary.decode(), from_file.binary.decode(), from_text.from_cache
    """

    def named_files():
        *both, from_cache = run(each, script)
        return *(re.findall(r'\.file\s+\d+ "(.*?)"', ptx) for ptx in both), from_cache

    for was_cached in (False, True, False):
        from_text, from_file, from_cache = named_files()
        assert from_cache == was_cached
        assert from_file == [str(each.cwd / "k.cu"), str(each.cwd / "lib/a.h")]
        assert [Path(path).read_text() for path in from_text] == [source, header]
        if was_cached:
            shutil.rmtree(Path(from_text[0]).parent)


def test_a_second_gpu_gets_the_headers_that_were_beside_the_file(cu13):
    write(cu13.cwd, {"app/src/k.cu": f'#include "../v.h"\n{STORE_VALUE}', "app/v.h": "#define VALUE 101"})
    script = """
        import shutil
        from cudasnap._runtime import default_arch
        default_arch.current_capability = lambda: (8, 0)
        program = cudasnap.compile(pathlib.Path("app/src/k.cu"), output="ptx")
        shutil.rmtree("app")
        result = program.for_device((9, 0)).binary.decode()
    """
    assert stored_value(run(cu13, script).encode()) == 101


def test_a_file_that_is_missing_or_given_as_a_str_is_explained(cu13):
    assert "cannot read gone.cu: No such file" in failure(cu13, "pathlib.Path('gone.cu'), arch=90")
    assert "pathlib.Path('k.cu')" in failure(cu13, "'k.cu', arch=90")
