"""Running a few lines in another interpreter, which may be no Python at all, and reading their answer."""

import errno
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO

from cudasnap._argument_errors import BadValueError
from cudasnap._entry import is_lasting

OLDEST_PYTHON = (3, 8)
DEADLINE_SECONDS = 10.0
_MOST_OUTPUT = 1 << 20
_HINT = "name an environment, such as .venv, or its python"

# A .pth file or sitecustomize may print too, so the answer's line is marked.
_MARK = b"cudasnap-answer:"
# Python 2 can run this, in order to say that it is too old. The first entry of sys.path is the working
# directory, whose json.py must not be imported.
_SCRIPT = """\
import sys
if sys.path[:1] == [""]:
    del sys.path[0]
import json, os
answer = None
if sys.version_info >= {oldest}:
    exec({code!a})
line = "\\n{mark}" + json.dumps([sys.version_info[:2], sys.platform, answer]) + "\\n"
stream = os.fdopen(1, "wb")
stream.write(line.encode("ascii"))
stream.flush()
os._exit(0)
"""


def ask(executable: str, code: str) -> object:
    """What `code` leaves in `answer` when that interpreter runs it. `sys` and `os` are imported for it.

    Nothing is written to the interpreter's environment, not even bytecode.

    Raises:
        ValueError: The program is not a Python that can be examined, or does not answer.
        OSError: It could not be started just now.
    """
    script = _SCRIPT.format(oldest=OLDEST_PYTHON, code=code, mark=_MARK.decode())
    version, platform, answer = _run(executable, script)
    if tuple(version) < OLDEST_PYTHON:
        oldest = "{}.{}".format(*OLDEST_PYTHON)
        raise BadValueError(
            f"{executable} is Python {version[0]}.{version[1]}", f"name Python {oldest} or newer"
        )
    if platform != sys.platform:
        raise BadValueError(f"{executable} is a Python for {platform}", f"run cudasnap on {platform} as well")
    return answer


def _run(executable: str, script: str) -> tuple[list[int], str, object]:
    process = _start(executable, script)
    lines: list[bytes] = []
    # A thread reads, since a pipe cannot be polled on Windows.
    reader = threading.Thread(target=_read_until_answer, args=(process.stdout, lines), daemon=True)
    try:
        reader.start()
        reader.join(DEADLINE_SECONDS)
        has_hung = reader.is_alive()
    finally:
        stop_process(process, 1)
    if has_hung:
        raise BadValueError(
            f"{executable} did not answer in {DEADLINE_SECONDS:g} seconds",
            "check that it is Python and that it starts; a hung mount or a .pth file can stop it",
        )
    with suppress(ValueError, TypeError):
        if lines and lines[-1].startswith(_MARK):
            version, platform, answer = json.loads(lines[-1].removeprefix(_MARK))
            return version, platform, answer
    last_words = [f"  {os.fsdecode(line).strip()[:200]}" for line in lines if line.strip()][-3:]
    raise BadValueError(f"{executable} is not a working Python interpreter", _HINT, last_words)


def _start(executable: str, script: str) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(
            [executable, "-B", "-c", script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        if not (is_lasting(error) or error.errno == errno.ENOEXEC):
            raise
        if os.path.islink(executable) and not os.path.exists(executable):
            message = f"{executable} leads to {os.path.realpath(executable)}, which is gone"
            raise BadValueError(message, "install that Python again, or make the environment anew") from None
        raise BadValueError(f"cannot run {executable}: {error.strerror}", _HINT) from None


def _read_until_answer(output: IO[bytes], lines: list[bytes]) -> None:
    """It does not wait for the end, since a program that the interpreter started may keep the pipe open."""
    left = _MOST_OUTPUT
    with output:
        while left and (line := output.readline(left)):
            lines.append(line)
            left -= len(line)
            if line.startswith(_MARK):
                return


def stop_process(process: "subprocess.Popen[bytes]", seconds_to_wait: float) -> None:
    """End a process that has a session of its own, and whatever it started."""
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):  # one that is stuck in a driver or a mount cannot be killed
        process.wait(seconds_to_wait)
