"""`snapshot compile`: fill the kernel cache, or write what was compiled."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from cudasnap._argument_errors import ArgumentHint, BadValueError, UnreadableFileError
from cudasnap._binary import formats
from cudasnap._cli.files import write_output
from cudasnap._cli.messages import print_error, print_message
from cudasnap._compile_many import compile_each
from cudasnap._compiler_facts import HIPRTC, kind_of_target
from cudasnap._job import COMPILERS, OUTPUTS, Job, parse_arch
from cudasnap._program import Program
from cudasnap._signature.names import find_kernels
from cudasnap.errors import CompileError, ExplainedError

SUFFIXES = {"binary": ".cubin", "ptx": ".ptx", "ltoir": ".ltoir"}
FLAGS = {
    "arch": "--arch",
    "cuda": "--cuda",
    "output": "--emit",
    "include_dirs": "-I",
    "compiler": "--compiler",
}
FATBIN = ".fatbin"

_Item = TypeVar("_Item")


def add_arguments(command: str, parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="CUDA or HIP source")
    add(
        "-k",
        "--kernel",
        action="append",
        default=[],
        metavar="NAME",
        help="a kernel in each file; repeatable",
    )
    add(
        "-a",
        "--arch",
        action="append",
        default=[],
        metavar="A,B",
        help="default: CUDASNAP_ARCH, else the GPU",
    )
    add("-o", "--out", metavar="OUT", help="a file, or a directory; x.fatbin holds every target")
    add("--emit", choices=(*OUTPUTS, "cubin", "fatbin"), help="default: by the suffix of OUT, else binary")
    add("-I", dest="include_dirs", action="append", default=[], metavar="DIR", help="an include directory")
    add(
        "-D", dest="options", action="append", default=[], metavar="MACRO", type="-D{}".format, help="a macro"
    )
    add("--option", dest="options", action="append", metavar="FLAG", help="as in --option=--use_fast_math")
    add("--compiler", choices=COMPILERS, help="nvcc takes files with host code; default: nvrtc")
    add("--rtc-path", metavar="LIBRARY", help="the NVRTC or HIPRTC library to use")
    add("-j", "--jobs", type=int, metavar="N", help="worker processes; default: one for each processor")
    add("--json", action="store_true", help="report as JSON")
    parser.set_defaults(run=run)


def run(options: Namespace) -> int:
    names = [name for listed in options.arch for name in listed.replace(";", " ").replace(",", " ").split()]
    if options.arch and not names:
        raise BadValueError("--arch is empty", "name a target, such as --arch sm_90")
    targets: list[str | None] = [*dict.fromkeys(parse_arch(name, "--arch") for name in names)] or [None]
    out = options.out or ""
    as_fatbin = options.emit == "fatbin" or out.lower().endswith(FATBIN)
    if as_fatbin and any(kind_of_target(target) is HIPRTC for target in filter(None, targets)):
        raise BadValueError("a fatbin holds only code for NVIDIA GPUs", "give -o a directory")
    by_suffix = next((kind for kind, suffix in SUFFIXES.items() if out.endswith(suffix)), "binary")
    output = by_suffix if options.emit in (None, "fatbin") else options.emit
    # Each file is read once, since it may be a pipe.
    per_file = [_job(file, output, options) for file in dict.fromkeys(options.files)]
    jobs = [job._replace(arch=arch) for job in per_file for arch in targets]
    # The indexes of the jobs that go into each file that is written.
    size = len(targets) if as_fatbin else 1
    groups = [range(first, first + size) for first in range(0, len(jobs), size)]
    files = [jobs[group[0]].name or "" for group in groups]
    to_directory = _writes_to_directory(out, files)
    results = dict(_with_progress(compile_each(jobs, options.jobs), len(jobs)))
    rows, status = [], 0
    for file, group in zip(files, groups, strict=True):
        checked = [_checked(jobs[index], results[index]) for index in group]
        programs = [each for each in checked if isinstance(each, Program)]
        for result in checked:
            if isinstance(result, Exception):
                status = max(status, print_error(_for_the_command(result), file))
            elif result.log.strip():
                print_message(*result.log.strip().split("\n"))
        if len(programs) < len(group):
            continue  # a fatbin is written whole or not at all
        name = _stem(file) + FATBIN if as_fatbin else _file_name(file, programs[0])
        path = os.path.join(out, name) if to_directory else options.out
        try:
            if path:
                write_output(path, _fatbin_of(programs) if as_fatbin else programs[0].binary)
        except BadValueError as error:
            status = max(status, print_error(error))
        else:
            rows += [_row(file, program, path) for program in programs]
    _report(rows, options.json)
    return status


def _checked(job: Job, result: Program | Exception) -> Program | Exception:
    """An error in place of a program whose kernels are all templates that nothing has instantiated."""
    if isinstance(result, Exception) or list(result) or not (templates := find_kernels(job.source).templates):
        return result
    return CompileError(
        f"it has no kernel to compile, since {templates[0]} is a template",
        f"name each instance, as in -k '{templates[0]}<float>'",
    )


def _fatbin_of(programs: list[Program]) -> bytes:
    from cudasnap._binary.fatbin import Image, write_fatbin

    return write_fatbin(
        [Image(formats.format_of(each.binary) or "", each.arch, each.binary) for each in programs]
    )


def _job(file: str, output: str, options: Namespace) -> Job:
    try:
        return Job(
            Path(file),
            options.kernel,
            name=file,
            compiler=options.compiler,
            output=output,  # type: ignore[arg-type]
            options=options.options,
            include_dirs=options.include_dirs,
            rtc_path=options.rtc_path,
            cuda=options.cuda,
        )
    except BadValueError as error:
        message = error.message if isinstance(error, UnreadableFileError) else f"{file}: {error.message}"
        raise BadValueError(message, error.hint and _with_flags(error.hint)) from None
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _writes_to_directory(out: str | None, files: list[str]) -> bool:
    """Refuses, before any compile, an OUT that would lose a source or a result."""
    if not out:
        return False
    if len(files) == 1 and not (os.path.isdir(out) or out.endswith(("/", os.sep))):
        if os.path.exists(out) and os.path.samefile(out, files[0]):
            raise ValueError(f"-o {out} would overwrite the source")
        return False
    if os.path.isfile(out) or out.endswith((*SUFFIXES.values(), ".hsaco", FATBIN)):
        raise BadValueError(f"{len(files)} results cannot go in the one file {out}", "give -o a directory")
    if len({_stem(file) for file in files}) < len(set(files)):
        raise BadValueError(f"two files would write the same name in {out}", "compile them separately")
    return True


def _stem(file: str) -> str:
    return os.path.splitext(os.path.basename(file))[0]


def _file_name(file: str, program: Program) -> str:
    suffix = ".hsaco" if kind_of_target(program.arch) is HIPRTC else SUFFIXES[program.output]
    return f"{_stem(file)}.{program.arch.replace(':', '_')}{suffix}"


def _for_the_command(error: Exception) -> Exception:
    """The error with a hint that names options and not keyword arguments."""
    if isinstance(error, ExplainedError):
        error.hint = error.hint and _with_flags(error.hint)
    return error


def _with_flags(hint: str) -> str:
    """A hint with `--arch sm_90` where a program would pass `arch="sm_90"`."""
    if not isinstance(hint, ArgumentHint) or hint.argument not in FLAGS:
        return hint
    return hint.before + f"{FLAGS[hint.argument]} {hint.value}".rstrip() + hint.after


def _with_progress(results: Iterable[_Item], total: int) -> Iterable[_Item]:
    if not sys.stderr.isatty():
        return results
    from rich.console import Console
    from rich.progress import track

    return track(results, "Compiling", total=total, console=Console(stderr=True), transient=True)


def _row(file: str, program: Program, path: str | None) -> dict[str, object]:
    return {
        "file": file,
        "arch": program.arch,
        "output": program.output,
        "size": len(program.binary),
        "from_cache": program.from_cache,
        "cache_status": program.cache_status,
        "path": path,
        "kernels": {name: program.symbols(name).lowered for name in program},
    }


def _report(rows: list[dict[str, object]], as_json: bool) -> None:
    if as_json:
        import json

        print(json.dumps(rows, indent=2))
        return
    for row in rows:
        written = f", written to {row['path']}" if row["path"] else ""
        state = "cached" if row["from_cache"] else "compiled"
        print_message(f"{row['file']}: {state} for {row['arch']}, {row['size']} bytes{written}")
