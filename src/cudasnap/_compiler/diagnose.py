"""The messages for a compile that failed."""

import os
import re

from cudasnap._compiler.depends import is_users
from cudasnap._compiler.rtc import Library
from cudasnap._request import Request
from cudasnap.errors import CompileError, CudaSnapError

# Targets, and the CUDA releases that compile for them.
RELEASES = {
    (35, 37): "11",
    (50, 52, 53, 60, 61, 62, 70, 72): "12",
    (75, 80, 86, 87, 89, 90): "13",
    (100, 101, 103, 120, 121): "12.9",
    (88, 107, 110): "13",
}
_C_HEADER = re.compile(
    r"(assert|complex|ctype|errno|fenv|float|inttypes|limits|locale|malloc|math|memory|pthread|signal"
    r"|std(?:align|arg|atomic|bool|def|int|io|lib)|string|sys/\w+|time|unistd|wchar)\.h"
)

_IF_YOURS = "if it is yours, pass its directory with include_dirs="

_MISSING_HEADER = re.compile(r"""open source file "([^"]+)"|'([^']+)' file not found""")
_INCLUDER = re.compile(r"^(.+)\(\d+\): catastrophic error", re.MULTILINE)
_NVRTC_NAME = re.compile(r"^__nv_name_map\(\d+\): error.*\n\s*#pragma nv_mangled_name (.*)", re.MULTILINE)
_HIP_NAME = re.compile(r"__amdgcn_name_expr_\d+\[\] *= *\{\"(.*?)\"")
_SOURCE_ERROR = re.compile(r"^(?!__nv_name_map).*\(\d+\): (?:catastrophic )?error", re.MULTILINE)
_NAME_MAP_REPORT = re.compile(r"^__nv_name_map\(\d+\):.*\n(?: .*\n)*\n?", re.MULTILINE)


def failure(log: str, request: Request, library: Library) -> CompileError:
    """The compiler's log, under a line that says what failed."""
    if "--nv_arch" in log or "invalid value for --gpu-architecture" in log:
        return unknown_target(request.arch, library)
    if _SOURCE_ERROR.search(log):
        log = _NAME_MAP_REPORT.sub("", log)  # a kernel that did not parse is not a wrong name
    elif names := dict.fromkeys(_NVRTC_NAME.findall(log) or _HIP_NAME.findall(log)):
        return _unknown_kernel(list(names), log, request.job.source)
    message = (
        f"{request.compiler.upper()} {request.version} could not compile for {request.arch}\n{log.strip()}"
    )
    if "\ufeff" in log:
        message += "\nhint: save the header as UTF-8 without a byte order mark"
    elif request.job.source.strip().endswith((".cu", ".hip")) and "\n" not in request.job.source.strip():
        message += "\nhint: compile takes the code itself, so read the file first"
    return CompileError(message)


def _unknown_kernel(names: list[str], log: str, source: str) -> CompileError:
    if overloaded := re.search(r'instance of overloaded function "([^"]+)"', log):
        return CompileError(
            f"the source has several kernels named {overloaded[1]!r}\n"
            f'hint: choose one by its parameter types, as in "(void(*)(float*)){overloaded[1]}"'
        )
    heads = (re.sub(r"__\w+__\s*\([^)]*\)", "", text[:200]) for text in source.split("__global__")[1:21])
    known = ", ".join(dict.fromkeys(match[1] for head in heads if (match := re.search(r"(\w+)\s*\(", head))))
    reasons = dict.fromkeys(re.findall(r"error: (?!Error in parsing)(.*)", log))
    return CompileError(
        "\n  ".join([f"the source has no kernel named {', '.join(map(repr, names))}", *reasons])
        + "\nhint: "
        + (f"it declares {known}; " if known else "")
        + 'give the namespace and template arguments too, as in "ns::scale<float>"'
    )


def unknown_target(arch: str, library: Library) -> CompileError:
    number, targets = int(arch.strip("sm_af")), library.targets()
    release = next((release for numbers, release in RELEASES.items() if number in numbers), None)
    if number in targets:
        hint = f'pass arch="sm_{number}"; the suffix a is for sm_90 and later, f for sm_100 on CUDA 12.9+'
    elif release is None:
        hint = "check the number; a newer GPU needs a newer CUDA, or PTX for one of these targets"
    else:
        hint = (
            f'CUDA {release} has it: pip install "cuda-toolkit[nvrtc,cudart,cccl,'
            f'{"crt" if release == "13" else "nvcc"}]=={release}.*", and pass cuda="{release}"'
        )
    return CompileError(
        "NVRTC {}.{} ({}) cannot compile for {}\n".format(*library.release, library.path, arch)
        + f"  it has {', '.join(f'sm_{target}' for target in targets)}\nhint: {hint}"
    )


def too_old_for_pch(version: str, path: str) -> CompileError:
    return CompileError(
        f"auto_pch needs NVRTC 12.8 or later, and {path} is {version}\n"
        "hint: leave out auto_pch, or upgrade NVRTC"
    )


def worker_died(request: Request, status: int) -> CompileError:
    hint = "if it ran out of memory, use fewer workers"
    if request.compiler == "hiprtc":
        hint = "check the target, since HIPRTC crashes on one that it does not know"
    return CompileError(
        f"the worker that compiled for {request.arch} died with status {status}\nhint: {hint}"
    )


def with_install_hint(error: Exception, request: Request) -> Exception:
    """Add the package that has a missing header. Workers have no snapshot, so the caller does this."""
    missing = _MISSING_HEADER.search(str(error)) if isinstance(error, CompileError) else None
    if missing is None:
        return error
    from cudasnap import _lookup
    from cudasnap._catalog.index import spec_for_header
    from cudasnap._model.snapshot import why_missing

    header = missing[1] or missing[2]
    if spec := spec_for_header(header):
        snapshot = _lookup.snapshot_of(request.snapshot_entry())
        try:
            found = snapshot.find(spec.kind, spec.name)
        except CudaSnapError:
            _lookup.doubt()
            return CompileError(f"{error}\n{why_missing(snapshot, spec)}")
        # A name such as cuda_utils.h only looks like the toolkit's.
        advice = f"{found.path} has no {header}: check the name, or install a newer {spec.name}; {_IF_YOURS}"
    elif _C_HEADER.fullmatch(header) or "." not in header:
        advice = _without_the_standard_library(header, str(error), request)
    else:
        advice = _IF_YOURS
    return CompileError(f"{error}\nhint: {advice}")


def _without_the_standard_library(header: str, log: str, request: Request) -> str:
    includer = _INCLUDER.search(log)
    if includer and not is_users(request.job, request.dirs, includer[1]):
        name = os.path.basename(includer[1])
        return f"{name} needs the host's standard library: leave out the include that leads to it"
    advice = "the host's standard library is not available: leave it out"
    counterpart = "cuda/std/" + _C_HEADER.sub(r"c\1", header)
    if any(os.path.isfile(os.path.join(directory, counterpart)) for directory in request.dirs):
        advice += f", or try <{counterpart}>"
    return advice
