"""What the loader complained of: a library that it did not find, or a symbol that a library lacks."""

import os
import re
from collections.abc import Iterator

from packaging.version import InvalidVersion, Version

from cudasnap._catalog.index import BY_ID, SPECS, Spec
from cudasnap._diagnosis.cause import Cause, Change, changing
from cudasnap._diagnosis.installed import Installed, Package
from cudasnap._diagnosis.loader_trace import LoaderTrace, stem_of
from cudasnap._diagnosis.trial import Result

_BY_STEM = {file.lower(): spec for spec in SPECS if spec.kind == "library" for file in spec.files}
# By how its symbols start, each library. The longest start that fits decides.
_BY_SYMBOL = {
    **_BY_STEM,
    "cuda": _BY_STEM["cudart"],
    "cu": _BY_STEM["cuda"],
    "nvshmem": _BY_STEM["nvshmem_host"],
}
_SONAME = re.compile(r"\blib[\w+-]+\.so(?:\.[0-9]+)*")
_UNDEFINED = re.compile(
    r"(?P<user>[^\s:]+): undefined symbol: (?P<symbol>\w+)(?:, version (?P<version>\S+))?"
)
_NO_VERSION = re.compile(
    r"(?P<file>[^\s:]+): version .(?P<symbol>\S+). not found \(required by (?P<user>.+?)\)"
)


def spec_of(path: str) -> Spec | None:
    """The catalog's row for a library's file, or for the library that it is a part of."""
    stem = stem_of(path)
    return _BY_STEM.get(stem) or _BY_STEM.get(stem.partition("_")[0])


def names_not_found(failure: Result, trace: LoaderTrace) -> list[str]:
    """The libraries that an error names and that were never opened."""
    # Later lines may list every file of a directory that was searched.
    named = (name for text in failure.errors for name in _SONAME.findall(text.partition("\n")[0]))
    opened = [os.path.basename(path) for path in trace.opened]
    return [name for name in dict.fromkeys(named) if not any(each.startswith(name) for each in opened)]


def components_not_found(failure: Result, trace: LoaderTrace) -> list[Spec]:
    """The components for want of which an action failed."""
    if _UNDEFINED.search(text := "\n".join(failure.errors)) or _NO_VERSION.search(text):
        return []
    specs = list(filter(None, map(spec_of, names_not_found(failure, trace))))
    proved = BY_ID.get(failure.action.component)
    if proved and (failure.action.is_optional or not specs) and not any(map(trace.path_of, proved.files)):
        specs.append(proved)
    return list(dict.fromkeys(specs))


def wheels_with(spec: Spec, major: int | None, installed: Installed) -> list[Package]:
    """The installed wheels that should hold a component for a CUDA major."""
    name = spec.package.wheel_for(major) if major else ""
    return [package for package in installed.cuda_wheels if package.name == name]


def missing_symbols(failure: Result, trace: LoaderTrace, installed: Installed) -> Iterator[Cause]:
    """A symbol that a library should have. Its change is an upgrade, for when nothing else explains it."""
    text = "\n".join((*failure.errors, failure.log))
    if match := _NO_VERSION.search(text):
        provider: str | None = os.path.normpath(match["file"])
    elif match := _UNDEFINED.search(text):
        provider = _provider(match["symbol"], match["version"], trace)
    else:
        return
    user, symbol = os.path.basename(match["user"]), match["symbol"]
    if provider is None:
        yield Cause("symbol-missing", f"{user} needs the symbol {symbol}, which no library that it loads has")
        return
    owner = installed.owner_of(provider, installed.cuda_wheels)
    message = f"{user} needs the symbol {symbol}, which {provider}{f' ({owner})' if owner else ''} lacks"
    if owner and (upgrade := _newer_than(owner)):
        yield changing(owner, "symbol-missing", message, Change(install=(upgrade,)))
    else:
        yield Cause("symbol-missing", message, f"upgrade the package that holds {provider}")


def _provider(symbol: str, version: str | None, trace: LoaderTrace) -> str | None:
    # NVIDIA names a symbol's version after the library that has it.
    if version and (path := trace.path_of(stem_of(version))):
        return path
    start = max(filter(symbol.lstrip("_").lower().startswith, _BY_SYMBOL), key=len, default=None)
    return next(filter(None, map(trace.path_of, _BY_SYMBOL[start].files)), None) if start else None


def _newer_than(package: Package) -> str | None:
    try:
        return f"{package.name}>{package.version},<{Version(package.version).major + 1}"
    except InvalidVersion:
        return None
