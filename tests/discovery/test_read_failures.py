"""A failure that says nothing of a file, such as EIO, never changes an answer."""

import errno
import os
from textwrap import dedent

import pytest

from support import skeletons
from support.skeletons import write

# The child's file system calls go through `before(name, path)`, which a test defines and which may raise.
INTERCEPT = """
    import builtins, errno, json, os

    def intercept(module, name):
        real = getattr(module, name)

        def call(target, *arguments, **options):
            path = os.readlink(f"/proc/self/fd/{target}") if isinstance(target, int) else os.fsdecode(target)
            before(name, path)
            return real(target, *arguments, **options)

        setattr(module, name, call)

    def attempt(function, *arguments):
        try:
            return function(*arguments)
        except cudasnap.CudaSnapError as error:
            return f"error: {error}"

    def before(name, path):
        pass

    for name in ("stat", "lstat", "listdir", "open", "read"):
        intercept(os, name)
    intercept(builtins, "open")
"""
LOOKUPS = """
    result = {
        "nvrtc": attempt(cudasnap.find_library, "nvrtc"),
        "cublas": attempt(cudasnap.find_library, "cublas"),
        "cudart": attempt(cudasnap.find_header_dir, "cudart"),
        "includes": attempt(cudasnap.find_include_dirs),
        "nvcc": attempt(cudasnap.find_tool, "nvcc"),
        "driver": attempt(cudasnap.find_library, "cuda"),
    }
"""


def with_fault(machine, below, code=LOOKUPS, *, number=errno.EIO, **options):
    """Run code in a process in which every call on a path, or on one below it, fails."""
    fault = f"""
        def before(name, path):
            if (path + "/").startswith({str(below) + "/"!r}):
                raise OSError({number}, os.strerror({number}), path)
    """
    return machine.run("".join(map(dedent, (INTERCEPT, fault, code))), **options)


def clean(machine, **options):
    return machine.run(dedent(INTERCEPT) + dedent(LOOKUPS), **options)


def names_the_fault(answer, path, number=errno.EIO):
    return os.strerror(number) in answer and str(path) in answer and "was not found" not in answer


@pytest.mark.parametrize("number", [errno.EIO, errno.EMFILE, errno.ESTALE, errno.ENOMEM])
def test_unreadable_wheels_do_not_hand_the_set_to_another_major(machine, number):
    machine.add_wheels("12.9")
    machine.add_toolkit("13.0")
    driver = machine.add_driver("580.1.2")
    broken = machine.site / "nvidia/cuda_nvrtc"
    answers = with_fault(machine, broken, number=number)
    assert answers.pop("driver") == str(driver)
    assert all(names_the_fault(answer, broken, number) for answer in answers.values()), answers
    assert not list(machine.cache.rglob("*.entry"))
    assert machine.lookup().snapshot.cuda == "12.9"


def test_a_faulty_place_fails_only_the_lookups_that_it_could_have_won(machine):
    machine.add_wheels("12.9")
    toolkit = machine.add_toolkit("12.9")
    answers, right = with_fault(machine, toolkit), clean(machine)
    for name in ("nvrtc", "cudart", "includes"):
        assert answers[name] == right[name]
    assert names_the_fault(answers["cublas"], toolkit) and names_the_fault(answers["nvcc"], toolkit)


def test_a_lower_place_that_could_fit_better_is_in_doubt(machine):
    machine.add_wheels("12.4", "nvrtc")
    machine.add_wheels("12.9", "runtime", "cccl", "crt")
    toolkit = machine.add_toolkit("12.4")  # its headers are of NVRTC's minor, and would win
    answers = with_fault(machine, toolkit)
    assert answers["nvrtc"].startswith(str(machine.site))
    assert names_the_fault(answers["cudart"], toolkit)


def test_a_lower_place_that_could_hold_the_frameworks_major_is_in_doubt(machine):
    machine.add_wheels("13.0")
    skeletons.torch(machine.site, "12.8")
    toolkit = machine.add_toolkit("12.8")
    assert names_the_fault(with_fault(machine, toolkit)["nvrtc"], toolkit)


@pytest.mark.parametrize("decider", ["framework", "driver"])
def test_what_decides_the_major_matters_only_where_there_is_a_choice(machine, decider):
    machine.add_wheels("13.0")
    skeletons.torch(machine.site, "12.8" if decider == "framework" else None)
    driver = machine.add_driver("550.54.15", at="usr/lib/wsl/lib")
    broken = machine.site / "torch/version.py" if decider == "framework" else driver
    assert with_fault(machine, broken)["nvrtc"].endswith("libnvrtc.so.13")
    machine.add_wheels("12.9")
    assert names_the_fault(with_fault(machine, broken)["nvrtc"], broken)


def test_a_release_that_was_asked_for_is_not_said_to_be_absent(machine):
    machine.add_wheels("13.0")
    toolkit = machine.add_toolkit("12.9")
    answer = with_fault(machine, toolkit, env={"CUDASNAP_CUDA": "12"})["nvrtc"]
    assert names_the_fault(answer, toolkit) and "not installed" not in answer


def test_a_bad_directory_on_path_leaves_the_wheels_and_the_driver_alone(machine):
    machine.add_wheels("12.9")
    driver = machine.add_driver("580.1.2")
    answers = with_fault(machine, machine.base / "nfs", env={"PATH": machine.base / "nfs/bin"})
    assert (answers["nvrtc"].startswith(str(machine.site)), answers["driver"]) == (True, str(driver))
    assert names_the_fault(answers["nvcc"], machine.base / "nfs")


def test_loading_and_compiling_fail_where_what_they_need_is_in_doubt(machine):
    machine.add_wheels("12.9", "nvrtc", "cublas")
    (machine.site / "nvidia/cublas/lib/libcublasLt.so.12").unlink()
    toolkit = machine.add_toolkit("12.9")  # it has the headers and cublasLt
    code = """
        compile_k = lambda source: cudasnap.compile(source, "k", arch=80)
        result = [attempt(cudasnap.load_library, "cublas"), attempt(compile_k, "__global__ void k() {}")]
    """
    assert all(names_the_fault(answer, toolkit) for answer in with_fault(machine, toolkit, code))


def test_a_read_failure_is_not_taken_for_absence_by_a_caller(machine):
    code = """
        try:
            cudasnap.find_library("nvrtc")
        except cudasnap.CudaSnapError as error:
            result = isinstance(error, cudasnap.NotFoundError)
    """
    assert with_fault(machine, machine.add_toolkit("12.9"), code) is False


def test_no_single_failed_call_changes_an_answer(machine):
    """Each call that a discovery makes fails in turn, on a machine where every choice is a close one."""
    machine.add_wheels("13.0", "nvrtc")
    skeletons.torch(machine.site, "12.9")
    machine.link("usr/local/cuda", machine.add_toolkit("12.4", nvrtc=False))
    toolkit = machine.add_toolkit("12.9", at=machine.base / "sw/cuda")
    machine.link("opt/current", toolkit)
    write(
        machine.root / "local/bin/nvcc",
        f"#!/bin/sh\nexec {machine.root}/opt/current/bin/nvcc",
        executable=True,
    )
    machine.add_driver("550.54.15", at="usr/lib/wsl/lib")
    machine.add_driver("580.1.2")
    watched = tuple(map(str, (machine.root, machine.site, machine.base / "sw")))
    code = f"""
        def ask():
            snapshot = attempt(cudasnap.refresh)
            if isinstance(snapshot, str):
                return dict.fromkeys(["nvrtc", "cuda", "cudart", "nvcc"], snapshot)
            wanted = [("library", "nvrtc"), ("library", "cuda"), ("headers", "cudart"), ("tool", "nvcc")]
            return {{name: attempt(lambda: snapshot.find(kind, name).path) for kind, name in wanted}}

        calls = set()
        before = lambda name, path: path.startswith({watched!r}) and calls.add((name, path))
        right, wrong = ask(), []

        def before(name, path):
            if (name, path) == failing:
                raise OSError(errno.EIO, os.strerror(errno.EIO), path)

        for failing in sorted(calls):
            for name, answer in ask().items():
                if answer != right[name] and "Input/output error" not in answer:
                    wrong.append([*failing, answer])
        result = right["nvrtc"], len(calls), wrong
    """
    nvrtc, count, wrong = machine.run(
        dedent(INTERCEPT) + dedent(code), env={"PATH": machine.root / "local/bin"}
    )
    assert nvrtc.startswith(str(toolkit)) and count > 100
    assert wrong == []


def test_running_out_of_descriptors_is_never_reported_as_absence(machine):
    machine.add_wheels("12.9")
    code = """
        import os, resource
        cudasnap.refresh()  # so that nothing is left to import
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        result = []
        for free in range(6):
            held = []
            try:
                while True:
                    held.append(os.dup(0))
            except OSError:
                os.closerange(64 - free, 64)
            try:
                result.append(cudasnap.refresh().find("library", "nvrtc").path)
            except cudasnap.CudaSnapError as error:
                result.append(str(error))
            os.closerange(min(held), 64)
    """
    answers = machine.run(code)
    assert "Too many open files" in answers[0] and answers[-1].endswith("libnvrtc.so.12")
    assert all(answer == answers[-1] or "Too many open files" in answer for answer in answers), answers


@pytest.mark.parametrize(
    "sabotage",
    [
        "import threading; threading.Thread.start = fail(RuntimeError('cannot start a thread'))",
        "import threading; threading.Thread.start = fail(MemoryError())",
        "import asyncio; asyncio.events.new_event_loop = fail(OSError(24, 'Too many open files'))",
    ],
)
def test_without_threads_or_an_event_loop_the_sources_run_in_turn(machine, sabotage):
    machine.add_wheels("12.9")
    code = f"""
        import cudasnap, os, time
        listdir = os.listdir
        os.listdir = lambda path: time.sleep(0.02) or listdir(path)  # a quick search needs only one thread
        def fail(error):
            def call(*arguments):
                raise error
            return call
        {sabotage}
        print(cudasnap.get_snapshot().cuda)
    """
    done = machine.python("-c", dedent(code))
    assert (done.stdout, done.stderr) == ("12.9\n", "")


@pytest.mark.parametrize("call", ["look_up()", "sys.meta_path.insert(0, Hook()); import colorsys"])
def test_an_interpreter_without_the_private_import_lock_query(machine, call):
    machine.add_wheels("12.9")
    code = f"""
        import _imp, sys
        del _imp.lock_held

        def look_up():
            global result
            result = cudasnap.get_snapshot().cuda

        class Hook:
            def find_spec(self, name, path, target=None):
                if name == "colorsys":
                    look_up()

        {call}
    """
    assert machine.run(code, timeout=120) == "12.9"
