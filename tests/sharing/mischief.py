"""What a process of the stress test does to itself. Each function runs `work` amid one kind of fault."""

import contextlib
import errno
import os
import random
import resource
import signal
import sys
import threading
import time
import warnings
from pathlib import Path

from child import triggers

import cudasnap

# The preprocessor would take days over this.
ENDLESS = (
    "#define A0 0 +\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(45)) + "#if A45 0\n#endif\n"
)


def nothing(work):
    work()


def forks(work):
    """Children that are forked in the middle of the work do it too."""
    warnings.simplefilter("ignore", DeprecationWarning)
    thread, children = threading.Thread(target=work), []
    thread.start()
    for _ in range(2):
        time.sleep(random.random() * 0.05)
        if (child := os.fork()) == 0:
            work()
            os._exit(0)
        children.append(child)
    thread.join()
    assert [os.waitpid(child, 0)[1] for child in children] == [0, 0]


def cancellations(work):
    import anyio

    async def cancel():
        with anyio.move_on_after(random.random() * 0.3), contextlib.suppress(cudasnap.CudaSnapError):
            await cudasnap.aio.compile(ENDLESS, arch=80)

    anyio.run(cancel)
    work()


def interrupts(work):
    """Ctrl-C comes once the first answers are in, at any point of another compile."""
    work()
    signal.signal(signal.SIGALRM, signal.default_int_handler)

    def press_again(lost):
        """CPython drops an exception that arrives in a finaliser, such as one that ends each import."""
        if lost.exc_type is KeyboardInterrupt:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
        else:
            sys.__unraisablehook__(lost)

    sys.unraisablehook = press_again
    with contextlib.suppress(KeyboardInterrupt, cudasnap.CudaSnapError):
        signal.setitimer(signal.ITIMER_REAL, 0.001 + random.random() ** 3 * 0.2)
        cudasnap.compile(f"{ENDLESS}// {os.getpid()}", arch=80)
    signal.setitimer(signal.ITIMER_REAL, 0)
    work()


def killed_workers(work):
    def kill_the_first():
        while not is_done.wait(0.005):
            for listing in Path("/proc/self/task").glob("*/children"):
                with contextlib.suppress(OSError):
                    for worker in listing.read_text().split():
                        time.sleep(random.random() * 0.03)
                        return os.kill(int(worker), signal.SIGKILL)
        return None

    is_done, thread = threading.Event(), threading.Thread(target=kill_the_first)
    thread.start()
    work(uncached=True)
    is_done.set()
    thread.join()


def input_output_errors(work):
    """Some of our own reads fail, and one of NVRTC's."""

    def fail_sometimes(name, path):
        is_watched = "/nvidia" in path or path.endswith("value.h")
        if name in ("open", "os.listdir", "os.scandir") and is_watched and random.random() < 0.05:
            raise OSError(errno.EIO, os.strerror(errno.EIO), path)

    Path(os.environ["FAULT_TICKETS"], str(os.getpid())).touch()
    triggers.append(fail_sometimes)
    work(uncached=True, excuse="Input/output error")


def descriptor_shortages(work):
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
    held = []
    with contextlib.suppress(OSError):
        while True:
            held.append(os.open(os.devnull, os.O_RDONLY))
    for _ in range(random.randrange(2, 10)):
        os.close(held.pop())
    work(uncached=True, excuse="Too many open files")


KINDS = {
    each.__name__: each
    for each in (
        *(nothing, forks, cancellations, interrupts),
        *(killed_workers, input_output_errors, descriptor_shortages),
    )
}
