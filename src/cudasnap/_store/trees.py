"""Publishing and removing directory trees: NVRTC's unpacked headers, and assembled toolkits.

People put their own files in these trees, as when they install cuDNN into $CUDA_HOME. So each tree holds an
*inventory* of what cudasnap wrote there, and nothing is ever deleted unless it still matches the inventory.
"""

import json
import os
import shutil
import stat
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from cudasnap._content import read_content
from cudasnap._entry import digest
from cudasnap._store.temporary import temporary_name

INVENTORY = ".cudasnap-inventory"
# The only entry of a temporary directory, in which a tree is filled. It tells such a directory from a user's.
UNFINISHED = "unfinished"
# Follows the name of a tree that was moved out of its place.
KEPT = ".kept-"
# A larger file is told by its time. On Windows a toolkit can be gigabytes of copies.
_MAX_DIGESTED_SIZE = 4 << 20


class Written(NamedTuple):
    """One path as cudasnap left it.

    Attributes:
        kind: "directory", "link", "file", or "other".
        size: A file's size in bytes.
        content: A link's target, a small file's digest, or a large file's mtime.
    """

    kind: str
    size: int = 0
    content: str = ""


def publish_tree(root: str, fill: Callable[[str], None], is_usable: Callable[[str], bool]) -> None:
    """Make a tree beside `root` and rename it there, so that no reader sees half of it.

    Whatever stands at `root` and is not usable is replaced. Any files of the user's in it are moved to a
    directory beside it, which a warning names.

    Args:
        root: Where the tree belongs. Its parent exists.
        fill: Writes the tree into the empty directory that it is given, which no other user can reach yet.
        is_usable: Whether the tree at a path can stay. Another process may have published it first, and a
            build may be running in it.

    Raises:
        OSError: The tree could not be written or renamed.
    """
    temporary = temporary_name(root)
    new, displaced = os.path.join(temporary, UNFINISHED), None
    os.mkdir(temporary, 0o700)
    try:
        os.mkdir(new, 0o755)
        fill(new)
        write_inventory(new, {each.path: describe(each.name, each.parent) for each in _walk(new)})
        if not _rename(new, root) and not is_usable(root):
            with suppress(FileNotFoundError):  # another process moved it first
                displaced = _move_aside(root)
            if not _rename(new, root) and not is_usable(root):
                os.rename(new, root)  # raises the reason
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
        if displaced is not None:
            with suppress(OSError):
                _delete_inventoried(displaced)
            if os.path.lexists(displaced):
                message = (
                    f"{root} was rebuilt, since it was damaged or another user could have written to it. "
                    f"The files that cudasnap did not write are now in {displaced}"
                )
                warnings.warn(message, UserWarning, stacklevel=1)


def is_intact(root: str) -> bool:
    """Whether a tree holds the paths in its inventory and no others, with each file at its recorded size.

    A cleaner of old files, or a power cut, can leave part of a tree. No file's content is read.
    """
    try:
        sizes = {path: written.size for path, written in read_inventory(root).items()}
        return bool(sizes) and sizes == {each.path: _size(each) for each in _walk(root)}
    except OSError:
        return False


def is_published(directory: str) -> bool:
    """Whether `publish_tree` made this directory."""
    return os.path.isfile(os.path.join(directory, INVENTORY))


def is_unfinished(directory: str) -> bool:
    """Whether this directory, which has a temporary name, holds only what `publish_tree` was writing."""
    return set(os.listdir(directory)) <= {UNFINISHED}


def remove_unfinished(directory: str) -> None:
    """Delete what a process that was killed in `publish_tree` left."""
    with suppress(FileNotFoundError):
        shutil.rmtree(os.path.join(directory, UNFINISHED))
    os.rmdir(directory)


def remove_tree(root: str) -> None:
    """Delete what cudasnap wrote in a tree. Any files of the user's stay, at the paths that they had."""
    displaced = _move_aside(root)  # so that no reader finds half of a tree under its real name
    try:
        _delete_inventoried(displaced)
    finally:
        if os.path.lexists(displaced) and not _rename(displaced, root):
            warnings.warn(f"your files from {root} are now in {displaced}", UserWarning, stacklevel=1)


def describe(path: str, parent: int | None = None) -> Written:
    """What is at a path now, which may be relative to the descriptor `parent`. A link is not followed."""
    status = os.lstat(path, dir_fd=parent)
    if stat.S_ISDIR(status.st_mode):
        return Written("directory")
    if stat.S_ISLNK(status.st_mode):
        return Written("link", content=os.readlink(path, dir_fd=parent))
    if not stat.S_ISREG(status.st_mode):
        return Written("other")
    if status.st_size > _MAX_DIGESTED_SIZE:
        return Written("file", status.st_size, str(status.st_mtime_ns))
    with open(
        path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags, dir_fd=parent)
    ) as file:
        return Written("file", status.st_size, digest(file.readall()))


def read_inventory(root: str) -> dict[str, Written]:
    """What cudasnap wrote, by its path in the tree. Empty if the inventory is absent or damaged."""
    try:
        rows = json.loads(read_content(os.path.join(root, INVENTORY), -1))
        return {path: Written(*row) for path, row in rows.items()}
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, AttributeError):
        return {}


def write_inventory(root: str, inventory: Mapping[str, Written]) -> None:
    replace_file(os.path.join(root, INVENTORY), json.dumps(inventory, sort_keys=True).encode())


def replace_file(path: str, content: bytes) -> None:
    """Write one of cudasnap's files in a tree, by rename. No other user can write it, whatever the umask."""
    temporary = temporary_name(path)
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o644)) as file:
            file.write(content)
        os.replace(temporary, path)
    finally:
        with suppress(OSError):
            os.unlink(temporary)


class _WalkedPath(NamedTuple):
    """`path` is relative to the tree, with "/". `name` is relative to the descriptor `parent`, if any."""

    path: str
    name: str
    parent: int | None


def _walk(root: str) -> Iterator[_WalkedPath]:
    """Everything in a tree but its inventory, with a directory after its contents. No link is followed."""
    # Descriptors keep the walk inside the tree, even if another user swaps a directory for a link meanwhile.
    if sys.platform == "win32":
        levels = ((*level, None) for level in os.walk(root, topdown=False))
    else:
        levels = os.fwalk(root, topdown=False)
    for directory, subdirectories, files, descriptor in levels:
        prefix = os.path.join(directory, "")[len(root) + 1 :].replace(os.sep, "/")
        for name in (*files, *subdirectories):
            if prefix + name != INVENTORY:
                usable_name = os.path.join(directory, name) if descriptor is None else name
                yield _WalkedPath(prefix + name, usable_name, descriptor)


def _size(found: _WalkedPath) -> int:
    status = os.lstat(found.name, dir_fd=found.parent)
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def _delete_inventoried(root: str) -> None:
    """Delete each path that still matches the inventory, and then `root` if that leaves it empty."""
    if os.path.islink(root) or not is_published(root):
        return
    inventory = read_inventory(root)
    for each in _walk(root):
        written = inventory.get(each.path)
        with suppress(FileNotFoundError):  # another process is pruning too
            if written is None or written != describe(each.name, each.parent):
                continue
            if written.kind == "directory":
                with suppress(OSError):  # it holds a file of the user's
                    os.rmdir(each.name, dir_fd=each.parent)
            else:
                os.unlink(each.name, dir_fd=each.parent)
    # Last, so that pruning can finish the work if this process is killed.
    os.unlink(os.path.join(root, INVENTORY))
    with suppress(OSError):
        os.rmdir(root)


def _move_aside(root: str) -> str:
    directory, name = os.path.split(root)
    displaced = os.path.join(directory, name.partition(KEPT)[0] + KEPT + os.urandom(6).hex())
    os.rename(root, displaced)
    return displaced


def _rename(directory: str, path: str) -> bool:
    """False if it fails, as it does when anything but an empty directory stands at `path`."""
    try:
        os.rename(directory, path)
    except OSError:
        return False
    return True
