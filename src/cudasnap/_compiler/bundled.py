"""Unpacking the headers that NVRTC carries from 13.3 on."""

import os
from collections.abc import Callable
from contextlib import suppress

from cudasnap._compiler.cancellation import Cancellation
from cudasnap._compiler.includes.graph import IncludeGraph
from cudasnap._compiler.includes.resolver import SearchPath
from cudasnap._compiler.paths import spelling_for_compiler
from cudasnap._compiler.scratch import Scratch
from cudasnap._compiler.standard_headers.supplements import uses_std
from cudasnap._compiler.workers.pool import PooledCompiler
from cudasnap._compiler.workers.protocol import Failure, UnpackTask
from cudasnap._entry import HEADERS, is_trusted, stamp
from cudasnap._request import Request
from cudasnap._store import trees
from cudasnap._store.publish import writable_bucket
from cudasnap._store.reads import FileReads
from cudasnap.errors import CompileError

# By directory, the stamp that its inventory had when this process found it whole.
_checked: dict[str, bytes] = {}
# By the compiler's identity, where its headers are when the cache cannot hold them.
_temporary: dict[str, Scratch] = {}


def unpack_if_needed(
    request: Request, compiler: PooledCompiler, files: FileReads, cancellation: Cancellation
) -> list[str]:
    """The include directories, with the bundled headers unpacked if this compile could use them."""
    graph = IncludeGraph(request.job, FileReads(), SearchPath([], []), lambda path: False)
    may_need_headers = any(b"__has_include" in text or uses_std(text) for text in graph.texts.values())
    if not (graph.not_followed or graph.macro_includers or may_need_headers):
        return request.include_dirs

    def fill(directory: str) -> None:
        try:
            compiler.runner.run(UnpackTask(os.fsencode(spelling_for_compiler(directory))), cancellation)
        except Failure as failure:
            raise OSError(failure.message) from None
        for parent, subdirectories, names in os.walk(directory):  # NVRTC leaves the modes to the umask
            for name in subdirectories + names:
                os.chmod(os.path.join(parent, name), 0o755 if name in subdirectories else 0o644)

    directory = request.bundle_dir()
    if directory and not _is_whole(directory) and writable_bucket(HEADERS):
        with suppress(OSError):
            trees.publish_tree(directory, fill, _is_whole)
    if not (directory and _is_whole(directory)):
        directory = _unpack_for_this_process(request, fill)
    # If the cache is pruned during the compile, this stamp changes and the compile is repeated.
    files.stat(os.path.join(directory, trees.INVENTORY))
    return request.include_dirs_with(directory)


def _is_whole(directory: str) -> bool:
    try:
        if not (is_trusted(os.stat(directory)) and is_trusted(os.stat(os.path.dirname(directory)))):
            return False
    except OSError:
        return False
    inventory = stamp(os.path.join(directory, trees.INVENTORY))
    if _checked.get(directory) != inventory and not trees.is_intact(directory):
        return False
    _checked[directory] = inventory
    return True


def _unpack_for_this_process(request: Request, fill: Callable[[str], None]) -> str:
    identity = request.compiler.identity
    try:
        if identity not in _temporary or not os.path.isdir(_temporary[identity].path):
            _temporary[identity] = Scratch()
        directory = os.path.join(_temporary[identity].path, "headers")
        if not _is_whole(directory):
            trees.publish_tree(directory, fill, _is_whole)
    except OSError as error:
        raise CompileError(
            f"cannot unpack the headers that {request.compiler.path} carries: {error}",
            "set CUDASNAP_CACHE_DIR or TMPDIR to a writable directory with 50 MB free",
        ) from None
    return directory
