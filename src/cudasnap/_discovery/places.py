"""The kinds of installation, and the directories to scan in each."""

import os
import re
from typing import Literal

import msgspec

from cudasnap._catalog.locations import NVIDIA_WHEEL_DIR, WHEEL_DIRS_OUTSIDE_NVIDIA
from cudasnap._catalog.spec import Family
from cudasnap._discovery.names import newest_first
from cudasnap._discovery.probe import Probe
from cudasnap._release import Release

# The file that marks a tree which `cuda_home()` assembled, and lists where the tree's files came from.
MANIFEST = "cudasnap.json"
# A directory that is named for a release, such as 12.9 or the HPC SDK's 24.5.
RELEASE_DIR = r"[0-9]+\.[0-9]+"

_WHEEL_DIR = re.compile(NVIDIA_WHEEL_DIR)
# A path in one of those. The groups are the site directory and the wheel's directory in `nvidia/`.
_PATH_IN_WHEEL = (
    rf"(?s)(.+)[/\\]nvidia[/\\]({NVIDIA_WHEEL_DIR})(?:$|[/\\](?:bin|lib|lib64|include|nvvm|cu[0-9]+)\b)"
)
# Before CUDA 13, the compilers and their parts are separate wheels, whose directories start like this.
_COMPILER_WHEEL_DIRS = ("nvidia/cuda_", "nvidia/nvjitlink")
# Debian's /usr/lib/cuda is a decoy, and its /usr/lib/nvidia-cuda-toolkit holds only part of the toolkit.
_DISTRIBUTION_ROOTS = ("/usr", "/usr/lib/cuda", "/usr/lib/nvidia-cuda-toolkit")


class Place(msgspec.Struct, frozen=True):
    """One installation to scan.

    Attributes:
        root: Its top directory. For wheels, that is the site directory.
        dirs: The directories that may hold components, relative to the root and best first.
        style: How its versions are recorded. Wheels each have their own, and their root has none.
        release: Its CUDA release, where only a directory's name gives that.
        family: The only family of components to take from it, if not all.
    """

    root: str
    dirs: tuple[str, ...]
    style: Literal["wheel", "conda", "toolkit"] = "toolkit"
    release: Release | None = None
    family: Family | None = None


def lone_directory(directory: str) -> Place:
    """A directory of binaries that belongs to no installation that we know."""
    return Place(directory, ("",))


def standard_dirs(probe: Probe, under: str = "") -> tuple[str, ...]:
    """Every directory that a toolkit, a conda prefix or one wheel keeps components in."""
    if probe.is_windows:
        arch = "arm64" if probe.arch == "aarch64" else "x64"
        dirs = [f"bin/{arch}", f"bin/{arch.replace('x64', 'x86_64')}", "bin", f"lib/{arch}", "lib"]
        dirs += [f"nvvm/bin/{arch}", "nvvm/bin"]
        includes = ["include", f"include/targets/{arch}"]
    else:
        arch_names = ("aarch64", "sbsa") if probe.arch == "aarch64" else (probe.arch,)
        targets = [f"targets/{name}-linux" for name in arch_names]
        dirs = ["lib64", "lib", *(f"{target}/lib" for target in targets), f"lib/{probe.arch}-linux-gnu"]
        dirs += ["build/lib", "nvvm/lib64", "bin", "nvvm/bin"]
        includes = ["include", *(f"{target}/include" for target in targets), "build/include"]
    dirs += [path for include in includes for path in (f"{include}/cccl", include)]
    dirs += ["nvvm/include", "nvvm/libdevice", "extras/CUPTI/lib64", "compute-sanitizer", "source/include"]
    dirs += ["external/cutlass/include"]  # MathDx needs CUTLASS, and brings a copy
    return tuple(f"{under}/{path}" if under else path for path in dirs)


def site_places(probe: Probe, site: str) -> list[Place]:
    """The wheels in a site directory, and then the libraries that torch bundles."""
    names = probe.files.listdir(site)
    wheel_dirs = [name for name in WHEEL_DIRS_OUTSIDE_NVIDIA if name in names]
    if "nvidia" in names:
        wheel_dirs += _nvidia_wheel_dirs(probe, site)
    places = [_place_of_wheels(probe, site, wheel_dirs)]
    if "torch" in names:
        places.append(lone_directory(os.path.join(site, "torch", "lib")))
    return places


def enclosing_wheel(probe: Probe, path: str) -> Place | None:
    """The wheel that a path lies in. A wheel of the compilers comes with the others of them."""
    match = re.match(_PATH_IN_WHEEL, path) if "nvidia" in path else None  # most searches never compile it
    if match is None:
        return None
    site, own_dir = match[1], f"nvidia/{match[2]}"
    prefixes = _COMPILER_WHEEL_DIRS if own_dir.startswith(_COMPILER_WHEEL_DIRS) else (own_dir + "/",)
    wheel_dirs = [each for each in _nvidia_wheel_dirs(probe, site) if (each + "/").startswith(prefixes)]
    return _place_of_wheels(probe, site, wheel_dirs)


def _place_of_wheels(probe: Probe, site: str, wheel_dirs: list[str]) -> Place:
    return Place(site, tuple(path for each in wheel_dirs for path in standard_dirs(probe, each)), "wheel")


def _nvidia_wheel_dirs(probe: Probe, site: str) -> list[str]:
    """Relative to the site. Some wheels have a directory for each major, such as `nvidia/cufftmp/cu12`."""
    found = []
    for name in sorted(filter(_WHEEL_DIR.fullmatch, probe.files.listdir(os.path.join(site, "nvidia")))):
        per_major = newest_first(probe.files.listdir(os.path.join(site, "nvidia", name)), "cu[0-9]+")
        found += [f"nvidia/{name}", *(f"nvidia/{name}/{each}" for each in per_major)]
    return found


def conda_place(probe: Probe, prefix: str) -> Place:
    dirs = standard_dirs(probe, "Library" if probe.is_windows else "")
    # `include` goes last, because the `cccl` package puts a second, unrelated copy of CCCL there.
    return Place(prefix, tuple(sorted(dirs, key=lambda path: path.startswith("include"))), "conda")


def distribution_place(probe: Probe) -> Place:
    """The CUDA that a Linux distribution packages in /usr."""
    triplet = f"{probe.arch}-linux-gnu"
    dirs = (f"lib/{triplet}", "lib64", "lib", "bin", "include/cccl", "include", f"include/{triplet}")
    private_dirs = ("lib/nvidia-cuda-toolkit/bin", "lib/nvidia-cuda-toolkit/libdevice")
    return Place(probe.system_path("/usr"), (*dirs, *private_dirs))


def sdk_places(probe: Probe, sdk: str) -> list[Place]:
    """The toolkits of one HPC SDK, which keeps the math and communication libraries apart from each."""
    places = []
    for name in newest_first(probe.files.listdir(os.path.join(sdk, "cuda")), RELEASE_DIR):
        parts = (f"cuda/{name}", f"math_libs/{name}", f"comm_libs/{name}/nccl", f"comm_libs/{name}/nvshmem")
        dirs = tuple(path for part in parts for path in standard_dirs(probe, part))
        places.append(Place(sdk, dirs, release=Release.parse(name)))
    return places


def root_places(probe: Probe, root: str) -> list[Place]:
    """The places behind a directory that is said to be an installation's root, as CUDA_HOME is."""
    real = probe.resolve(root)
    if real in map(probe.system_path, _DISTRIBUTION_ROOTS):
        return [distribution_place(probe)]
    if wheel := enclosing_wheel(probe, root):
        return [wheel]
    if MANIFEST in probe.files.listdir(real):
        return _places_behind_tree(probe, real)
    if prefix := _enclosing_conda_prefix(probe, real):
        return [conda_place(probe, prefix)]
    if (in_sdk := _enclosing_sdk_places(probe, real)) is not None:
        return in_sdk
    return [Place(real, standard_dirs(probe)), *(_cudnn_places(probe, real) if probe.is_windows else ())]


def enclosing_places(probe: Probe, directory: str) -> list[Place]:
    """The installation that a directory of binaries or headers belongs to, or else the directory alone."""
    if wheel := enclosing_wheel(probe, directory):
        return [wheel]
    real = probe.resolve(directory)
    # The longest match counts: `targets/x86_64-linux/lib` comes before `lib`.
    for relative in sorted(standard_dirs(probe), key=len, reverse=True):
        tail = os.sep + os.path.normpath(relative)
        if real.endswith(tail) and real != tail:
            return root_places(probe, real.removesuffix(tail))
    return [lone_directory(real)]


def _enclosing_conda_prefix(probe: Probe, root: str) -> str | None:
    """The conda prefix, if a root is that prefix, its `Library` or its `targets/<arch>`."""
    if "conda-meta" in probe.files.listdir(root):
        return root
    parent, name = os.path.split(root)
    if name == "Library":
        prefix = parent
    elif os.path.basename(parent) == "targets":
        prefix = os.path.dirname(parent)
    else:
        return None
    return prefix if probe.has_name(prefix, "conda-meta") else None


def _enclosing_sdk_places(probe: Probe, root: str) -> list[Place] | None:
    """The toolkits, if a root is an HPC SDK, one of its parts, or one release in such a part."""
    if "math_libs" in probe.files.listdir(root):
        return sdk_places(probe, root)
    parent, name = os.path.split(root)
    if name in ("cuda", "compilers", "math_libs") and probe.has_name(parent, "math_libs"):
        return sdk_places(probe, parent)
    sdk, part = os.path.split(parent)
    if part in ("cuda", "math_libs") and probe.has_name(sdk, "math_libs"):
        return [place for place in sdk_places(probe, sdk) if str(place.release) == name]
    return None


def _cudnn_places(probe: Probe, root: str) -> list[Place]:
    """cuDNN's Windows installer keeps a build for each CUDA release: `bin/12.9`."""
    return [
        Place(root, (f"bin/{name}/x64", f"bin/{name}", f"include/{name}"), release=Release.parse(name))
        for name in newest_first(probe.files.listdir(os.path.join(root, "bin")), RELEASE_DIR)
    ]


def _places_behind_tree(probe: Probe, tree: str) -> list[Place]:
    """The places that one of our own trees links to. `snapshot run` points CUDA_HOME at such a tree.

    The tree itself is not scanned: after an upgrade, its links would pass for the set that it was made for.
    """
    import json

    try:
        origins = json.loads(probe.files.read(os.path.join(tree, MANIFEST), 1 << 20))["origins"]
        outside_trees = [path for path in origins if not probe.has_name(os.path.dirname(path), MANIFEST)]
    except (ValueError, LookupError, TypeError):
        return []
    return [place for directory in outside_trees for place in enclosing_places(probe, directory)]
