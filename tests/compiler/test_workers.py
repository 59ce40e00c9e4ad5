"""The compiler runs in another process, so nothing that it does can harm its caller."""

import os
import signal
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from compiler.samples import PRELUDE, failure, run, write

from support import wheels

IN_BOTH_PLACES = pytest.mark.parametrize(
    "setup", ["", "sys.frozen = True"], ids=["in a worker", "in the caller"]
)
PATIENCE = 60  # only a hang takes this long

WAIT_UNTIL_COMPILING = """
        import time
        def cpu_seconds(process):
            fields = pathlib.Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        def is_compiling():
            return any(cpu_seconds(each) > 0.6 for each in [os.getpid(), *workers()])
        def wait_until_compiling():
            while not is_compiling():
                time.sleep(0.02)
"""


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def ends(process):
    deadline = time.monotonic() + PATIENCE
    while is_running(process) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not is_running(process)


@contextmanager
def while_compiling(machine, call):
    """A process that is in the middle of `call`, and its workers."""
    script = f"""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        report = lambda: (wait_until_compiling(), print(*workers(), flush=True))
        threading.Thread(target=report, daemon=True).start()
        {call}
    """
    code = f"import cudasnap{PRELUDE}{textwrap.dedent(WAIT_UNTIL_COMPILING + script)}"
    with machine.popen("-c", code) as process:
        try:
            yield process, [int(each) for each in process.stdout.readline().split()]
        finally:
            process.kill()


@IN_BOTH_PLACES
def test_a_compile_leaves_the_callers_text_encoding_alone(machine, setup):
    machine.use(*wheels.CU124)
    script = f"""
        import locale
        {setup}
        state = lambda: [locale.getencoding(), locale.setlocale(locale.LC_ALL)]
        result = state(), value("#define VALUE 101"), state()
    """
    before, compiled, after = run(machine, script)
    assert (before[0], compiled, after) == ("UTF-8", [101, False], before)


def test_one_worker_serves_every_kind_of_call_and_the_caller_never_loads_nvrtc(cu13):
    script = """
        import asyncio
        seen = []
        for call in (
            lambda: cudasnap.compile("// 1", arch=90),
            lambda: cudasnap.compile_many([cudasnap.Job("// 2", arch=90)]),
            lambda: asyncio.run(cudasnap.aio.compile("// 3", arch=90)),
            lambda: failure(cudasnap.compile, "syntax error", arch=90),
        ):
            call()
            seen.append(workers())
        result = seen, "libnvrtc" in open("/proc/self/maps").read()
    """
    seen, is_loaded = run(cu13, script)
    assert len(seen[0]) == 1 and seen == [seen[0]] * 4 and not is_loaded
    assert not is_running(seen[0][0])


def test_a_worker_imports_almost_nothing(cu13):
    code = "from cudasnap._compiler.workers import main; import select, sys; print(*sys.modules)"
    root = run(cu13, "result = os.path.dirname(cudasnap.__path__[0])")
    modules = set(
        cu13.python("-I", "-S", "-c", f"import sys; sys.path.append({root!r}); {code}").stdout.split()
    )
    assert "ctypes" in modules
    assert not modules & {"re", "typing", "collections", "enum", "threading", "cudasnap._entry"}


def test_an_idle_worker_ends_and_the_next_compile_starts_another(cu13):
    script = """
        import signal, time
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        result = [value("#define VALUE 101")]
        while workers():
            time.sleep(0.1)
        result.append(value("#define VALUE 202"))
    """
    assert run(cu13, script, timeout=PATIENCE) == [[101, False], [202, False]]


def test_a_worker_ends_with_a_parent_that_is_killed(cu13):
    with while_compiling(cu13, "cudasnap.compile(ENDLESS, arch=90)") as (process, workers):
        process.kill()
        assert workers and all(map(ends, workers))


@pytest.mark.parametrize(
    "call", ["cudasnap.compile(ENDLESS, arch=90)", "cudasnap.compile_many([cudasnap.Job(ENDLESS, arch=90)])"]
)
def test_ctrl_c_ends_a_compile(cu13, call):
    with while_compiling(cu13, call) as (process, workers):
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[1].endswith("KeyboardInterrupt\n")
        assert not any(map(is_running, workers))


def test_a_caller_that_handles_ctrl_c_gets_its_whole_batch(cu13):
    script = """
        import signal, threading, time
        signal.signal(signal.SIGINT, lambda *_: None)
        def press_ctrl_c():
            while result is None:
                time.sleep(0.05)
                os.killpg(0, signal.SIGINT)
        cudasnap.get_snapshot()
        threading.Thread(target=press_ctrl_c, daemon=True).start()
        jobs = [cudasnap.Job(f"#include <cuda_fp16.h>\\n// {number}", arch=90) for number in range(10)]
        result = [str(each)[:8] for each in cudasnap.compile_many(jobs, workers=1, return_exceptions=True)]
    """
    assert run(cu13, script, start_new_session=True) == ["<Program"] * 10


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize(
    "call", ["compile(ENDLESS, arch=90)", "compile_many([cudasnap.Job(ENDLESS, arch=90)])"]
)
def test_cancelling_a_coroutine_ends_its_compile(cu13, backend, call):
    script = f"""
        import anyio
        async def compile():
            await cudasnap.aio.{call}
        async def main():
            async with anyio.create_task_group() as group:
                group.start_soon(compile)
                while not is_compiling():
                    await anyio.sleep(0.02)
                group.cancel_scope.cancel()
            while workers():
                await anyio.sleep(0.02)
            program = await cudasnap.aio.compile(SAXPY, "saxpy", arch=90)
            return list(program)
        result = anyio.run(main, backend={backend!r})
    """
    assert run(cu13, WAIT_UNTIL_COMPILING + script, timeout=PATIENCE) == ["saxpy"]


def test_waiting_compiles_hold_up_neither_the_applications_threads_nor_a_hit(cu13):
    script = """
        import anyio, functools
        cudasnap.compile(SAXPY, arch=90)
        compile = functools.partial(cudasnap.aio.compile, arch=90)
        async def main():
            async with anyio.create_task_group() as group:
                for number in range(60):
                    group.start_soon(compile, f"{ENDLESS}// {number}")
                while not is_compiling():
                    await anyio.sleep(0.02)
                answers = await anyio.to_thread.run_sync(int), (await compile(SAXPY)).from_cache
                group.cancel_scope.cancel()
            return answers
        result = anyio.run(main)
    """
    assert run(cu13, WAIT_UNTIL_COMPILING + script, timeout=PATIENCE) == [0, True]


def test_a_child_forked_during_a_compile_starts_its_own_worker_and_leaves_its_parents(cu13):
    script = """
        import signal, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        threading.Thread(target=lambda: cudasnap.compile(ENDLESS, arch=90), daemon=True).start()
        wait_until_compiling()
        before = workers()
        if (child := os.fork()) == 0:
            signal.alarm(30)
            sys.exit(value("#define VALUE 101")[0])
        result = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), workers() == before
    """
    assert run(cu13, WAIT_UNTIL_COMPILING + script, timeout=PATIENCE) == [101, True]


def test_threads_compile_at_the_same_time(cu13):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("the pool has one worker for each processor")
    script = """
        import threading
        threading.Thread(target=lambda: cudasnap.compile(ENDLESS, arch=90), daemon=True).start()
        wait_until_compiling()
        result = value("#define VALUE 101")
    """
    assert run(cu13, WAIT_UNTIL_COMPILING + script, timeout=PATIENCE) == [101, False]


@IN_BOTH_PLACES
def test_a_deeply_nested_expression_compiles_from_a_thread(cu13, setup):
    script = f"""
        import threading
        from concurrent.futures import ThreadPoolExecutor
        {setup}
        polynomial = "".join(f"({{n}}.f + x *\\n" for n in range(1000)) + "x" + ")" * 1000
        source = "__global__ void k(float* p) {{ float x = *p; *p = %s; }}" % polynomial
        program = ThreadPoolExecutor().submit(cudasnap.compile, source, "k", arch=90, output="ptx").result()
        result = program.binary.count(b"fma."), threading.stack_size()
    """
    count, stack_size = run(cu13, script)
    assert count > 990 and stack_size == 0


def test_a_crash_of_the_compiler_is_an_error_that_fails_only_its_job(cu13):
    script = """
        crashing = "int x = " + "(" * 3_000_000 + "1" + ")" * 3_000_000 + ";"
        jobs = [cudasnap.Job(source, arch=90) for source in (SAXPY, crashing, SAXPY + " ")]
        results = cudasnap.compile_many(jobs, workers=1, return_exceptions=True)
        result = [type(each).__name__ for each in results], failure(cudasnap.compile, crashing, arch=90)
    """
    kinds, message = run(cu13, script)
    assert kinds == ["Program", "CompileError", "Program"]
    assert message.startswith("CompileError: NVRTC") and "crashed with SIGSEGV" in message


def test_a_worker_that_is_killed_once_costs_only_time(cu13):
    script = """
        value("#define VALUE 101")
        [worker] = workers()
        os.kill(worker, 19)  # SIGSTOP: it looks alive, and takes the task
        import threading
        threading.Timer(0.3, os.kill, (worker, 9)).start()
        result = value("#define VALUE 202")
    """
    assert run(cu13, script, timeout=PATIENCE) == [202, False]


@pytest.mark.parametrize("name", ["uwsgi", "python3"])
@pytest.mark.parametrize("has_interpreter", [True, False])
def test_an_application_that_embeds_python_compiles(cu13, tmp_path, name, has_interpreter):
    # Started again, a host named like Python says something else, and any other runs for ever.
    behaviour = (
        "echo usage: this is a host; exec /bin/sleep 600" if name == "python3" else "exec /bin/sleep 600"
    )
    host = Path(write(tmp_path / "host", {name: f"#!/bin/sh\n{behaviour}"}), name)
    host.chmod(0o755)
    script = f"""
        sys.executable = {str(host)!r}
        if not {has_interpreter}:
            sys.base_exec_prefix = {str(host.parent)!r}
        [program] = cudasnap.compile_many([cudasnap.Job(SAXPY, "saxpy", arch=90)])
        result = list(program), len(workers())
    """
    assert run(cu13, script, timeout=PATIENCE) == [["saxpy"], int(has_interpreter)]


def test_a_worker_follows_the_callers_environment_and_holds_none_of_its_files(cu13):
    script = """
        reader, writer = os.pipe()
        os.set_inheritable(writer, True)
        value("#define VALUE 101")
        os.close(writer)
        [first] = workers()
        os.environ["CHANGED"] = "yes"
        value("#define VALUE 202")
        [second] = set(workers()) - {first}
        result = (
            os.read(reader, 1).decode(),
            os.readlink(f"/proc/{second}/cwd"),
            b"CHANGED=yes" in pathlib.Path(f"/proc/{second}/environ").read_bytes(),
        )
    """
    assert run(cu13, script, timeout=PATIENCE) == ["", "/", True]


@pytest.mark.parametrize(
    "accident",
    [
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN); os.kill(*workers(), 9)",
        "os.closerange(3, 100); files = [open(f'{n}.txt', 'w') for n in range(10)]",
        "os.close(0); os.close(2); os.kill(*workers(), 9)",
        "os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')",
        "import select; del select.poll",
    ],
    ids=["SIGCHLD ignored", "descriptors reused", "streams closed", "no working directory", "eventlet"],
)
def test_a_compile_survives_what_daemons_do(cu13, accident):
    script = f"""
        import signal
        value("#define VALUE 101")
        {accident}
        result = value("#define VALUE 202")
    """
    assert run(cu13, script, timeout=PATIENCE) == [202, False]
    assert not any(path.stat().st_size for path in cu13.cwd.iterdir())


def test_a_library_that_is_cut_short_is_an_error_that_says_to_reinstall(cu13, tmp_path):
    whole = next(cu13.sites[-1].glob("nvidia/*/lib/libnvrtc.so.*"))
    with whole.open("rb") as file:
        (tmp_path / whole.name).write_bytes(file.read(8 << 20))
    assert "cut short" in failure(cu13, f"SAXPY, arch=90, rtc_path={str(tmp_path / whole.name)!r}")


def test_memory_and_descriptors_stay_flat_over_5000_compiles(cu13, tmp_path):
    mine = write(tmp_path / "mine", {"a.h": "#define BASE 1000"})
    script = f"""
        def usage(process):
            pages = int(open(f"/proc/{{process}}/statm").read().split()[1])
            return pages * os.sysconf("SC_PAGESIZE"), len(os.listdir(f"/proc/{{process}}/fd"))
        def usage_after(numbers):
            for number in numbers:
                start = f"#define VALUE BASE + {{number}}\\n"
                start += '#include "a.h"' if number % 50 == 0 else "#define BASE 1000"
                assert value(start, include_dirs={mine!r}) == [1000 + number, False]
                if number % 100 == 0:
                    assert "CompileError" in failure(value, start + "\\n?")
            return [[process, *usage(process)] for process in (os.getpid(), *workers())]
        result = usage_after(range(500)), usage_after(range(500, 5000))
    """
    early, late = run(cu13, script, timeout=1200)
    assert len(early) == 2
    for (process, memory, files), (same_process, later_memory, later_files) in zip(early, late, strict=True):
        print(f"{memory >> 10} kB and {files} descriptors, then {later_memory >> 10} and {later_files}")
        assert (same_process, later_files) == (process, files)
        assert later_memory - memory < 8 << 20


def test_an_alarms_error_reaches_the_caller_and_the_next_compile_gets_its_own_kernel(cu13):
    script = """
        import signal
        def give_up(*_):
            raise TimeoutError("too slow")
        signal.signal(signal.SIGALRM, give_up)
        cudasnap.get_snapshot(), value("#define VALUE 100")
        result = []
        for step in range(8):
            signal.setitimer(signal.ITIMER_REAL, 0.02 + step / 100)
            slow = f"#define VALUE {200 + step}\\n#include <cub/block/block_reduce.cuh>"
            result.append([failure(value, slow), value(f"#define VALUE {300 + step}")[0]])
    """
    expected = [["TimeoutError: too slow", 300 + step] for step in range(8)]
    assert run(cu13, script, timeout=PATIENCE) == expected


def test_a_worker_whose_reply_was_not_awaited_gets_no_other_task(cu13):
    script = """
        from unittest import mock
        value("#define VALUE 101")
        interruption = cudasnap.CompileError("from a signal handler")
        with mock.patch("cudasnap._compiler.workers.protocol.wait_ready", side_effect=interruption):
            failure(value, "#define VALUE 202")
        result = value("#define VALUE 303")
    """
    assert run(cu13, script, timeout=PATIENCE) == [303, False]


def test_a_caller_that_compiles_and_then_forks_waits_only_for_its_own_children(cu13):
    script = """
        value("#define VALUE 101", auto_pch=True)
        if (child := os.fork()) == 0:
            os._exit(0)
        result = os.wait()[0] == child, failure(os.waitpid, -1, os.WNOHANG)
    """
    is_own, error = run(cu13, script, timeout=PATIENCE)
    assert is_own and error.startswith("ChildProcessError")


def test_a_limit_on_processes_that_passes_does_not_keep_the_compiler_in_the_caller(cu13):
    script = """
        from unittest import mock
        cudasnap.get_snapshot()
        with mock.patch("os.posix_spawn", side_effect=BlockingIOError(11, "no more processes")):
            result = [value("#define VALUE 101"), len(workers())]
        result += [value("#define VALUE 202"), len(workers())]
    """
    assert run(cu13, script) == [[101, False], 0, [202, False], 1]


@IN_BOTH_PLACES
def test_the_large_stack_leaves_room_in_a_limited_address_space(cu13, setup):
    script = f"""
        import resource
        {setup}
        resource.setrlimit(resource.RLIMIT_AS, (680 << 20, 680 << 20))
        result = list(cudasnap.compile(BLOCK_SUM, "k", arch=90))
    """
    assert run(cu13, script, timeout=PATIENCE) == ["k"]
