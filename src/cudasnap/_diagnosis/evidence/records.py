"""Packages' files against their installers' records: what is gone, damaged, or another wheel's."""

import base64
import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator

from cudasnap._catalog.index import SPECS
from cudasnap._diagnosis.cause import Cause, restoring
from cudasnap._diagnosis.installed import Installed, Package, major_in_name, size_of

_TOOLS = frozenset(spec.name for spec in SPECS if spec.kind == "tool")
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
            message = f"{package} is damaged: {some(changed)} not as it was installed"
            yield restoring(package, "files-damaged", message)
        elif wrong:
            yield restoring(package, "files-missing", f"{package} is damaged: {some(wrong)} gone")


def _overwritten(package: Package, intruder: Package, paths: list[str], installed: Installed) -> Cause:
    message = f"{intruder} overwrote {package}: {some(paths)} replaced"
    # Left in place, its record would claim the restored files, and removing it later would delete them.
    is_removable = intruder.is_in_environment and not installed.is_required(intruder.name)
    return restoring(package, "files-overwritten", message, remove=(intruder.name,) if is_removable else ())


def unusable_programs(packages: Iterable[Package]) -> Iterator[Cause]:
    """The wheels whose CUDA tools may not be run, as after a copy through an archive that drops modes."""
    for package in packages:
        tools = (path for path in package.files if os.path.basename(path) in _TOOLS and is_code(path))
        if locked := [path for path in tools if os.path.exists(path) and not os.access(path, os.X_OK)]:
            yield restoring(package, "files-damaged", f"{package} is damaged: {some(locked)} not executable")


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


def some(paths: list[str]) -> str:
    """The start of a sentence about these files."""
    return f"{paths[0]} and {len(paths) - 1} more are" if paths[1:] else f"{paths[0]} is"
