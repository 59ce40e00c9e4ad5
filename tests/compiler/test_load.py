"""Loading binaries: our own, and those that plain nvcc made."""

import os
import pickle
import subprocess

import pytest
from compiler.samples import run
from hypothesis import given, settings
from hypothesis import strategies as st

import cudasnap
from support import wheels

SOURCE = """
#include <cuda_fp16.h>
struct Pair { float x, y; };
struct Large { char bytes[8000]; };
extern "C" __global__ void plain(const float* x, int n) {}
namespace ns {
__global__ void typed(const __half* h, float4 v, float** table, const int (*rows)[4], char c) {}
}
__global__ void classes(Pair* all, Pair one, Large large) {}
template <class T, int N> __global__ void scale(T* x, T by) {}
template __global__ void scale<double, 3>(double*, double);
extern "C" __global__ void none() {}
"""
TYPED = "void ns::typed(const __half*, float4, float**, const int (*)[4], char)"
BUILDS = {
    "k.cubin": "-cubin",
    "k.ptx": "-ptx -lineinfo",
    "plain.fatbin": "-fatbin -gencode arch=compute_80,code=sm_80",
    "zstd.fatbin": "-fatbin -Xfatbin -compress-all",
    "lz4.fatbin": "-fatbin -Xfatbin -compress-all --compress-mode=speed",
    "grouped.fatbin": "-fatbin -Xfatbin -compress-all --concat -gencode arch=compute_80,code=sm_80",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A directory with what plain nvcc makes of SOURCE."""
    directory = tmp_path_factory.mktemp("built")
    (directory / "k.cu").write_text(SOURCE)
    nvcc = next(wheels.site(*wheels.NVCC13).glob("nvidia/*/bin/nvcc"))
    for name, options in BUILDS.items():
        subprocess.run([nvcc, "k.cu", "-arch=sm_90", *options.split(), "-o", name], cwd=directory, check=True)
    return directory


@pytest.mark.parametrize("each", ["12.9", "13"], indirect=True)
@pytest.mark.parametrize(("output", "arch"), [("binary", "sm_90a"), ("binary", "sm_100f"), ("ptx", "sm_80")])
def test_what_cudasnap_wrote_describes_itself(each, output, arch):
    source = SOURCE + "__global__ void k(Pair*, Large*, Pair*) {} __global__ void k(Pair*, Large*, Large*) {}"
    script = f"""
        result = []
        for kernels in ((), ["plain", "scale<unsigned, 1 + 1>"]):
            program = cudasnap.compile({source!r}, kernels, arch={arch!r}, output={output!r})
            loaded = cudasnap.load(program.binary)
            names = [name for name in program if name != "scale<double, 3>"]
            assert [loaded[name].signature for name in names] == [program[name].signature for name in names]
            result.append([loaded.arch, loaded.output, len(names)])
    """
    assert run(each, script) == [[arch, output, 6], [arch, output, 2]]


@pytest.mark.parametrize("name", BUILDS)
def test_a_foreign_binary_is_described_by_its_mangled_names(built, name):
    program = pickle.loads(pickle.dumps(cudasnap.load(built / name)))
    assert list(program) == ["classes", "none", "ns::typed", "plain", "scale<double, 3>"]
    assert program.for_device((9, 0)).arch == "sm_90"
    typed = program["ns::typed"].signature
    assert str(typed) == TYPED
    layouts = [("float16", 2, True), ("float32", 16, False), ("uint64", 8, False), ("int32", 4, True)]
    assert [(each.dtype, each.size, each.const) for each in typed.parameters[:4]] == layouts
    assert [each.size for each in program["classes"].signature.parameters] == [0, 8, 8000]
    assert str(program["scale", "float64", 3].signature) == "void scale<double, 3>(double*, double)"
    assert str(program["none"].signature) == "void none()"
    with pytest.raises(cudasnap.LaunchError, match=r"plain \(8, 4 bytes\)"):
        _ = program["plain"].signature
    with pytest.raises(KeyError, match="it has classes, none"):
        program["scale<int, 1>"]


def test_a_fatbin_gives_a_cubin_where_it_has_one_and_else_ptx(built):
    program = cudasnap.load(built / "plain.fatbin")
    images = [program.for_device(capability) for capability in ((8, 6), (9, 0), (12, 0))]
    assert [f"{each.arch} {each.output}" for each in images] == ["sm_80 binary", "sm_90 binary", "sm_90 ptx"]
    with pytest.raises(cudasnap.LaunchError, match="no code for sm_75"):
        program.for_device((7, 5))


@pytest.mark.parametrize(
    ("declaration", "signature"),
    [
        ("(const float*, int)", "const float*, int"),
        ("float const * __restrict__ x, unsigned n", "const float* x, unsigned int n"),
        ("void plain(half x[], std::int32_t n);", "__half* x, int n"),
        ("(long unsigned int address, float)", "unsigned long address, float"),
        ("(Map<int, 2>* const m, Mode mode)", "Map<int, 2>* m, Mode mode"),
    ],
)
def test_a_declaration_is_read_as_cxx(built, declaration, signature):
    program = cudasnap.load(built / "zstd.fatbin", signatures={"plain": declaration})
    assert str(program["plain"].signature) == f"void plain({signature})"


@pytest.mark.parametrize(
    ("signatures", "words"),
    [
        ({"plain": "(float*, double)"}, "does not fit plain, whose parameters take 8, 4 bytes"),
        ({"plain": "(float*)"}, "does not fit"),
        ({"plain": "(float&, int)"}, "cannot read the parameter 'float&'"),
        ({"plane": "()"}, "no such kernel"),
        ({"scale<double, 3>": "(float*, double)"}, r"the binary has void scale<double, 3>\(double\*"),
    ],
)
def test_a_declaration_that_does_not_fit_is_refused(built, signatures, words):
    with pytest.raises(ValueError, match=words):
        cudasnap.load(built / "k.cubin", signatures=signatures)


def test_ptx_as_editors_save_it_is_loaded(built):
    text = (built / "k.ptx").read_text()
    program = cudasnap.load(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert (str(program["ns::typed"].signature), program.binary[:2]) == (TYPED, b"//")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        cudasnap.load(text.encode("utf-16"))
    with pytest.raises(ValueError, match=r"text\.encode"):
        cudasnap.load(text)


def test_a_file_of_another_kind_is_named(built):
    files = {
        built / "k.cu": "not a cubin",
        "/bin/sh": "another processor",
        os.devnull: "empty",
        built: "cannot read",
    }
    for path, words in files.items():
        with pytest.raises(ValueError, match=words):
            cudasnap.load(path)


@settings(max_examples=60)
@given(name=st.sampled_from([name for name in BUILDS if name != "k.ptx"]), share=st.floats(0.002, 0.9999))
def test_a_binary_that_is_cut_short_is_refused(built, name, share):
    data = (built / name).read_bytes()
    with pytest.raises(ValueError, match="cut short"):
        cudasnap.load(data[: max(int(len(data) * share), 4)])


def test_ptx_that_ends_inside_a_kernel_is_refused(built):
    data = (built / "k.ptx").read_bytes()
    start = data.index(b".entry plain")
    for end in range(start + len(".entry"), data.index(b"}", start)):
        with pytest.raises(ValueError, match="cut short"):
            cudasnap.load(data[:end])


@settings(max_examples=150)
@given(name=st.sampled_from(list(BUILDS)), share=st.floats(0, 0.999), junk=st.binary(min_size=1, max_size=8))
def test_damage_never_gives_another_kind_of_error(built, name, share, junk):
    data = bytearray((built / name).read_bytes())
    at = int(len(data) * share)
    data[at : at + len(junk)] = junk
    try:
        assert cudasnap.load(data).arch.startswith("sm_")
    except ValueError as error:
        assert error.hint
