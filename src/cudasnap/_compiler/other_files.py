"""The files besides headers that a result rests on, such as the programs that nvcc runs."""

from collections.abc import Iterable

from cudasnap._entry import Fingerprint
from cudasnap._identity import read_library_build
from cudasnap._request import KernelRecord
from cudasnap._store.reads import FileReads

# By path and stamp. Where a program has no build ID, its identity takes hashing a hundred megabytes.
_identities: dict[tuple[str, bytes], str] = {}
_LARGE = 1 << 20


def identify(path: str, files: FileReads) -> str:
    """Text that is the same for every copy of a file, and "" if it is not there. Raises OSError."""
    status = files.stat(path)
    if status is None or not files.is_file(path):
        return ""
    state = path, files.fingerprint.stamps[path]
    if state not in _identities or status.st_size < _LARGE:
        _identities[state] = read_library_build(path).identity
    return _identities[state]


def find_changed(record: KernelRecord, files: FileReads) -> str | None:
    """One of a result's other files that no longer has the same content."""
    return next(
        (path for path, before in record.other_files.items() if identify(path, files) != before), None
    )


def with_other_files(fingerprint: Fingerprint, paths: Iterable[str], files: FileReads) -> Fingerprint:
    stamps = {path: files.fingerprint.stamps[path] for path in paths}
    return Fingerprint(fingerprint.stamps | stamps, fingerprint.contents)
