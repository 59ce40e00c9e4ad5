"""NVIDIA's nvJitLink. It reads no header, so one run in a worker is all that a link takes."""

import os
import re
from collections import Counter

from cudasnap._argument_errors import ArgumentHint, BadValueError
from cudasnap._binary import formats
from cudasnap._binary.contents import Contents, DamagedError, merge_listings
from cudasnap._binary.ptx import read_ptx, read_ptx_file
from cudasnap._compiler.backends.interface import Compiled, Tool
from cudasnap._compiler.cancellation import Cancellation
from cudasnap._compiler.options import find_untrackable_option, working_dir
from cudasnap._compiler.other_files import identify, with_other_files
from cudasnap._compiler.workers.pool import PooledCompiler
from cudasnap._compiler.workers.protocol import CompileReply, LinkTask
from cudasnap._entry import Fingerprint, digest
from cudasnap._link_request import LinkInput, LinkRequest
from cudasnap._request import KernelRecord
from cudasnap._signature.demangle import spell
from cudasnap._store.reads import FileReads
from cudasnap.errors import CompileError

# The values of nvJitLinkInputType.
_INPUT_TYPES = {
    formats.CUBIN: 1,
    formats.PTX: 2,
    formats.LTOIR: 3,
    formats.FATBIN: 4,
    formats.OBJECT: 5,
    formats.LIBRARY: 6,
}
_OUTPUT_CALLS = {"binary": "GetLinkedCubin", "ptx": "GetLinkedPtx"}
_OWN_CACHE_SINCE = (12, 4)
_UNDEFINED = r"(?:Undefined reference to|Unresolved extern (?:function|variable)) '([^']+)'"
_DEFINED_TWICE = r"(?:Multiple definition of|Linking globals named) '([^']+)'"
# The linker goes on after these. It takes the first of two definitions, or defines a missing variable itself.
_ERROR = r"(?m)^error\b|Unresolved extern variable"
_DAMAGED = (
    r"archive (?:format|member)|No architecture detected|does not match type|Malformed block|Invalid abbrev"
)
_NOISE = r"(?m)^INFO: NVVM.*\n?|@[EWIO]@"
_IN_DEVICE_RUNTIME = r"_*cuda[A-Z]|cudaCG"
# How the name starts of the section in which a host object has its relocatable device code.
_RELOCATABLE_SECTION = b"__nv_rel"
_RELOCATABLE = 'compile it with output="ltoir", or with options=["-rdc=true"]'


class Linker(Tool):
    crash_hint = "check that each input is whole, and is from a CUDA release that is no later than the linker"
    request: LinkRequest

    def run_once(self, linker: PooledCompiler, cancellation: Cancellation) -> Compiled:
        request, files, libraries = self.request, FileReads(), {}
        task = self._make_task(linker)
        reply = _send(linker, task, cancellation)
        if any(re.match(_IN_DEVICE_RUNTIME, name) for name in _undefined(reply, self._output_ptx(reply))):
            path = request.device_runtime or request.snapshot().find("static-library", "cudadevrt").path
            libraries[path] = identify(path, files)
            task.inputs.append(
                (_INPUT_TYPES[formats.LIBRARY], os.fsencode(os.path.basename(path)), files.read(path))
            )
            reply = _send(linker, task, cancellation)
        if linker.is_in_process:
            reply.log += _log_of_repeats([each.data for each in request.inputs])
        if not reply.ok or re.search(_ERROR, reply.log):
            raise self._explain(reply.log, linker.info.release)
        binary = self._output_ptx(reply) or reply.binary
        symbols, entries = self._list_kernels(binary)
        record = KernelRecord(
            binary=binary,
            arch=request.arch,
            output=request.job.output,
            log=reply.log,
            symbols=symbols,
            entries=entries,
            variables={},
            # Without the binary, so that a program's kernels share one module even where nothing is cached.
            identity=digest(request.key + " ".join(libraries.values()).encode()),
            source_path=None,
            include_dirs=[],
            implicit_dirs=[],
            searches=b"",
            other_files=libraries,
            fingerprint=with_other_files(Fingerprint(), libraries, files),
            copies=None,
        )
        return Compiled(record, self._reason_not_to_store(linker, files))

    def _reason_not_to_store(self, linker: PooledCompiler, files: FileReads) -> str | None:
        request = self.request
        if linker.info.identity != request.compiler.identity:
            return f"{request.compiler.path} was replaced by another build"
        if linker.is_in_process:
            return "with no worker, what the linker prints cannot be read"
        if option := find_untrackable_option(request.job.options):
            return f"the option {option} names a file or a directory"
        changed = files.confirm()
        return changed and f"{changed} changed meanwhile"

    def _make_task(self, linker: PooledCompiler) -> LinkTask:
        job = self.request.job
        inputs = [(_check_input(each, self.request.arch), each) for each in self.request.inputs]
        options = [f"-arch={self.request.arch}", *job.options]
        if "-lto" not in options and any(_has_lto_ir(kind, each.data) for kind, each in inputs):
            options.append("-lto")
        if job.output == "ptx":
            if any(kind in (formats.CUBIN, formats.PTX) for kind, _ in inputs) or "-lto" not in options:
                raise BadValueError(
                    "a link gives PTX only if every input is LTO IR", 'compile each with output="ltoir"'
                )
            options.append("-ptx")
        if linker.info.release >= _OWN_CACHE_SINCE:
            options.append("-no-cache")  # its own cache would initialise the driver
        return LinkTask(
            [
                (_INPUT_TYPES[kind], os.fsencode(each.name), _as_input(kind, each.data))
                for kind, each in inputs
            ],
            list(map(os.fsencode, options)),
            _OUTPUT_CALLS[job.output],
            os.fsencode(working_dir()),
            logs_stderr=not linker.is_in_process,
        )

    def _output_ptx(self, reply: CompileReply) -> bytes:
        return reply.binary.rstrip(b"\0") if self.request.job.output == "ptx" else b""

    def _list_kernels(self, binary: bytes) -> tuple[dict[str, tuple[str, str]], dict[str, tuple[int, ...]]]:
        """The kernels by C++ name and by lowered name. A program's keep their names and probes."""
        programs = [each.program for each in self.request.inputs if each.program]
        listed = [(name, (lowered, probe)) for x in programs for name, (lowered, probe) in x._symbols.items()]
        entries = {name: sizes for each in programs for name, sizes in each._entries.items()}
        # Reading the result takes longer than a small link, so it is done only where it can tell more.
        if len(programs) < len(self.request.inputs) or self.request.job.options:
            contents = _read_output(binary)
            known = {*entries, *(lowered for _, (lowered, _) in listed)}
            found = contents.list_kernels().items()
            listed += [(name, symbol) for name, symbol in found if symbol[0] not in known]
            entries = {x: sizes for x, sizes in contents.entries.items() if not _is_device_runtimes(x)}
            listed = [(name, symbol) for name, symbol in listed if symbol[0] in entries]
        return merge_listings(listed), entries

    def _explain(self, log: str, release: tuple[int, int]) -> CompileError:
        details = re.sub(r"\b_Z\w+", lambda name: spell(name[0]), log).strip().split("\n")
        if undefined := dict.fromkeys(map(spell, re.findall(_UNDEFINED, log))):
            return CompileError(
                f"no input defines {', '.join(undefined)}",
                'link it with the code that does, and check that both sides agree on extern "C"',
                details,
            )
        if twice := dict.fromkeys(map(spell, re.findall(_DEFINED_TWICE, log))):
            hint = "keep one definition, or make each of them static or inline"
            return CompileError(f"more than one input defines {', '.join(twice)}", hint, details)
        message = "nvJitLink {}.{} could not link for {}".format(*release, self.request.arch)
        if re.search(_DAMAGED, log):
            return CompileError(
                f"{message}: an input is cut short or damaged", "copy or compile it again", details
            )
        if re.search(r"(?i)\barch", log):
            hint = ArgumentHint("link for a target that it and each input have, with ", "arch")
            return CompileError(message, hint, details)
        if "bad input" in log:
            hint = f"check that the input which its log names has relocatable code for {self.request.arch}"
            return CompileError(message, hint, details)
        if re.search(r"(?i)newer|version", log):
            return CompileError(
                message, "install an nvJitLink that is as new as each input's compiler", details
            )
        return CompileError(message, "check the options and the inputs that its log names", details)


def _send(linker: PooledCompiler, task: LinkTask, cancellation: Cancellation) -> CompileReply:
    reply = linker.runner.run(task, cancellation)
    assert isinstance(reply, CompileReply)
    reply.log = re.sub(_NOISE, "", reply.log)
    return reply


def _undefined(reply: CompileReply, ptx: bytes) -> list[str]:
    """PTX may have undefined symbols, and cudadevrt cannot be linked into it."""
    return [] if ptx else re.findall(_UNDEFINED, reply.log)


def _log_of_repeats(inputs: list[bytes]) -> str:
    """What the linker prints for a symbol that two cubins define. With no worker, that cannot be read."""
    from cudasnap._binary.elf import ElfFile

    cubins = [ElfFile(data) for data in inputs if formats.format_of(data) == formats.CUBIN]
    counts = Counter(name for cubin in cubins for name in cubin.unique_definitions())
    return "".join(f"\nerror: Multiple definition of '{name}'" for name in sorted(counts) if counts[name] > 1)


def _check_input(given: LinkInput, arch: str) -> str:
    """Its format. The linker trusts its inputs, and may crash on a damaged one or pass over it."""
    kind = formats.format_of(given.data)
    if kind is None:
        raise BadValueError(
            f"{given.name} is not LTO IR, a cubin, PTX, a fatbin, a host object or a static library",
            f"if it is a source, {_RELOCATABLE}",
        )
    try:
        if given.program is None:
            _check_whole(kind, given.data)
    except DamagedError as error:
        raise BadValueError(f"{given.name} {error}", "copy or compile it again") from None
    if kind == formats.CUBIN and not formats.needs_linking(given.data):
        raise BadValueError(f"{given.name} is a finished cubin, which cannot be linked", _RELOCATABLE)
    if _has_only_finished_code(kind, given.data, arch):
        raise BadValueError(
            f"{given.name} has only finished device code, which the linker would leave out",
            "compile it with -rdc=true",
        )
    target = given.program.arch if given.program and kind != formats.FATBIN else formats.target_of(given.data)
    if target and not formats.runs_on(target, kind != formats.CUBIN, divmod(formats.target_number(arch), 10)):
        raise CompileError(
            f"{given.name} is for {target}, and cannot be linked for {arch}",
            ArgumentHint("compile and link every input with one ", "arch"),
        )
    return kind


def _has_only_finished_code(kind: str, data: bytes, arch: str) -> bool:
    """Whether a fatbin, a host object or a library has device code, but none that can be linked."""
    if kind != formats.FATBIN:
        is_for_host = kind in (formats.OBJECT, formats.LIBRARY)
        return is_for_host and formats.FATBIN_MAGIC in data and _RELOCATABLE_SECTION not in data
    from cudasnap._binary.fatbin import read_fatbin

    images, capability = read_fatbin(data), divmod(formats.target_number(arch), 10)
    cubins = [
        x.data for x in images if x.format == formats.CUBIN and formats.runs_on(x.arch, False, capability)
    ]
    return bool(cubins) and not any(map(formats.needs_linking, cubins)) and not _has_lto_ir(kind, data)


def _check_whole(kind: str, data: bytes) -> None:
    if kind == formats.PTX:
        read_ptx_file(data)
    elif kind == formats.FATBIN:
        from cudasnap._binary.fatbin import read_fatbin

        read_fatbin(data)
    elif data.startswith(b"\x7fELF"):
        from cudasnap._binary.elf import ElfFile

        ElfFile(data)
    elif formats.is_cut_short(data):
        raise DamagedError("is cut short")


def _has_lto_ir(kind: str, data: bytes) -> bool:
    if kind in (formats.LTOIR, formats.CUBIN, formats.PTX):
        return kind == formats.LTOIR
    from cudasnap._binary.fatbin import holds_lto_ir

    return holds_lto_ir(data)


def _as_input(kind: str, data: bytes) -> bytes:
    return formats.plain_ptx(data) + b"\0" if kind == formats.PTX else data


def _read_output(binary: bytes) -> Contents:
    if formats.format_of(binary) == formats.PTX:
        return read_ptx(binary)
    from cudasnap._binary.elf import ElfFile

    return ElfFile(binary).contents()


def _is_device_runtimes(kernel: str) -> bool:
    return bool(re.search(r"mem(?:cpy|set)_3d_device", kernel))
