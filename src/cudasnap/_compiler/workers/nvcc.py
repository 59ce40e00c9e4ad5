"""Running nvcc. It is a process already, so it takes a worker's place in the pool and needs no other."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from cudasnap._compiler.cancellation import POLL_SECONDS, Cancellation
from cudasnap._compiler.options import parse_options
from cudasnap._compiler.scratch import Scratch
from cudasnap._compiler.source_files import HEADERS_DIR, write_texts
from cudasnap._compiler.workers.protocol import CompileReply, CompileTask, Failure, LibraryInfo, Task
from cudasnap._compiler.workers.worker import WorkerDiedError
from cudasnap._compiler_facts import CompilerRecord
from cudasnap._toolkit.paths import is_shell_safe

# Stands for the temporary directory in a reply's trace and log.
IN_MEMORY = "<in memory>"
# The preprocessor writes such a line each time that it enters a file (1) or returns to one (2).
_LINE_MARKER = rb'\n# \d+ (".*" [12])\b'
# By the option that asks for it, the suffix of the output among the files that nvcc keeps.
_SUFFIXES = {"-cubin": ".cubin", "-ptx": ".ptx", "-fatbin": ".ltoir"}


class NvccRunner:
    """It has the methods of a `Worker`. A task's `output_call` is the option that chooses the output."""

    is_in_process = False

    def __init__(self, compiler: CompilerRecord) -> None:
        self._compiler = compiler
        self._info: LibraryInfo | None = None

    def load(self, cancellation: Cancellation) -> LibraryInfo:
        if self._info is None:
            scratch = _make_scratch()
            text = "".join(
                self._run([each], scratch, "", cancellation)[1] for each in ("-V", "--list-gpu-code")
            )
            release, targets = (
                re.search(r"release (\d+)\.(\d+)", text),
                re.findall(r"(?m)^sm_(\d+)\s*$", text),
            )
            if not (release and targets):
                raise Failure(f"{self._compiler.path} does not run: {text.strip()[:200]}", "reinstall it")
            major, minor = map(int, release.groups())
            self._info = LibraryInfo(
                self._compiler.identity, (major, minor), sorted(map(int, targets)), False
            )
        return self._info

    def run(self, task: Task, cancellation: Cancellation) -> CompileReply:
        assert isinstance(task, CompileTask)
        scratch, reply = _make_scratch(), CompileReply()
        try:
            kept = Path(scratch.path, "kept")
            kept.mkdir()
            source, options = _write_inputs(task, scratch.path)
            output = kept / f"output{_SUFFIXES[task.output_call]}".replace(".ltoir", ".fatbin")
            arguments = [
                task.output_call,
                source,
                "-o",
                str(output),
                "--keep",
                "--keep-dir",
                str(kept),
                *options,
            ]
            status, log = self._run(arguments, scratch, os.fsdecode(task.working_dir), cancellation)
            reply.log = log.replace(source, os.fsdecode(task.source_name)).replace(scratch.path, IN_MEMORY)
            reply.ok = status == 0 and output.exists()
            if reply.ok:
                reply.binary, reply.ptx = (_read(kept, x) for x in (_SUFFIXES[task.output_call], ".ptx"))
                markers = b"\n".join(re.findall(_LINE_MARKER, _read(kept, ".ii")))
                reply.trace = markers.replace(os.fsencode(scratch.path), IN_MEMORY.encode())
            return reply
        finally:
            scratch.remove()

    def _run(
        self, arguments: list[str], scratch: Scratch, working_dir: str, cancellation: Cancellation
    ) -> tuple[int, str]:
        """nvcc's exit status and all that it printed."""
        # gcc's list of directories is read in English.
        env = {**os.environ, **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), scratch.path), "LANGUAGE": "en"}
        with open(os.path.join(scratch.path, "log"), "w+b") as log:
            process = subprocess.Popen(
                [self._compiler.path, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=working_dir or scratch.path,
                env=env,
                start_new_session=True,  # so that the caller alone decides what Ctrl-C does
            )
            try:
                status = _wait(process, cancellation)
            finally:
                _stop(process)
            if status < 0:
                raise WorkerDiedError(status)
            log.seek(0)
            return status, os.fsdecode(log.read())


def _make_scratch() -> Scratch:
    """nvcc runs its steps through the shell, and does not quote every path that it puts in their commands."""
    return Scratch(None if sys.platform == "win32" or is_shell_safe(tempfile.gettempdir()) else "/tmp")


def _write_inputs(task: CompileTask, directory: str) -> tuple[str, list[str]]:
    """Write the source and the headers in memory. Returns the source's path, and the options to pass."""
    headers_dir = os.path.join(directory, HEADERS_DIR)
    for_nvcc = list(map(os.fsdecode, task.trace_options))
    for_preprocessor = ["-I" + headers_dir] if task.headers else []
    pre_includes = b""
    for option in parse_options(list(map(os.fsdecode, task.options))):
        if option.role == "pre-include":
            path = os.path.join(os.fsdecode(task.working_dir), option.value)
            pre_includes += b'#include "%s"\n' % os.fsencode(path if os.path.isfile(path) else option.value)
        elif option.role == "macro":
            for_preprocessor.append(
                ("-U" if option.flag.lower().startswith(("-u", "--u")) else "-D") + option.value
            )
        else:
            is_directory = option.value.startswith(("-I", "-idirafter"))
            (for_preprocessor if is_directory else for_nvcc).append(option.value)
    # The source is alone in its directory, so that no quoted include finds one of our files.
    name = os.path.join(
        "source", re.sub(r"[^A-Za-z0-9_]", "_", Path(os.fsdecode(task.source_name)).stem) + ".cu"
    )
    texts = {os.path.join(HEADERS_DIR, os.fsdecode(each)): text for each, text in task.headers.items()}
    texts[name] = pre_includes + task.source
    if sys.platform == "win32":
        for_nvcc += [option.replace("-idirafter", "-I", 1) for option in for_preprocessor]
    else:
        # nvcc would split a macro at its commas, and the shell would run a `$(...)` in a directory's name.
        escaped = (re.sub(rb"[\s\\'\"]", rb"\\\g<0>", os.fsencode(option)) for option in for_preprocessor)
        texts["options"] = b"\n".join(escaped)
        for_nvcc += ["-Xcompiler", "@" + os.path.join(directory, "options")] if for_preprocessor else []
    write_texts(directory, texts)
    return os.path.join(directory, name), for_nvcc


def _read(directory: Path, suffix: str) -> bytes:
    return b"".join(path.read_bytes() for path in sorted(directory.glob("*" + suffix))[:1])


def _wait(process: "subprocess.Popen[bytes]", cancellation: Cancellation) -> int:
    while True:
        cancellation.raise_if_cancelled()
        with suppress(subprocess.TimeoutExpired):
            return process.wait(POLL_SECONDS / 5)  # a longer wait sleeps in longer steps


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """End nvcc and the step that it is running, unless it has ended."""
    if process.poll() is None:
        if sys.platform == "win32":
            process.kill()
        else:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
