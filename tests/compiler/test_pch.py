import os

import pytest
from compiler.samples import PRELUDE, RELEASES, run, write

from support import wheels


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
            how = "cached" if program.from_cache else re.search("creating|using", program.log)[0]
            return how + re.search(r",( \\d{{3}});", program.binary.decode())[1]
        result = [compile("one"), compile("two"), compile("two")]
        assert "CompileError" in failure(compile, "syntax error")
        result.append(compile("three"))
        pathlib.Path({mine!r}, "b.h").write_text("#define VALUE 202")
        result += [compile("two"), compile("four")]
    """
    assert run(machine, script) == [
        *("creating 101", "using 101", "cached 101", "using 101", "creating 202", "using 202")
    ]
    assert os.listdir(machine.cwd) == os.listdir(tmp_path / "temporary") == []


def test_cub_fits_in_the_heap(cu13):
    script = """
        cudasnap.compile(BLOCK_SUM.replace("128", "64"), "k", arch=90, auto_pch=True)
        second = cudasnap.compile(BLOCK_SUM, "k", arch=90, auto_pch=True)
        result = "using precompiled header" in second.log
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
    cu13.env["TMPDIR"] = write(tmp_path / "temporary", {})
    compile = "value('#include <cuda_fp16.h>\\n#define VALUE 101', auto_pch=True)"
    # This returns when the worker has closed the stderr that it shares.
    cu13.python("-c", f"import cudasnap{PRELUDE}{compile}; os.kill(os.getpid(), 9)")
    assert os.listdir(tmp_path / "temporary") == []


@pytest.mark.parametrize("setup", ["", "sys.frozen = True"], ids=["in a worker", "in the caller"])
def test_a_nearly_full_disk_compiles_without_precompiled_headers(cu13, tmp_path, setup):
    cu13.env["TMPDIR"] = write(tmp_path / "temporary", {})
    script = f"""
        import ctypes
        libc, new_mounts, private = ctypes.CDLL(None), 0x20000, 0x44000
        if libc.unshare(new_mounts) == 0 and libc.mount(None, b"/", None, private, None) == 0:
            libc.mount(b"none", os.environb[b"TMPDIR"], b"tmpfs", 0, b"size=2m")
        if os.path.ismount(os.environ["TMPDIR"]):
            {setup}
            start = "#include <cuda_fp16.h>\\n#include <cuda/std/array>\\nstruct Stop;\\n#define VALUE %d"
            result = [value(start % number, auto_pch=True) for number in (101, 202)]
            assert os.listdir(os.environ["TMPDIR"]) == []
    """
    result = run(cu13, script)
    if result is None:
        pytest.skip("cannot mount a small file system here")
    assert result == [[101, False], [202, False]]
