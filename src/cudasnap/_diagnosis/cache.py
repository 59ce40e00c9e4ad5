"""Why a process would miss the cache every time. A lookup says nothing of it, since its answer is right."""

import os

from cudasnap._entry import bucket_dir, is_trusted
from cudasnap._model.problems import Problem, note
from cudasnap._store.prune import BUCKETS, Item

_CHOOSE = "set CUDASNAP_CACHE_DIR to a directory of your own"


def cache_problems(items: list[Item]) -> list[Problem]:
    """The problems of a cache that holds these items."""
    buckets = [directory for directory in map(bucket_dir, BUCKETS) if directory]
    if not buckets:
        return [note("no-cache-directory", "there is no home directory, so nothing is cached", _CHOOSE)]
    problems = []
    existing = _nearest_existing(buckets[0])
    if not (os.path.isdir(existing) and os.access(existing, os.W_OK | os.X_OK)):
        message = f"{existing} cannot be written, so nothing new is cached"
        problems.append(note("cache-not-writable", message, _CHOOSE))
    paths = [*buckets, *(item.path for item in items if item.role == "data")]
    if untrusted := list(filter(_is_untrusted, paths)):
        more = f" and {len(untrusted) - 1} more" if untrusted[1:] else ""
        message = f"ignoring {untrusted[0]}{more}, which another user can write"
        fix = f"make this user or root the owner, and run chmod -R go-w on the cache; or {_CHOOSE}"
        problems.append(note("cache-not-trusted", message, fix))
    return problems


def _nearest_existing(path: str) -> str:
    while not os.path.exists(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return path


def _is_untrusted(path: str) -> bool:
    try:
        return not is_trusted(os.stat(path))
    except OSError:
        return False
