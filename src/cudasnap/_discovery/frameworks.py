"""The CUDA major that the installed torch, CuPy or JAX was built for. None of them is imported."""

import os
import re

from cudasnap._discovery.probe import Probe

_TORCH_CUDA = re.compile(rb"""^cuda\b[^=\n]*=\s*['"]([0-9]{1,2})\.""", re.M)
_DISTS = {
    "CuPy": ("cupy", r"cupy_cuda([0-9]{2})[0-9x]-.*\.dist-info"),
    "JAX": ("jax_plugins", r"jax_cuda([0-9]{2})_(?:plugin|pjrt)-.*\.dist-info"),
}


def frameworks(probe: Probe) -> tuple[tuple[str, int], ...]:
    """Only the first of each on sys.path counts, since that is the one that `import` gives."""
    found = []
    for site in probe.host.sites:
        if "torch" in probe.listdir(site) and probe.is_file(
            path := os.path.join(site, "torch", "version.py")
        ):
            if match := _TORCH_CUDA.search(probe.read(path, 1 << 14)):
                found.append(("torch", int(match[1])))
            break
    for name, (directory, pattern) in _DISTS.items():
        names = next(
            (probe.listdir(site) for site in probe.host.sites if directory in probe.listdir(site)),
            frozenset[str](),
        )
        found += [(name, int(m[1])) for each in sorted(names) if (m := re.fullmatch(pattern, each))]
    return tuple(found)
