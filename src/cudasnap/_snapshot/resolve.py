"""A miss: discover or check a pin, and publish the entry."""

from cudasnap._argument_errors import BadValueError
from cudasnap._discovery.concurrently import could_block_a_search
from cudasnap._entry import SNAPSHOTS, Entry, debug
from cudasnap._host import Host
from cudasnap._store.publish import find_or_make, publish

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cudasnap._model.snapshot import Snapshot

# Long enough for one discovery while hundreds of processes start. After it, a waiter discovers for itself.
LOCK_WAIT = 15.0


def discover(key: bytes, host: Host, find_cached: "Callable[[], Entry | str]") -> Entry:
    """The entry from a discovery: another process's, if that one is ahead and `find_cached` accepts it."""

    def make() -> Entry:
        # Imported under the lock, so that only the process which discovers pays for it.
        from cudasnap._snapshot.fresh import discover_entry

        entry, reason_not_to_store = discover_entry(key, host)
        _store(entry, reason_not_to_store)
        return entry

    wait = 0 if could_block_a_search() else LOCK_WAIT
    return find_or_make(SNAPSHOTS, key, find_cached, make, wait=wait)


def check_pin(key: bytes, host: Host, export: bytes) -> Entry:
    """Check an exported snapshot against this machine. That is too little work to take a lock for."""
    from cudasnap._model.export import decode
    from cudasnap._model.snapshot import Snapshot
    from cudasnap._snapshot.pinned import pinned_entry

    try:
        snapshot = decode(export, Snapshot, host.prefix)
    except BadValueError as error:
        source = f"CUDASNAP_SNAPSHOT ({host.variables['CUDASNAP_SNAPSHOT']})"
        raise BadValueError(f"{source}: {error.message}", error.hint, error.details) from None
    entry = pinned_entry(key, snapshot, host)
    _store(entry, None)
    return entry


def entry_for(snapshot: "Snapshot", cuda: str | None = None) -> Entry:
    """The entry of a snapshot that the caller holds, checked as a pinned one is. It is not stored."""
    from cudasnap._snapshot.pinned import pinned_entry

    return pinned_entry(b"", snapshot, Host(cuda))


def _store(entry: Entry, reason_not_to: str | None) -> None:
    if reason := reason_not_to or publish(SNAPSHOTS, entry):
        debug("snapshot", f"not stored: {reason}")
