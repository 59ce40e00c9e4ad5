import json
import os
import pty
import subprocess

import pytest
from compiler.samples import SAXPY, STORE_VALUE, run, stored_value, write

CLEAN = f'// cafe\n#include "v.h"\n#define VALUE \\\n BASE + 1\n{STORE_VALUE}'


def test_it_fills_the_cache_that_compile_reads(cu13):
    write(cu13.cwd, {"src/a.cu": SAXPY, "src/b.cu": f"#include <cuda_fp16.h>{SAXPY}"})
    done = cu13.command(
        "compile", "src/a.cu", "src/b.cu", "--kernel", "saxpy", "--arch", "sm_80,9.0", "--json"
    )
    assert [(row["file"], row["arch"], row["from_cache"]) for row in json.loads(done.stdout)] == [
        (file, arch, False) for file in ("src/a.cu", "src/b.cu") for arch in ("sm_80", "sm_90")
    ]
    script = """
        sources = [open(f"src/{name}.cu").read() for name in "ab"]
        result = [cudasnap.compile(text, "saxpy", arch=a).from_cache for text in sources for a in (80, 90)]
    """
    assert run(cu13, script) == [True] * 4


def test_files_as_editors_save_them_compile_as_clean_ones_do(cu13):
    files = {
        "src/v.h": "#define BASE 100",
        "src/clean.cu": CLEAN.encode(),
        "src/crlf.cu": CLEAN.replace("\n", "\r\n").encode(),
        "src/bom.cu": CLEAN.encode("utf-8-sig"),
        "src/latin.cu": CLEAN.replace("cafe", "café").encode("latin-1"),
    }
    write(cu13.cwd, files)
    done = cu13.command("compile", *list(files)[1:], "-k", "k", "--arch", "90", "--emit", "ptx", "-o", "out")
    assert (done.returncode, done.stdout) == (0, "")
    outputs = [
        (cu13.cwd / f"out/{name}.sm_90.ptx").read_bytes() for name in ("clean", "crlf", "bom", "latin")
    ]
    assert [stored_value(ptx) for ptx in outputs] == [101] * 4


def test_the_suffix_of_one_output_chooses_its_kind(cu13):
    write(cu13.cwd, {"k.cu": STORE_VALUE})
    for name in ("k.ptx", "k.cubin"):
        assert cu13.command("compile", "k.cu", "-DVALUE=101", "--arch", "90", "-o", name).returncode == 0
    assert stored_value((cu13.cwd / "k.ptx").read_bytes()) == 101
    assert (cu13.cwd / "k.cubin").read_bytes().startswith(b"\x7fELF")


def test_a_bad_file_is_named_with_its_line_and_the_others_are_written(cu13):
    write(cu13.cwd, {"bad.cu": "\nint x = ;", "good.cu": SAXPY})
    done = cu13.command("compile", "bad.cu", "good.cu", "--arch", "90", "-o", "out")
    assert done.returncode == 1
    assert "\nbad.cu(2): error" in done.stderr
    assert os.listdir(cu13.cwd / "out") == ["good.sm_90.cubin"]


def test_a_result_that_cannot_be_written_does_not_lose_the_others(cu13):
    write(cu13.cwd, {"a.cu": SAXPY, "b.cu": SAXPY, "out/a.sm_90.cubin/file": ""})
    done = cu13.command("compile", "a.cu", "b.cu", "--arch", "90", "-o", "out", "--json")
    assert done.returncode == 2
    assert "cannot write out/a.sm_90.cubin" in done.stderr
    assert [row["path"] for row in json.loads(done.stdout)] == ["out/b.sm_90.cubin"]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("", "such as --arch sm_90,"),
        ("--arch 70", "pass --cuda 12"),
        ("--arch 90", "its directory with -I"),
        ("--option=-dlto", "pass --emit ltoir instead"),
    ],
)
def test_hints_name_the_commands_own_options(cu13, arguments, hint):
    write(cu13.cwd, {"k.cu": '#include "gone.h"'})
    assert (
        hint in cu13.command("compile", "k.cu", *arguments.split(), env={"CUDA_VISIBLE_DEVICES": ""}).stderr
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("gone.cu --arch 90", "cannot read gone.cu"),
        ("wide.cu --arch 90", "save it as UTF-8"),
        ("k.cu --arch ampere", "'ampere'"),
        ("k.cu --arch 90 -o k.cu", "overwrite the source"),
        ("k.cu --arch 80,90 -o k.cubin", "give -o a directory"),
        ("k.cu sub/k.cu --arch 90 -o out", "the same name"),
    ],
)
def test_unusable_input_exits_2(machine, arguments, words):
    write(machine.cwd, {"k.cu": SAXPY, "sub/k.cu": SAXPY, "wide.cu": SAXPY.encode("utf-16")})
    done = machine.command("compile", *arguments.split())
    assert done.returncode == 2
    assert words in done.stderr


def test_a_terminal_gets_a_progress_bar(cu13):
    write(cu13.cwd, {"k.cu": SAXPY})
    screen, terminal = pty.openpty()
    done = cu13.command("compile", "k.cu", "--arch", "90", stderr=terminal, env={"TERM": "xterm"})
    assert done.returncode == 0
    assert b"Compiling" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("each", ["12.9", "13"], indirect=True)
@pytest.mark.parametrize("targets", ["sm_90", "sm_80,sm_90a,sm_100f"])
def test_a_fatbin_holds_every_target(each, targets):
    write(each.cwd, {"k.cu": SAXPY})
    assert each.command("compile", "k.cu", "--arch", targets, "-o", "k.fatbin").returncode == 0
    script = """
        program = cudasnap.load("k.fatbin")
        result = program.output, program.arch, str(program["saxpy"].signature)
    """
    assert run(each, script) == ["fatbin", targets, "void saxpy(float a, const float* x, float* y, int n)"]


def test_a_fatbin_is_what_nvidias_tool_writes(nvcc):
    write(nvcc.cwd, {"k.cu": SAXPY})
    targets = ["80", "90a", "100f", "120"]
    for out in ("k.fatbin", "cubins/"):
        assert nvcc.command("compile", "k.cu", "--arch", ",".join(targets), "-o", out).returncode == 0
    images = [f"--image3=kind=elf,sm={each},file=cubins/k.sm_{each}.cubin" for each in targets]
    tool = run(nvcc, "result = cudasnap.find_tool('fatbinary')")
    subprocess.run([tool, "--create=theirs", "-64", "--compress=false", *images], cwd=nvcc.cwd, check=True)
    assert (nvcc.cwd / "k.fatbin").read_bytes() == (nvcc.cwd / "theirs").read_bytes()


@pytest.mark.parametrize("emit", ["ptx", "ltoir"])
def test_the_linker_reads_a_fatbin_of_ptx_or_lto_ir(cu13, emit):
    write(cu13.cwd, {"k.cu": SAXPY})
    assert cu13.command("compile", "k.cu", "--arch", "90", "--emit", emit, "-o", "k.fatbin").returncode == 0
    assert run(cu13, "result = list(cudasnap.link('k.fatbin', arch=90))") == ["saxpy"]


def test_each_file_gets_its_own_fatbin_unless_one_of_its_targets_fails(cu13):
    write(cu13.cwd, {"a.cu": SAXPY, "b.cu": "#if __CUDA_ARCH__ == 900\n#error no\n#endif"})
    done = cu13.command("compile", "a.cu", "b.cu", "--arch", "80,90", "--emit", "fatbin", "-o", "out")
    assert (done.returncode, os.listdir(cu13.cwd / "out")) == (1, ["a.fatbin"])


def test_a_file_with_only_a_template_needs_its_instances_named(cu13):
    write(cu13.cwd, {"k.cu": "template <class T> __global__ void scale(T* x) {}"})
    done = cu13.command("compile", "k.cu", "--arch", "90", "-o", "k.cubin")
    assert (done.returncode, (cu13.cwd / "k.cubin").exists()) == (1, False)
    assert "-k 'scale<float>'" in done.stderr
    assert (
        cu13.command("compile", "k.cu", "-k", "scale<float>", "--arch", "90", "-o", "k.cubin").returncode == 0
    )
    assert run(cu13, "result = list(cudasnap.load('k.cubin'))") == ["scale<float>"]


def test_the_hint_for_host_code_can_be_followed(nvcc):
    write(
        nvcc.cwd, {"app.cu": SAXPY + "int main() { saxpy<<<1, 1>>>(1, 0, 0, 0); cudaDeviceSynchronize(); }"}
    )
    assert nvcc.command("compile", "app.cu", "--arch", "90").stderr.endswith("pass --compiler nvcc\n")
    done = nvcc.command("compile", "app.cu", "--arch", "90", "--compiler", "nvcc", "--json")
    assert json.loads(done.stdout)[0]["kernels"] == {"saxpy": "saxpy"}
