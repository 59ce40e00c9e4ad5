"""Listing what the cache holds, and removing the least recently used of it.

A file is cudasnap's by its bucket and its name. A directory has to prove it as well, and gives up only the
files that cudasnap wrote: see `cudasnap._store.trees`. Anything else is neither counted nor touched.
"""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from cudasnap._entry import (
    DIGEST_SIZE,
    HEADERS,
    HOMES,
    INTERPRETERS,
    KERNELS,
    PRECOMPILED,
    SNAPSHOTS,
    TOOLKITS,
    bucket_dir,
)
from cudasnap._store import usage
from cudasnap._store.lock import try_lock
from cudasnap._store.temporary import is_hex, is_temporary_suffix

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    # "data" is an entry or a published tree. "displaced" is a tree that a killed process was removing.
    Role = Literal["data", "lock", "temporary", "displaced"]

ENTRY_BUCKETS = (SNAPSHOTS, KERNELS, PRECOMPILED, HOMES, INTERPRETERS)
BUCKETS = (*ENTRY_BUCKETS, HEADERS, TOOLKITS)

# No live writer holds a temporary name for this long.
ABANDONED_AFTER = 3600
# Linux updates a file's access time once a day, so a shorter time would not show that it is out of use.
IDLE_AFTER = 2 * usage.DAY
# The share of each limit that a writer prunes down to. At the limit itself, the next write would prune again.
TARGET_FILL = 0.8


class Item:
    """One of cudasnap's files or directories in a bucket. `age` is the seconds since it was last used."""

    # Not a dataclass or a struct: importing either would slow the first write to every new cache.
    __slots__ = ("age", "bucket", "is_tree", "path", "role", "size")

    def __init__(self, bucket: str, path: str, role: "Role", status: os.stat_result) -> None:
        self.bucket, self.path, self.role = bucket, path, role
        self.is_tree = stat.S_ISDIR(status.st_mode)
        files = list(_files(path)) if self.is_tree else [status]
        self.size = sum(file.st_size for file in files)
        # A hit writes nothing, so only access times show it. A directory's is no use: listing it moves that.
        accesses = [file.st_atime for file in files] if role == "data" else []
        self.age = time.time() - max([status.st_mtime, *accesses])


def survey(buckets: Iterable[str] = BUCKETS) -> list[Item]:
    items = []
    for bucket in buckets:
        role_of = _role_of_file if bucket in ENTRY_BUCKETS else _role_of_directory
        for child in _children(bucket_dir(bucket)):
            with suppress(OSError):  # another process removed it
                if role := role_of(child):
                    items.append(Item(bucket, child.path, role, child.stat(follow_symlinks=False)))
    return items


def users_directories() -> list[str]:
    """The directories that are named like trees, and hold files that cudasnap cannot show to be its own."""
    paths = []
    for bucket in (HEADERS, TOOLKITS):
        for child in _children(bucket_dir(bucket)):
            with suppress(OSError):
                is_named_like_tree = is_hex(child.name.partition(".")[0], DIGEST_SIZE)
                if is_named_like_tree and child.is_dir() and not _role_of_directory(child):
                    paths.append(child.path)
    return sorted(paths)


def after_write(path: str, size: int) -> None:
    """Count the new entry at `path`, and prune everything else if that is due."""
    limit = usage.max_size_or_default()
    if usage.claim_pruning(size, limit):
        items = survey((*ENTRY_BUCKETS, HEADERS))
        _, busy = _remove_free_locks(items)
        kept, evicted = _split_by_use(_evictable(items, busy), limit, TARGET_FILL, keep=path)
        _remove_all([*_abandoned(items, busy), *evicted])
        usage.add_to_tally(sum(item.size for item in kept), len(kept))


def prune(limit: int, *, toolkits: bool = False) -> tuple[list[Item], list[OSError]]:
    """Remove leftovers, then the oldest items down to `limit` bytes. Returns what went, and the failures.

    Toolkits go only if `toolkits` asks for that, since build directories and built programs name their paths.
    """
    items = survey()
    locks, busy = _remove_free_locks(items)
    evictable = [item for item in _evictable(items, busy) if toolkits or item.bucket != TOOLKITS]
    _, evicted = _split_by_use(evictable, limit, 1)
    removed, failures = _remove_all([*_abandoned(items, busy), *evicted])
    usage.forget()
    return locks + removed, failures


def _remove_free_locks(items: list[Item]) -> tuple[list[Item], set[str]]:
    """The lock files that were removed, and the *busy* buckets: those in which a writer holds a lock."""
    removed, busy = [], set()
    for lock in (item for item in items if item.role == "lock"):
        # Taking a lock and releasing it removes its file. Removing a held one would admit a second holder.
        with try_lock(lock.path) as state, suppress(OSError):
            if state == "unsupported" and lock.age > ABANDONED_AFTER:
                os.unlink(lock.path)
        if os.path.lexists(lock.path):
            busy.add(lock.bucket)
        else:
            removed.append(lock)
    return removed, busy


def _abandoned(items: list[Item], busy: set[str]) -> list[Item]:
    """What killed processes left.

    A young file goes too if no lock is held: a writer without one only loses its entry. A young directory
    stays, since its writer would publish whatever was left of it.
    """
    return [
        item
        for item in items
        if item.role in ("temporary", "displaced")
        and (abs(item.age) > ABANDONED_AFTER or not (item.is_tree or item.bucket in busy))
    ]


def _evictable(items: list[Item], busy: set[str]) -> list[Item]:
    # A running compile may be reading the headers. One that starts just now notices the loss, and runs again.
    def is_in_use(item: Item) -> bool:
        return item.bucket == HEADERS and KERNELS in busy and item.age < IDLE_AFTER

    return [item for item in items if item.role == "data" and not is_in_use(item)]


def _split_by_use(
    items: list[Item], limit: int, fill: float, keep: str | None = None
) -> tuple[list[Item], list[Item]]:
    """The items that stay, and the least recently used ones that go.

    None goes unless a limit is passed. Then they go until only the share `fill` of both limits is used.
    The item at the path `keep` always stays. Precompiled headers go ahead of all else, since one such file
    takes the room of thousands of kernels and is made again in the time of one.
    """
    kept, evicted = (
        sorted(items, key=lambda item: (item.path != keep, item.bucket == PRECOMPILED, item.age)),
        [],
    )
    size = sum(item.size for item in kept)

    def is_over(share: float) -> bool:
        return not limit or size > limit * share or len(kept) > usage.MAX_ENTRIES * share

    if is_over(1):
        while kept and kept[-1].path != keep and is_over(fill):
            evicted.append(kept.pop())
            size -= evicted[-1].size
    return kept, evicted


def _remove_all(items: list[Item]) -> tuple[list[Item], list[OSError]]:
    removed, failures = [], []
    for item in items:
        try:
            _remove(item)
            removed.append(item)
        except (FileNotFoundError, IsADirectoryError):
            pass  # another process removed it since the survey
        except OSError as error:
            failures.append(error)
    return removed, failures


def _remove(item: Item) -> None:
    if not item.is_tree:
        os.unlink(item.path)
        return
    from cudasnap._store import trees

    if item.role == "temporary":
        trees.remove_unfinished(item.path)
    else:
        trees.remove_tree(item.path)


def _role_of_file(child: os.DirEntry[str]) -> "Role | None":
    name, extension, suffix = child.name.partition(".entry")
    if not (extension and is_hex(name, DIGEST_SIZE) and child.is_file(follow_symlinks=False)):
        return None
    if is_temporary_suffix(suffix):
        return "temporary"
    return "data" if not suffix else "lock" if suffix == ".lock" else None


def _role_of_directory(child: os.DirEntry[str]) -> "Role | None":
    from cudasnap._store import trees  # most caches hold no tree, and a first write need not import this

    name, suffix = child.name[:DIGEST_SIZE], child.name[DIGEST_SIZE:]
    if not (is_hex(name, DIGEST_SIZE) and child.is_dir(follow_symlinks=False)):
        return None
    if is_temporary_suffix(suffix):
        return "temporary" if trees.is_unfinished(child.path) else None
    if not trees.is_published(child.path):
        return None
    return "data" if not suffix else "displaced" if suffix.startswith(trees.KEPT) else None


def _children(directory: str | None) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(directory or "") as children:
        return list(children)
    return []


def _files(directory: str) -> Iterator[os.stat_result]:
    """Without following links: a toolkit is made of links into the user's packages."""
    for child in _children(directory):
        with suppress(OSError):
            if child.is_dir(follow_symlinks=False):
                yield from _files(child.path)
            else:
                yield child.stat(follow_symlinks=False)
