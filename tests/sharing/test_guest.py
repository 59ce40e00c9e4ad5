"""A cold lookup or compile works wherever the caller makes it, and leaves the process as it was."""

import json
import sys
from importlib.metadata import version

import pytest
from packaging.version import Version
from sharing.subjects import PRELUDE


def test_a_forked_child_answers_and_misses_for_itself(subject):
    code = """
        import shutil
        first = ask()
        shutil.rmtree(os.environ["CUDASNAP_CACHE_DIR"])
        result = first, forked(lambda: (cudasnap.refresh().cuda, ask()[0]))
    """
    assert subject.run(code) == [subject.miss, ["12.9", subject.hit[0]]]


def test_a_child_forked_during_a_miss_does_not_keep_the_lock(subject):
    code = """
        import fcntl, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        reader, writer = os.pipe()
        locks = []

        def fork_at_publish(name, path):
            if name == "os.rename" and f"/{os.environ['SUBJECT']}/" in path:
                directory = os.path.dirname(path)
                locks.extend(os.open(f"{directory}/{n}", 0) for n in os.listdir(directory) if "lock" in n)
                if os.fork() == 0:
                    os.close(writer)
                    os.read(reader, 1)
                    os._exit(0)

        triggers.append(fork_at_publish)
        result = ask()
        (lock,) = locks
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    """
    assert subject.run(code) == subject.miss


@pytest.mark.parametrize("run", ["asyncio.run(main())", "trio.run(main)"])
def test_a_miss_inside_a_running_event_loop(subject, run):
    code = f"""
        import {run.partition(".")[0]}
        async def main():
            return ask()
        result = {run}
    """
    assert subject.run(code) == subject.miss


def test_a_miss_inside_an_import_hook(subject):
    code = """
        class Hook:
            def find_spec(self, name, path, target=None):
                global result
                if name == "colorsys":
                    result = ask()

        sys.meta_path.insert(0, Hook())
        import colorsys
    """
    assert subject.run(code) == subject.miss


@pytest.mark.parametrize(
    "later",
    [
        "import atexit; atexit.register(report)",
        "import atexit, threading; atexit.register(report)",
        "import threading as t; t.Thread(target=lambda: (t.main_thread().join(), report())).start()",
    ],
    ids=["atexit", "atexit with threading", "thread after main"],
)
def test_a_miss_while_the_interpreter_exits(subject, later):
    script = f"{PRELUDE}import json\ndef report(): print(json.dumps(ask()))\n{later}"
    done = subject.machine.python("-c", script)
    assert done.stderr == ""
    assert json.loads(done.stdout) == subject.miss
    assert subject.ask() == subject.hit


def test_many_threads_do_the_work_once(subject):
    code = """
        import threading
        gate, answers = threading.Barrier(16), []
        work = lambda: (gate.wait(), answers.append(ask()[0]))
        threads = [threading.Thread(target=work) for _ in range(16)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        result = answers, sum(name == "os.rename" and os.environ["SUBJECT"] in path for name, path in events)
    """
    assert subject.run(code) == [[subject.hit[0]] * 16, 1]


def test_nothing_stays_behind(subject):
    code = """
        import _thread, ctypes, itertools, signal, warnings
        hooks, fork_handlers, register = [], [], os.register_at_fork
        sys.addaudithook(lambda name, arguments: name == "sys.addaudithook" and hooks.append(name))

        def spy(**handlers):
            fork_handlers.append(sys._getframe(1).f_globals["__name__"].partition(".")[0])
            register(**handlers)

        os.register_at_fork = spy
        environ = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")

        def state():
            os.umask(mask := os.umask(0))
            return {
                "threads": _thread._count(),
                "descriptors": sorted(os.listdir("/proc/self/fd")),
                "variables": dict(os.environ),
                "C variables": [os.fsdecode(each) for each in itertools.takewhile(bool, environ)],
                "signals": [repr(signal.getsignal(number)) for number in signal.valid_signals()],
                "others": repr((os.getcwd(), mask, sys.path, sys.meta_path, warnings.filters)),
            }

        result = [state(), ask(), state(), hooks, fork_handlers]
    """
    before, answer, after, hooks, fork_handlers = subject.run(code)
    if subject.bucket == "kernels":  # the pipes to the worker, which waits for the next compile
        assert len(after.pop("descriptors")) == len(before.pop("descriptors")) + 3
    assert (answer, after) == (subject.miss, before)
    if Version(version("filelock")) >= Version("4.4"):  # importing an earlier one adds an audit hook
        assert hooks == []
    # Importing these registers a handler that resets their own state, as importing logging does.
    assert set(fork_handlers) <= {*sys.stdlib_module_names, "anyio", "filelock", "cudasnap"}
