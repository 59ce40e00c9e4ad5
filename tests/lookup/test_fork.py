"""A child that is forked while another thread is inside cudasnap gets its answer, and waits for nothing."""

import fcntl
import os
import textwrap

import pytest

from support import skeletons, wheels

# A thread makes the call. It stops in the middle of some of the modules that it or its helper threads import,
# and each time the main thread forks a child, which makes the same call while the thread stays stopped.
FORK_DURING_IMPORTS = """
import itertools, os, signal, sys, threading, traceback, warnings, _thread
warnings.simplefilter("ignore", DeprecationWarning)  # of a fork with threads
stopped, resumed, turn = (_thread.allocate_lock() for _ in range(3))
stopped.acquire(), resumed.acquire()
modules, stopped_in = itertools.count(), []

def stop_halfway(frame, event, argument):
    if frame.f_code.co_name != "<module>" or "__file__" not in frame.f_globals:
        return None
    if next(modules) % {stride} and frame.f_globals["__name__"] not in {always}:
        return None
    lines = sorted(line for _, _, line in frame.f_code.co_lines() if line is not None)

    def on_line(frame, event, argument):
        if frame.f_lineno < lines[len(lines) // 2] and event != "return":
            return on_line
        frame.f_trace = None
        with turn:
            stopped_in.append(frame.f_globals["__name__"])
            stopped.release()
            resumed.acquire()

    return on_line

def call():
    return {call}

def work():
    try:
        answers.append(call())
    finally:
        stopped_in.append(None)
        stopped.release()

answers, failures = [], []
threading.settrace(stop_halfway)
thread = threading.Thread(target=work)
thread.start()
while stopped.acquire() and stopped_in[-1]:
    reader, writer = os.pipe()
    if not failures and (child := os.fork()) == 0:
        threading.settrace(None)
        signal.alarm(12)  # sooner than a wait for the cache's lock would end
        os.replace = lambda source, target, real=os.replace: (
            os.unlink(source) if target.endswith(".entry") else real(source, target)
        )  # so that the parent still has to do all the work
        try:
            os.write(writer, call().encode())
        except BaseException:
            os.write(writer, traceback.format_exc().encode())
        os._exit(0)
    os.close(writer)
    if not failures:
        os.waitpid(child, 0)
        if not (answer := os.read(reader, 1 << 16).decode()).endswith({ending!r}):
            failures.append([stopped_in[-1], answer or "hung"])
    os.close(reader)
    resumed.release()
thread.join()
result = failures, answers, stopped_in
"""
# A fork in every module would take ten seconds for each test.
STRIDE = 23


def fork_during_imports(machine, call, ending, *, stride, always=()):
    script = FORK_DURING_IMPORTS.format(call=call, ending=ending, stride=stride, always=always)
    failures, answers, stopped_in = machine.run(script)
    assert failures == []
    assert len(answers) == 1 and answers[0].endswith(ending)
    assert len(stopped_in) > 4 and set(always) <= set(stopped_in)


def test_a_child_forked_during_a_first_lookup_gets_its_answer(machine):
    machine.add_wheels("12.9")
    packages = ("filelock", "msgspec", "msgspec._utils", "cudasnap._selection.select")
    call = "cudasnap.find_library('nvrtc')"
    fork_during_imports(machine, call, "libnvrtc.so.12", stride=STRIDE, always=packages)


def test_a_child_forked_during_the_imports_of_a_hit_gets_its_answer(machine):
    machine.add_wheels("12.9")
    machine.lookup()
    fork_during_imports(machine, "cudasnap.get_snapshot().cuda", "12.9", stride=1)


def test_a_child_forked_during_a_first_cuda_home_gets_its_answer(machine):
    machine.add_wheels("13.0", "nvrtc", *skeletons.NVCC_SET)
    machine.lookup()
    call = "os.path.realpath(cudasnap.cuda_home() + '/bin/ptxas')"
    fork_during_imports(machine, call, "bin/ptxas", stride=STRIDE)


def test_a_child_forked_during_the_imports_of_a_first_compile_gets_its_answer(machine):
    machine.use(*wheels.CU129)
    machine.lookup()
    call = "cudasnap.compile('__global__ void k() {}', 'k', arch=80).arch"
    fork_during_imports(machine, call, "sm_80", stride=7)  # it imports fewer modules


def test_a_child_forked_during_the_first_use_of_each_public_name_can_use_them(machine):
    call = "[getattr(cudasnap, name) for name in cudasnap.__all__] and __import__('asyncio').run.__name__"
    fork_during_imports(machine, call, "run", stride=STRIDE, always=("asyncio",))


FORK_INSIDE = """if True:
    import os, resource, signal, sys, threading, cudasnap
    stopped, resume, held = threading.Event(), threading.Event(), []
    def stop_there(frame, event, argument):
        if (frame.f_globals["__name__"], frame.f_code.co_name) == {place!r} and not stopped.is_set():
            stopped.set(), resume.wait()
    threading.Thread(target=lambda: (sys.settrace(stop_there), {call})).start()
    assert stopped.wait(20)
    if {has_no_descriptors}:
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        while not held or held[-1] < 63:
            held.append(os.dup(0))
    child = os.fork()
    list(map(os.close, held))
    if child == 0:
        signal.alarm(20)
        {call}
        os._exit(0)
    resume.set()
    print(os.waitpid(child, 0)[1])
"""


@pytest.mark.parametrize(
    ("place", "call", "has_no_descriptors"),
    [
        (("cudasnap._catalog.spec", "id"), "cudasnap.find_library('nvrtc')", False),
        (("colorsys", "<module>"), "__import__('colorsys').rgb_to_hsv", True),
    ],
)
def test_a_child_inherits_no_lock_from_a_thread_that_was_here(machine, place, call, has_no_descriptors):
    machine.add_wheels("12.9")
    code = FORK_INSIDE.format(place=place, call=call, has_no_descriptors=has_no_descriptors)
    assert machine.python("-c", code).stdout == "0\n"


def test_a_child_does_not_keep_the_lock_of_a_parent_that_is_killed(machine):
    machine.add_wheels("12.9")
    code = """
        import os, sys, cudasnap

        def fork_and_die(event, arguments):
            if event == "os.rename" and str(arguments[1]).endswith(".entry"):
                if os.fork() == 0:
                    print("forked", flush=True)
                    sys.stdin.read()
                    os._exit(0)
                os.kill(os.getpid(), 9)

        sys.addaudithook(fork_and_die)
        cudasnap.find_library("nvrtc")
    """
    reader, writer = os.pipe()
    with open(writer, "w"), machine.popen("-c", textwrap.dedent(code), stdin=reader) as parent:
        os.close(reader)
        assert (parent.stdout.readline(), parent.wait()) == ("forked\n", -9)
        (lock,) = machine.cache.rglob("*.lock")
        with lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises if the child holds it
