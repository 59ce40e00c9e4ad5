"""NVRTC takes a header that it fails to read for an absent or an empty one, and says nothing."""

import os

import pytest
from compiler.samples import entries, read_faults, run, write

DEFAULT = "\n#ifndef VALUE\n#define VALUE 101\n#endif"
OPTIONAL = '#if __has_include("v.h")\n#include "v.h"\n#endif' + DEFAULT
# Each gives 202 if first/v.h is read whole.
SOURCES = {
    "an optional header": (OPTIONAL, "open", {}),
    "a header that is only tested for": (
        "#if __has_include(<v.h>)\n#define VALUE 202\n#endif" + DEFAULT,
        "open",
        {},
    ),
    "a header that shadows another": ("#include <v.h>", "open", {"second/v.h": "#define VALUE 101"}),
    "one that a macro names": ("#define N <v.h>\n#include N", "open", {"second/v.h": "#define VALUE 101"}),
    "a required header": ("#include <v.h>", "open", {}),
    "a read that fails": ("#include <v.h>" + DEFAULT, "read", {}),
    "a read that fails among many": ("#include <cuda/std/array>\n#include <v.h>" + DEFAULT, "read", {}),
}


@pytest.mark.parametrize("auto_pch", [False, True])
@pytest.mark.parametrize(
    ("case", "setup"),
    [(case, "") for case in SOURCES]
    + [(case, "sys.frozen = True") for case, (_, step, _) in SOURCES.items() if step == "open"],
)
def test_one_failure_in_the_compiler_gives_the_right_kernel(cu13, tmp_path, case, setup, auto_pch):
    start, step, others = SOURCES[case]
    write(tmp_path, {"first/v.h": "#define VALUE 202", **others})
    env = read_faults(tmp_path, tmp_path / "first/v.h", step)
    write(tmp_path / "tickets", {"one": ""})
    dirs = [str(tmp_path / "first"), str(tmp_path / "second")]
    script = f"""
        {setup}
        compile = lambda tail="": value({start!r} + tail, include_dirs={dirs}, auto_pch={auto_pch})
        result = compile(), compile(), compile("\\nstruct Other;")
    """
    assert run(cu13, script, env=env) == [[202, False], [202, True], [202, False]]
    assert os.listdir(tmp_path / "tickets") == []


def test_a_header_that_keeps_failing_is_an_error_that_names_it(each, tmp_path):
    write(tmp_path, {"first/v.h": "#define VALUE 202", "second/v.h": "#define VALUE 101"})
    env = read_faults(tmp_path, tmp_path / "first/v.h", "open")
    write(tmp_path / "tickets", {str(number): "" for number in range(20)})
    dirs = [str(tmp_path / "first"), str(tmp_path / "second")]
    message = run(each, f"result = failure(value, '#include <v.h>', include_dirs={dirs})", env=env)
    assert message.startswith("CompileError") and f"Input/output error at {tmp_path}/first/v.h" in message
    assert entries(each) == []


def test_ordinary_headers_cost_one_run_of_the_compiler(each, tmp_path):
    mine = write(tmp_path / "mine", {"v.h": "#pragma once\n#define VALUE 101"})
    script = f"""
        from cudasnap._compiler.workers.worker import Worker
        runs, real = [], Worker.run
        Worker.run = lambda *arguments: (runs.append(1), real(*arguments))[1]
        names = ["cuda_fp8.h", "mma.h", "cooperative_groups.h", "cuda/atomic"]
        names += ["cub/block/block_reduce.cuh"] * (cudasnap.get_snapshot().cuda != "12.4")
        value("".join(f"#include <{{name}}>\\n" for name in names) + {OPTIONAL!r}, include_dirs={mine!r})
        result = len(runs)
    """
    assert run(each, script) == 1


def test_a_new_header_that_a_macro_names_costs_one_run_of_the_compiler(cu13, tmp_path):
    mine = write(tmp_path / "mine", {"v.h": "#define VALUE 101"})
    script = f"""
        from cudasnap._compiler.workers.worker import Worker
        runs, real = [], Worker.run
        Worker.run = lambda *arguments: (runs.append(1), real(*arguments))[1]
        result = value("#include CONFIG", options=['-DCONFIG="v.h"'], include_dirs={mine!r}), len(runs)
    """
    assert run(cu13, script) == [[101, False], 1]


@pytest.mark.parametrize("failures", [1, 100])
def test_a_failure_of_our_own_read_is_retried_or_named(cu13, tmp_path, failures):
    mine = write(tmp_path / "mine", {"v.h": "#define VALUE 202"})
    script = f"""
        import errno
        left = {failures}
        def fail(event, arguments):
            global left
            if event == "open" and str(arguments[0]).endswith("v.h") and (left := left - 1) >= 0:
                raise OSError(errno.EIO, os.strerror(errno.EIO))
        sys.addaudithook(fail)
        compile = lambda: value({OPTIONAL!r}, include_dirs={mine!r})
        result = failure(compile)
        left = 0
        result = result, compile()
    """
    message, later = run(cu13, script)
    if failures == 1:
        assert (message, later) == (None, [202, True])
    else:
        assert f"Input/output error at {mine}/v.h" in message
        assert later == [202, False]


@pytest.mark.parametrize("setup", ["", "os.kill(*workers(), 9)", "sys.frozen = True; os.environ['NEW'] = ''"])
def test_a_caller_that_is_short_of_descriptors_never_gets_or_stores_a_wrong_kernel(cu13, tmp_path, setup):
    mine = write(tmp_path / "mine", {"a.h": OPTIONAL, "v.h": "#define VALUE 202"})
    script = f"""
        import contextlib, resource
        compile = lambda free: value(f'// {{free}}\\n#include "a.h"', include_dirs={mine!r})[0]
        compile(None)
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        result = []
        for free in range(8):
            if workers():
                {setup or "pass"}
            held = []
            with contextlib.suppress(OSError):
                while True:
                    held.append(os.open(os.devnull, os.O_RDONLY))
            for _ in range(free):
                os.close(held.pop())
            try:
                during = compile(free)
            except (cudasnap.CudaSnapError, OSError) as error:
                during = "Too many open files" in str(error) and isinstance(error, cudasnap.CudaSnapError)
            for descriptor in held:
                os.close(descriptor)
            result.append([during, compile(free)])
    """
    assert all(pair in ([202, 202], [True, 202]) for pair in run(cu13, script))


@pytest.mark.parametrize("directive", ['#define NAME "{}/second/v.h"\n#include NAME', "#include <next.h>"])
def test_a_macro_may_name_a_header_that_another_shadows(cu13, tmp_path, directive):
    files = {"first/v.h": "#error", "first/next.h": "#define NAME <v.h>\n#include_next NAME"}
    write(tmp_path, {**files, "second/v.h": "#define VALUE 202"})
    dirs = [str(tmp_path / "first"), str(tmp_path / "second")]
    assert run(cu13, f"result = value({directive.format(tmp_path)!r}, include_dirs={dirs})") == [202, False]
