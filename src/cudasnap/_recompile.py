"""Compiling a program's code again: for another GPU, or for a kernel that the program does not have."""

from cudasnap._job import Job, check_lines, parse_arch
from cudasnap._origin import Origin
from cudasnap._program import Program
from cudasnap._request import KernelRecord, Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cudasnap._compiler.finish import MakeProgram, Miss

    LookUp = Callable[[Request, MakeProgram], Program | Miss]


class SourceOrigin(Origin):
    """Compiles a program's code again, with the headers as they were the first time."""

    job: Job

    def __init__(self, request: Request, record: KernelRecord, look_up: "LookUp") -> None:
        """`look_up` is the function of `cudasnap._compile`, which imports this module."""
        # The request itself is not kept: a pickled program must find its compiler where it is opened.
        self.request_class = type(request)
        self.job = request.job
        self.arch = request.arch
        self.follows_device = request.follows_device
        self.record = record
        self.look_up = look_up

    def for_device(self, capability: tuple[int, int] | str) -> Program | None:
        if not self.follows_device or (arch := parse_arch(capability)) == self.arch:
            return None
        return self._compile_again(self.request_class(self.job, arch, follows_device=True))

    def with_kernel(self, name: str, definition: str = "") -> Program:
        from cudasnap._signature.template_arguments import missing_includes

        source = self.job.source + missing_includes(name, self.job.source) + definition
        job = self.job._replace(source=source, kernels=tuple(check_lines("a kernel's name", [name])))
        return self._compile_again(
            self.request_class(job, self.arch, follows_device=self.follows_device, is_on_demand=True)
        )

    def _compile_again(self, request: Request) -> Program:
        def make_program(record: KernelRecord, cache_status: str) -> Program:
            return request.make_program(record, cache_status, SourceOrigin(request, record, self.look_up))

        change = self._find_change(request)
        if change is None:
            started = self.look_up(request, make_program)
            program = started if isinstance(started, Program) else started.finish()
            change = self._find_change(request)  # a header may have been edited during that compile
            if change is None:
                return program
        from cudasnap._compiler.miss import compile_from_copies, outdated_program

        if self.record.copies is None:
            raise outdated_program(request, change)
        record = compile_from_copies(request, self.record.copies)
        return make_program(record, "miss: the headers changed, so their copies were compiled")

    def _find_change(self, request: Request) -> str | None:
        copies = self.record.copies
        if (copies or self.record).fingerprint.first_change() is None and not (copies and copies.working_dir):
            return None
        from cudasnap._compiler.miss import find_header_change

        return find_header_change(request, self.record)
