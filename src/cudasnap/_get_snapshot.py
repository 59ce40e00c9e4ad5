"""The calls that take or give a whole `Snapshot`. They import msgspec, which a plain lookup never needs."""

import zlib

import cudasnap
from cudasnap._entry import SNAPSHOTS, Answers, Entry, read_entry
from cudasnap._host import Host, parse_cuda
from cudasnap._lookup import (
    current_entry,
    forget_entries,
    get_answer,
    given_entries,
    passing_fault,
    renew_entry,
    require_found,
)

_snapshots_by_body: "dict[bytes, cudasnap.Snapshot]" = {}


def get_snapshot(*, cuda: str | None = None) -> "cudasnap.Snapshot":
    """This process's snapshot: the cached one, or one discovered now.

    Args:
        cuda: A CUDA major such as "12", or a release such as "12.9". The default is CUDASNAP_CUDA, or else
            the best one installed.

    Raises:
        NotFoundError: An explicit choice, such as `cuda`, cannot be met.
    """
    entry, _ = get_answer(Answers.SNAPSHOT, cuda)
    return snapshot_of(entry)


def refresh(*, cuda: str | None = None) -> "cudasnap.Snapshot":
    """Discover now, store the result, and replace this process's snapshot.

    Args:
        cuda: The CUDA release to discover, as for `get_snapshot`.

    Raises:
        NotFoundError: An explicit choice, such as `cuda`, cannot be met.
    """
    parse_cuda(cuda)  # a wrong argument must change nothing
    forget_entries()
    _snapshots_by_body.clear()
    entry = renew_entry(cuda, None, "a refresh was asked for")
    require_found(entry, Answers.SNAPSHOT)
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
        snapshot = _snapshots_by_body[entry.body] = cudasnap.Snapshot.from_json(zlib.decompress(entry.body))
    return snapshot


def given_entry(snapshot: "cudasnap.Snapshot", cuda: str | None) -> Entry:
    """The entry of a snapshot that the caller passed in. CUDASNAP_CUDA does not apply to it."""
    if not isinstance(snapshot, cudasnap.Snapshot):
        raise TypeError(f"snapshot must be a cudasnap.Snapshot, not {type(snapshot).__name__}")
    wanted = None if cuda is None else parse_cuda(cuda)
    entry = given_entries.get((snapshot, wanted))
    if entry is None or not entry.is_current():
        try:
            from cudasnap._snapshot.resolve import entry_for

            entry = given_entries[snapshot, wanted] = entry_for(snapshot, wanted)
        except OSError as error:
            raise passing_fault(error) from error
    return entry
