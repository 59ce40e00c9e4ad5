"""The lookups, answered from the records of a snapshot's cache entry.

A hit, found or not found, imports nothing heavy: our dependencies alone take longer to import than an
uncached search takes to run. `cudasnap._snapshot` makes the entry on a miss.
"""

import os
import sys

import cudasnap
from cudasnap._entry import (
    PRESENT,
    SNAPSHOTS,
    Answers,
    Entry,
    Found,
    LoadStep,
    debug,
    read_current,
    read_descriptor,
    read_entry,
    stamp,
)
from cudasnap._entry import CompilerRecord as CompilerRecord
from cudasnap._host import Host, component_id, parse_cuda

# These overrides leave nothing to search for but the driver.
DRIVER_ONLY = {"CUDASNAP_SOURCES": "override"}
MAX_EXPORT_SIZE = 16 << 20

# The entries that this process answers from, by release and overrides.
_entries: dict[tuple[str | None, tuple[tuple[str, str], ...]], Entry] = {}
# Those of the snapshots that callers have passed in, by snapshot and release.
_given_entries: "dict[tuple[cudasnap.Snapshot, str | None], Entry]" = {}
_snapshots_by_body: "dict[bytes, cudasnap.Snapshot]" = {}
_warned: set[str] = set()


def find_library(name: str, *, cuda: str | None = None) -> str:
    """The path of a shared library. It is not loaded.

    Args:
        name: The library, such as "nvrtc", in any letter case.
        cuda: The CUDA release to take it from, as for `get_snapshot`.

    Raises:
        NotFoundError: It is not installed, or does not fit the set.
    """
    return find("library", name, cuda)


def find_header_dir(name: str, *, cuda: str | None = None) -> str:
    """The include directory that holds a set of headers.

    Args:
        name: The set, such as "cudart", in any letter case.
        cuda: The CUDA release to take it from, as for `get_snapshot`.

    Raises:
        NotFoundError: It is not installed, or does not fit the set.
    """
    return find("headers", name, cuda)


def find_tool(name: str, *, cuda: str | None = None) -> str:
    """The path of a program.

    Args:
        name: The program, such as "nvcc", in any letter case.
        cuda: The CUDA release to take it from, as for `get_snapshot`.

    Raises:
        NotFoundError: It is not installed, or does not fit the set.
    """
    return find("tool", name, cuda)


def find_static_library(name: str, *, cuda: str | None = None) -> str:
    """The path of a static library.

    Args:
        name: The library, such as "cudadevrt", in any letter case.
        cuda: The CUDA release to take it from, as for `get_snapshot`.

    Raises:
        NotFoundError: It is not installed, or does not fit the set.
    """
    return find("static-library", name, cuda)


def find_bitcode(name: str, *, cuda: str | None = None) -> str:
    """The path of a bitcode library.

    Args:
        name: The library, in any letter case. "device" is libdevice.
        cuda: The CUDA release to take it from, as for `get_snapshot`.

    Raises:
        NotFoundError: It is not installed, or does not fit the set.
    """
    return find("bitcode", name, cuda)


def find_include_dirs(*, cuda: str | None = None) -> tuple[str, ...]:
    """The include directories for device code, in `-I` order.

    Args:
        cuda: The CUDA release to take them from, as for `get_snapshot`.

    Raises:
        NotFoundError: The cudart headers are not installed, or do not fit the set.
    """
    entry, _ = _get_answer(Answers.INCLUDE_DIRS, cuda)
    return Answers(entry.records).include_dirs


def get_snapshot(*, cuda: str | None = None) -> "cudasnap.Snapshot":
    """This process's snapshot: the cached one, or one discovered now.

    Args:
        cuda: A CUDA major such as "12", or a release such as "12.9". The default is CUDASNAP_CUDA, or else
            the best one installed.

    Raises:
        NotFoundError: An explicit choice, such as `cuda`, cannot be met.
    """
    entry, _ = _get_answer(Answers.SNAPSHOT, cuda)
    return snapshot_of(entry)


def refresh(*, cuda: str | None = None) -> "cudasnap.Snapshot":
    """Discover now, store the result, and replace this process's snapshot.

    Args:
        cuda: The CUDA release to discover, as for `get_snapshot`.

    Raises:
        NotFoundError: An explicit choice, such as `cuda`, cannot be met.
    """
    wanted = parse_cuda(cuda)
    entry = _read_or_make_entry(wanted, None, miss_reason="a refresh was asked for")
    forget_entries()
    _snapshots_by_body.clear()
    _entries[wanted, ()] = entry
    _require_found(entry, Answers.SNAPSHOT)
    return snapshot_of(entry)


def find(kind: str, name: str, cuda: str | None) -> str:
    """The path of a component of any kind."""
    _, found = _get_answer(_component_id(kind, name), cuda)
    return found.path


def get_load_steps(name: str, cuda: str | None) -> list[LoadStep]:
    """The libraries that a library needs, in load order, and then the library itself."""
    library = _component_id("library", name)
    entry, _ = _get_answer(library, cuda)
    _require_known(entry, Answers.using("load", library))
    return Answers(entry.records).get_load_steps(library)


def get_compiler(
    name: str,
    *,
    cuda: str | None = None,
    rtc_path: str | None = None,
    snapshot: "cudasnap.Snapshot | None" = None,
) -> CompilerRecord:
    """The compiler "nvrtc" or "hiprtc", for these arguments of `compile`. Raises NotFoundError."""
    library, overrides = f"library {name}", _compiler_override(name, rtc_path)
    if snapshot is None:
        entry, _ = _get_answer(library, cuda, overrides)
    else:
        entry = _given_entry(snapshot, cuda)
        _require_found(entry, library)
    _require_known(entry, Answers.using("compile", library))
    compiler = Answers(entry.records).get_compiler(library)
    if compiler.has_its_mark():
        return compiler
    # Another build of the same size has replaced a pinned compiler. It must not get the old one's kernels.
    if snapshot is None:
        reason = f"{compiler.path} is another build"
        entry = _entries[_choice(cuda, overrides)] = _read_or_make_entry(parse_cuda(cuda), overrides, reason)
    else:
        _given_entries.clear()
        entry = _given_entry(snapshot, cuda)
    _require_found(entry, library)
    return Answers(entry.records).get_compiler(library)


def get_compiler_snapshot(
    name: str,
    *,
    cuda: str | None = None,
    rtc_path: str | None = None,
    snapshot: "cudasnap.Snapshot | None" = None,
) -> "cudasnap.Snapshot":
    """The snapshot from which `get_compiler` answers for the same arguments."""
    if snapshot is None:
        return snapshot_of(current_entry(cuda, _compiler_override(name, rtc_path)))
    return snapshot_of(_given_entry(snapshot, cuda))


def get_build_entry(cuda: str | None) -> Entry:
    """The entry of a snapshot that has a build set, which `snapshot_of(entry).build` lists.

    Raises NotFoundError with the reason if there is no such set.
    """
    entry, _ = _get_answer(Answers.BUILD_SET, cuda)
    return entry


def current_entry(cuda: str | None = None, overrides: dict[str, str] | None = None) -> Entry:
    """The entry that this process answers from, even where an explicit choice cannot be met."""
    choice = _choice(cuda, overrides)
    return _entries.get(choice) or _entries.setdefault(choice, _read_or_make_entry(choice[0], overrides))


def forget_entries() -> None:
    """Check the disk again at the next call. For a failure that installing a package would cure."""
    _entries.clear()
    _given_entries.clear()


def last_stored(cuda: str | None) -> "cudasnap.Snapshot | None":
    """The snapshot that was last stored for this process, however stale."""
    try:
        entry = read_entry(SNAPSHOTS, Host(parse_cuda(cuda)).key())
    except OSError as error:
        raise _passing_fault(error) from error
    return snapshot_of(entry) if isinstance(entry, Entry) else None


def snapshot_of(entry: Entry) -> "cudasnap.Snapshot":
    snapshot = _snapshots_by_body.get(entry.body)
    if snapshot is None:
        snapshot = _snapshots_by_body[entry.body] = cudasnap.Snapshot.from_json(entry.body)
    return snapshot


def read_export(path: str) -> bytes:
    """The bytes of an exported snapshot, which may come through a pipe. Raises ValueError."""
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            data = read_descriptor(descriptor, MAX_EXPORT_SIZE + 1)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise ValueError(f"cannot read the snapshot {path}: {error.strerror}") from None
    if len(data) > MAX_EXPORT_SIZE:
        raise ValueError(f"{path} is over 16 MB, so it is not an exported snapshot")
    return data


def _component_id(kind: str, name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a component's name must be a string, not {name!r}")
    return component_id(kind, name.strip())


def _compiler_override(name: str, rtc_path: str | None) -> dict[str, str] | None:
    return {f"CUDASNAP_LIBRARY_{name.upper()}": rtc_path} if rtc_path else None


def _choice(
    cuda: str | None, overrides: dict[str, str] | None
) -> tuple[str | None, tuple[tuple[str, str], ...]]:
    """A caller's explicit choices, as a key of `_entries`."""
    return parse_cuda(cuda), tuple(overrides.items()) if overrides else ()


def _get_answer(
    question: str, cuda: str | None, overrides: dict[str, str] | None = None
) -> tuple[Entry, Found]:
    """The answer to a question, and the entry that gave it. Raises NotFoundError."""
    choice = _choice(cuda, overrides)
    entry = _entries.get(choice)
    # A failure is checked against the disk again, so that installing the package and retrying works.
    if entry is None or not _is_still_found(entry, question):
        entry = _entries[choice] = _read_or_make_entry(choice[0], overrides)
    if Answers(entry.records).is_unpinned(question):
        return _get_answer(question, None, DRIVER_ONLY)
    return entry, _require_found(entry, question)


def _is_still_found(entry: Entry, question: str) -> bool:
    answers = Answers(entry.records)
    answer = answers.get(question)
    if not isinstance(answer, Found):
        return answers.is_unpinned(question)
    # An upgrade keeps the path of libnvrtc.so.13, and takes away the builtins that the entry names.
    expected = entry.fingerprint.stamps.get(answer.path, PRESENT)
    return not answer.path or stamp(answer.path).startswith(expected)


def _require_found(entry: Entry, question: str) -> Found:
    answer = Answers(entry.records).get(question)
    if answer is None:
        from cudasnap._catalog.index import unknown_name

        kind, _, name = question.partition(" ")
        raise unknown_name(kind, name)
    if not isinstance(answer, Found):
        # Callers take NotFoundError for an answer, and go on without the component.
        error = cudasnap.CudaSnapError if answer.is_unknown else cudasnap.NotFoundError
        raise error(answer.message, answer.hint, answer.details)
    if answer.warning and answer.warning not in _warned:
        _warn_once(answer.warning)
    return answer


def _require_known(entry: Entry, question: str) -> None:
    if Answers(entry.records).get(question) is not None:
        _entries.clear()  # so that a retry searches again
        _require_found(entry, question)


def _warn_once(message: str) -> None:
    import warnings

    _warned.add(message)
    # The warning points at the first caller outside this package.
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cudasnap."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def _read_or_make_entry(
    cuda: str | None, overrides: dict[str, str] | None, miss_reason: str | None = None
) -> Entry:
    """The entry that a new process would get. With a `miss_reason`, the stored one is not used."""
    try:
        host = Host(cuda, overrides)
        pin = host.variables.get("CUDASNAP_SNAPSHOT")
        export = read_export(pin) if pin else None
        key = host.key() if export is None else host.pinned_key(export)
        entry_or_reason = miss_reason or read_current(SNAPSHOTS, key)
        if isinstance(entry_or_reason, Entry):
            debug("snapshot", "hit")
            return entry_or_reason
        debug("snapshot", f"miss: {entry_or_reason}")
        from cudasnap._snapshot import resolve

        if export is not None:
            return resolve.check_pin(key, host, export)
        return resolve.discover(key, host, force=miss_reason is not None)
    except OSError as error:
        raise _passing_fault(error) from error


def _given_entry(snapshot: "cudasnap.Snapshot", cuda: str | None) -> Entry:
    """The entry of a snapshot that the caller passed in. CUDASNAP_CUDA does not apply to it."""
    if not isinstance(snapshot, cudasnap.Snapshot):
        raise TypeError(f"snapshot must be a cudasnap.Snapshot, not {type(snapshot).__name__}")
    wanted = None if cuda is None else parse_cuda(cuda)
    entry = _given_entries.get((snapshot, wanted))
    if entry is None or not entry.is_current():
        try:
            from cudasnap._snapshot.resolve import entry_for

            entry = _given_entries[snapshot, wanted] = entry_for(snapshot, wanted)
        except OSError as error:
            raise _passing_fault(error) from error
    return entry


def _passing_fault(error: OSError) -> Exception:
    """The error for a fault such as EIO or EMFILE. Not NotFoundError, which callers take for an answer."""
    where = f" at {os.fsdecode(error.filename)}" if isinstance(error.filename, str | bytes) else ""
    return cudasnap.CudaSnapError(
        f"cannot tell which CUDA is installed: {error.strerror or error}{where}",
        "try again once that fault has passed; nothing was cached",
    )
