"""Writing the file that a user names with `-o`."""

import errno
import os
import stat
import sys
from contextlib import suppress

from cudasnap._argument_errors import BadValueError

_MAX_LINKS = 40  # as many as Linux follows


def write_output(path: str, content: bytes) -> None:
    """Write a file whole or leave it unchanged, creating its directory if need be.

    An existing file keeps its mode, and a symbolic link keeps pointing at it. A pipe, a device, or a name
    such as /dev/stdout cannot be replaced, so it is written to.

    Raises:
        BadValueError: It cannot be written.
    """
    try:
        _write(path, content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BadValueError(
            f"cannot write {path}: {error.strerror}",
            hint="give -o a file that you can replace, in a directory that is writable and has space",
        ) from None


def _write(path: str, content: bytes) -> None:
    if (descriptor := _descriptor_named(path)) is not None:
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(content)
        return
    if not os.path.basename(path):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if old is None or stat.S_ISREG(old.st_mode):
        _replace(os.path.realpath(path), content, old)
    else:
        with open(path, "wb") as stream:
            stream.write(content)


def _descriptor_named(path: str) -> int | None:
    """1 for /dev/stdout, and so on. The shell may have opened a file there, to append to or to share."""
    for _ in range(_MAX_LINKS):
        directory, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(directory) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(directory, os.readlink(path))
    return None


def _replace(path: str, content: bytes, old: os.stat_result | None) -> None:
    if old is not None and not os.access(path, os.W_OK):  # a rename would ignore that it is read-only
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    directory = os.path.dirname(path)
    os.makedirs(directory, exist_ok=True)
    temporary = os.path.join(directory, f".cudasnap-{os.urandom(6).hex()}.tmp")
    mode = 0o666 if old is None else 0o600
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old is not None:
                _copy_permissions(old, file.fileno())
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could keep the rename and lose the content
        os.replace(temporary, path)
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    """As far as this user and the file system allow. Only root can keep another user as the owner."""
    if sys.platform != "win32":
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.fchown(descriptor, owner, group)
        with suppress(OSError):
            os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
