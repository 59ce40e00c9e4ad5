"""Conda packages' libraries against the records in `conda-meta`."""

import glob
import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from cudasnap._diagnosis.cause import Cause, Change
from cudasnap._diagnosis.evidence.records import is_library, some
from cudasnap._library_file import LibraryFile


def damaged_packages(
    prefix: str, *, paths: Collection[str] = (), names: Collection[str] = ()
) -> Iterator[Cause]:
    """The packages that have lost a library: of these names, of the paths' owners, and of what those need."""
    records: dict[str, dict[str, Any]] = {}
    for path in glob.glob(os.path.join(glob.escape(prefix), "conda-meta", "*.json")):
        with suppress(OSError, ValueError, LookupError, TypeError), open(path, "rb") as file:
            record = json.load(file)
            records[record["name"]] = record
    prefix = os.path.join(prefix, "")
    wanted = {path.removeprefix(prefix).replace(os.sep, "/") for path in paths}
    pending = [
        name
        for name, record in records.items()
        if name in names or not wanted.isdisjoint(record.get("files", ()))
    ]
    for name in pending:
        record = records[name]
        depends = (each.split()[0] for each in record.get("depends", ()))
        pending += [each for each in depends if each in records and each not in pending]
        libraries = (os.path.join(prefix, file) for file in record.get("files", ()) if is_library(file))
        if lost := list(filter(_is_lost, libraries)):
            message = f"{name} {record['version']} is damaged: {some(lost)} gone or cut short"
            change = Change(conda_restore=(f"{name}={record['version']}={record['build']}",))
            hint = _cache_hint(record, lost[0].removeprefix(prefix))
            yield Cause("files-missing", message, hint, change, package=name)


def or_damage(cause: Cause, prefix: str) -> list[Cause]:
    """The cause, or the damage behind it, if conda counts the packages that it calls for as installed."""
    damage = damaged_packages(prefix, names=cause.change.names) if cause.change.conda_install else ()
    return [replace(each, severity=cause.severity, consumers=cause.consumers) for each in damage] or [cause]


def _cache_hint(record: dict[str, Any], file: str) -> str | None:
    """conda links files from its cache, and micromamba links a damaged one again."""
    cache = record.get("extracted_package_dir") or (record.get("link") or {}).get("source")
    if cache and os.path.isfile(copy := os.path.join(cache, file)) and _is_lost(copy):
        return f"conda's cache has the same damage: delete {cache} before the repair"
    return None


def _is_lost(path: str) -> bool:
    if os.path.islink(path):  # the file that it leads to is judged under its own package
        return False
    try:
        return not os.path.getsize(path) or LibraryFile(path).is_cut_short
    except OSError:
        return True
