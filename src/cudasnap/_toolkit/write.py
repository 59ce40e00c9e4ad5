"""Writing a layout's files: as symbolic links where that is allowed, else as hard links, else as copies."""

import os
import shutil
import sys
from contextlib import suppress

from cudasnap._store.temporary import temporary_name
from cudasnap._store.trees import replace_file
from cudasnap._toolkit.layout import Node, Tree, links_to_entries

# By its source, the copy that was made of a file. A library has several names, and one copy serves them all.
_Copies = dict[str, str]


def fill_directory(directory: str, tree: Tree) -> None:
    _fill(directory, tree, {})


def write_by_rename(path: str, item: Node) -> None:
    """Add one item to a tree that is in use. Half of a copy would pass for a file of the user's."""
    temporary = temporary_name(path)
    try:
        _write(temporary, item, {})
        if not os.path.lexists(path):  # another process, or the user, may have been quicker
            os.rename(temporary, path)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
        with suppress(OSError):
            os.unlink(temporary)


def _fill(directory: str, tree: Tree, copies: _Copies) -> None:
    for name in sorted(tree):  # "lib" comes before "lib64", which stands for it
        _write(os.path.join(directory, name), tree[name], copies)


def _write(path: str, item: Node, copies: _Copies) -> None:
    if isinstance(item, dict):
        os.mkdir(path, 0o755)
        _fill(path, item, copies)
    elif isinstance(item, bytes):
        replace_file(path, item)
    elif not _try_symlink(item, path):
        source = os.path.join(os.path.dirname(path), item)
        if os.path.isdir(source):
            _write(path, links_to_entries(source, os.listdir(source)), copies)
        else:
            _link_or_copy(os.path.realpath(source), path, copies)


def _try_symlink(target: str, path: str) -> bool:
    # Windows grants links only with a privilege, and one behaviour for all its users is easier to rely on.
    if sys.platform != "win32":
        with suppress(OSError):
            os.symlink(target, path)
            return True
    return False


def _link_or_copy(source: str, path: str, copies: _Copies) -> None:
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
