"""The Python packages on `sys.path`, from their installers' records. None of them is imported."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import PathDistribution
from pathlib import Path

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cudasnap._catalog.index import SPECS
from cudasnap._diagnosis.environment import Environment
from cudasnap._once import ComputedOnce

_RECORD_DIR = re.compile(r"(\w[\w.]*?)(?:-([0-9][^-]*))?(?:-py[0-9.]+)?\.(?:dist|egg)-info")
_MAJOR_SUFFIX = re.compile(r"-(?:cu|cuda)(1[0-9])x?(?=-|$)")
# What importlib.metadata raises, in one release or another, for a METADATA that is absent or damaged.
_UNREADABLE = (OSError, ValueError, TypeError, KeyError)
_CATALOG_WHEELS = frozenset(spec.package.wheel for spec in SPECS)


def canonical(name: str) -> str:
    return canonicalize_name(name)


def major_in_name(name: str) -> int | None:
    """The CUDA major in a name such as nvidia-nccl-cu12, cupy-cuda13x or jax-cuda12-plugin."""
    match = _MAJOR_SUFFIX.search(name)
    return int(match[1]) if match else None


def without_major(name: str) -> str:
    return _MAJOR_SUFFIX.sub("", name)


def is_cuda_wheel(name: str) -> bool:
    return name == "cuda-toolkit" or without_major(name) in _CATALOG_WHEELS


class RecordedFile(msgspec.Struct, frozen=True):
    """A row of a wheel's RECORD. `digest` is such as "sha256=...", and may be empty."""

    size: int
    digest: str


class Package:
    """One installed distribution. `record` is its dist-info directory."""

    def __init__(self, name: str, version: str | None, record: str, environment: Environment) -> None:
        self.name = name
        self.environment = environment
        self.record = record
        self.site = os.path.dirname(record)
        self.version = version or self._version_in_metadata()

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @ComputedOnce
    def requirements(self) -> list[Requirement]:
        lines, parsed = [], []
        with suppress(*_UNREADABLE):
            lines = PathDistribution(Path(self.record)).requires or []
        for line in lines:
            with suppress(InvalidRequirement):
                parsed.append(Requirement(line))
        return parsed

    @ComputedOnce
    def files(self) -> dict[str, RecordedFile]:
        """By absolute path, its files in the site directory. It leaves out empty files and bytecode."""
        rows = (row for row in csv.reader(self._read("RECORD").splitlines()) if len(row) == 3)
        return {
            os.path.normpath(os.path.join(self.site, path)): RecordedFile(int(size), digest)
            for path, digest, size in rows
            if size.isdecimal() and int(size) and not path.startswith("..") and not path.endswith(".pyc")
        }

    @property
    def has_record(self) -> bool:
        """Whether an installer can tell which files are this package's."""
        return os.path.isfile(os.path.join(self.record, "RECORD")) or self.record.endswith(".egg-info")

    @ComputedOnce
    def installer(self) -> str:
        return self._read("INSTALLER").strip()

    @ComputedOnce
    def exact_requirement(self) -> str | None:
        """What installs the same files again. None if it was built from a source tree."""
        try:
            origin = json.loads(self._read("direct_url.json"))
            return f"{self.name} @ {origin['url']}" if "archive_info" in origin else None
        except (ValueError, LookupError, TypeError):
            return f"{self.name}=={self.version}"

    @property
    def is_in_environment(self) -> bool:
        """Whether this interpreter's installer would change it, unlike a package on PYTHONPATH."""
        return os.path.realpath(self.site) in map(os.path.realpath, self.environment.sites)

    @property
    def only_python(self) -> str | None:
        """The one release of Python that it was compiled for, such as "3.12". None if it suits several."""
        minors = re.findall(r"(?m)^Tag: cp3([0-9]+)-cp3", self._read("WHEEL"))
        return f"3.{minors[0]}" if len(set(minors)) == 1 else None

    def satisfies(self, requirement: Requirement) -> bool:
        try:
            return requirement.specifier.contains(Version(self.version), prereleases=True)
        except InvalidVersion:
            return True

    def _version_in_metadata(self) -> str:
        try:
            return PathDistribution(Path(self.record)).version or "0"
        except _UNREADABLE:
            return "0"

    def _read(self, name: str) -> str:
        try:
            with open(os.path.join(self.record, name), encoding="utf-8", errors="replace") as file:
                return file.read()
        except OSError:
            return ""


class Need(msgspec.Struct, frozen=True, eq=False):
    """A requirement of a framework, or of something that it requires.

    Attributes:
        framework: The distribution from which the chain of requirements starts.
        requirement: What is required.
        installed: The package of that name, if there is one.
        extra: The framework's extra that it comes from, which may not have been asked for. Empty if none.
        is_binding: False below a package of the wrong version, since the right one may require otherwise.
    """

    framework: Package
    requirement: Requirement
    installed: Package | None
    extra: str
    is_binding: bool

    @property
    def name(self) -> str:
        return canonical(self.requirement.name)

    @property
    def is_optional(self) -> bool:
        return bool(self.extra)

    @property
    def text(self) -> str:
        """The requirement without its marker."""
        extras = ",".join(sorted(self.requirement.extras))
        return f"{self.name}{f'[{extras}]' if extras else ''}{self.requirement.specifier}"

    @property
    def is_unmet(self) -> bool:
        if not self.is_binding:
            return False
        return not self.installed.satisfies(self.requirement) if self.installed else not self.is_optional


class Installed:
    """The packages that `import` would find, by canonical name."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.packages: dict[str, Package] = {}
        for entry in reversed(environment.search_path):
            self.packages |= _packages_in(os.path.abspath(entry), environment)

    @property
    def cuda_wheels(self) -> list[Package]:
        return [package for name, package in self.packages.items() if is_cuda_wheel(name)]

    def owner_of(self, path: str, among: Iterable[Package]) -> Package | None:
        """The package whose file is at a path now."""
        try:
            size = os.stat(path).st_size
        except OSError:
            return None
        spellings = {os.path.normpath(path), os.path.realpath(path)}
        for package in among:
            real_site = os.path.realpath(package.site)
            for each in spellings:
                recorded = package.files.get(each.replace(real_site, package.site, 1))
                if recorded and recorded.size == size:
                    return package
        return None

    def is_required(self, name: str) -> bool:
        """Whether any package requires this one, leaving extras aside."""
        return any(
            canonical(requirement.name) == name
            for package in self.packages.values()
            for requirement in _requirements_for(package, "")
        )

    def needs_of(self, framework: Package, optional_extras: Iterable[str]) -> list[Need]:
        """All that a framework requires, directly or not."""
        needs = []
        visited = set()
        for own_extra in ("", *optional_extras):
            pending = [(framework, own_extra, True)]
            for package, extra, is_binding in pending:
                if (package.name, extra) in visited:
                    continue
                visited.add((package.name, extra))
                for requirement in _requirements_for(package, extra):
                    found = self.packages.get(canonical(requirement.name))
                    needs.append(Need(framework, requirement, found, own_extra, is_binding))
                    if found:
                        binds = is_binding and found.satisfies(requirement)
                        pending += [(found, each, binds) for each in ("", *sorted(requirement.extras))]
        return needs


def _requirements_for(package: Package, extra: str) -> Iterator[Requirement]:
    """What one extra adds. The empty name gives what the package always requires."""
    for requirement in package.requirements:
        with suppress(ValueError, LookupError):  # a marker that cannot be evaluated
            marker, values = requirement.marker, package.environment.markers
            always = marker is None or marker.evaluate({**values, "extra": ""})
            if (not always and marker and marker.evaluate({**values, "extra": extra})) if extra else always:
                yield requirement


def _packages_in(directory: str, environment: Environment) -> dict[str, Package]:
    try:
        names = sorted(os.listdir(directory))
    except (OSError, ValueError):
        return {}
    by_name: dict[str, list[Package]] = {}
    for match in filter(None, map(_RECORD_DIR.fullmatch, names)):
        package = Package(canonical(match[1]), match[2], os.path.join(directory, match[0]), environment)
        by_name.setdefault(package.name, []).append(package)
    # Copying one environment over another leaves two records. The files tell which of them is true.
    return {name: max(all_, key=_share_intact) if all_[1:] else all_[0] for name, all_ in by_name.items()}


def _share_intact(package: Package) -> float:
    intact = sum(size_of(path) == recorded.size for path, recorded in package.files.items())
    return intact / (len(package.files) or 1)


def size_of(path: str) -> int | None:
    """None if there is no such file."""
    try:
        return os.stat(path).st_size
    except (OSError, ValueError):
        return None
