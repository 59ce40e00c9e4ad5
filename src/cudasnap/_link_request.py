"""The inputs of a link, bound to nvJitLink and a target. This module runs on every hit of `link`.

The key holds a digest of each file's content, so no edit of one can go unnoticed.
"""

import os

from cudasnap._compiler_facts import NVJITLINK, CompilerKind, CompilerRecord
from cudasnap._entry import Answer, digest, encode
from cudasnap._host import component_id
from cudasnap._identity import read_library_build
from cudasnap._job import Job, read_binary
from cudasnap._program import Program
from cudasnap._request import Request

DEVICE_RUNTIME = component_id("static-library", "cudadevrt")


class LinkInput:
    """One thing to link.

    Attributes:
        name: What the linker's log calls it.
        data: Its code.
        program: The program that it is, or None for a file or for bytes.
        identity: Text that differs for any other input.
    """

    __slots__ = ("data", "identity", "name", "program")

    def __init__(self, given: object, index: int) -> None:
        self.name = f"inputs[{index}]"
        self.program = given if isinstance(given, Program) else None
        if self.program is not None:
            # Programs with equal binaries are still two, each with its own variables.
            self.data, self.identity = self.program.binary, self.program.identity
        else:
            self.data, path = read_binary(self.name, given)
            self.name = os.path.basename(path) if path else self.name
            self.identity = f"{len(self.data)} {digest(self.data)}"


class LinkRequest(Request):
    """A link. Its job has no source, and holds the other arguments.

    Attributes:
        inputs: What to link.
        device_runtime: The path of cudadevrt, or None if it is not installed.
    """

    def __init__(self, inputs: "list[LinkInput]", job: Job, arch: str) -> None:
        self.inputs = inputs
        super().__init__(job, arch, follows_device=False)

    def __str__(self) -> str:
        return f"link {digest(self.key)} for {self.arch}"

    def _choose_kind(self) -> CompilerKind:
        return NVJITLINK

    def _find_compiler(self) -> CompilerRecord:
        entry = self._get_entry("load")
        path = Answer.read(entry, component_id("library", self.kind.name)).path or ""
        self.device_runtime = Answer.read(entry, DEVICE_RUNTIME).path
        try:
            return CompilerRecord(path, identity=read_library_build(path).identity)
        except OSError as error:
            from cudasnap.errors import CompileError, passing_fault

            raise passing_fault(error, CompileError, "cannot link") from error

    def _make_key(self) -> bytes:
        fields = [self.device_runtime or "", *(f"{each.identity} {each.name}" for each in self.inputs)]
        return super()._make_key() + encode("\0".join(["", *fields]))
