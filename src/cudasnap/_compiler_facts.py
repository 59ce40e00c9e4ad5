"""What a hit must know of the compilers: each kind, and the one that a snapshot chose."""

import os

from cudasnap._entry import Answer, field_values


class CompilerKind:
    """What a hit must know about a compiler. `cudasnap._compiler.backends` has what only a miss needs.

    Attributes:
        name: Its name in the catalog.
        target_prefix: How the names of its targets start.
        example_target: One of them, for hints.
        file_prefixes: How the names of its library's files start, after any "lib".
        outputs: The values of `output` that it has.
        pch_since: Its first release with precompiled headers, or None if it has none.
        variables: The environment variables that change what it produces.
    """

    __slots__ = (
        *("name", "target_prefix", "example_target", "file_prefixes", "outputs", "pch_since", "variables"),
    )

    def __init__(
        self,
        name: str,
        *,
        target_prefix: str,
        example_target: str,
        file_prefixes: "tuple[str, ...]" = (),
        outputs: "tuple[str, ...]",
        pch_since: "tuple[int, int] | None" = None,
        variables: "tuple[str, ...]" = (),
    ) -> None:
        self.name = name
        self.target_prefix = target_prefix
        self.example_target = example_target
        self.file_prefixes = file_prefixes
        self.outputs = outputs
        self.pch_since = pch_since
        self.variables = variables

    def __str__(self) -> str:
        return self.name.upper() if self.name.endswith("rtc") else self.name


NVRTC = CompilerKind(
    "nvrtc",
    target_prefix="sm_",
    example_target="sm_90",
    file_prefixes=("nvrtc",),
    outputs=("binary", "ptx", "ltoir"),
    pch_since=(12, 8),
)
HIPRTC = CompilerKind(
    "hiprtc",
    target_prefix="gfx",
    example_target="gfx90a",
    file_prefixes=("hiprtc", "amdhip"),
    outputs=("binary",),
    variables=(
        *("CPATH", "CPLUS_INCLUDE_PATH", "HIP_PATH", "ROCM_PATH"),
        *("HIPRTC_COMPILE_OPTIONS_APPEND", "HIPRTC_LINK_OPTIONS_APPEND"),
    ),
)
# nvcc passes these on to its steps, as options.
NVCC_STEP_VARIABLES = ("CUDAFE_FLAGS", "NVVM_FLAGS", "NV_NVVM_VERSION", "PTXAS_FLAGS", "OCG_FLAGS")
NVCC = CompilerKind(
    "nvcc",
    target_prefix="sm_",
    example_target="sm_90",
    outputs=NVRTC.outputs,
    variables=(
        *("NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", *NVCC_STEP_VARIABLES),
        *("INCLUDES", "SYSTEM_INCLUDES", "CPATH", "CPLUS_INCLUDE_PATH", "GCC_EXEC_PREFIX", "COMPILER_PATH"),
    ),
)
NVJITLINK = CompilerKind("nvJitLink", target_prefix="sm_", example_target="sm_90", outputs=("binary", "ptx"))
_KINDS = (NVRTC, HIPRTC)  # those that a target or a library's name chooses


def kind_of_target(arch: str) -> CompilerKind:
    return next(kind for kind in _KINDS if arch.startswith(kind.target_prefix))


def kind_of_file(rtc_path: "str | None") -> "CompilerKind | None":
    """The compiler that a library's file name shows it to be, if any."""
    name = os.path.basename(rtc_path or "").lower().removeprefix("lib")
    return next((kind for kind in _KINDS if name.startswith(kind.file_prefixes)), None)


class CompilerRecord:
    """A compiler or the linker, with what it needs in order to run. An entry records NVRTC and HIPRTC.

    Attributes:
        path: The shared library, or for nvcc the program.
        version: Such as "12.9.86", or "" if it is unknown.
        identity: What tells this build from any other: see `cudasnap._identity`.
        builtins: The library that NVRTC opens by name, or None.
        has_own_headers: Whether the core headers are all there, and of the compiler's own release.
        include_dirs: The toolkit's include directories, in `-I` order.
        mark: Bytes of the library that another build would not have. Empty if its stamp tells as much.
        mark_offset: Where those bytes lie.
    """

    __slots__ = (  # in the order of the arguments
        *("path", "version", "identity", "builtins", "has_own_headers", "include_dirs"),
        *("mark", "mark_offset"),
    )

    def __init__(
        self,
        path: str,
        version: str = "",
        identity: str = "",
        builtins: "str | None" = None,
        has_own_headers: bool = True,
        include_dirs: "tuple[str, ...]" = (),
        mark: bytes = b"",
        mark_offset: int = 0,
    ) -> None:
        self.path = path
        self.version = version
        self.identity = identity
        self.builtins = builtins
        self.has_own_headers = has_own_headers
        self.include_dirs = include_dirs
        self.mark = mark
        self.mark_offset = mark_offset

    def write(self, answer: Answer) -> None:
        answer.record = field_values(self)

    @staticmethod
    def read(answer: Answer) -> "CompilerRecord":
        return CompilerRecord(*answer.record)

    def has_its_mark(self) -> bool:
        """Whether the file is still this build. A pin's fingerprint holds only its size."""
        if not self.mark:
            return True
        try:
            from cudasnap._content import read_file

            return read_file(self.path, len(self.mark), self.mark_offset) == self.mark
        except OSError:
            return False
