"""The calls that take or give a whole `Snapshot`. They import msgspec, which a plain lookup never needs."""

import os

import cudasnap
from cudasnap._entry import ASK_SNAPSHOT, SNAPSHOTS, Entry, read_entry
from cudasnap._host import Host, parse_cuda
from cudasnap._lookup import (
    current_entry,
    entries_of_passed_snapshots,
    forget_entries,
    get_answer,
    open_entry,
    renew_entry,
    require_found,
)
from cudasnap.errors import passing_fault

_REFRESH = "a refresh was asked for"

_snapshots_by_body: "dict[bytes, cudasnap.Snapshot]" = {}


def get_snapshot(
    *, cuda: str | None = None, python: str | os.PathLike[str] | None = None
) -> "cudasnap.Snapshot":
    """This process's snapshot: the cached one, or one discovered now.

    Args:
        cuda: A CUDA major such as "12", or a release such as "12.9". The default is CUDASNAP_CUDA, or else
            the best one installed.
        python: Another interpreter, or its environment's directory, to give the snapshot of. It needs no
            cudasnap, and is not changed. Each call checks its files again.

    Raises:
        NotFoundError: An explicit choice, such as `cuda`, cannot be met.
        ValueError: `python` is missing, is not Python 3.8 or newer, or does not answer.
    """
    if python is not None:
        return _snapshot_for(python, cuda, None)
    entry, _ = get_answer(ASK_SNAPSHOT, cuda)
    return snapshot_of(entry)


def refresh(*, cuda: str | None = None, python: str | os.PathLike[str] | None = None) -> "cudasnap.Snapshot":
    """Discover now, store the result, and replace this process's snapshot.

    Args:
        cuda: The CUDA release to discover, as for `get_snapshot`.
        python: Another interpreter to discover for, as for `get_snapshot`. It is asked about itself again,
            and this process keeps its own snapshot.

    Raises:
        NotFoundError: An explicit choice, such as `cuda`, cannot be met.
        ValueError: `python` is missing, is not Python 3.8 or newer, or does not answer.
    """
    if python is not None:
        return _snapshot_for(python, cuda, _REFRESH)
    parse_cuda(cuda)  # a wrong argument must change nothing
    forget_entries()
    _snapshots_by_body.clear()
    entry = renew_entry(cuda, None, _REFRESH)
    require_found(entry, ASK_SNAPSHOT)
    return snapshot_of(entry)


def _snapshot_for(
    python: str | os.PathLike[str], cuda: str | None, miss_reason: str | None
) -> "cudasnap.Snapshot":
    from cudasnap._interpreter import get_interpreter

    release = parse_cuda(cuda)
    interpreter = get_interpreter(python, ask_again=miss_reason is not None)
    entry = open_entry(release, None, ASK_SNAPSHOT, miss_reason, interpreter).entry
    require_found(entry, ASK_SNAPSHOT)
    return snapshot_of(entry)


def current_snapshot(cuda: str | None, overrides: dict[str, str] | None = None) -> "cudasnap.Snapshot":
    """The snapshot that this process answers from, even where an explicit choice cannot be met."""
    return snapshot_of(current_entry(cuda, overrides))


def last_stored(cuda: str | None) -> "cudasnap.Snapshot | None":
    """The snapshot that was last stored for this process, however stale."""
    try:
        entry = read_entry(SNAPSHOTS, Host(parse_cuda(cuda)).key())
    except OSError as error:
        raise passing_fault(error) from error
    return snapshot_of(entry) if isinstance(entry, Entry) else None


def snapshot_of(entry: Entry) -> "cudasnap.Snapshot":
    snapshot = _snapshots_by_body.get(entry.body)
    if snapshot is None:
        from cudasnap._model.packed import unpack_snapshot

        snapshot = _snapshots_by_body[entry.body] = unpack_snapshot(entry.body)
    return snapshot


def entry_of_passed_snapshot(snapshot: "cudasnap.Snapshot", cuda: str | None) -> Entry:
    """The entry of a snapshot that the caller passed in. CUDASNAP_CUDA does not apply to it."""
    wanted = None if cuda is None else parse_cuda(cuda)
    entry = entries_of_passed_snapshots.get((snapshot, wanted))
    if entry is None or not entry.is_current():
        try:
            from cudasnap._snapshot.resolve import entry_for

            entry = entries_of_passed_snapshots[snapshot, wanted] = entry_for(snapshot, wanted)
        except OSError as error:
            raise passing_fault(error) from error
    return entry
