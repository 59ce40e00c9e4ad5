"""A miss: take the lock, look again, discover or pin, and publish."""

from cudasnap._entry import Entry, read_current
from cudasnap._host import Host, parse_cuda
from cudasnap._store import publish as store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._model.snapshot import Snapshot

# Long enough for one discovery while hundreds of processes start. After it, a waiter discovers for itself.
LOCK_WAIT = 15.0

_held: "dict[tuple[Snapshot, str | None], Entry]" = {}


def discover(bucket: str, key: bytes, host: Host, *, force: bool) -> Entry:
    def look() -> Entry | str:
        return "a refresh was asked for" if force else read_current(bucket, key)

    def build() -> Entry:
        # Imported under the lock, so that only the process which discovers pays for it.
        from cudasnap._snapshot.fresh import discover_entry

        entry = discover_entry(key, host)
        if not is_partial(entry):
            store.publish(bucket, entry)
        return entry

    return store.produce(bucket, key, look, build, wait=LOCK_WAIT)


def is_partial(entry: Entry) -> bool:
    """Whether a fault that may pass, such as a hung mount, cut its discovery short."""
    return entry.get("partial") is not None


def pin(bucket: str, key: bytes, host: Host, export: bytes) -> Entry:
    """Check an exported snapshot against this machine. That is too little work to take a lock for."""
    from cudasnap._model.snapshot import Snapshot
    from cudasnap._snapshot.pinned import pinned_entry

    try:
        snapshot = Snapshot.from_json(export)
    except ValueError as error:
        raise ValueError(f"CUDASNAP_SNAPSHOT ({host.variables['CUDASNAP_SNAPSHOT']}): {error}") from None
    entry = pinned_entry(key, snapshot, host)
    store.publish(bucket, entry)
    return entry


def entry_for(snapshot: "Snapshot", cuda: str | None = None) -> Entry:
    """The entry of a snapshot that the caller holds, checked as a pinned one is."""
    from cudasnap._model.snapshot import Snapshot
    from cudasnap._snapshot.pinned import pinned_entry

    if not isinstance(snapshot, Snapshot):
        raise TypeError(f"snapshot must be a cudasnap.Snapshot, not {type(snapshot).__name__}")
    wanted = None if cuda is None else parse_cuda(cuda)
    entry = _held.get((snapshot, wanted))
    if entry is None or not entry.is_current():
        entry = _held[snapshot, wanted] = pinned_entry(b"", snapshot, Host(wanted))
    return entry
