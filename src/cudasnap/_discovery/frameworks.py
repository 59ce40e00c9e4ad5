"""The installed frameworks: the CUDA major that each was built for, and its needs. None is imported."""

import os
import re
from collections.abc import Iterator, Mapping

from cudasnap._catalog.index import WHEEL_NAMES
from cudasnap._catalog.locations import FRAMEWORKS, FrameworkSpec
from cudasnap._catalog.packages import TOOLKIT_WHEEL
from cudasnap._discovery.metadata import declared_requirements
from cudasnap._discovery.package_records import PackageRecord, installed_wheels
from cudasnap._discovery.probe import Probe
from cudasnap._selection.findings import InstalledFramework, Need


def installed_frameworks(probe: Probe, aside: Probe) -> tuple[InstalledFramework, ...]:
    """Their requirements are read through `aside`, since those are reported and change no choice."""
    return tuple(each for spec in FRAMEWORKS for each in _builds(probe, aside, spec))


def _builds(probe: Probe, aside: Probe, spec: FrameworkSpec) -> Iterator[InstalledFramework]:
    """Only the first copy on sys.path counts, since that is the one that `import` gives."""
    for site in probe.host.sites:
        names = probe.files.listdir(site)
        if spec.directory not in names:
            continue
        pattern = re.compile(rf"{spec.wheel_pattern}-(?P<version>[0-9][^-]*)\.dist-info")
        # Backwards, so that JAX's plugin, which has the requirements, comes ahead of its pjrt.
        records = list(filter(None, map(pattern.fullmatch, sorted(names, reverse=True))))
        by_major: dict[int, re.Match[str] | None] = {}
        if spec.version_file:
            path = os.path.join(site, spec.directory, *spec.version_file.split("/"))
            if not probe.files.is_file(path):
                continue
            if match := re.search(spec.major_pattern.encode(), probe.files.read(path, 1 << 14)):
                by_major[int(match[1])] = records[0] if records else None
        else:
            for each in records:
                by_major.setdefault(int(each["major"]), each)
        for major, record in sorted(by_major.items()):
            if record is None:
                yield InstalledFramework(spec.name, major)
            else:
                needs = _needs(aside, spec, os.path.join(site, record[0]), installed_wheels(probe))
                yield InstalledFramework(spec.name, major, record["version"], tuple(dict.fromkeys(needs)))
        return


def _needs(
    probe: Probe, spec: FrameworkSpec, dist_info: str, wheels: Mapping[str, PackageRecord]
) -> Iterator[Need]:
    """The wheels that a framework requires, and those of its extras that are installed."""
    required = list(declared_requirements(probe, dist_info))
    toolkit = wheels.get(TOOLKIT_WHEEL)
    for each in required.copy():
        # That wheel has no files. Each of its extras pins others, and they are what the framework loads.
        if each.name == TOOLKIT_WHEEL and toolkit and toolkit.path and each.allows(toolkit.version):
            required += declared_requirements(probe, toolkit.path, each.extras)
    with_extras = declared_requirements(probe, dist_info, spec.cuda_extras) if spec.cuda_extras else ()
    for each in (*required, *(each for each in with_extras if each.name in wheels)):
        if each.name in WHEEL_NAMES or each.name == TOOLKIT_WHEEL:
            version = wheels[each.name].version if each.name in wheels else None
            is_met = version is not None and each.allows(version)
            yield Need(each.name, str(each), version, is_met, is_optional=each not in required)
