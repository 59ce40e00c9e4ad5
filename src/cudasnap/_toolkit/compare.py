"""Comparing a tree on disk with its layout, and telling the user's files from cudasnap's."""

import os
import stat
import sys

from cudasnap._entry import is_trusted
from cudasnap._store.reads import FileReads
from cudasnap._store.trees import INVENTORY, Written, describe, read_inventory
from cudasnap._toolkit.layout import Node, Tree, links_to_entries

_FAT_TICK_SECONDS = 2


class Comparison:
    """How the directory at `root` differs from a layout. Paths are relative to it, and written with "/".

    Attributes:
        is_usable: False if it is absent, or another user could have written to it. The rest is then partial.
        inventory: What cudasnap wrote there.
        reads: What was looked at, in the tree and among the sources of its copies.
        matching: The paths that are as the layout says.
        missing: What has to be written.
        outdated: cudasnap's files that have to go: copies whose source changed, and what a power cut emptied.
        added: The user's paths that the layout does not have.
        replaced: The user's paths that stand in place of the layout's.
    """

    def __init__(self, root: str, tree: Tree) -> None:
        self.root = root
        self.is_usable = True
        self.inventory: dict[str, Written] = {}
        self.reads = FileReads()
        self.matching: list[str] = []
        self.missing: dict[str, Node] = {}
        self.outdated: list[str] = []
        self.added: list[str] = []
        self.replaced: list[str] = []
        try:
            status = self.reads.stat(root)
            if status is None or os.path.islink(root) or not stat.S_ISDIR(status.st_mode):
                self.is_usable = False
            else:
                self.inventory = read_inventory(root)
                self.is_usable = is_trusted(status)
                self._compare_entries("", tree, is_users=False)
        except (FileNotFoundError, PermissionError):  # another process is replacing it, or it is closed to us
            self.is_usable = False

    def absolute(self, path: str) -> str:
        return os.path.join(self.root, *path.split("/")) if path else self.root

    def _compare_entries(self, directory: str, tree: Tree, *, is_users: bool) -> None:
        prefix = directory and directory + "/"
        names = self.reads.listdir(self.absolute(directory))
        for name, item in tree.items():
            if name in names or os.path.lexists(self.absolute(prefix + name)):  # as in another letter case
                self._compare(prefix + name, item, is_users=is_users)
            else:
                self.missing[prefix + name] = item
        for name in sorted(names - tree.keys()):
            self._examine_extra(prefix + name)

    def _compare(self, path: str, item: Node, *, is_users: bool) -> None:
        """`is_users` says that the path is inside a directory which the user put in place of a link."""
        absolute = self.absolute(path)
        status = os.lstat(absolute)
        if stat.S_ISLNK(status.st_mode):  # its directory's stamp covers it
            if os.readlink(absolute) == item:
                self.matching.append(path)
            else:
                self.is_usable &= _is_owned(status)
                self.replaced.append(path)
            return

        source = os.path.join(os.path.dirname(absolute), item) if isinstance(item, str) else None
        if source is not None and os.path.isdir(source):
            item, source = links_to_entries(source, self.reads.listdir(source)), None
        elif source is not None and os.path.exists(source) and os.path.samefile(absolute, source):
            self.matching.append(path)  # a hard link: replacing either name changes its directory's stamp
            return

        status = self.reads.stat(absolute) or status
        is_users = is_users or (path in self.inventory and self.inventory[path].kind == "link")
        self.is_usable &= _is_trusted_from_user(status) if is_users else is_trusted(status)
        if isinstance(item, dict) and stat.S_ISDIR(status.st_mode):
            if not is_users:
                self.matching.append(path)
            self._compare_entries(path, item, is_users=is_users)
        elif isinstance(item, dict) or not stat.S_ISREG(status.st_mode):
            self.replaced.append(path)
        elif self._is_copy_of(source, status) if source else self.reads.read(absolute) == item:
            self.matching.append(path)
        elif self._is_as_written(path) or (status.st_size == 0 and not is_users):
            self.outdated.append(path)
            self.missing[path] = item
        else:
            self.replaced.append(path)

    def _examine_extra(self, path: str) -> None:
        """A path that the layout does not have."""
        absolute = self.absolute(path)
        status = os.lstat(absolute)
        if path == INVENTORY:
            self.is_usable &= is_trusted(status)
        elif not self._is_as_written(path):
            self.reads.stat(absolute)
            self.is_usable &= _is_trusted_from_user(status)
            self.added.append(path)
        elif stat.S_ISDIR(status.st_mode):  # the copy of a directory that its package no longer has
            self.is_usable &= is_trusted(status)
            self._compare_entries(path, {}, is_users=False)
        else:
            self.outdated.append(path)

    def _is_as_written(self, path: str) -> bool:
        return path in self.inventory and self.inventory[path] == describe(self.absolute(path))

    def _is_copy_of(self, source: str, copy: os.stat_result) -> bool:
        original = self.reads.stat(source)
        if original is None or original.st_size != copy.st_size:
            return False
        tolerance = _FAT_TICK_SECONDS if copy.st_mtime % _FAT_TICK_SECONDS == 0 else 1e-6
        return abs(copy.st_mtime - original.st_mtime) <= tolerance


def _is_trusted_from_user(status: os.stat_result) -> bool:
    """Unlike cudasnap's own files, the user's may be writable by their group, as under umask 002."""
    is_public = status.st_mode & stat.S_IWOTH and not stat.S_ISLNK(status.st_mode)
    return sys.platform == "win32" or (_is_owned(status) and not is_public)


def _is_owned(status: os.stat_result) -> bool:
    return sys.platform == "win32" or status.st_uid in (0, os.geteuid())
