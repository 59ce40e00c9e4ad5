"""The next step for a compile that failed, where its log shows a known cause."""

import os
import re

from cudasnap._argument_errors import ArgumentHint
from cudasnap._binary.formats import target_number
from cudasnap._compiler_facts import NVRTC
from cudasnap._request import Request
from cudasnap._signature.demangle import spell
from cudasnap._signature.names import without_comments

_UNKNOWN_OPTION = r"nvrtc: error: unrecognized option (\S+)"
# nvcc's options that NVRTC has no use for, with the reason.
_NEEDLESS_OPTIONS = {
    r"-O\d?|--optimize": "NVRTC always optimises, unless it is given -G",
    r"--?expt-relaxed-constexpr|--?(?:expt-)?extended-lambda": "all code is device code to NVRTC",
    r"-Xcompiler|--compiler-options|-ccbin|-Xlinker|-fPIC|-shared|-[lL].*": "NVRTC makes no host code",
    r"-c|--?cubin|--?ptx|--?fatbin": "the kind of output is an argument of its own",
}
_NOT_ON_TARGET = r"(?:Instruction|Feature) '([^']+)' not supported on \.target 'sm_\d+'"
# The instructions that only the targets with a suffix have, and the numbers of those targets.
_SPECIFIC_INSTRUCTIONS = {"wgmma": (90,), "tcgen05": (100, 101, 103, 110)}
_FIRST_WITH_SUFFIX = 90
_ERROR_IN_FILE = r"(?m)^(.+?)\(\d+\): (?:catastrophic )?error"
_HOST_CODE = r"<<<|\bint\s+main\s*\("
_HOST_ERROR = (
    r'namespace "(?:std|thrust)" has no member|__host__ function|host (?:function|variable)s? are not allowed'
    r"|[/\\]thrust[/\\].*\(\d+\): (?:catastrophic )?error"
    r'|identifier "(?:cu(?:da|blas|fft|rand)?[A-Z]\w+|std(?:err|out)|FILE|f(?:printf|open|flush)'
    r'|exit|s?rand|ato[if]|calloc|realloc|sn?printf|time)" is undefined'
)
_CUTLASS_VERSION = ("cutlass/version.h", rb"define CUTLASS_MAJOR (\d+)\s+#define CUTLASS_MINOR (\d+)")
_CCCL_VERSION = ("cuda/std/__cccl/version.h", rb"define CCCL_VERSION (\d+)(\d{3})\d{3}")


def find_hint(request: Request, log: str) -> str | None:
    hint = _for_separate_compilation(log) or _for_an_instruction(request.arch, log)
    if hint or request.kind is not NVRTC:
        return hint
    return _for_an_option(log) or _for_cutlass(request, log) or _for_host_code(request.job.source, log)


def _for_separate_compilation(log: str) -> str | None:
    if unresolved := re.search(r"Unresolved extern \w+ '([^']+)'", log):
        return f"if another source defines {spell(unresolved[1])}, compile both with -rdc=true and link them"
    if "requires separate compilation mode" in log:
        return "a kernel that launches another needs the option -rdc=true"
    if "device-side kernel launch could not be processed" in log:
        return use_nvcc("a launch from a kernel needs the option -rdc=true; for one from host code,")
    return None


def use_nvcc(reason: str) -> ArgumentHint:
    return ArgumentHint(f"{reason} pass ", "compiler", "nvcc")


def _for_host_code(source: str, log: str) -> str | None:
    if re.search(_HOST_ERROR, log) or re.search(_HOST_CODE, without_comments(source)):
        return use_nvcc("this has host code, which NVRTC does not compile:")
    return None


def _for_an_option(log: str) -> str | None:
    unknown = re.search(_UNKNOWN_OPTION, log)
    if unknown is None:
        return None
    for pattern, reason in _NEEDLESS_OPTIONS.items():
        if re.fullmatch(pattern, unknown[1].partition("=")[0]):
            return f"leave out {unknown[1]}, which is nvcc's: {reason}"
    return use_nvcc(f"NVRTC has only some of nvcc's options: leave out {unknown[1]}, or")


def _for_an_instruction(arch: str, log: str) -> str | None:
    refused = re.search(_NOT_ON_TARGET, log)
    if refused is None:
        return None
    number = target_number(arch)
    targets = _SPECIFIC_INSTRUCTIONS.get(refused[1].partition(".")[0].partition(" ")[0], (number,))
    target = number if number in targets else targets[0]
    if target < _FIRST_WITH_SUFFIX:
        return ArgumentHint(f"{refused[1]} needs a later GPU: pass its target with ", "arch")
    return ArgumentHint(f"{refused[1]} is only for some GPUs: pass ", "arch", f"sm_{target}a")


def _for_cutlass(request: Request, log: str) -> str | None:
    """CuTe declares some of libcu++'s names itself, in a way that a later libcu++ may not allow."""
    first_error = re.search(_ERROR_IN_FILE, log)
    if first_error is None or not re.search(r"[/\\](?:cute|cutlass)[/\\]", log):
        return None
    cutlass, cccl = (_read_version(request.include_dirs, *each) for each in (_CUTLASS_VERSION, _CCCL_VERSION))
    is_in_a_library = re.search(r"[/\\](?:cute|cuda[/\\]std)[/\\]", first_error[1])
    if not (cutlass and cccl and is_in_a_library and cutlass <= (4, 2) and cccl > (3, 0) and "tuple_" in log):
        return None
    return (
        "CUTLASS {}.{} does not compile with CCCL {}.{}, and does with CCCL 3.0: ".format(*cutlass, *cccl)
        + 'use a later CUTLASS, or pip install "cuda-toolkit[nvrtc,cudart,crt,cccl,nvjitlink]==13.0.*"'
    )


def _read_version(include_dirs: list[str], header: str, pattern: bytes) -> tuple[int, int] | None:
    for directory in include_dirs:
        try:
            with open(os.path.join(directory, header), "rb") as file:
                version = re.search(pattern, file.read())
        except OSError:
            continue
        return (int(version[1]), int(version[2])) if version else None
    return None
