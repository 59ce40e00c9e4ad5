"""Unpacking the headers that NVRTC carries from 13.3 on."""

import os
from collections.abc import Iterator
from contextlib import suppress
from ctypes import byref, c_char_p

from cudasnap._compiler.depends import Walk
from cudasnap._compiler.rtc import Library
from cudasnap._compiler.search import Disk
from cudasnap._entry import is_trusted, stamp
from cudasnap._request import HEADERS_BUCKET, Request
from cudasnap._store import publish as store
from cudasnap._store.files import temporary_name
from cudasnap.errors import CompileError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._compiler.scratch import Scratch

# Written last. It holds the number and total size of the headers.
MARKER = ".cudasnap-contents"

_checked: dict[str, bytes] = {}  # the marker's stamp when this process found the directory whole
_temporary: "dict[str, Scratch]" = {}


def prepare(library: Library, request: Request, disk: Disk) -> list[str]:
    """The include directories, with the bundled headers unpacked if this compile could use them."""
    if not (request.wants_bundle and library.has("InstallBundledHeaders")):
        return request.dirs
    names = Walk(request, Disk(), [], lambda path: False)
    if not (names.unread or names.computed or any(b"__has_include" in text for text in names.texts.values())):
        return request.dirs
    directory = request.bundle_dir()
    if directory is None or not (_is_whole(directory) or _unpack_into_cache(library, directory)):
        directory = _unpack_for_this_process(library, request.identity)
    # If the cache is pruned during the compile, this stamp changes and the compile is repeated.
    disk.look(os.path.join(directory, MARKER))
    return request.dirs_with(directory)


def _is_whole(directory: str) -> bool:
    """A cleaner of old files, or a power cut, can leave part of the tree."""
    marker = os.path.join(directory, MARKER)
    try:
        if not (is_trusted(os.stat(directory)) and is_trusted(os.stat(os.path.dirname(directory)))):
            return False
        if _checked.get(directory) != (seen := stamp(marker)):
            with open(marker, "rb") as file:
                if file.read() != _contents(directory):
                    return False
            _checked[directory] = seen
    except OSError:
        return False
    return True


def _tree(directory: str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(directory) as entries:
        for entry in entries:
            yield entry
            if entry.is_dir(follow_symlinks=False):
                yield from _tree(entry.path)


def _contents(directory: str) -> bytes:
    sizes = [entry.stat().st_size for entry in _tree(directory) if entry.is_file() and entry.name != MARKER]
    return b"%d %d\n" % (len(sizes), sum(sizes))


def _unpack(library: Library, directory: str) -> None:
    """Fill an empty directory that nobody else can enter yet."""
    log = c_char_p()
    if library.status("InstallBundledHeaders", os.fsencode(directory), 0, byref(log)):
        raise OSError(os.fsdecode(log.value or b"NVRTC gave no reason"))
    with open(os.path.join(directory, MARKER), "wb") as file:
        file.write(_contents(directory))
    for entry in sorted(_tree(directory), key=lambda entry: entry.name == MARKER):
        os.chmod(entry.path, 0o755 if entry.is_dir() else 0o644)  # NVRTC leaves the modes to the umask


def _unpack_into_cache(library: Library, directory: str) -> bool:
    import shutil

    if store.writable_bucket(HEADERS_BUCKET) is None:
        return False
    fresh, damaged = temporary_name(directory), temporary_name(directory)
    with suppress(OSError):
        try:
            os.mkdir(fresh, 0o700)
            _unpack(library, fresh)
            os.chmod(fresh, 0o755)
            if os.path.lexists(directory) and not _is_whole(directory):
                os.rename(directory, damaged)
            os.rename(fresh, directory)  # fails if another process was first, and its copy serves
        finally:
            for leftover in (fresh, damaged):
                shutil.rmtree(leftover, ignore_errors=True)
    return _is_whole(directory)


def _unpack_for_this_process(library: Library, identity: str) -> str:
    from cudasnap._compiler.scratch import Scratch

    scratch = _temporary.get(identity)
    if scratch is None or not os.path.exists(os.path.join(scratch.path, MARKER)):
        try:
            scratch = Scratch()
            _unpack(library, scratch.path)
        except OSError as error:
            raise CompileError(
                f"cannot unpack the headers that {library.path} carries: {error}\n"
                "hint: set CUDASNAP_CACHE_DIR or TMPDIR to a writable directory with 50 MB free"
            ) from None
        _temporary[identity] = scratch
    return scratch.path
