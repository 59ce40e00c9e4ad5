"""Writing a tree, and proving that one on disk is whole and trusted."""

import hashlib
import os
import shutil
import stat
import sys
from contextlib import suppress
from typing import TypeAlias

from cudasnap._entry import is_trusted
from cudasnap._store.files import temporary_name
from cudasnap._store.stamps import settled_stat

# A directory. Each name maps to a directory, to a file's bytes, or to the path that it stands for.
Tree: TypeAlias = "dict[str, Tree | bytes | str]"
Facts: TypeAlias = dict[str, bytes]


def digest(tree: Tree) -> str:
    return hashlib.sha256(ascii(tree).encode()).hexdigest()[:16]


def verify(root: str, tree: Tree) -> Facts | None:
    """The stamps that vouch for the tree at `root`, or None if it is absent, damaged or not trusted."""
    facts: Facts = {}
    try:
        return facts if _matches(root, tree, facts) else None
    except OSError:
        return None


def publish(root: str, tree: Tree) -> Facts | None:
    """Build the tree beside `root` and rename it there, so that no reader sees half of it."""
    new, old = temporary_name(root), temporary_name(root)
    try:
        _write(new, tree, {})
        # Another process may have got there first, and a build may be running in its tree.
        if (facts := verify(root, tree)) is not None:
            return facts
        with suppress(OSError):
            try:
                os.rename(new, root)
            except OSError:
                if verify(root, tree) is None:
                    os.rename(root, old)
                    os.rename(new, root)
        return verify(root, tree)
    finally:
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
            with suppress(OSError):
                os.unlink(leftover)  # what stood in the tree's place may have been a file


def _write(path: str, item: "Tree | bytes | str", copies: dict[str, str]) -> None:
    if isinstance(item, dict):
        os.mkdir(path, 0o755)
        for name in sorted(item):  # "lib" comes before "lib64", which stands for it
            _write(os.path.join(path, name), item[name], copies)
    elif isinstance(item, bytes):
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o644)) as file:
            file.write(item)
    elif not _symlink(item, path):
        source = os.path.join(os.path.dirname(path), item)
        if os.path.isdir(source):
            _write(path, _listing(source), copies)
        else:
            _duplicate(os.path.realpath(source), path, copies)


def _symlink(target: str, path: str) -> bool:
    # Windows grants links only with a privilege, and one behaviour for all its users is easier to rely on.
    if sys.platform != "win32":
        with suppress(OSError):
            os.symlink(target, path)
            return True
    return False


def _duplicate(source: str, path: str, copies: dict[str, str]) -> None:
    """A hard link to the source, else to an earlier copy of it, else a copy."""
    for original in (source, copies.get(source, source)):
        with suppress(OSError):
            os.link(original, path)
            return
    status = os.stat(source)
    mode = status.st_mode & 0o755
    with open(source, "rb") as old, open(path, "xb", opener=lambda n, flags: os.open(n, flags, mode)) as new:
        shutil.copyfileobj(old, new)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    copies[source] = path


def _listing(directory: str) -> Tree:
    paths = {name: os.path.join(directory, name) for name in os.listdir(directory)}
    return {name: path for name, path in paths.items() if os.path.exists(path)}


def _matches(path: str, item: "Tree | bytes | str", facts: Facts) -> bool:
    if stat.S_ISLNK(os.lstat(path).st_mode):
        return os.readlink(path) == item  # the directory's stamp covers it
    if isinstance(item, str):
        return _stands_for(path, os.path.join(os.path.dirname(path), item), facts)
    status, facts[path] = settled_stat(path)
    if not is_trusted(status):
        return False
    if isinstance(item, dict):
        return sorted(os.listdir(path)) == sorted(item) and all(
            _matches(os.path.join(path, name), child, facts) for name, child in item.items()
        )
    if not stat.S_ISREG(status.st_mode) or status.st_size != len(item):
        return False
    with open(path, "rb") as file:
        return file.read() == item


def _stands_for(path: str, source: str, facts: Facts) -> bool:
    """Whether a hard link or a copy is still what its source is. An upgrade leaves it as it was."""
    if os.path.isdir(source):
        facts[source] = settled_stat(source)[1]
        return _matches(path, _listing(source), facts)
    if os.path.samefile(path, source):
        return True  # replacing either one changes its directory's stamp
    copy, facts[path] = settled_stat(path)
    original, facts[source] = settled_stat(source)
    # FAT keeps times to two seconds.
    same_time = abs(copy.st_mtime - original.st_mtime) <= (2 if copy.st_mtime % 2 == 0 else 1e-6)
    return is_trusted(copy) and copy.st_size == original.st_size and same_time
