"""The error for a compile that failed."""

import re
import signal

from cudasnap import _lookup
from cudasnap._argument_errors import ArgumentHint, UnknownKernelError
from cudasnap._compiler.backends.interface import Backend, Tool
from cudasnap._compiler.hints import find_hint, use_nvcc
from cudasnap._compiler.workers.protocol import LibraryInfo
from cudasnap._compiler_facts import NVRTC
from cudasnap._signature.names import find_kernels
from cudasnap.errors import CompileError, CudaSnapError

_C_HEADER = re.compile(
    r"(assert|complex|ctype|errno|fenv|float|inttypes|limits|locale|malloc|math|memory|pthread|signal"
    r"|std(?:align|arg|atomic|bool|def|int|io|lib)|strings?|omp|dlfcn|fcntl|getopt|sys/\w+|time|unistd|wchar)\.h"
)
_MISSING_HEADER = re.compile(
    r"""open source file "([^"]+)"|'([^']+)' file not found|fatal error: (\S+): No such file"""
)
_IF_YOURS = "if it is yours, pass its directory with "


def explain_failure(backend: Backend, library: LibraryInfo, log: str) -> Exception:
    """The compiler's log, under a line that says what failed."""
    request, source = backend.request, backend.request.job.source.strip()
    backend.check_target_was_accepted(library, log)
    if names := list(dict.fromkeys(backend.wrong_kernel_names(log))):
        error = _unknown_kernel(names, log, source)
        return UnknownKernelError(error.message, error.hint, error.details) if request.is_on_demand else error
    details, hint = request.job._as_given(log).strip().split("\n"), find_hint(request, log)
    if header := find_missing_header(log):
        evidence, hint = _explain_missing_header(header, backend)
        details += evidence
    elif "\ufeff" in log:
        hint = "save the header as UTF-8 without a byte order mark"
    elif source.endswith((".cu", ".hip")) and "\n" not in source:
        hint = f"a str is the code itself, so pass a file as pathlib.Path({source!r})"
    version = request.compiler.version or "{}.{}".format(*library.release)
    message = f"{request.kind} {version} could not compile for {request.arch}"
    return CompileError(message, hint, details)


def is_crash(status: int) -> bool:
    """Whether a worker's exit status shows that the compiler failed, and not that it was told to end."""
    sent = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")
    return status != 0 and not any(-status == getattr(signal, name, None) for name in sent)


def explain_crash(backend: Tool, status: int) -> CompileError:
    request = backend.request
    how = f"status {status}"
    if -status in set(signal.Signals):
        how = signal.Signals(-status).name
    verb = "crashed" if is_crash(status) else "was ended"
    return CompileError(
        f"{request.kind} ({request.compiler.path}) {verb} with {how} while compiling for {request.arch}",
        backend.crash_hint,
    )


def find_missing_header(log: str) -> str | None:
    missing = _MISSING_HEADER.search(log)
    return missing[1] or missing[2] or missing[3] if missing else None


def _unknown_kernel(names: list[str], log: str, source: str) -> CompileError:
    if overloaded := re.search(r'instance of overloaded function "([^"]+)"', log):
        return CompileError(
            f"the source has several kernels named {overloaded[1]!r}",
            f'choose one by its parameter types, as in "(void(*)(float*)){overloaded[1]}"',
        )
    if template := re.search(r'instance of function template "([^"]+)"', log):
        return CompileError(
            f"{template[1]!r} is a template, and is not a kernel until it has its arguments",
            f'give them, as in "{template[1]}<float>"',
        )
    declared = [name for name in find_kernels(source).declarations if "{" not in name][:20]
    hint = 'give the namespace and template arguments too, as in "ns::scale<float>"'
    return CompileError(
        f"the source has no kernel named {', '.join(map(repr, names))}",
        f"it declares {', '.join(declared)}; {hint}" if declared else hint,
        [f"  {reason}" for reason in dict.fromkeys(re.findall(r"error: (?!Error in parsing)(.*)", log))],
    )


def _explain_missing_header(header: str, backend: Backend) -> tuple[list[str], str | None]:
    """Lines to add to the log, and the hint. For a toolkit's header, that names the package which has it."""
    from cudasnap._catalog.index import spec_for_header

    if spec := spec_for_header(header):
        try:
            found = backend.request.snapshot().find(spec.kind, spec.name)
        except CudaSnapError as error:
            _lookup.forget_entries()  # so that following the hint works without a restart
            return [error.message, *error.details], error.hint
        # A name such as cuda_utils.h only looks like the toolkit's.
        advice = f"{found.path} has no {header}: check the name, or install a newer {spec.name}; {_IF_YOURS}"
        return [], ArgumentHint(advice, "include_dirs")
    if backend.request.kind is NVRTC and (_C_HEADER.fullmatch(header) or "." not in header):
        return [], use_nvcc(f"NVRTC lacks <{header}>, which is the host's: leave it out, or")
    return [], ArgumentHint(_IF_YOURS, "include_dirs")
