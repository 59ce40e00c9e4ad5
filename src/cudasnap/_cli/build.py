"""`snapshot env` and `snapshot run`."""

import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys

from cudasnap import _host
from cudasnap._argument_errors import BadValueError
from cudasnap._cli.messages import print_error
from cudasnap._home import build_env, runtime_env
from cudasnap._interpreter import Interpreter
from cudasnap._printable import printable
from cudasnap.errors import CudaSnapError

# What shells and env(1) return for a command that is missing, and for one that cannot be started.
NOT_FOUND = 127
NOT_RUNNABLE = 126


def add_arguments(command: str, parser: argparse.ArgumentParser) -> None:
    libs_help = "the variables that make a program load the set's libraries, in place of those for builds"
    parser.add_argument("--libs", action="store_true", help=libs_help)
    if command == "env":
        form = parser.add_mutually_exclusive_group()
        form.add_argument("--shell", choices=SHELLS, default="sh", help="whose syntax to print (default: sh)")
        form.add_argument("--json", action="store_true", help="print one JSON object")
        parser.set_defaults(run=_print_variables)
    else:
        parser.usage = (
            "%(prog)s [-h] [-v] [--cuda VERSION] [--python PATH] [--libs] -- COMMAND [ARGUMENT ...]"
        )
        parser.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND", help="run without a shell")
        parser.set_defaults(run=_run)


def _sh(name: str, value: str) -> str:
    return f"export {name}={shlex.quote(value)}"


def _fish(name: str, value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"set -gx {name} '{escaped}'"


def _powershell(name: str, value: str) -> str:
    """One line of ASCII: a pipe to Invoke-Expression splits at newlines, and curly quotes end a string."""
    try:
        units = memoryview(value.encode("utf-16")).cast("H")[1:]
    except UnicodeError:
        raise BadValueError(
            f"{name} holds bytes that are not UTF-8, which PowerShell cannot represent: {value!r}",
            hint="use `snapshot run -- COMMAND`",
        ) from None
    text = (chr(u) if 32 <= u < 127 and chr(u) not in '"$`' else f"$([char]{u})" for u in units)
    return f'$env:{name} = "{"".join(text)}"'


SHELLS = {"sh": _sh, "bash": _sh, "zsh": _sh, "fish": _fish, "powershell": _powershell, "pwsh": _powershell}


def _variables(options: argparse.Namespace) -> dict[str, str]:
    return (runtime_env if options.libs else build_env)(cuda=options.cuda)


def _print_variables(options: argparse.Namespace) -> int:
    variables = _variables(options)
    if options.json:
        print(json.dumps(variables, indent=2))
    else:
        lines = [SHELLS[options.shell](name, value) for name, value in variables.items()]
        text = "".join(f"{printable(line) if sys.stdout.isatty() else line}\n" for line in lines)
        sys.stdout.buffer.write(os.fsencode(text))  # a shell needs a path's own bytes, whatever the encoding
    return 0


def _run(options: argparse.Namespace) -> int:
    words = options.words[1:] if options.words[:1] == ["--"] else options.words
    if not words or not words[0]:
        raise BadValueError("no command to run", "snapshot run -- cmake -S . -B build")
    if _host.examined:
        _activate(_host.examined)
    env = {**os.environ, **_variables(options)}
    env.pop("CUDASNAP_DEBUG", None)  # -v is for this process alone
    if options.callers_debug is not None:
        env["CUDASNAP_DEBUG"] = options.callers_debug
    try:
        return _exec(words, env)
    except FileNotFoundError:
        hint = "give its path, or add its directory to PATH"
        print_error(CudaSnapError(f"cannot run {words[0]}: no such command", hint))
        return NOT_FOUND
    except OSError as error:
        print_error(CudaSnapError(f"cannot run {words[0]}: {error.strerror or error}"))
        return NOT_RUNNABLE


def _activate(target: Interpreter) -> None:
    """Make the command's `python`, and what uv or a nested `snapshot` takes to be active, the target."""
    if os.path.isfile(os.path.join(target.prefix, "pyvenv.cfg")):
        os.environ["VIRTUAL_ENV"] = target.prefix
    else:
        os.environ.pop("VIRTUAL_ENV", None)
    programs = os.path.dirname(target.executable)
    on_path = shutil.which("python") or shutil.which("python3")
    if on_path is None or os.path.dirname(on_path) != programs:
        os.environ["PATH"] = programs + os.pathsep + os.environ.get("PATH", os.defpath)


def _exec(words: list[str], env: dict[str, str]) -> int:
    """Replace this process, so that signals and the exit status are the command's own."""
    if sys.platform == "win32":
        # exec there returns at once with status 0. The console sends Ctrl-C to the command as well.
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        program = shutil.which(words[0], path=env["PATH"]) or words[0]  # CreateProcess searches our PATH
        status = subprocess.call([program, *words[1:]], env=env)
        return status - (1 << 32) if status >= 1 << 31 else status  # sys.exit takes a signed 32-bit number
    # Python ignores these two, and an ignored signal stays ignored in the command.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    return os.execvpe(words[0], words, env)
