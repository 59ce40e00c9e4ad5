"""The CUDA major that the installed torch, CuPy or JAX was built for. None of them is imported."""

import os
import re

from cudasnap._catalog.locations import FRAMEWORKS, Framework
from cudasnap._discovery.probe import Probe
from cudasnap._selection.findings import InstalledFramework


def installed_frameworks(probe: Probe) -> tuple[InstalledFramework, ...]:
    return tuple(
        InstalledFramework(each.name, major) for each in FRAMEWORKS for major in _majors(probe, each)
    )


def _majors(probe: Probe, framework: Framework) -> list[int]:
    """Only the first copy on sys.path counts, since that is the one that `import` gives."""
    for site in probe.host.sites:
        names = probe.files.listdir(site)
        if framework.directory not in names:
            continue
        if not framework.version_file:
            matches = map(re.compile(framework.major_pattern).fullmatch, sorted(names))
            return [int(match[1]) for match in matches if match]
        path = os.path.join(site, framework.directory, framework.version_file)
        if probe.files.is_file(path):
            match = re.search(framework.major_pattern.encode(), probe.files.read(path, 1 << 14))
            return [int(match[1])] if match else []
    return []
