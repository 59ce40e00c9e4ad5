"""The lookups, answered from the records of a snapshot's cache entry.

A hit, found or not found, imports nothing heavy: our dependencies alone take longer to import than an
uncached search takes to run. `cudasnap._snapshot` makes the entry on a miss, and `cudasnap._get_snapshot` has
the calls that need a whole `Snapshot`.
"""

import _thread

import cudasnap
from cudasnap._entry import (
    ALL,
    ASK_INCLUDE_DIRS,
    ASK_SNAPSHOT,
    MAX_EXPORT_SIZE,
    PRESENT,
    SNAPSHOTS,
    Answer,
    Entry,
    debug,
    question_for,
    read_current,
    stamp,
)
from cudasnap._host import Host, component_id, parse_cuda

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._interpreter import Interpreter

_USUAL_EXPORT_SIZE = 1 << 16
# These overrides leave nothing to search for but the driver.
DRIVER_ONLY = {"CUDASNAP_SOURCES": "override"}


class OpenEntry:
    """An entry that is being answered from. Each question checks only the stamps that its answer rests on.

    Attributes:
        host: The process as it was when the entry was opened.
        entry: The entry.
        checked: The part of its fingerprint that has been checked.
        paths_told: By question, the paths that callers have been told.
    """

    __slots__ = ("checked", "entry", "host", "paths_told")

    def __init__(self, host: Host, question: str, miss_reason: "str | None" = None) -> None:
        global generation
        generation += 1
        self.host = host
        self.entry = _read_or_make_entry(host, question, miss_reason)
        self.checked = Answer.read(self.entry, question).stamps
        self.paths_told: dict[str, str] = {}

    def ready_for(self, question: str) -> "OpenEntry":
        """Check a question's stamps. If one changed, move to a newer entry, unless it changes a path told."""
        unchecked = Answer.read(self.entry, question).stamps & ~self.checked
        if unchecked and self.entry.fingerprint.part(unchecked).first_change() is not None:
            newer = OpenEntry(self.host, ASK_SNAPSHOT)
            # Otherwise this process would mix two sets, so it keeps the one that it started with.
            if all(Answer.read(newer.entry, q).path == path for q, path in self.paths_told.copy().items()):
                return newer
            unchecked = ALL
        self.checked |= unchecked
        return self


# The entries that this process answers from, by release and overrides.
_entries: "dict[tuple[str | None, tuple[tuple[str, str], ...]], OpenEntry]" = {}
# Those of the snapshots that callers have passed in, by snapshot and release. `_get_snapshot` fills this.
entries_of_passed_snapshots: "dict[tuple[cudasnap.Snapshot, str | None], Entry]" = {}
# Goes up whenever this process may have moved to another snapshot.
generation = 0
# By thread, what to raise in place of discovering. `cudasnap.aio` sets this while it tries the cache.
raise_on_miss: "dict[int, type[BaseException]]" = {}


def find_library(name: str, *, cuda: "str | None" = None) -> str:
    """The path of a shared library. It is not loaded.

    Args:
        name: The library, such as "nvrtc", in any letter case.
        cuda: The CUDA release to take it from, as for `get_snapshot`.

    Raises:
        NotFoundError: It is not installed, or does not fit the set.
    """
    return find("library", name, cuda)


def find_header_dir(name: str, *, cuda: "str | None" = None) -> str:
    """The include directory that holds a set of headers.

    Args:
        name: The set, such as "cudart", in any letter case.
        cuda: The CUDA release to take it from, as for `get_snapshot`.

    Raises:
        NotFoundError: It is not installed, or does not fit the set.
    """
    return find("headers", name, cuda)


def find_tool(name: str, *, cuda: "str | None" = None) -> str:
    """The path of a program.

    Args:
        name: The program, such as "nvcc", in any letter case.
        cuda: The CUDA release to take it from, as for `get_snapshot`.

    Raises:
        NotFoundError: It is not installed, or does not fit the set.
    """
    return find("tool", name, cuda)


def find_static_library(name: str, *, cuda: "str | None" = None) -> str:
    """The path of a static library.

    Args:
        name: The library, such as "cudadevrt", in any letter case.
        cuda: The CUDA release to take it from, as for `get_snapshot`.

    Raises:
        NotFoundError: It is not installed, or does not fit the set.
    """
    return find("static-library", name, cuda)


def find_bitcode(name: str, *, cuda: "str | None" = None) -> str:
    """The path of a bitcode library.

    Args:
        name: The library, in any letter case. "device" is libdevice.
        cuda: The CUDA release to take it from, as for `get_snapshot`.

    Raises:
        NotFoundError: It is not installed, or does not fit the set.
    """
    return find("bitcode", name, cuda)


def find_include_dirs(*, cuda: "str | None" = None) -> "tuple[str, ...]":
    """The include directories for device code, in `-I` order.

    Args:
        cuda: The CUDA release to take them from, as for `get_snapshot`.

    Raises:
        NotFoundError: The cudart headers are not installed, or do not fit the set.
    """
    entry, _ = get_answer(ASK_INCLUDE_DIRS, cuda)
    return include_dirs_in(entry)


def include_dirs_in(entry: Entry) -> "tuple[str, ...]":
    return tuple(Answer.read(entry, ASK_INCLUDE_DIRS).record)


def find(kind: str, name: str, cuda: "str | None") -> str:
    """The path of a component of any kind."""
    _, path = get_answer(_checked_component_id(kind, name), cuda)
    return path


def get_entry_for(
    action: str, name: str, cuda: "str | None", overrides: "dict[str, str] | None" = None
) -> Entry:
    """An entry that has a library, and all that is needed to "load" or "compile" with it."""
    library = _checked_component_id("library", name)
    entry, _ = get_answer(library, cuda, overrides, question_for(action, library))
    require_known(entry, action, library)
    return entry


def current_entry(
    cuda: "str | None" = None, overrides: "dict[str, str] | None" = None, question: str = ASK_SNAPSHOT
) -> Entry:
    """The entry that this process answers from, even where an explicit choice cannot be met."""
    choice = _choice(cuda, overrides)
    opened = _entries.get(choice) or _entries.setdefault(choice, open_entry(choice[0], overrides, question))
    opened = _entries[choice] = opened.ready_for(question)
    return opened.entry


def renew_entry(cuda: "str | None", overrides: "dict[str, str] | None", reason: str) -> Entry:
    """Make the entry again, whatever is stored, and answer from it from now on."""
    choice = _choice(cuda, overrides)
    opened = _entries[choice] = open_entry(choice[0], overrides, ASK_SNAPSHOT, reason)
    return opened.entry


def forget_entries() -> None:
    """Check the disk again at the next call. For a failure that installing a package would cure."""
    global generation
    generation += 1
    _entries.clear()
    entries_of_passed_snapshots.clear()


def read_export(path: str) -> bytes:
    """The bytes of an exported snapshot, which may come through a pipe. Raises ValueError."""
    try:
        with open(path, "rb") as file:
            # In two steps, since asking for the most at once allocates that much.
            data = file.read(_USUAL_EXPORT_SIZE)
            if len(data) == _USUAL_EXPORT_SIZE:
                data += file.read(MAX_EXPORT_SIZE)
    except OSError as error:
        raise ValueError(f"cannot read the snapshot {path}: {error.strerror}") from None
    if len(data) > MAX_EXPORT_SIZE:
        raise ValueError(f"{path} is over 16 MB, so it is not an exported snapshot")
    return data


def _checked_component_id(kind: str, name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a component's name must be a string, not {name!r}")
    return component_id(kind, name.strip())


def _choice(
    cuda: "str | None", overrides: "dict[str, str] | None"
) -> "tuple[str | None, tuple[tuple[str, str], ...]]":
    """A caller's explicit choices, as a key of `_entries`."""
    return parse_cuda(cuda), tuple(overrides.items()) if overrides else ()


def get_answer(
    question: str, cuda: "str | None", overrides: "dict[str, str] | None" = None, purpose: "str | None" = None
) -> "tuple[Entry, str]":
    """The entry that answers a question, and the path that it gives. Raises NotFoundError.

    `purpose` is a wider question, whose answer the caller will take from the entry too.
    """
    choice = _choice(cuda, overrides)
    opened = _entries.get(choice)
    # A failure is checked against the disk again, so that installing the package and retrying works.
    if opened is None or not _is_still_found(opened.entry, question):
        opened = _entries[choice] = open_entry(choice[0], overrides, purpose or question)
    else:
        opened = _entries[choice] = opened.ready_for(purpose or question)
    entry = opened.entry
    if Answer.read(entry, question).is_unpinned:
        return get_answer(question, None, DRIVER_ONLY)
    path = opened.paths_told[question] = require_found(entry, question)
    return entry, path


def _is_still_found(entry: Entry, question: str) -> bool:
    answer = Answer.read(entry, question)
    if answer.path is None:
        return answer.is_unpinned
    # An upgrade keeps the path of libnvrtc.so.13, and takes away the builtins that the entry names.
    return not answer.path or stamp(answer.path).startswith(
        entry.fingerprint.stamps.get(answer.path, PRESENT)
    )


def require_found(entry: Entry, question: str) -> str:
    """The path that answers a question. Raises NotFoundError, and gives the answer's warning once."""
    answer = Answer.read(entry, question)
    if answer.path is None:
        if answer.message:
            raise _as_error(answer)
        from cudasnap._catalog.index import unknown_name

        kind, _, name = question.partition(" ")
        raise unknown_name(kind, name)
    if answer.message:
        from cudasnap._warn import warn_once

        warn_once(answer.message)
    return answer.path


def require_known(entry: Entry, action: str, library: str) -> None:
    """Raise if a place that could not be read may hold something that the action needs."""
    if (answer := Answer.read(entry, question_for(action, library))).message:
        _entries.clear()  # so that a retry searches again
        raise _as_error(answer)


def _as_error(answer: Answer) -> Exception:
    # Callers take NotFoundError for an answer, and go on without the component.
    kind = cudasnap.CudaSnapError if answer.is_unknown else cudasnap.NotFoundError
    return kind(answer.message, answer.hint, answer.details)


def open_entry(
    cuda: "str | None",
    overrides: "dict[str, str] | None",
    question: str,
    miss_reason: "str | None" = None,
    interpreter: "Interpreter | None" = None,
) -> OpenEntry:
    """The entry that a new process would get for a question. With a `miss_reason`, none is read."""
    try:
        host = Host(cuda, overrides, interpreter)
    except OSError as error:
        from cudasnap.errors import passing_fault

        raise passing_fault(error) from error
    return OpenEntry(host, question, miss_reason)


def _read_or_make_entry(host: Host, question: str, miss_reason: "str | None") -> Entry:
    def find_cached() -> "Entry | str":
        return miss_reason or read_current(SNAPSHOTS, key, question)

    try:
        pin = host.variables.get("CUDASNAP_SNAPSHOT")
        export = read_export(pin) if pin else None
        key = host.key() if export is None else host.pinned_key(export)
        found = find_cached()
        if isinstance(found, Entry):
            debug("snapshot", "hit")
            return found
        if refusal := raise_on_miss.get(_thread.get_ident()):
            raise refusal
        debug("snapshot", f"miss: {found}")
        from cudasnap._snapshot import resolve

        if export is not None:
            return resolve.check_pin(key, host, export)
        return resolve.discover(key, host, find_cached)
    except (OSError, ImportError) as error:
        from cudasnap.errors import passing_fault

        raise passing_fault(error) from error
