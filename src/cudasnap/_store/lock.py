"""The lock that saves processes from doing the same work at once. No answer depends on it."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal, TypeVar

    Result = TypeVar("Result")
    LockState = Literal["held", "busy", "unsupported"]

_CREATE = os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)

# By descriptor, the lock files that this process has open.
_open_locks: dict[int, str] = {}
# The lock files that this process's parent had open when it forked.
_parents_locks: set[str] = set()


def make_once(
    lock_path: str,
    find_cached: "Callable[[], Result | str]",
    make: "Callable[[], Result]",
    *,
    wait: float,
    longest_pause: float = 0.25,
) -> "Result":
    """Run `make`, unless another process gets there first and `find_cached` finds its result.

    Until then `find_cached` gives the reason for the miss, as a str.

    A waiter looks at least every `longest_pause` seconds. After `wait` seconds, or where locks do not work,
    `make` runs without the lock.
    """
    deadline, pause, was_released = time.monotonic() + wait, 0.005, False
    while True:
        with try_lock(lock_path) as state:
            # A waiter looks without the lock, so that hundreds of them do not queue for it in turn.
            if not isinstance(found := find_cached(), str):
                return found
            if state == "held" and was_released:
                # The holder finished and stored nothing, as on a full disk. So would each waiter in turn.
                break
            # A forked child does not wait for its parent, which may be waiting for the child.
            if state != "busy" or lock_path in _parents_locks or time.monotonic() > deadline:
                return make()
        time.sleep(pause)
        pause = min(pause * 1.5, longest_pause)
        was_released = not os.path.lexists(lock_path)  # a killed holder leaves the file
    return make()


@contextmanager
def try_lock(path: str) -> "Iterator[LockState]":
    """Hold a lock file for the block and then remove it, unless it is busy or locking fails outright."""
    descriptor, process = None, os.getpid()
    state: LockState = "unsupported"
    try:
        # Late in the interpreter's shutdown, an import raises ImportError or RuntimeError.
        with suppress(OSError, ImportError, RuntimeError):
            # FileLock would leave an audit hook in the caller's process for good. These functions do not.
            from filelock import lock_descriptor, unlock_descriptor

            descriptor = os.open(path, _CREATE, 0o600)
            _open_locks[descriptor] = path
            is_locked = lock_descriptor(descriptor, blocking=False)
            state = "held" if is_locked and not _was_removed(descriptor, path) else "busy"
        yield state
    finally:
        # A child that was forked inside the block has closed the descriptor, and the lock is its parent's.
        if descriptor is not None and process == os.getpid():
            if state == "held" and sys.platform != "win32":
                _remove(path)
            with suppress(OSError):
                unlock_descriptor(descriptor)  # closing is not enough if C code forked, which runs no handler
            _open_locks.pop(descriptor, None)
            with suppress(OSError):
                os.close(descriptor)
            if state == "held" and sys.platform == "win32":
                _remove(path)  # Windows removes a file only while nobody has it open


def _close_parents_locks() -> None:
    """A child shares the lock through the descriptor, and would keep it if its parent were killed."""
    while _open_locks:
        descriptor, path = _open_locks.popitem()
        _parents_locks.add(path)
        with suppress(OSError):
            os.close(descriptor)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_parents_locks)


def _was_removed(descriptor: int, path: str) -> bool:
    """Whether the last holder removed this file, so that a newcomer may hold its successor."""
    try:
        return not os.path.samestat(os.fstat(descriptor), os.stat(path))
    except OSError:
        return True


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
