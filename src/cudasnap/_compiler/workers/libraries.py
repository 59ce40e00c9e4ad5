"""The library that does a worker's tasks. A worker imports only the binding that it needs."""

from cudasnap._compiler.workers.rtc import RtcLibrary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._compiler.workers.jitlink import JitLinkLibrary

    Library = RtcLibrary | JitLinkLibrary


def load_library(kind: str, path: str, builtins: str | None, *, watch_files: bool = False) -> "Library":
    """`kind` is the name of a `CompilerKind`. Raises Failure."""
    if kind != "nvJitLink":
        return RtcLibrary(kind, path, builtins, watch_files=watch_files)
    from cudasnap._compiler.workers.jitlink import JitLinkLibrary

    return JitLinkLibrary(path)
