"""The kinds of installation, and the directories to scan in each."""

import json
import os
import re
from collections.abc import Iterable
from typing import Literal

import msgspec

from cudasnap._discovery.probe import Probe
from cudasnap._host import SITE_DIRS

# Marks a tree that `cuda_home()` assembled, and lists where its files came from.
MANIFEST = "cudasnap.json"
# What wheels put in `nvidia/`. ~/nvidia/cuda-13.0, /opt/nvidia/cuda and /usr/lib/nvidia/current are not.
_WHEEL_DIR = re.compile(r"cu[0-9]{2}|(?:cuda|nsight)_[a-z_]+|(?!cuda\b|current\b)cu[a-z]+|nccl|npp|nv[a-z_]+")
_IN_WHEEL = re.compile(
    rf"(.+)[/\\]nvidia[/\\]({_WHEEL_DIR.pattern})(?:$|[/\\](?:bin|lib|lib64|include|nvvm|cu[0-9]+)\b)", re.S
)
_FRAMEWORK_DIRS = ("torch", "cupy", "jax_plugins")


class Place(msgspec.Struct, frozen=True):
    root: str
    dirs: tuple[str, ...]
    """Relative to the root, best first."""
    style: Literal["wheel", "conda", "toolkit"] = "toolkit"
    """Where versions are recorded. In a site directory each wheel has its own, and the root has none."""
    release: str | None = None
    """The CUDA release, where only a directory's name gives it."""
    family: str | None = None
    """Take only this family of components from it."""


def numbers(text: str) -> tuple[int, ...]:
    return tuple(int(digits) for digits in re.findall("[0-9]+", text))


def newest_first(names: Iterable[str], pattern: str) -> list[str]:
    """The names that match, by their numbers: cuda-12.10 is newer than cuda-12.4."""
    return sorted(sorted(name for name in names if re.fullmatch(pattern, name)), key=numbers, reverse=True)


def standard_dirs(probe: Probe, under: str = "") -> tuple[str, ...]:
    """Every directory that a toolkit, a conda prefix or one wheel keeps components in."""
    if probe.windows:
        arch = "arm64" if probe.arch == "aarch64" else "x64"
        dirs = [f"bin/{arch}", f"bin/{arch.replace('x64', 'x86_64')}", "bin", f"lib/{arch}", "lib"]
        dirs += [f"nvvm/bin/{arch}", "nvvm/bin"]
        includes = ["include", f"include/targets/{arch}"]
    else:
        targets = [f"targets/{name}-linux" for name in (probe.arch, "sbsa")[: 1 + (probe.arch == "aarch64")]]
        dirs = ["lib64", "lib", *(f"{target}/lib" for target in targets), f"lib/{probe.arch}-linux-gnu"]
        dirs += ["build/lib", "nvvm/lib64", "bin", "nvvm/bin"]
        includes = ["include", *(f"{target}/include" for target in targets), "build/include"]
    dirs += [path for include in includes for path in (f"{include}/cccl", include)]
    dirs += ["nvvm/include", "nvvm/libdevice", "extras/CUPTI/lib64", "compute-sanitizer", "source/include"]
    return tuple(f"{under}/{path}" if under else path for path in dirs)


def site_places(probe: Probe, site: str) -> list[Place]:
    names = probe.listdir(site)
    parts = [name for name in SITE_DIRS[1:] if name in names and name not in _FRAMEWORK_DIRS]
    places = [_wheels(probe, site, parts + (_nvidia_parts(probe, site) if "nvidia" in names else []))]
    if "torch" in names:
        places.append(Place(os.path.join(site, "torch", "lib"), ("",)))
    return places


def _wheels(probe: Probe, site: str, parts: list[str]) -> Place:
    return Place(site, tuple(path for part in parts for path in standard_dirs(probe, part)), "wheel")


def _nvidia_parts(probe: Probe, site: str) -> list[str]:
    parts = []
    for name in sorted(filter(_WHEEL_DIR.fullmatch, probe.listdir(os.path.join(site, "nvidia")))):
        per_major = newest_first(probe.listdir(os.path.join(site, "nvidia", name)), "cu[0-9]+")
        parts += [f"nvidia/{name}", *(f"nvidia/{name}/{each}" for each in per_major)]
    return parts


def wheel_place(probe: Probe, path: str) -> Place | None:
    """The wheel that a path lies in. Before CUDA 13, the compiler's other parts are wheels beside it."""
    match = _IN_WHEEL.match(path)
    if match is None:
        return None
    site, own = match[1], f"nvidia/{match[2]}"
    together = ("nvidia/cuda_", "nvidia/nvjitlink")
    kin = together if own.startswith(together) else (own + "/",)
    return _wheels(probe, site, [part for part in _nvidia_parts(probe, site) if (part + "/").startswith(kin)])


def conda_place(probe: Probe, prefix: str) -> Place:
    dirs = standard_dirs(probe, "Library" if probe.windows else "")
    # The `cccl` package puts a second, unrelated copy of CCCL in `include`.
    ordered = sorted(dirs, key=lambda path: path.startswith("include"))
    return Place(prefix, tuple(ordered), "conda")


def distribution_place(probe: Probe) -> Place:
    triplet = f"{probe.arch}-linux-gnu"
    dirs = (f"lib/{triplet}", "lib64", "lib", "bin", "include/cccl", "include", f"include/{triplet}")
    private = ("lib/nvidia-cuda-toolkit/bin", "lib/nvidia-cuda-toolkit/libdevice")
    return Place(probe.system("/usr"), (*dirs, *private))


def sdk_places(probe: Probe, sdk: str) -> list[Place]:
    """One release of the HPC SDK. It keeps the math and communication libraries apart from each toolkit."""
    places = []
    for release in newest_first(probe.listdir(os.path.join(sdk, "cuda")), r"[0-9]+\.[0-9]+"):
        parts = [f"cuda/{release}", f"math_libs/{release}"]
        parts += [f"comm_libs/{release}/{name}" for name in ("nccl", "nvshmem")]
        places.append(
            Place(sdk, tuple(p for part in parts for p in standard_dirs(probe, part)), release=release)
        )
    return places


def cudnn_places(probe: Probe, root: str) -> list[Place]:
    """cuDNN's Windows installer keeps a build for each CUDA release: `bin/12.9`."""
    releases = newest_first(probe.listdir(os.path.join(root, "bin")), r"[0-9]+\.[0-9]+")
    return [Place(root, (f"bin/{r}/x64", f"bin/{r}", f"include/{r}"), release=r) for r in releases]


def root_places(probe: Probe, root: str) -> list[Place]:
    """What a directory that is said to be an installation's root really is."""
    real = probe.resolve(root)
    parent, name = os.path.split(real)
    # Debian's /usr/lib/cuda is a decoy, and its /usr/lib/nvidia-cuda-toolkit holds only part of the toolkit.
    if real in (probe.system(path) for path in ("/usr", "/usr/lib/cuda", "/usr/lib/nvidia-cuda-toolkit")):
        return [distribution_place(probe)]
    if wheel := wheel_place(probe, root):
        return [wheel]
    names = probe.listdir(real)
    if MANIFEST in names:
        return _origins(probe, real)
    for prefix in (
        real,
        parent if name == "Library" else "",
        parent[:-8] if parent.endswith("targets") else "",
    ):
        if prefix and (probe.holds(prefix, "conda-meta") if prefix != real else "conda-meta" in names):
            return [conda_place(probe, prefix)]
    if "math_libs" in names:
        return sdk_places(probe, real)
    if name in ("cuda", "compilers", "math_libs") and probe.holds(parent, "math_libs"):
        return sdk_places(probe, parent)
    sdk, part = os.path.split(parent)
    if part in ("cuda", "math_libs") and probe.holds(sdk, "math_libs"):
        return [place for place in sdk_places(probe, sdk) if place.release == name]
    return [Place(real, standard_dirs(probe)), *(cudnn_places(probe, real) if probe.windows else ())]


def enclosing_places(probe: Probe, directory: str) -> list[Place]:
    """The installation that a directory of binaries or headers belongs to, or else the directory alone."""
    if wheel := wheel_place(probe, directory):
        return [wheel]
    real = probe.resolve(directory)
    # The longest match: `targets/x86_64-linux/lib` before `lib`.
    for relative in sorted(standard_dirs(probe), key=len, reverse=True):
        tail = os.sep + os.path.normpath(relative)
        if real.endswith(tail) and real != tail:
            return root_places(probe, real.removesuffix(tail))
    return [Place(real, ("",))]


def _origins(probe: Probe, tree: str) -> list[Place]:
    """`snapshot run` points CUDA_HOME at our tree. After an upgrade its links would pass for the old set."""
    try:
        origins = json.loads(probe.read(os.path.join(tree, MANIFEST), 1 << 20))["origins"]
        outside = [path for path in origins if not probe.holds(os.path.dirname(path), MANIFEST)]
    except (ValueError, LookupError, TypeError):
        return []
    return [place for directory in outside for place in enclosing_places(probe, directory)]
