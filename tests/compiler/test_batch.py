import os
import shutil

import pytest
from compiler.samples import SAXPY, run, write

import cudasnap

JOBS = """
        def job(number):
            return cudasnap.Job(STORE_VALUE, "k", arch=90, output="ptx", options=[f"-DVALUE={number}"])
        def summary(each):
            if isinstance(each, Exception):
                return str(each)
            return [int(re.search(r", (\\d{3});", each.binary.decode())[1]), each.from_cache]
"""


def test_results_keep_their_order_and_nothing_is_left_running(cu13):
    script = """
        import threading
        cudasnap.compile_many([job(202)])
        programs = cudasnap.compile_many(map(job, [101, 202, 303, 101]), workers=2)
        assert "libnvrtc" not in open("/proc/self/maps").read()
        assert threading.active_count() == 1 and "ChildProcessError" in failure(os.wait)
        result = [summary(program) for program in programs]
    """
    assert run(cu13, JOBS + script) == [[101, False], [202, True], [303, False], [101, False]]


def test_one_bad_job_does_not_lose_the_others(cu13):
    script = """
        jobs = [job(101), cudasnap.Job("#include <curand_kernel.h>", arch=90), job(202)]
        try:
            cudasnap.compile_many(jobs)
        except cudasnap.CompileError as error:
            result = [*error.__notes__, *map(summary, cudasnap.compile_many(jobs, return_exceptions=True))]
    """
    note, first, error, last = run(cu13, JOBS + script)
    assert (note, first, last) == ("in jobs[1]; 1 of 3 jobs failed", [101, True], [202, True])
    assert "pip install" in error


def test_a_worker_that_dies_fails_only_its_job(cu13):
    hook = """
import os, sys
print("a site hook that prints")
if "cudasnap._compiler.worker" in sys.orig_argv:
    from cudasnap._compiler.rtc import Library
    compile = Library.compile
    Library.compile = lambda *arguments: os._exit(9) if "-DVALUE=202" in arguments[5] else compile(*arguments)
"""
    write(cu13.site, {"sitecustomize.py": hook})
    script = """
        results = cudasnap.compile_many(map(job, [101, 202, 303]), workers=1, return_exceptions=True)
        result = [summary(each) for each in results]
    """
    first, dead, last = run(cu13, JOBS + script)
    assert (first, last) == ([101, False], [303, False])
    assert "died with status 9" in dead


def test_with_no_interpreter_to_start_the_jobs_run_here(cu13):
    script = """
        sys.executable = os.devnull
        result = [summary(each) for each in cudasnap.compile_many([job(101), job(202)])]
    """
    assert run(cu13, JOBS + script) == [[101, False], [202, False]]


def test_workers_import_the_copy_that_a_relative_path_gave(cu13):
    shutil.copytree(os.path.dirname(cudasnap.__file__), cu13.cwd / "vendor/cudasnap")
    with open(cu13.cwd / "vendor/cudasnap/_compiler/build.py", "a") as module:
        module.write("\nimport os; os.write(2, b'the copy;')\n")
    script = """
import os
os.chdir("vendor")
import cudasnap
os.chdir("..")
cudasnap.compile_many([cudasnap.Job("", arch=90)])
"""
    assert cu13.python("-c", script).stderr == "the copy;" * 2


def test_a_script_without_a_main_guard_runs_once_and_its_programs_pickle(cu13):
    script = f"""
import cudasnap, pickle
print("started")
programs = cudasnap.compile_many(cudasnap.Job({SAXPY!r}, "saxpy", arch=arch) for arch in (80, 90))
programs[1]["saxpy"]
pickle.dump(programs, open("programs", "wb"))
"""
    write(cu13.cwd, {"script.py": script})
    done = cu13.python("script.py")
    assert (done.stdout, done.stderr) == ("started\n", "")
    script = """
        import pickle
        result = [f"{each.arch} {each['saxpy'].signature}" for each in pickle.load(open("programs", "rb"))]
    """
    first, second = run(cu13, script)
    assert first.startswith("sm_80") and second.startswith("sm_90") and "const float" in second


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_event_loop_runs_while_a_coroutine_compiles(cu13, backend):
    # The compile cannot start until the loop has run another task.
    script = f"""
        import anyio, threading
        from cudasnap._compiler.rtc import Library
        entered, released, compile = threading.Event(), threading.Event(), Library.compile
        Library.compile = lambda *arguments: (entered.set(), released.wait(), compile(*arguments))[2]
        options = dict(arch=90, output="ptx", options=["-DVALUE=101"])
        async def release():
            while not entered.is_set():
                await anyio.sleep(0.01)
            released.set()
        async def main():
            async with anyio.create_task_group() as group:
                group.start_soon(release)
                one = await cudasnap.aio.compile(STORE_VALUE, "k", **options)
            return [one, *await cudasnap.aio.compile_many([job(101), job(202)])]
        result = [summary(each) for each in anyio.run(main, backend={backend!r})]
    """
    assert run(cu13, JOBS + script, timeout=60) == [[101, False], [101, True], [202, False]]
