import os
import shutil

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


def test_results_keep_their_order_and_no_thread_is_left(cu13):
    script = """
        import threading
        cudasnap.compile_many([job(202)])
        programs = cudasnap.compile_many(map(job, [101, 202, 303, 101]), workers=2)
        assert "libnvrtc" not in open("/proc/self/maps").read()
        assert threading.active_count() == 1 and len(workers()) <= 2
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


def test_workers_import_the_copy_that_a_relative_path_gave(cu13):
    shutil.copytree(os.path.dirname(cudasnap.__file__), cu13.cwd / "vendor/cudasnap")
    with open(cu13.cwd / "vendor/cudasnap/_compiler/workers/protocol.py", "a") as module:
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
