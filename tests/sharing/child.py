"""What the tests' processes run. It watches the package from outside, through an audit hook."""

import os
import sys

import cudasnap

SOURCE = '#include "value.h"\nextern "C" __global__ void put(int *out) { *out = VALUE; }\n'

events = []
sys.addaudithook(lambda name, arguments: name.startswith(("open", "os.", "fcntl")) and _note(name, arguments))
triggers = []


def _note(name, arguments):
    path = os.fsdecode(arguments[0]) if arguments and isinstance(arguments[0], str | bytes) else ""
    if name == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        name = "create"
    events.append((name, path))
    for trigger in triggers:
        trigger(name, path)


def lists_wheels(name, path):
    return name in ("os.scandir", "os.listdir") and path.endswith("/nvidia")


def discoveries():
    """1 if this process has discovered, else 0. One discovery may list a new directory twice."""
    return min(1, _listings_of_wheels())


def _listings_of_wheels():
    return sum(lists_wheels(*event) for event in events)


def build(**options):
    options = {"arch": "sm_80", "output": "ptx", "include_dirs": os.environ["INCLUDE"], **options}
    return cudasnap.compile(SOURCE, "put", **options)


def value_in(program):
    """The number that the kernel stores."""
    line = next(line for line in program.binary.decode().splitlines() if line.strip().startswith("mov."))
    return int(line.split()[-1].rstrip(";"))


def ask():
    """The answer about $SUBJECT, and whether it came from the cache."""
    if os.environ["SUBJECT"] == "kernels":
        program = build()
        return value_in(program), program.from_cache
    before = _listings_of_wheels()
    return cudasnap.find_library("nvrtc"), _listings_of_wheels() == before


def pause_at_publish():
    """Stop with the lock held and the temporary file written, until standard input closes."""

    def pause(name, path):
        if name == "os.rename" and f"/{os.environ['SUBJECT']}/" in path:
            print("paused", flush=True)
            sys.stdin.read()

    triggers.append(pause)


def announce_wait():
    """Say so on the second try for a lock, by when the first has failed, and go on after a line of input."""

    def announce(name, path):
        tries = [path for name, path in events if name == "create" and path.endswith(".lock")]
        if name == "fcntl.flock" and tries.count(tries[-1]) == 2:
            triggers[triggers.index(announce)] = lambda *event: None
            print("waiting", flush=True)
            sys.stdin.readline()

    triggers.append(announce)


def preload():
    """Import all that a miss needs."""
    import pkgutil

    for module in pkgutil.walk_packages(cudasnap.__path__, "cudasnap."):
        if not module.name.endswith(("worker", "__main__")) and "._runtime" not in module.name:
            __import__(module.name)
    names = "anyio._backends._asyncio anyio._core._synchronization filelock platformdirs pwd json tempfile"
    for name in (*names.split(), "resource", "select"):
        __import__(name)


def drop_root(uid):
    """Give up root, if this is root. The interpreter's own directory may be private, so import first."""
    if os.geteuid() == 0:
        preload()
        os.setgroups([])
        os.setgid(uid)
        os.setuid(uid)


def forked(function):
    """A function's result from a forked child, or None if that was killed."""
    import json
    import traceback

    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.write(writer, json.dumps(function()).encode())
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        text = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -9), status
    return json.loads(text) if status == 0 else None
