"""Putting a layout on disk: publishing its tree, or mending the one that is there around the user's files."""

import hashlib
import os
from contextlib import suppress
from typing import NamedTuple

from cudasnap._entry import is_trusted
from cudasnap._store.reads import FileReads
from cudasnap._store.trees import describe, publish_tree, write_inventory
from cudasnap._toolkit.compare import Comparison
from cudasnap._toolkit.layout import Tree
from cudasnap._toolkit.paths import tree_directories
from cudasnap._toolkit.write import fill_directory, write_by_rename
from cudasnap.errors import CudaSnapError

# A round compares the tree with its layout, and then writes. At worst one round mends `lib`, one mends a
# `lib64` that is a copy of it, one completes the inventory, and the last finds nothing to do.
_MAX_ROUNDS = 4


class NoDirectoryError(CudaSnapError):
    """Neither the cache nor a temporary directory can hold a tree."""


class InstalledTree(NamedTuple):
    """A whole tree that no other user could have written.

    Attributes:
        root: Its path. The name is a digest of the layout.
        reads: What has to stay unchanged for it to stay whole.
        added: The user's own paths in it, relative to the root.
        replaced: The user's paths that stand in place of the layout's.
        passing_fault: What went wrong in a better directory, which the next process should try again.
    """

    root: str
    reads: FileReads
    added: list[str]
    replaced: list[str]
    passing_fault: str | None


def install(tree: Tree) -> InstalledTree:
    name = hashlib.sha256(ascii(tree).encode()).hexdigest()[:16]
    failures, passing_fault = [], None
    for directory in tree_directories():
        try:
            if not is_trusted(os.stat(directory)):
                failures.append(f"  {directory}: another user can write to it")
            elif found := _make_whole(os.path.join(directory, name), tree):
                return InstalledTree(found.root, found.reads, found.added, found.replaced, passing_fault)
            else:
                failures.append(f"  {directory}: it does not keep files or their permissions as written")
        except OSError as error:
            passing_fault = f"{directory}: {error.strerror or error}"
            failures.append(f"  {passing_fault}")
    raise NoDirectoryError(
        "there is no directory to assemble a CUDA toolkit in",
        hint="set CUDASNAP_CACHE_DIR to a directory of your own, with a name of letters and digits",
        details=failures,
    )


def _make_whole(root: str, tree: Tree) -> Comparison | None:
    """The comparison that finds nothing lacking, or None if writing does not lead to one."""
    found = Comparison(root, tree)
    if not found.is_usable:
        publish_tree(root, lambda new: fill_directory(new, tree), lambda old: Comparison(old, tree).is_usable)
        found = Comparison(root, tree)
    for _ in range(_MAX_ROUNDS):
        if not found.is_usable:
            break
        if found.missing or found.outdated:
            _mend(found)
        elif not _complete_inventory(found):
            return found
        found = Comparison(root, tree)
    return None


def _mend(found: Comparison) -> None:
    """Change the tree in place, so that the user's files and a running build are not disturbed."""
    for path in found.outdated:
        with suppress(FileNotFoundError):
            os.unlink(found.absolute(path))
    rewritten = {*found.outdated, *found.missing}
    write_inventory(found.root, {p: written for p, written in found.inventory.items() if p not in rewritten})
    for path, item in found.missing.items():
        write_by_rename(found.absolute(path), item)


def _complete_inventory(found: Comparison) -> bool:
    """Add the matching paths that it lacks. False if there are none, or the tree is read-only."""
    lacking = [path for path in found.matching if path not in found.inventory]
    if not lacking or not os.access(found.root, os.W_OK):
        return False
    write_inventory(found.root, found.inventory | {path: describe(found.absolute(path)) for path in lacking})
    return True
