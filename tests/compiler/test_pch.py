import os
import subprocess
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from compiler.samples import PRELUDE, RELEASES, run, write

from cudasnap._compiler import pch_file
from cudasnap._compiler.includes import scan
from cudasnap._entry import Fingerprint
from support import wheels

# A cache of this size has no room for precompiled headers, so each worker keeps its own.
SMALL_CACHE = {"CUDASNAP_CACHE_MAX_SIZE": "1M"}
ALONE = "made for this process alone, since "
STORE = """
def store(start, **options):
    "The VALUE that a new kernel with these first lines stores, and what became of the precompiled headers."
    source = f"{start}\\n{STORE_VALUE}// {os.urandom(8).hex()}"
    program = cudasnap.compile(source, "k", arch=90, output="ptx", auto_pch=True, **options)
    status = program.cache_status.partition("precompiled headers: ")[2]
    return [int(re.search(r", (\\d{3,});", program.binary.decode())[1]), status]
"""
HALF = "#include <cuda_fp16.h>\n#define VALUE "


def store(machine, start, env=None, **options):
    """The same, in a new process."""
    return tuple(run(machine, f"{STORE}result = store({start!r}, **{options!r})", env=env))


def run_with_store(machine, script, **options):
    return run(machine, STORE + textwrap.dedent(script), **options)


def stored_files(machine):
    return sorted(machine.cache.glob("v*/precompiled/*"))


@pytest.mark.parametrize("release", ["12.9", "13"])
def test_an_edited_header_gives_the_new_code_and_nothing_is_left(machine, tmp_path, release):
    machine.use(*RELEASES[release])
    machine.env["TMPDIR"] = write(tmp_path / "temporary", {})
    mine = write(tmp_path / "mine", {"a.h": '#include "b.h"', "b.h": "#define VALUE 101"})
    script = f"""
        def compile(name):
            source = f'#include "a.h"\\n__global__ void {{name}}(int* out) {{{{ *out = VALUE; }}}}'
            options = dict(arch=90, output="ptx", include_dirs={mine!r}, auto_pch=True)
            program = cudasnap.compile(source, name, **options)
            how = re.search("^hit|made again|made|used", program.cache_status)[0]
            return how + re.search(r",( \\d{{3}});", program.binary.decode())[1]
        result = [compile("one"), compile("two"), compile("two")]
        assert "CompileError" in failure(compile, "syntax error")
        result.append(compile("three"))
        pathlib.Path({mine!r}, "b.h").write_text("#define VALUE 202")
        result += [compile("two"), compile("four")]
    """
    assert run(machine, script) == [
        *("made 101", "used 101", "hit 101", "used 101", "made again 202", "used 202")
    ]
    assert os.listdir(machine.cwd) == os.listdir(tmp_path / "temporary") == []


def test_cub_fits_in_the_heap(cu13):
    script = """
        cudasnap.compile(BLOCK_SUM.replace("128", "64"), "k", arch=90, auto_pch=True)
        second = cudasnap.compile(BLOCK_SUM, "k", arch=90, auto_pch=True)
        result = second.cache_status.endswith("precompiled headers: used")
    """
    assert run(cu13, script)


def test_an_nvrtc_without_precompiled_headers_says_so_even_for_a_cached_kernel(machine):
    machine.use(*wheels.CU124)
    script = (
        "cudasnap.compile(SAXPY, arch=90); result = failure(cudasnap.compile, SAXPY, arch=90, auto_pch=True)"
    )
    assert "auto_pch needs NVRTC 12.8 or later" in run(machine, script)


def test_a_header_precompiled_by_a_run_that_failed_is_still_watched(cu13, tmp_path):
    mine = write(tmp_path / "mine", {"a.h": "#define VALUE 101"})
    script = f"""
        start = '#include "a.h"\\nstruct Stop;\\n#define template !\\n'
        compile = lambda tail: value(start + tail, include_dirs={mine!r}, auto_pch=True)
        result = [compile(""), compile("//")]
        pathlib.Path({mine!r}, "a.h").write_text("#define VALUE 202")
        result += [compile(""), compile("//")]
    """
    assert run(cu13, script) == [[101, False], [101, False], [202, False], [202, False]]


def test_what_a_killed_process_left_is_removed_by_the_next(cu13, tmp_path):
    cu13.env.update(SMALL_CACHE)
    cu13.env["TMPDIR"] = write(tmp_path / "temporary", {"other/file": ""})
    compile = "value('#include <cuda_fp16.h>\\n#define VALUE %d', auto_pch=True)"
    cu13.python("-c", f"import cudasnap{PRELUDE}{compile % 101}; os.kill(*workers(), 9); os._exit(0)")
    [left] = (tmp_path / "temporary").glob("cudasnap-*")
    os.utime(left, (1e9, 1e9))
    assert run(cu13, f"result = {compile % 202}") == [202, False]
    assert os.listdir(tmp_path / "temporary") == ["other"]


def test_threads_and_a_forked_child_each_get_their_own_headers(cu13, tmp_path):
    mine = write(tmp_path / "mine", {f"{number}.h": f"#define VALUE {number}" for number in (101, 102, 103)})
    script = f"""
        from concurrent.futures import ThreadPoolExecutor
        def compile(turn):
            start = f"#include <{{101 + turn % 3}}.h>\\nstruct Turn{{turn}};"
            return value(start, include_dirs={mine!r}, auto_pch=True)[0]
        with ThreadPoolExecutor(4) as pool:
            result = list(pool.map(compile, range(12)))
        if os.fork() == 0:
            sys.exit(compile(12))
        result += [os.waitstatus_to_exitcode(os.wait()[1]), compile(13), compile(14)]
    """
    assert run(cu13, script) == [101, 102, 103] * 5


def test_a_worker_removes_its_files_when_its_parent_is_killed(cu13, tmp_path):
    cu13.env.update(SMALL_CACHE)
    cu13.env["TMPDIR"] = write(tmp_path / "temporary", {})
    compile = "value('#include <cuda_fp16.h>\\n#define VALUE 101', auto_pch=True)"
    # This returns when the worker has closed the stderr that it shares.
    cu13.python("-c", f"import cudasnap{PRELUDE}{compile}; os.kill(os.getpid(), 9)")
    assert os.listdir(tmp_path / "temporary") == []


@pytest.mark.parametrize("setup", ["", "sys.frozen = True"], ids=["in a worker", "in the caller"])
@pytest.mark.parametrize("full", [["CUDASNAP_CACHE_DIR"], ["CUDASNAP_CACHE_DIR", "TMPDIR"]], ids=len)
def test_a_nearly_full_disk_is_left_alone(cu13, tmp_path, setup, full):
    cu13.env.update({name: write(tmp_path / name, {}) for name in full})
    script = f"""
        import ctypes
        libc, new_mounts, private = ctypes.CDLL(None), 0x20000, 0x44000
        if libc.unshare(new_mounts) == 0 and libc.mount(None, b"/", None, private, None) == 0:
            for name in {full}:
                libc.mount(b"none", os.environ[name].encode(), b"tmpfs", 0, b"size=2m,mode=700")
        if os.path.ismount(os.environ["CUDASNAP_CACHE_DIR"]):
            {setup}
            result = [store({HALF!r} + number) for number in ("101", "202")]
            assert "TMPDIR" not in {full} or os.listdir(os.environ["TMPDIR"]) == []
    """
    result = run_with_store(cu13, script)
    if result is None:
        pytest.skip("cannot mount a small file system here")
    (first, first_status), (second, second_status) = result
    assert (first, second) == (101, 202)
    if "TMPDIR" in full:
        assert first_status.startswith("not used") and "full" in first_status
    else:
        assert first_status.startswith(ALONE) and second_status == "used"


@pytest.mark.parametrize("release", ["12.9", "13.0", "13"])
def test_a_later_process_uses_them_and_notices_each_kind_of_change(machine, tmp_path, release):
    machine.use(*RELEASES[release])
    first = write(tmp_path / "first", {})
    second = write(tmp_path / "second", {"a.h": "#include <b.h>", "b.h": "#define VALUE 101"})
    start = "#include <a.h>\n#if __has_include(<c.h>)\n#include <c.h>\n#endif"

    def compile(**env):
        return store(machine, start, env, include_dirs=[first, second])

    assert compile() == (101, "made")
    assert compile(LC_ALL="C", PADDING="x" * 100_000) == (101, "used")
    edited = tmp_path / "second/b.h"
    before = edited.stat()
    edited.write_text("#define VALUE 202\n")
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert compile() == (202, f"made again, since {edited} changed")
    write(tmp_path, {"first/b.h": "#define VALUE 303"})
    assert compile()[0] == 303
    write(tmp_path, {"first/c.h": "#undef VALUE\n#define VALUE 404"})
    assert compile()[0] == 404
    assert len(stored_files(machine)) == 1


def test_a_kernel_watches_the_headers_that_it_took_from_another_process(cu13, tmp_path):
    mine = write(tmp_path / "mine", {"a.h": "#define NAME <b.h>\n#include NAME", "b.h": "#define VALUE 101"})
    assert store(cu13, "#include <a.h>", include_dirs=mine) == (101, "made")
    script = f"result = value('#include <a.h>', include_dirs={mine!r}, auto_pch=True)"
    assert [run(cu13, script), run(cu13, script)] == [[101, False], [101, True]]
    write(tmp_path, {"mine/b.h": "#define VALUE 202"})
    assert run(cu13, script) == [202, False]


def test_a_kernel_also_watches_a_header_that_comes_after_its_preamble(cu13, tmp_path):
    mine = write(tmp_path / "mine", {"a.h": "struct A;", "late.h": "#define VALUE 101"})
    start = "#include <a.h>\nstruct B;\n#include <late.h>"
    assert store(cu13, start, include_dirs=mine) == (101, "made")
    script = f"result = value({start!r}, include_dirs={mine!r}, auto_pch=True)"
    assert [run(cu13, script), run(cu13, script)] == [[101, False], [101, True]]
    write(tmp_path, {"mine/late.h": "#define VALUE 202"})
    assert run(cu13, script) == [202, False]


@pytest.mark.parametrize("release", ["12.9", "13"])
def test_the_binary_and_the_log_equal_those_made_without_them(machine, tmp_path, release):
    machine.use(*RELEASES[release])
    header = "#warning mind\n#pragma pack(1)\nnamespace { __device__ int count; }\n#include <cuda_fp16.h>"
    mine = write(tmp_path / "mine", {"a.h": header, "base.h": "__device__ const char* base = __BASE_FILE__;"})
    script = f"""
        from cudasnap._compiler.miss import compile_uncached
        result = []
        cases = [("a.h", []), ("a.h", ["-lineinfo"]), ("stdint.h", ["-rdc=true"]), ("base.h", ["-lineinfo"])]
        for header, options in cases:
            for number in (1, 2):
                source = f'''// A comment.
                    #include <{{header}}>
                    #define N {{number}}
                    struct Pair {{{{ char a; int b; }}}};
                    __global__ void k(int* x, Pair) {{{{ assert(*x); *x = N + sizeof(Pair) + __LINE__; }}}}
                '''
                arguments = dict(arch=90, options=options, include_dirs={mine!r})
                program = cudasnap.compile(source, auto_pch=True, **arguments)
                plain = compile_uncached(cudasnap.Job(source, **arguments))
                assert (program.binary, program.log) == (plain.binary, plain.log)
            result.append(program.cache_status.partition("headers: ")[2])
    """
    assert run(machine, script) == ["used", "used", "used", "not used, since a header uses __BASE_FILE__"]


def test_a_damaged_file_is_made_again(cu13):
    assert store(cu13, HALF + "101") == (101, "made")
    [path] = stored_files(cu13)
    whole = path.read_bytes()

    def flipped(at):
        return whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]

    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], flipped(0), flipped(middle), flipped(len(whole) - 20)):
        path.write_bytes(damaged)
        assert store(cu13, HALF + "202") == (202, "made again, since they were damaged")
    path.chmod(0o666)
    assert store(cu13, HALF + "303") == (303, "made again, since another user could have written them")
    assert store(cu13, HALF + "404") == (404, "used")


def test_a_large_file_is_sealed_whichever_thread_ends_last(tmp_path, monkeypatch):
    def backwards(run, tasks, *limits):
        return [(task, run(task, None)) for task in reversed(tasks)]

    path, content = tmp_path / "file", os.urandom(1 << 20) * 40
    path.write_bytes(content)
    path.chmod(0o644)
    with monkeypatch.context() as patch:
        patch.setattr(pch_file, "run_in_threads", backwards)
        pch_file.seal(str(path), b"key", Fingerprint(), None, "a warning")
    assert path.read_bytes().startswith(content)
    assert pch_file.read_pch(str(path), b"key").log == "a warning"


@pytest.mark.parametrize("fate", ["os.unlink(path)", "os.truncate(path, 4 << 20)"])
def test_a_file_that_is_lost_between_its_check_and_its_use_does_no_harm(cu13, fate):
    store(cu13, HALF + "101")
    script = f"""
        from cudasnap._compiler import pch_file
        read_pch = pch_file.read_pch
        def read_then_lose(path, key):
            pch_file.read_pch, pch = read_pch, read_pch(path, key)
            {fate}
            return pch
        pch_file.read_pch = read_then_lose
        result = store({HALF!r} + "202")
    """
    value, status = run_with_store(cu13, script)
    assert value == 202 and status != "used"


def test_processes_that_start_together_make_one_file(cu13):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda number: store(cu13, HALF + str(number)), range(101, 105)))
    assert [value for value, _ in results] == [101, 102, 103, 104]
    assert sorted(status for _, status in results) == ["made", "used", "used", "used"]
    assert len(stored_files(cu13)) == 1


def test_the_workers_of_a_batch_share_one_file_and_only_they_have_fixed_addresses(cu13):
    script = f"""
        personality = lambda process: int(pathlib.Path(f"/proc/{{process}}/personality").read_text(), 16)
        before = personality("self")
        value("#define VALUE 101")
        [plain] = workers()
        jobs = [cudasnap.Job({HALF!r} + f"{{n}}\\n{{STORE_VALUE}}", arch=90, auto_pch=True) for n in range(4)]
        statuses = sorted(each.cache_status.split()[-1] for each in cudasnap.compile_many(jobs, workers=2))
        assert personality("self") == before and (plain not in workers() or personality(plain) == before)
        result = statuses, [personality(each) & 0x40000 for each in workers() if each != plain]
    """
    assert run(cu13, script) == [["made", "used", "used", "used"], [0x40000, 0x40000]]


def test_a_writer_that_is_killed_leaves_nothing_that_is_used_or_that_outlasts_pruning(cu13):
    kill = "from cudasnap._compiler import pch_file; pch_file.move_into_place = lambda *_: os._exit(9)"
    assert (
        cu13.python("-c", f"import cudasnap{PRELUDE}{STORE}{kill}; store({HALF + '101'!r})").returncode == 9
    )
    assert sorted(path.suffix for path in stored_files(cu13)) == [".lock", ".tmp"]
    assert store(cu13, HALF + "202") == (202, "made")
    cu13.command("cache", "prune")
    assert [path.suffix for path in stored_files(cu13)] == [".entry"]


def test_they_count_towards_the_limit_and_are_pruned_ahead_of_kernels(cu13):
    limit = {"CUDASNAP_CACHE_MAX_SIZE": "25M"}
    assert run(cu13, "result = value('#define VALUE 101')") == [101, False]
    for number in range(4):
        assert store(cu13, f"#define OTHER {number}\n{HALF}202", limit) == (202, "made")
        assert sum(path.stat().st_size for path in stored_files(cu13)) < 25 << 20
    assert run(cu13, "result = value('#define VALUE 101')") == [101, True]
    cu13.command("cache", "clear")
    assert stored_files(cu13) == []


@pytest.mark.parametrize("obstacle", ["the system", "the limit", "the directory"])
def test_where_they_cannot_be_shared_one_process_still_reuses_them(cu13, tmp_path, obstacle):
    if obstacle == "the system":
        refusal = "int personality(unsigned long wanted) { return wanted == 0xffffffff ? 0 : -1; }"
        library = tmp_path / "refuse.so"
        subprocess.run(["gcc", "-shared", "-xc", "-", "-o", library], input=refusal.encode(), check=True)
        env, reason = {"LD_PRELOAD": library}, "the compiler cannot have fixed addresses here"
    elif obstacle == "the limit":
        env, reason = SMALL_CACHE, "they would take over half of CUDASNAP_CACHE_MAX_SIZE"
    else:
        env, reason = {"CUDASNAP_CACHE_DIR": os.devnull}, "the cache cannot be written"
    result = run_with_store(cu13, f"result = [store({HALF!r} + n) for n in ('101', '202')]", env=env)
    assert [(value, status.partition(";")[0]) for value, status in result] == [
        (101, ALONE + reason),
        (202, "used"),
    ]
    assert stored_files(cu13) == []


def test_a_source_that_cannot_be_precompiled_compiles_and_says_why(cu13):
    script = """
        opened = {"open.h": "namespace n {"}
        result = [store("#define VALUE 101")]
        result += [store('#include "open.h"\\n}\\n#define VALUE 202', headers=opened)]
    """
    assert run_with_store(cu13, script) == [
        [101, "not used, since no #include comes ahead of the code"],
        [202, "not used, since the headers do not compile by themselves"],
    ]


@pytest.mark.parametrize(
    ("preamble", "rest"),
    [
        ("", "#define A\nint a;\n#include <a>\n"),
        ("// one\n/* two\n#if */ #define A\n#include <a/*b>\n", "#define B\nint a; /* */\n"),
        ('#define A "/*" \\\r\n 1\r\n#include "a" /* b\r\n c */\r\n', "\r\nint a;"),
        ("#ifdef A\n#include <a>\n#else\n#endif\n", "#if B\n#include <b>\nint a;\n#endif\n"),
        ("#include <a>\n", "// a comment \\\n#include <b>\n"),
        ("#include <a>\n", "#line 5\n#include <b>\n"),
    ],
)
def test_the_preamble_ends_with_the_last_include_ahead_of_the_code(preamble, rest):
    assert scan.preamble((preamble + rest).encode()) == preamble.encode()
