"""Starting a worker's interpreter, and ending it.

The first compile of a process waits for this module's import, so it imports nothing heavy. For the same
reason it does without `subprocess` on POSIX: importing that takes as long as the worker's whole start.
"""

import os
import sys

import cudasnap

_SIGKILL = 9
_START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from cudasnap._compiler.workers.main import main; main(*sys.argv[2:])"
)
# The directory that holds the package. A relative entry of sys.path means another place after a chdir.
_IMPORT_ROOT = os.path.dirname(os.path.abspath(cudasnap.__path__[0]))


def find_interpreters() -> list[str]:
    """The programs that may be this Python, best first.

    Where Python is embedded, `sys.executable` is the host application, and a second copy of that must not
    be started. The installation that holds the standard library usually has a real interpreter even so.
    """
    if getattr(sys, "frozen", False):
        return []
    version = f"{sys.version_info.major}.{sys.version_info.minor}{getattr(sys, 'abiflags', '')}"
    inside = "python.exe" if sys.platform == "win32" else f"bin/python{version}"
    candidates = [os.path.join(sys.base_exec_prefix, inside)]
    if os.path.basename(sys.executable or "").lower().startswith("python"):
        candidates.append(sys.executable)
    return [path for path in dict.fromkeys(candidates) if os.access(path, os.X_OK)]


def _command(interpreter: str, arguments: list[str]) -> list[str]:
    # -I ignores the variables that set these.
    flags = ["-B"] if sys.dont_write_bytecode else []
    if sys.pycache_prefix:
        flags += ["-X", f"pycache_prefix={sys.pycache_prefix}"]
    return [interpreter, "-I", "-S", *flags, "-c", _START, _IMPORT_ROOT, str(os.getpid()), *arguments]


if sys.platform == "win32":
    import subprocess

    class Process:
        """A worker's process. It has no console, so the caller alone decides what Ctrl-C does."""

        def __init__(self, interpreter: str, arguments: list[str]) -> None:
            self._popen = subprocess.Popen(
                _command(interpreter, arguments),
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                creationflags=subprocess.CREATE_NO_WINDOW,
            )
            assert self._popen.stdin and self._popen.stdout
            self._pipes = self._popen.stdin, self._popen.stdout
            self.tasks, self.replies = (pipe.fileno() for pipe in self._pipes)

        def poll(self) -> int | None:
            return self._popen.poll()

        def has_its_pipes(self) -> bool:
            return True

        def write_some(self, data: memoryview, seconds: float) -> int:
            return os.write(self.tasks, data)

        def close_pipes(self) -> None:
            for pipe in self._pipes:
                pipe.close()

        def stop(self) -> int:
            self._popen.kill()
            self.close_pipes()
            return self._popen.wait()

else:
    from cudasnap._compiler.workers.protocol import wait_ready

    class Process:
        """A worker's process. It has its own process group, so the caller alone decides what Ctrl-C does.

        Attributes:
            tasks: The pipe to the worker.
            replies: The pipe from it.
        """

        def __init__(self, interpreter: str, arguments: list[str]) -> None:
            self._status: int | None = None
            self._open: dict[int, os.stat_result] = {}
            try:
                # We keep the worker's end of `tasks` too. Writing to a worker that has just ended would
                # otherwise raise SIGPIPE, which kills a caller that has restored its default action.
                worker_reads, self.tasks = self._pipe()
                self.replies, worker_writes = self._pipe()
                self._pid = os.posix_spawn(
                    interpreter,
                    _command(interpreter, arguments),
                    {name: value for name, value in os.environb.items() if name},  # it refuses an empty name
                    file_actions=[
                        (os.POSIX_SPAWN_DUP2, worker_reads, 0),
                        (os.POSIX_SPAWN_DUP2, worker_writes, 1),
                    ],
                    setpgroup=0,
                    setsigmask=(),
                )
            except BaseException:
                self.close_pipes()
                raise
            self._close(worker_writes)
            os.set_blocking(self.tasks, False)

        def poll(self) -> int | None:
            """The exit status, negative for a signal, or None while the worker runs."""
            return self._wait(os.WNOHANG)

        def has_its_pipes(self) -> bool:
            """False once the application has closed them, as a daemon does. The numbers may be reused."""
            return all(map(self._is_still_ours, list(self._open)))

        def write_some(self, data: memoryview, seconds: float) -> int:
            """Write what the pipe takes within a time limit, and return its length."""
            return os.write(self.tasks, data) if wait_ready(self.tasks, seconds, to_write=True) else 0

        def close_pipes(self) -> None:
            for descriptor in list(self._open):
                self._close(descriptor)

        def stop(self) -> int:
            """Kill the worker if it still runs, and return its exit status."""
            if self.poll() is None:
                try:
                    os.kill(self._pid, _SIGKILL)
                except OSError:
                    pass  # we have given up root since starting it, and it ends when the pipes close
            self.close_pipes()
            return self._wait(0) or 0

        def _wait(self, options: int) -> int | None:
            if self._status is None:
                try:
                    pid, status = os.waitpid(self._pid, options)
                except ChildProcessError:  # the application ignores SIGCHLD, or has waited for it
                    self._status = 0
                else:
                    self._status = os.waitstatus_to_exitcode(status) if pid else None
            return self._status

        def _pipe(self) -> tuple[int, int]:
            """A pipe that does not take the place of a standard stream which the caller has closed."""
            reader, writer = map(self._own, os.pipe())
            return self._above_standard_streams(reader), self._above_standard_streams(writer)

        def _above_standard_streams(self, descriptor: int) -> int:
            if descriptor > 2:
                return descriptor
            moved = self._above_standard_streams(self._own(os.dup(descriptor)))
            self._close(descriptor)
            return moved

        def _own(self, descriptor: int) -> int:
            self._open[descriptor] = os.fstat(descriptor)
            return descriptor

        def _is_still_ours(self, descriptor: int) -> bool:
            try:
                return os.path.samestat(os.fstat(descriptor), self._open[descriptor])
            except (OSError, KeyError):
                return False

        def _close(self, descriptor: int) -> None:
            is_ours = self._is_still_ours(descriptor)
            if self._open.pop(descriptor, None) is not None and is_ours:
                os.close(descriptor)
