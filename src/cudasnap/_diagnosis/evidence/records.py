"""Packages' files against their installers' records: what is gone, damaged, or another wheel's."""

import base64
import glob
import hashlib
import json
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from cudasnap._diagnosis.cause import Cause, Change, restoring
from cudasnap._diagnosis.installed import Installed, Package, major_in_name, size_of
from cudasnap._dlopen import is_cut_short

_LIBRARY = re.compile(r".*\.(so(\.[0-9.]+)?|dll|pyd)")
_OTHER_CODE = re.compile(r".*(\.(py|bc|exe)|[/\\]bin[/\\][^/\\]+)")


def is_library(path: str) -> bool:
    return bool(_LIBRARY.fullmatch(path))


def is_code(path: str) -> bool:
    """Whether a file is loaded or run. People delete the others, such as headers, to shrink an image."""
    return is_library(path) or bool(_OTHER_CODE.fullmatch(path))


def damaged_wheels(
    packages: Iterable[Package],
    installed: Installed,
    major: int | None,
    counts: Callable[[str], bool] = is_code,
) -> Iterator[Cause]:
    """A cause for each wheel whose files are not as its RECORD has them.

    Args:
        packages: The wheels to examine.
        installed: All packages, any of which may have overwritten them.
        major: The CUDA major in use. A wheel of another major that lost its files to one of this is no fault.
        counts: Whether a file matters.
    """
    for package in packages:
        if package.installer == "conda":  # conda changes files after their RECORD is written
            continue
        sizes = {path: size_of(path) for path in package.files if counts(path)}
        wrong = [path for path, size in sizes.items() if size != package.files[path].size]
        wrong.sort(key=lambda path: not is_library(path))
        changed = [path for path in wrong if sizes[path] is not None]
        others = [each for each in installed.packages.values() if each is not package]
        if changed and (intruder := installed.owner_of(changed[0], others)):
            if not major_in_name(intruder.name) == major != major_in_name(package.name):
                yield _overwritten(package, intruder, changed, installed)
        elif changed:
            message = f"{package} is damaged: {_some(changed)} not as it was installed"
            yield restoring(package, "files-damaged", message)
        elif wrong:
            yield restoring(package, "files-missing", f"{package} is damaged: {_some(wrong)} gone")


def _overwritten(package: Package, intruder: Package, paths: list[str], installed: Installed) -> Cause:
    message = f"{intruder} overwrote {package}: {_some(paths)} replaced"
    # Left in place, its record would claim the restored files, and removing it later would delete them.
    is_removable = intruder.is_in_environment and not installed.is_required(intruder.name)
    return restoring(package, "files-overwritten", message, remove=(intruder.name,) if is_removable else ())


def altered_wheels(packages: Iterable[Package], paths: Collection[str]) -> Iterator[Cause]:
    """The wheels of which one of these files has the right size and cannot be read or has other content."""
    real_paths = set(map(os.path.realpath, paths))
    names = set(map(os.path.basename, real_paths))
    for package in packages:
        for path, recorded in package.files.items():
            is_suspect = os.path.basename(path) in names and os.path.realpath(path) in real_paths
            if is_suspect and package.installer != "conda" and not _has_digest(path, recorded.digest):
                message = f"{package} is damaged: {path} is not as it was installed"
                yield restoring(package, "files-damaged", message)
                break


def _has_digest(path: str, recorded: str) -> bool:
    algorithm, _, expected = recorded.partition("=")
    if algorithm not in hashlib.algorithms_guaranteed:
        return True
    try:
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, algorithm)
    except OSError:
        return False
    return expected in (base64.urlsafe_b64encode(digest.digest()).decode().rstrip("="), digest.hexdigest())


def damaged_conda_packages(owned_paths: Collection[str]) -> Iterator[Cause]:
    """The conda packages that have lost a library, among the owners of some paths and their dependencies."""
    records: dict[str, dict[str, Any]] = {}
    for path in glob.glob(os.path.join(glob.escape(sys.prefix), "conda-meta", "*.json")):
        with suppress(OSError, ValueError, LookupError, TypeError), open(path, "rb") as file:
            record = json.load(file)
            records[record["name"]] = record
    if not records:
        return
    prefix = os.path.join(sys.prefix, "")
    wanted = {path.removeprefix(prefix).replace(os.sep, "/") for path in owned_paths}
    names = [name for name, record in records.items() if not wanted.isdisjoint(record.get("files", ()))]
    for name in names:
        record = records[name]
        depends = (each.split()[0] for each in record.get("depends", ()))
        names += [each for each in depends if each in records and each not in names]
        libraries = (os.path.join(prefix, file) for file in record.get("files", ()) if is_library(file))
        if lost := list(filter(_is_lost, libraries)):
            message = f"{name} {record['version']} is damaged: {_some(lost)} gone or cut short"
            change = Change(conda_restore=(f"{name}=={record['version']}={record['build']}",))
            yield Cause("files-missing", message, None, change, package=name)


def _is_lost(path: str) -> bool:
    if os.path.islink(path):  # the file that it leads to is judged under its own package
        return False
    try:
        return not os.path.getsize(path) or is_cut_short(path)
    except OSError:
        return True


def _some(paths: list[str]) -> str:
    return f"{paths[0]} and {len(paths) - 1} more are" if paths[1:] else f"{paths[0]} is"
