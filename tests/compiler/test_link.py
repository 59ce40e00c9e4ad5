"""Linking programs and files, through the cache."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from compiler.samples import nvrtc_in, run, stored_value, write
from hypothesis import given, settings
from hypothesis import strategies as st

import cudasnap
from support import wheels

releases = pytest.mark.parametrize("each", ["12.9", "13"], indirect=True)
FORMS = {
    "cubin": {"options": ["-rdc=true"]},
    "ltoir": {"output": "ltoir"},
    "ptx": {"options": ["-rdc=true"], "output": "ptx"},
}
forms = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
CALLER = """
struct Pair { float x, y; };
namespace math { extern __device__ int twice(int); }
extern "C" __global__ void k(int* x, Pair p) { *x = math::twice(*x); }
template <class T> __global__ void fill(T* x) { *x = math::twice(1); }
"""
CALLEE = "namespace math { __device__ int twice(int x) { return 2 * x; } }"
SIGNATURES = {"fill<unsigned>": "void fill<unsigned>(unsigned int* x)", "k": "void k(int* x, Pair p)"}


def with_parts(form, code):
    """A script in which `caller` and `callee` are relocatable programs."""
    return f"""
        caller = cudasnap.compile({CALLER!r}, {list(SIGNATURES)}, arch=90, **{form})
        callee = cudasnap.compile({CALLEE!r}, arch=90, **{form})
        {code}
    """


@releases
@forms
def test_programs_and_their_files_link_with_their_signatures_and_are_cached(each, form):
    code = """
        import pickle
        pathlib.Path("caller").write_bytes(caller.binary)
        both = cudasnap.link([caller, callee]), cudasnap.link(["caller", callee.binary], arch=90)
        both = [pickle.loads(pickle.dumps(program)) for program in both]
        assert all(program["k"].signature.parameters[1].fields == ("float32",) * 2 for program in both)
        result = [
            [{name: str(x[name].signature) for name in x}, x.arch, x.binary[16], x.log, x.from_cache]
            for x in both
        ]
    """
    for was_cached in (False, True):
        executable = 2  # the ELF file's type
        assert run(each, with_parts(form, code)) == [[SIGNATURES, "sm_90", executable, "", was_cached]] * 2


@releases
def test_lto_inlines_across_inputs(each):
    code = "result = cudasnap.link([caller, callee], output='ptx').binary.decode()"
    ptx = run(each, with_parts(FORMS["ltoir"], code))
    assert ".entry k(" in ptx and "twice" not in ptx


@releases
@forms
def test_a_symbol_that_is_missing_or_repeated_is_named_as_cxx(each, form):
    code = f"""
        again = cudasnap.compile({CALLEE!r} + "// again", arch=90, **{form})
        source = "extern __device__ int n; __global__ void k() {{ n++; }}"
        reader = cudasnap.compile(source, arch=90, **{form})
        result = [failure(cudasnap.link, parts) for parts in ([caller], [caller, callee, again], [reader])]
    """
    missing, repeated, variable = run(each, with_parts(form, code))
    assert missing.startswith("CompileError: no input defines math::twice(int)\n")
    assert repeated.startswith("CompileError: more than one input defines math::twice(int)\n")
    assert variable.startswith("CompileError: no input defines n\n")
    assert "_ZN" not in missing + repeated


@releases
def test_cudadevrt_is_added_only_where_it_is_needed(each):
    script = """
        source = "__global__ void child() {} __global__ void parent() { %s; }"
        parts = [cudasnap.compile(source % x, arch=90, options=["-dc"]) for x in ("", "child<<<1, 1>>>()")]
        programs = [cudasnap.link(part.binary) for part in parts]
        result = [[list(each), b"__cudaCDP2" in each.binary] for each in programs]
    """
    assert run(each, script) == [[["child", "parent"], False], [["child", "parent"], True]]


def test_the_linker_is_that_of_the_release_which_compiled_the_inputs(cu13):
    cu13.use(*wheels.CU129)
    code = "result = b'release 12.9' in cudasnap.link([caller, callee], output='ptx').binary"
    assert run(cu13, with_parts({"output": "ltoir", "cuda": "12"}, code))


def test_a_static_library_that_nvcc_built_is_linked(nvcc):
    write(nvcc.cwd, {"callee.cu": CALLEE})
    for options in ([], ["-dlto"]):
        command = ["run", "--", "nvcc", "-dc", "-arch=sm_90", *options, "callee.cu"]
        assert nvcc.command(*command).returncode == 0
        subprocess.run(["ar", "rcs", "libmath.a", "callee.o"], cwd=nvcc.cwd, check=True)
        code = "result = [list(cudasnap.link([caller, name])) for name in ('libmath.a', 'callee.o')]"
        assert run(nvcc, with_parts(FORMS["ltoir" if options else "cubin"], code)) == [list(SIGNATURES)] * 2


def test_an_object_or_a_library_that_is_of_no_use_is_explained(nvcc):
    write(nvcc.cwd, {"k.cu": "__global__ void own() {}"})
    for options in ("-c -arch=sm_90", "-fatbin -arch=sm_90", "-dc -arch=sm_100 -o later.o"):
        assert nvcc.command("run", "--", "nvcc", "k.cu", *options.split()).returncode == 0
    subprocess.run(["ar", "rcs", "lib.a", "later.o"], cwd=nvcc.cwd, check=True)
    code = """
        inputs = ["k.o", "k.fatbin", "later.o", open("lib.a", "rb").read()[:-100], callee.binary[:30]]
        result = [failure(cudasnap.link, [caller, callee, each]) for each in inputs]
    """
    finished, fatbin, later, *cut = run(nvcc, with_parts(FORMS["ltoir"], code))
    assert all("has only finished device code" in each for each in (finished, fatbin))
    assert "later.o" in later and later.endswith("has relocatable code for sm_90")
    assert all("is cut short" in each for each in cut)


def test_an_input_that_cannot_be_linked_is_explained(cu13):
    write(cu13.cwd, {"k.cu": CALLEE})
    code = f"""
        finished = cudasnap.compile({CALLEE!r}, arch=90)
        inputs = [finished, "k.cu", "gone.a", callee.binary[:900], 5]
        result = [failure(cudasnap.link, [caller, each]) for each in inputs]
        for options in ({{"arch": 80}}, {{"output": "ptx"}}):
            result.append(failure(cudasnap.link, [caller, callee], **options))
    """
    words = [
        'inputs[1] is a finished cubin, which cannot be linked\nhint: compile it with output="ltoir"',
        *("k.cu is not LTO IR", "cannot read gone.a", "inputs[1] is cut short", "TypeError: inputs[1]"),
        *("inputs[0] is for sm_90, and cannot be linked for sm_80", "only if every input is LTO IR"),
    ]
    for message, expected in zip(run(cu13, with_parts(FORMS["cubin"], code)), words, strict=True):
        assert expected in message


def test_without_nvjitlink_the_error_says_how_to_install_it(machine):
    machine.use("cuda-toolkit[nvrtc,cudart]==13.0.2")
    message = run(machine, with_parts(FORMS["ltoir"], "result = failure(cudasnap.link, [caller, callee])"))
    assert message.startswith("NotFoundError") and "nvjitlink" in message.rpartition("hint:")[2]


def test_a_link_runs_in_a_worker_and_as_a_coroutine(cu13):
    code = """
        import asyncio
        program = asyncio.run(cudasnap.aio.link([caller, callee]))
        result = list(program), "nvJitLink" in open("/proc/self/maps").read()
    """
    assert run(cu13, with_parts(FORMS["ltoir"], code)) == [list(SIGNATURES), False]


def test_a_frozen_application_links_in_its_own_process(cu13):
    code = """
        sys.frozen = True
        program = cudasnap.link([caller, callee])
        result = list(program), program.cache_status
    """
    names, status = run(cu13, with_parts(FORMS["ltoir"], code))
    assert names == list(SIGNATURES) and "not stored: with no worker" in status


def test_a_frozen_application_refuses_a_symbol_that_two_cubins_define(cu13):
    code = """
        sys.frozen = True
        shared = "template <class T> __device__ __noinline__ T same(T x) { return x; }"
        one, two, other = (
            cudasnap.compile(shared + source, arch="sm_90", options=["-rdc=true"])
            for source in (
                "__device__ int f() { return 1; } __global__ void k(int* x) { *x = same(f()); }",
                "__device__ int f() { return same(2); }",
                "__global__ void j(int* x) { *x = same(*x); }",
            )
        )
        try:
            result = list(cudasnap.link([one, other])), cudasnap.link([one, two]).arch
        except cudasnap.CompileError as error:
            result = error.message
    """
    assert run(cu13, code) == "more than one input defines f()"


def test_a_cached_link_imports_nothing_heavy(cu13):
    code = """
        before = set(sys.modules)
        program = cudasnap.link([caller, callee])
        result = program.from_cache, sorted(set(sys.modules) - before)
    """
    run(cu13, script := with_parts(FORMS["ltoir"], code))
    from_cache, imported = run(cu13, script)
    ours = ("_binary", "_binary.formats", "_identity", "_link", "_link_request", "_origin", "_recompile")
    assert from_cache and set(imported) - {"struct", "_struct"} == {f"cudasnap.{name}" for name in ours}


NUMBERS = (101, 202, 303)
edits = st.tuples(st.sampled_from(["write", "replace", "link"]), st.sampled_from(NUMBERS))


@settings(max_examples=10)
@given(edits=st.lists(edits, min_size=3, max_size=6))
def test_after_any_edits_to_an_input_file_the_link_has_its_present_code(edits):
    options = {"arch": 90, "output": "ltoir", "rtc_path": nvrtc_in(wheels.site(*wheels.CU13))}
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        root, seen = Path(name), set()
        patch.setenv("CUDASNAP_CACHE_DIR", str(root / "cache"))
        caller = cudasnap.compile(
            "extern __device__ int f(); __global__ void k(int* x) { *x = f(); }", **options
        )
        path = root / "f.ltoir"
        for how, number in edits:
            (other := root / f"{number}.ltoir").write_bytes(
                cudasnap.compile(f"__device__ int f() {{ return {number}; }}", **options).binary
            )
            if how != "write" or path.is_symlink():
                path.unlink(missing_ok=True)
            if how == "link":
                path.symlink_to(other)
            else:
                path.write_bytes(other.read_bytes())
            os.utime(path, (1e9, 1e9))
            program = cudasnap.link([caller, path], output="ptx")
            assert (stored_value(program.binary), program.from_cache) == (number, number in seen)
            seen.add(number)
