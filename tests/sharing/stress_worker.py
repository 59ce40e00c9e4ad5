"""One process of tests/stress.py: `stress_worker.py KERNEL DIE_AT MISCHIEF`. It prints its verdicts."""

import json
import os
import random
import re
import sys

from child import build, triggers
from mischief import KINDS

import cudasnap

kernel, die_at = map(int, sys.argv[1:3])
steps = 0


def die_while_writing(name, path):
    global steps
    if name in ("create", "os.rename", "os.remove") and path.startswith(os.environ["CUDASNAP_CACHE_DIR"]):
        # Polling a busy lock is no step of a write, or most would die as waiters.
        steps += name != "create" or not path.endswith(".lock")
        if steps == die_at > 0:
            os.kill(os.getpid(), 9)


def read_state():
    with open(os.path.join(os.environ["INCLUDE"], "state")) as file:
        return [*map(int, file.read().split())]


def report(verdict, detail=""):
    os.write(1, f"{json.dumps([verdict, detail])}\n".encode())  # one write, since children share the file


def judge(what, call, is_right, excuse):
    """`is_right` takes the answer and the states that the machine has been in since this process began."""
    try:
        answer = call()
    except cudasnap.CudaSnapError as error:
        answer = error
    states = range(first, read_state()[1] + 1)
    # Any process may take the failure that another has set up for NVRTC, several times over.
    if isinstance(answer, Exception) and (excuse in str(answer) or "Input/output error" in str(answer)):
        verdict = "errors that name the injected fault"
    elif isinstance(answer, Exception):
        # The file that was chosen may be uninstalled before it is loaded.
        verdict = (
            "clear errors during an uninstall" if any(n % 2 == 0 for n in states[1:]) else "wrong answers"
        )
    elif not is_right(answer, states):
        verdict = "wrong answers"
    else:
        verdict = f"right {what}, " + ("across a change" if states[1:] else "in one state")
    report(verdict, f"{what} in states {states}: {answer!r}")


def look_up():
    return {c.name: c.version for c in cudasnap.get_snapshot().components if c.kind == "library"}


def is_right_lookup(versions, states):
    if not states[1:]:
        expected = ("12.4.127", f"12.{first}.1") if first % 2 else ("12.9.86", None)
        return (versions["nvrtc"], versions.get("nccl")) == expected
    # Half of an install has files without their version.
    return versions.get("nccl") in (None, *(f"12.{n}.1" for n in states))


def compile_kernel(uncached):
    options = [f"-Dput=put{kernel}", *([f"-DPROCESS={os.getpid()}"] if uncached else [])]
    # The second directory has a wrong value.h, which NVRTC takes if it fails to open the first.
    program = build(
        options=options, include_dirs=[os.environ["INCLUDE"], os.environ["INCLUDE"] + "/shadowed"]
    )
    if program.from_cache:
        report("kernels from the cache")
    return program.binary.decode()


def is_right_kernel(ptx, states):
    compilers = {"V12.4.127" if n % 2 else "V12.9.86" for n in states}
    value = int(re.search(r"mov\.\w+\s+%r\d+, (\d+);", ptx)[1])
    return value in states and f".entry put{kernel}(" in ptx and any(each in ptx for each in compilers)


def work(uncached=False, excuse="\0"):
    judge("lookups", look_up, is_right_lookup, excuse)
    judge("kernels", lambda: compile_kernel(uncached), is_right_kernel, excuse)


triggers.append(die_while_writing)
print("ready", flush=True)
sys.stdin.read()
first = read_state()[0]
random.seed(" ".join(sys.argv[1:]))
KINDS[sys.argv[3]](work)
if sys.argv[3] != "nothing":
    report(f"processes with {sys.argv[3].replace('_', ' ')}")
