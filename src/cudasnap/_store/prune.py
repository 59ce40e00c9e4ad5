"""Listing what the cache holds, and removing the least recently used of it.

A file is ours only by its bucket, its name and its type. Anything else is neither counted nor touched.
"""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from cudasnap._entry import bucket_dir
from cudasnap._store import usage
from cudasnap._store.files import temporary_name, try_lock

ENTRY_BUCKETS = ("snapshots", "kernels", "homes")
HEADERS, TOOLKITS = "headers", "toolkits"
BUCKETS = (*ENTRY_BUCKETS, HEADERS, TOOLKITS)

# No live writer holds a temporary name for this long.
ABANDONED_AFTER = 3600
# Linux updates a file's access time once a day, so a shorter time would not show that it is out of use.
IDLE_AFTER = 2 * usage.DAY
# Pruning to the limit itself would have the next write prune again.
HEADROOM = 0.8


class Item:
    """An entry or a tree ("data"), a "lock", or a "temporary" file or tree."""

    # Not a dataclass or a struct: importing either would slow the first write to every new cache.
    __slots__ = ("age", "bucket", "is_tree", "path", "role", "size")

    def __init__(self, bucket: str, path: str, role: str, status: os.stat_result) -> None:
        self.bucket, self.path, self.role = bucket, path, role
        self.is_tree = stat.S_ISDIR(status.st_mode)
        files = list(_files(path)) if self.is_tree else [status]
        self.size = sum(file.st_size for file in files)
        # Hits write nothing, so access times are all that tells of them. Listing a directory moves its own.
        reads = [file.st_atime for file in files] if role == "data" else []
        self.age = time.time() - max([status.st_mtime, *reads])


def survey(buckets: Iterable[str] = BUCKETS) -> list[Item]:
    items = []
    for bucket in buckets:
        is_ours = stat.S_ISREG if bucket in ENTRY_BUCKETS else stat.S_ISDIR
        for child in _children(bucket_dir(bucket)):
            with suppress(OSError):  # another process removed it
                role = _role(child.name, ".entry" if bucket in ENTRY_BUCKETS else "")
                if role and is_ours((status := child.stat(follow_symlinks=False)).st_mode):
                    items.append(Item(bucket, child.path, role, status))
    return items


def after_write(path: str, size: int) -> None:
    """Count the entry at `path`, and prune all but it if that is due."""
    try:
        limit = usage.max_size()
    except ValueError as error:
        import warnings

        warnings.warn(f"{error}\nThe default limit applies.", UserWarning, stacklevel=1)
        limit = usage.DEFAULT_MAX_SIZE
    if usage.claim_pruning(size, limit):
        _, kept = _prune(limit, HEADROOM, (*ENTRY_BUCKETS, HEADERS), spare=path)
        usage.record(sum(item.size for item in kept), len(kept))


def prune(limit: int, *, toolkits: bool = False) -> tuple[list[Item], list[OSError]]:
    """Remove leftovers, then the oldest items down to `limit` bytes. Returns those, and the failures."""
    failures: list[OSError] = []
    removed, _ = _prune(limit, 1, BUCKETS, toolkits=toolkits, failures=failures)
    usage.forget()
    return removed, failures


def _prune(
    limit: int,
    fill: float,
    buckets: Iterable[str],
    *,
    spare: str = "",
    toolkits: bool = False,
    failures: list[OSError] | None = None,
) -> tuple[list[Item], list[Item]]:
    """The items that were removed, and those that were kept because they fit."""
    items = survey(buckets)
    removed = [item for item in items if item.role == "lock" and _release(item)]
    busy = {item.bucket for item in items if item.role == "lock" and os.path.lexists(item.path)}
    doomed = [item for item in items if item.role == "temporary" and _is_abandoned(item, busy)]
    kept = [item for item in items if item.role == "data" and not _is_needed(item, busy, toolkits)]
    kept.sort(key=lambda item: (item.path != spare, item.age))
    size, most = sum(item.size for item in kept), usage.MAX_ENTRIES
    if not limit or size > limit or len(kept) > most:
        while (
            kept and kept[-1].path != spare and (not limit or size > limit * fill or len(kept) > most * fill)
        ):
            doomed.append(kept.pop())
            size -= doomed[-1].size
    for item in doomed:
        try:
            _remove(item)
            removed.append(item)
        except (FileNotFoundError, IsADirectoryError):
            pass  # another process removed it since the survey
        except OSError as error:
            if failures is not None:
                failures.append(error)
    return removed, kept


def _release(lock: Item) -> bool:
    """Remove a lock file that nobody holds. Removing a held one would admit a second holder."""
    with try_lock(lock.path) as state, suppress(OSError):
        if state == "unsupported" and lock.age > ABANDONED_AFTER:
            os.unlink(lock.path)
    return not os.path.lexists(lock.path)


def _is_abandoned(temporary: Item, busy: set[str]) -> bool:
    # A writer without a lock loses one entry with its file, but would publish what was left of a tree.
    return abs(temporary.age) > ABANDONED_AFTER or not (temporary.is_tree or temporary.bucket in busy)


def _is_needed(item: Item, busy: set[str], toolkits: bool) -> bool:
    if item.bucket == TOOLKITS:
        return not toolkits  # build directories, and the programs built in them, name these paths
    # A running compile may be reading these. One that starts just now notices the loss, and runs again.
    return item.bucket == HEADERS and "kernels" in busy and item.age < IDLE_AFTER


def _remove(item: Item) -> None:
    if not item.is_tree:
        os.unlink(item.path)
        return
    import shutil

    # Renamed first, so that no reader finds half of a tree under its real name.
    doomed = item.path if item.role == "temporary" else temporary_name(item.path)
    os.rename(item.path, doomed)
    shutil.rmtree(doomed)


def _role(name: str, suffix: str) -> str | None:
    rest = name[16 + len(suffix) :]
    if not (_is_hex(name[:16], 16) and name.startswith(suffix, 16)):
        return None
    if rest[:1] + rest[13:] == "..tmp" and _is_hex(rest[1:13], 12):
        return "temporary"
    return "data" if not rest else "lock" if suffix and rest == ".lock" else None


def _is_hex(text: str, length: int) -> bool:
    return len(text) == length and not text.strip("0123456789abcdef")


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
