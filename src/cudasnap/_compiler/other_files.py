"""The files besides headers that a result rests on, such as the programs that nvcc runs."""

from collections.abc import Iterable

from cudasnap._entry import HOMES, Entry, Fingerprint, digest, encode, read_current
from cudasnap._identity import read_library_build
from cudasnap._request import KernelRecord
from cudasnap._store.publish import publish
from cudasnap._store.reads import FileReads

_LARGE = 1 << 20


def identify(path: str, files: FileReads) -> str:
    """Text that is the same for every copy of a file, and "" if it is not there. Raises OSError."""
    status = files.stat(path)
    if status is None or not files.is_file(path):
        return ""
    if status.st_size < _LARGE:
        return digest(files.read(path))
    # nvcc's programs have no build ID, and hashing them takes as long as a compile. So the answer is kept.
    key = encode(f"identity of {path}")
    kept = read_current(HOMES, key)
    if isinstance(kept, Entry):
        return kept.body.decode()
    identity = read_library_build(path).identity
    publish(HOMES, Entry(key, with_other_files(Fingerprint(), [path], files), {}, identity.encode()))
    return identity


def find_changed(record: KernelRecord, files: FileReads) -> str | None:
    """One of a result's other files that no longer has the same content."""
    return next(
        (path for path, before in record.other_files.items() if identify(path, files) != before), None
    )


def with_other_files(fingerprint: Fingerprint, paths: Iterable[str], files: FileReads) -> Fingerprint:
    stamps = {path: files.fingerprint.stamps[path] for path in paths}
    return Fingerprint(fingerprint.stamps | stamps, fingerprint.contents)
