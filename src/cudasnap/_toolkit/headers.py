"""One `include` directory from the several that the components lie in."""

import os
import re
from collections.abc import Callable, Iterable, Mapping

from cudasnap._catalog.index import get_spec

CCCL = ("cub", "cuda", "nv", "thrust")
# What belongs to the build set, and so may come from no other minor's directory.
_PACKAGES = frozenset(("crt", "cccl", *CCCL))
_RUNTIME = re.compile(
    r"cuda.*|cooperative_groups.*|(device|driver|host|surface|texture|vector)_.*\.h(pp)?|sm_\d+_.*|fatbinary.*"
    r"|(builtin_types|channel_descriptor|common_functions|cuComplex|library_types|mma|nvvm)\.h"
    r"|math_(constants|functions)\.h|nvfunctional|nv_decode\.h|nvPTXCompiler\.h"
)
# Named like the runtime's, and shipped with cuFFT, CUPTI and the profiler.
_NOT_RUNTIME = ("cudalibxt.h", "cuda_stdint.h", "cuda_profiler_api.h", "cudaProfiler.h")


def _marker(name: str) -> str:
    """The entry of an include directory that marks a set of headers."""
    return get_spec("headers", name).files[0].split("/")[0]


def merge_headers(
    build: Mapping[str, str], others: Mapping[str, str], listdir: Callable[[str], list[str]]
) -> dict[str, str]:
    """The path that each entry of `include` leads to.

    Args:
        build: By component name, the include directories of the build set.
        others: The same for the snapshot's other components.
        listdir: Lists a directory, and records that it was listed.
    """
    merged: dict[str, str] = {}

    def take(directory: str, wanted: Iterable[str]) -> None:
        for name in set(listdir(directory)).intersection(wanted):
            merged.setdefault(name, os.path.join(directory, name))

    def matching(directory: str, pattern: re.Pattern[str]) -> set[str]:
        return set(filter(pattern.fullmatch, listdir(directory))) - _PACKAGES

    take(build["crt"], ["crt"])
    if (cccl := build.get("cccl")) and os.path.basename(cccl) == "cccl":
        merged["cccl"] = cccl
        take(os.path.dirname(cccl), ["nv"])  # cuda_fp16.h includes <nv/target> in host code too
    elif cccl:
        take(cccl, CCCL)
    take(build["cudart"], matching(build["cudart"], _RUNTIME))

    # A library's headers come from where its component was chosen, whatever else lies beside the runtime's.
    for component, directory in others.items():
        own = re.compile(f"{re.escape(_marker(component))}|{re.escape(component)}.*", re.IGNORECASE)
        take(directory, matching(directory, own))

    for directory in dict.fromkeys((build["cudart"], build["crt"], *others.values())):
        names = listdir(directory)
        take(directory, _NOT_RUNTIME)
        if not _is_shared(directory, names, listdir):
            has_other_runtime = directory != build["cudart"] and "cuda_runtime_api.h" in names
            take(directory, [name for name in names if _is_loose(name, has_other_runtime)])
    return merged


def _is_loose(name: str, has_other_runtime: bool) -> bool:
    """Whether a header that belongs to no component may be taken. Another runtime's own headers may not."""
    if name in _PACKAGES or name.startswith(("__", ".")):
        return False
    return not (has_other_runtime and _RUNTIME.fullmatch(name))


def _is_shared(directory: str, names: list[str], listdir: Callable[[str], list[str]]) -> bool:
    """Whether it also holds the system's or a conda environment's headers, which `-I` would put first."""
    prefix = os.path.dirname(directory).removesuffix(os.sep + "Library")
    return "stdio.h" in names or "bits" in names or "conda-meta" in listdir(prefix)
