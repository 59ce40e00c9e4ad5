"""`link`: answer from the kernel cache, or have nvJitLink run in a worker.

This module runs on every hit of that call, so it imports nothing heavy.
"""

import os

import cudasnap
from cudasnap._binary import formats
from cudasnap._compile import choose_arch, finish, look_up
from cudasnap._job import Job, bad_value, parse_arch
from cudasnap._link_request import LinkInput, LinkRequest
from cudasnap._origin import Origin
from cudasnap._program import Program
from cudasnap._request import KernelRecord

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._compiler.finish import Miss


def link(
    inputs: "cudasnap._hints.Iterable[Program | cudasnap._hints.StrPath | bytes]",
    *,
    arch: "cudasnap._hints.Arch | None" = None,
    output: "cudasnap._hints.Output" = "binary",
    options: "cudasnap._hints.Iterable[str]" = (),
    cuda: "str | None" = None,
    snapshot: "cudasnap.Snapshot | None" = None,
) -> Program:
    """Link device code into one program, or return the cached result.

    Args:
        inputs: Programs that were compiled with output="ltoir" or with the option -rdc=true. Also the paths
            or the bytes of LTO IR, relocatable cubins, PTX, fatbins, host objects and static libraries.
        arch: The target. The default is the latest among the inputs, else CUDASNAP_ARCH, else the GPU.
        output: "binary", or "ptx" if every input is LTO IR.
        options: nvJitLink's options, such as ["-maxrregcount=64"]. -lto is added where it is needed.
        cuda: The CUDA release to link with. The default is the one that the programs were compiled with.
        snapshot: The snapshot whose nvJitLink to use, in place of this process's.

    Raises:
        CompileError: A symbol is undefined or is defined twice, or the linker refused an input.
    """
    return finish(start(**locals()))


def start(
    inputs: object,
    *,
    arch: "cudasnap._hints.Arch | None" = None,
    output: "cudasnap._hints.Output" = "binary",
    options: "cudasnap._hints.Iterable[str]" = (),
    cuda: "str | None" = None,
    snapshot: "cudasnap.Snapshot | None" = None,
) -> "Program | Miss":
    """The quick half of a link: read the inputs, choose the linker and the target, and read the cache."""
    if isinstance(inputs, Program | str | bytes | os.PathLike) or not hasattr(inputs, "__iter__"):
        inputs = [inputs]
    parts = [LinkInput(each, index) for index, each in enumerate(inputs)]
    if not parts:
        raise ValueError("link needs at least one input")
    job = Job("", arch=arch, output=output, options=options, cuda=cuda, snapshot=snapshot)
    origins = [each.program._origin for each in parts if each.program]
    if cuda is None and snapshot is None and (first := next((x.job for x in origins if x.job), None)):
        job = job._replace(cuda=first.cuda, snapshot=first.snapshot, rtc_path=first.rtc_path)
    targets = _targets_of(parts)
    if job.arch or not targets:
        chosen, follows_device = choose_arch(job)
    else:
        chosen = max(targets, key=lambda target: (formats.target_number(target), len(target)))
        follows_device = bool(origins) and all(each.follows_device for each in origins)
    return _LinkOrigin(parts, job, chosen, follows_device).look_up()


def _targets_of(inputs: "list[LinkInput]") -> "list[str]":
    """The targets of the inputs that have exactly one."""
    targets = []
    for each in inputs:
        is_compiled = each.program is not None and each.program.output != "fatbin"
        target = each.program.arch if each.program and is_compiled else formats.target_of(each.data)
        if target and not target.startswith("sm_"):
            raise bad_value(f"{each.name} is for {target}, and only CUDA code can be linked", "leave it out")
        targets += [target] if target else []
    return targets


class _LinkOrigin(Origin):
    """Links a program's inputs, and again for another kind of GPU if no target was chosen."""

    job: Job

    def __init__(self, inputs: "list[LinkInput]", job: Job, arch: str, follows_device: bool) -> None:
        self.inputs = inputs
        self.job = job
        self.arch = arch
        self.follows_device = follows_device

    def look_up(self) -> "Program | Miss":
        return look_up(LinkRequest(self.inputs, self.job, self.arch), self._make_program)

    def parts(self) -> "list[Program]":
        return [each.program for each in self.inputs if each.program]

    def for_device(self, capability: "tuple[int, int] | str") -> "Program | None":
        if not self.follows_device or (arch := parse_arch(capability)) == self.arch:
            return None
        inputs = [
            LinkInput(each.program.for_device(capability), index) if each.program else each
            for index, each in enumerate(self.inputs)
        ]
        return finish(_LinkOrigin(inputs, self.job, arch, follows_device=True).look_up())

    def _make_program(self, record: KernelRecord, cache_status: str) -> Program:
        programs = self.parts()
        return Program(
            binary=record.binary,
            output=record.output,
            arch=record.arch,
            source="\n".join(each.source for each in programs if each.source),
            log=record.log,
            cache_status=cache_status,
            identity=record.identity,
            symbols=record.symbols,
            entries=record.entries,
            declarations={name: text for each in programs for name, text in each._declarations.items()},
            origin=self,
        )
