"""The lookups, answered from the head of a snapshot's cache entry.

A hit, found or not found, imports nothing heavy: our dependencies alone take longer to import than an
uncached search takes to run. `cudasnap._snapshot.answers` writes the records that are read here.
"""

import os
import sys

from cudasnap._entry import PRESENT, Entry, read_current, read_entry, stamp
from cudasnap._host import Host, parse_cuda

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._model.snapshot import Snapshot

    Choice = tuple[str | None, tuple[tuple[str, str], ...]]

BUCKET = "snapshots"
DRIVER_ONLY = {"CUDASNAP_SOURCES": "override"}
MAX_EXPORT_SIZE = 16 << 20

# This process's entries, by `cuda=` and overrides.
_entries: "dict[Choice, Entry]" = {}
_snapshots: "dict[bytes, Snapshot]" = {}
_warned: set[str] = set()


def find_library(name: str, *, cuda: str | None = None) -> str:
    """The path of a shared library, such as "nvrtc". It is not loaded."""
    return find("library", name, cuda)


def find_header_dir(name: str, *, cuda: str | None = None) -> str:
    """The include directory that holds a set of headers, such as "cudart"."""
    return find("headers", name, cuda)


def find_tool(name: str, *, cuda: str | None = None) -> str:
    """The path of a program, such as "nvcc"."""
    return find("tool", name, cuda)


def find_static_library(name: str, *, cuda: str | None = None) -> str:
    """The path of a static library, such as "cudadevrt"."""
    return find("static-library", name, cuda)


def find_bitcode(name: str, *, cuda: str | None = None) -> str:
    """The path of a bitcode library. "device" is libdevice."""
    return find("bitcode", name, cuda)


def find_include_dirs(*, cuda: str | None = None) -> tuple[str, ...]:
    """The include directories for device code, in `-I` order."""
    return tuple(ask("includes", cuda))


def get_snapshot(*, cuda: str | None = None) -> "Snapshot":
    """This process's snapshot: the cached one, or one discovered now."""
    ask("snapshot", cuda)
    return snapshot_of(current_entry(cuda))


def refresh(*, cuda: str | None = None) -> "Snapshot":
    """Discover now, publish the result, and replace this process's snapshot."""
    wanted = parse_cuda(cuda)
    entry = _resolve(Host(wanted), force=True)
    _entries.clear()
    _snapshots.clear()
    _entries[wanted, ()] = entry
    answer(entry, "snapshot")
    return snapshot_of(entry)


def last_stored(cuda: str | None) -> "Snapshot | None":
    """The snapshot that was last published for this process, however stale."""
    entry = read_entry(BUCKET, Host(parse_cuda(cuda)).key())
    return snapshot_of(entry) if isinstance(entry, Entry) else None


def find(kind: str, name: str, cuda: str | None) -> str:
    return ask(record_name(kind, name), cuda)[0]


def record_name(kind: str, name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a component's name must be a string, not {name!r}")
    return f"{kind} {name.strip().lower()}"


def ask(record: str, cuda: str | None = None, overrides: dict[str, str] | None = None) -> list[str]:
    """The values of a head record, or its NotFoundError. A first value is a path that is unchanged."""
    choice = _choice(cuda, overrides)
    entry = _entries.get(choice)
    # A failure is checked against the disk again, so that installing the package and retrying works.
    if entry is None or not _holds(entry, record):
        entry = _entries[choice] = _resolve(Host(choice[0], overrides))
    if entry.get(record) == ["machine"]:
        # A pinned snapshot leaves the driver to this machine.
        return ask(record, None, DRIVER_ONLY)
    return answer(entry, record)


def answer(entry: Entry, record: str) -> list[str]:
    """Read one record: `found`, a warning and the values, or `missing` and a message."""
    values = None if "\0" in record else entry.get(record)
    if values is None:
        from cudasnap._catalog.index import unknown_name

        kind, _, name = record.partition(" ")
        raise unknown_name("library" if kind == "load" else kind, name)
    if values[0] != "found":
        from cudasnap.errors import NotFoundError

        raise NotFoundError(values[1])
    if values[1] and values[1] not in _warned:
        _warn_once(values[1])
    return values[2:]


def _warn_once(message: str) -> None:
    import warnings

    _warned.add(message)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cudasnap."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def current_entry(cuda: str | None = None, overrides: dict[str, str] | None = None) -> Entry:
    """The entry that this process answers from."""
    choice = _choice(cuda, overrides)
    return _entries.get(choice) or _entries.setdefault(choice, _resolve(Host(choice[0], overrides)))


def doubt() -> None:
    """Check the disk again at the next call. For a failure that installing a package would cure."""
    _entries.clear()


def snapshot_of(entry: Entry) -> "Snapshot":
    if entry.body not in _snapshots:
        from cudasnap._model.snapshot import Snapshot

        _snapshots[entry.body] = Snapshot.from_json(entry.body)
    return _snapshots[entry.body]


def read_export(path: str) -> bytes:
    """The bytes of an exported snapshot."""
    try:
        with open(path, "rb") as file:
            # A pipe has no size to check first.
            size = os.fstat(file.fileno()).st_size or MAX_EXPORT_SIZE
            data = file.read(min(size, MAX_EXPORT_SIZE) + 1)
    except OSError as error:
        raise ValueError(f"cannot read the snapshot {path}: {error.strerror}") from None
    if len(data) > MAX_EXPORT_SIZE:
        raise ValueError(f"{path} is over 16 MB, so it is not an exported snapshot")
    return data


def _choice(cuda: str | None, overrides: dict[str, str] | None) -> "Choice":
    return parse_cuda(cuda), tuple(overrides.items()) if overrides else ()


def _holds(entry: Entry, record: str) -> bool:
    values = entry.get(record)
    if values is None or values[0] == "missing":
        return False
    # An upgrade keeps the path of libnvrtc.so.13, and takes away the builtins that the entry names.
    return len(values) < 3 or stamp(values[2]).startswith(entry.fingerprint.stamps.get(values[2], PRESENT))


def _resolve(host: Host, *, force: bool = False) -> Entry:
    pin = host.variables.get("CUDASNAP_SNAPSHOT")
    export = read_export(pin) if pin else None
    key = host.key() if export is None else host.pinned_key(export)
    entry = None if force else read_current(BUCKET, key)
    if isinstance(entry, Entry):
        return entry
    import _thread
    import gc

    from cudasnap._snapshot import resolve

    if export is not None:
        return resolve.pin(BUCKET, key, host, export)
    # Collections during the imports of a miss find nothing, and take a tenth of its time. With another
    # thread about, it could fork or set the collector meanwhile.
    pause = gc.isenabled() and not _thread._count()
    try:
        if pause:
            gc.disable()
        return resolve.discover(BUCKET, key, host, force=force)
    finally:
        if pause:
            gc.enable()
