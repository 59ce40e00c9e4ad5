"""Ways in which a cached kernel, or one for a second GPU, could differ from a fresh compile's."""

import os
import shutil
import subprocess
import time

import pytest
from compiler.samples import SAXPY, entries, nvrtc_in, run, value, write

# In the child, the user's files all have one time that is not ours, however often they are written.
FROZEN_CLOCK = """
        real_stat = os.stat
        def frozen_stat(path, *arguments, **options):
            status = real_stat(path, *arguments, **options)
            if isinstance(path, int) or not os.fsdecode(path).startswith({directory!r}):
                return status
            times = {{f"st_{{each}}time": {moment} / 1e9 for each in "amc"}}
            return os.stat_result(status, times | {{f"{{name}}_ns": {moment} for name in times}})
        os.stat = frozen_stat
"""


@pytest.mark.parametrize(
    "moment",
    [(int(time.time()) - 30) * 10**9, 10**9, 1_600_000_000_120_000_000],
    ids=["a server's whole seconds", "an image", "exFAT"],
)
def test_an_edit_that_leaves_the_whole_stamp_as_it_was_is_noticed(cu13, tmp_path, moment):
    mine = write(tmp_path / "mine", {})
    script = f"""
        result = []
        for number in (101, 101, 202, 303):
            pathlib.Path({mine!r}, "v.h").write_text(f"#define VALUE {{number}}")
            result.append(value('#include "v.h"', include_dirs={mine!r}))
    """
    results = run(cu13, FROZEN_CLOCK.format(directory=mine, moment=moment) + script)
    assert results == [[101, False], [101, True], [202, False], [303, False]]


@pytest.mark.parametrize(
    "options",
    [
        ["-Xptxas=--options-file=opts.txt"],
        ["-Xptxas", "-optf=opts.txt"],
        ["--ptxas-options=-optf=./opts.txt"],
    ],
)
def test_an_option_that_reads_a_file_sees_its_edits(cu13, options):
    script = f"""
        source = '''__global__ void k(float* p) {{
            float a[64];
            for (int i = 0; i < 64; i++) a[i] = p[i * threadIdx.x];
            __syncthreads();
            for (int i = 0; i < 64; i++) p[i] = a[63 - i] * a[i];
        }}'''
        result = []
        for registers in (32, 128, 32):
            pathlib.Path("opts.txt").write_text(f"--maxrregcount={{registers}}\\n")
            result.append(cudasnap.compile(source, "k", arch=90, options={options}).binary.hex())
    """
    few, many, again = run(cu13, script)
    assert few == again != many


def test_an_option_that_writes_a_file_writes_it_each_time(cu13):
    script = """
        result = []
        for _ in "12":
            status = cudasnap.compile(SAXPY, arch=90, options=["--fdevice-time-trace=times"]).cache_status
            os.unlink("times.json")
            result.append(status)
    """
    reason = "the option --fdevice-time-trace=times names a file or a directory"
    status = f"miss: there is no entry; not stored: {reason}"
    assert run(cu13, script) == [status] * 2


def test_options_that_name_no_file_are_cached_even_with_a_slash_in_a_macro(cu13):
    options = ["-DVALUE=202/2", "-D", "PATH=/a/b", "--use_fast_math", "-std=c++17", "-Xptxas=-v,-O2", "-w"]
    assert [value(cu13, "", options=options) for _ in "12"] == [(101, False), (101, True)]


@pytest.mark.parametrize("output", ["ptx", "binary"])
def test_a_kernel_that_holds_a_headers_path_is_compiled_again_after_a_move(cu13, tmp_path, output):
    files = {"k.h": "#include <cuda/std/cassert>\n__global__ void k(int* x) { assert(*x); }"}
    script = f"""
        def compile(mine, tail):
            return cudasnap.compile("#include <k.h>" + tail, arch=90, output={output!r}, include_dirs=mine)
        here, there = {[write(tmp_path / name, files) for name in ("here", "there")]}
        result = compile(here, "").binary != compile(there, "").binary == compile(there, " ").binary
    """
    assert run(cu13, script)


def test_a_comment_mark_in_a_headers_name_hides_nothing(cu13, tmp_path):
    mine = write(tmp_path / "mine", {"a/*.h": ""})
    start = (
        "#include <a/*.h>\n#if __has_include(<new.h>)\n#define VALUE 202\n#else\n#define VALUE 101\n#endif"
    )
    assert [value(cu13, start, include_dirs=mine) for _ in "12"] == [(101, False), (101, True)]
    write(tmp_path / "mine", {"new.h": ""})
    assert value(cu13, start, include_dirs=mine) == (202, False)


BY_TARGET = {
    "a.h": '#if __CUDA_ARCH__ >= 900\n#include "../other/new.h"\n#else\n#define VALUE 101\n#endif',
    "../other/new.h": '#define NAME "named.h"\n#include NAME',
    "../other/named.h": "#define VALUE 102",
}
SECOND_GPU = """
        import pickle, shutil
        try:
            from cudasnap._runtime import default_arch as device
        except ImportError:  # so that this also runs against the first release
            from cudasnap.launch import device
        device.current_capability = lambda: (8, 0)
        stored = lambda program: int(re.search(r", (\\d{3});", program.binary.decode())[1])
"""


@pytest.mark.parametrize("is_hit", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        "pathlib.Path(mine, '../other/named.h').write_text('#define VALUE 999')",
        "shutil.rmtree(os.path.dirname(mine))",
        "pathlib.Path(first, 'a.h').write_text('#define VALUE 999')",
    ],
    ids=["edited", "removed", "shadowed"],
)
def test_a_second_kind_of_gpu_gets_the_headers_as_they_were(cu13, tmp_path, change, is_hit):
    dirs = [write(tmp_path / "first", {}), write(tmp_path / "project/mine", BY_TARGET)]
    script = f"""
        first, mine = dirs = {dirs}
        compile = lambda **options: cudasnap.compile(
            '#include "a.h"\\n' + STORE_VALUE, "k", output="ptx", include_dirs=dirs, **options
        )
        if {is_hit}:
            compile(arch=80)
        program = compile()
        {change}
        copy = pickle.loads(pickle.dumps(program))
        programs = program, program.for_device((9, 0)), copy.for_device((9, 0))
        result = program.from_cache, [stored(each) for each in programs]
    """
    assert run(cu13, SECOND_GPU + script) == [is_hit, [101, 102, 102]]


def test_a_second_kind_of_gpu_gets_an_edit_that_came_before_the_call(cu13, tmp_path):
    mine = write(tmp_path / "mine", BY_TARGET)
    script = f"""
        source = '#include "a.h"\\n' + STORE_VALUE
        compile = lambda: cudasnap.compile(source, "k", output="ptx", include_dirs={mine!r})
        compile()["k"]
        pathlib.Path({mine!r}, "../other/named.h").write_text("#define VALUE 202")
        program = compile()
        result = program.from_cache, stored(program["k"].program.for_device((9, 0)))
    """
    assert run(cu13, SECOND_GPU + script) == [True, 202]


def test_a_second_kind_of_gpu_gets_absolute_and_pre_included_headers_as_they_were(cu13, tmp_path):
    write(tmp_path / "mine", {"a.h": "#define VALUE BASE + 1"})
    write(cu13.cwd, {"base.h": "#define BASE 100"})
    script = f"""
        source = '#include "{tmp_path}/mine/a.h"\\n' + STORE_VALUE
        program = cudasnap.compile(source, "k", output="ptx", options=["-include", "base.h"])
        shutil.rmtree("{tmp_path}/mine")
        os.chdir("..")
        result = stored(program.for_device((9, 0)))
    """
    assert run(cu13, SECOND_GPU + script) == 101


def test_an_nvrtc_with_hip_in_its_name_is_nvrtc(cu13, tmp_path):
    real = nvrtc_in(cu13.sites[-1])
    for path in (real, *map(str, cu13.sites[-1].glob("nvidia/*/lib/libnvrtc-builtins.so.*"))):
        os.symlink(path, tmp_path / os.path.basename(path).replace("libnvrtc.so", "libnvrtc-shipped.so"))
    [shipped] = tmp_path.glob("libnvrtc-shipped.*")
    assert value(cu13, "#define VALUE 101", rtc_path=str(shipped)) == (101, False)


def test_a_macro_and_a_name_are_utf_8_in_any_locale(cu13, tmp_path):
    if not shutil.which("localedef"):
        pytest.skip("needs localedef")
    subprocess.run(
        ["localedef", "-c", "-f", "ISO-8859-1", "-i", "C", tmp_path / "latin"], capture_output=True
    )
    script = r"""
        options, headers = ['-DTEXT="\xe9"'], {"\xe9.h": "#define VALUE sizeof TEXT * 100"}
        result = sys.getfilesystemencoding(), value('#include "\xe9.h"', options=options, headers=headers)[0]
    """
    encoding, number = run(cu13, script, env={"LOCPATH": tmp_path, "LANG": "latin"})
    if encoding != "iso8859-1":
        pytest.skip("needs the definitions of the locales package")
    assert number == run(cu13, script)[1] == 300


def test_the_status_says_why_a_compile_missed_or_was_not_stored(cu13, tmp_path):
    first, second = write(tmp_path / "first", {}), write(tmp_path / "second", {"v.h": "// one"})
    script = f"""
        def status(source="#include <v.h>"):
            return cudasnap.compile(source, arch=90, include_dirs={[first, second]}).cache_status
        result = [status(), status()]
        for directory in {[second, first]}:
            pathlib.Path(directory, "v.h").write_text(f"// {{directory}}")
            result.append(status())
        result.append(status("__device__ char when[] = __TIME__;"))
        os.environ["CUDASNAP_CACHE_DIR"] = os.devnull + "/cache"
        result.append(status())
    """
    assert run(cu13, script) == [
        "miss: there is no entry",
        "hit",
        f"miss: {second}/v.h changed",
        f"miss: {first}/v.h is new",
        "miss: there is no entry; not stored: the code uses __DATE__, __TIME__ or __TIMESTAMP__",
        "miss: the entry cannot be read (Not a directory); "
        "not stored: the cache cannot be written, or another user can write to it",
    ]


def test_the_debug_variable_prints_each_status(cu13):
    code = f"import cudasnap; [cudasnap.compile({SAXPY!r}, 'saxpy', arch=90) for _ in '12']"
    lines = cu13.python("-c", code, env={"CUDASNAP_DEBUG": "1"}).stderr.splitlines()
    subject = "cudasnap: kernel saxpy for sm_90: "
    assert lines[-2:] == [subject + "miss: there is no entry", subject + "hit"]


@pytest.mark.parametrize("place", ["h{0}.h", "d{0}/h.h"], ids=["in one directory", "in a directory each"])
def test_headers_that_include_by_macro_cost_a_bounded_number_of_searches_each(cu13, tmp_path, place):
    sizes = []
    for count in (50, 200):
        names = [place.format(number) for number in range(count)]
        mine = write(tmp_path / str(count), {"config.h": "", **dict.fromkeys(names, "#include CONFIG")})
        start = '#define CONFIG "config.h"\n#define VALUE 101\n' + "".join(f'#include "{n}"\n' for n in names)
        before = set(entries(cu13))
        assert value(cu13, start, include_dirs=mine) == (101, False)
        [entry] = set(entries(cu13)) - before
        sizes.append(entry.stat().st_size)  # it lists every search
    assert sizes[1] < 5 * sizes[0]


def test_a_warning_on_a_very_long_line_does_not_hang(cu13):
    # Work that grows with the square of this line's length would take hours.
    script = """
        table = ",".join(["1" * 9] * 100_000)
        source = "__global__ void k(int* p) { int unused; constexpr int t[] = {%s}; *p = t[0]; }" % table
        result = "unused" in cudasnap.compile(source, "k", arch=90, output="ptx").log[:200]
    """
    assert run(cu13, script, timeout=120)
