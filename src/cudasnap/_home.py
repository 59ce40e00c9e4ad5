"""What other programs need: a toolkit root, the variables for builds, and those for loading libraries.

A hit reads one entry, whose fingerprint covers the root and the directories that it was assembled from.
Only a miss imports the code that assembles one.
"""

import os

from cudasnap._entry import (
    ASK_BUILD_SET,
    ASK_LIBRARIES,
    HOMES,
    Entry,
    debug,
    field_values,
    is_trusted,
    read_current,
)
from cudasnap._lookup import current_entry, get_answer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._toolkit.home import Home

_LOCK_WAIT_SECONDS = 60


def cuda_home(*, cuda: "str | None" = None) -> str:
    """A toolkit root that nvcc, CMake and torch accept. It is assembled if the packages do not form one.

    Args:
        cuda: The CUDA major, such as "13", or nvcc's major and minor. The default is CUDASNAP_CUDA, or else
            the release that suits this environment.

    Raises:
        NotFoundError: There is no nvcc with the other parts of its own minor.
        CudaSnapError: There is no directory to assemble the root in, or the packages cannot be read.
    """
    return _RootRecord.read(_get_entry(ASK_BUILD_SET, cuda)).root


def build_env(*, cuda: "str | None" = None) -> "dict[str, str]":
    """The variables that point build tools at `cuda_home()`. Lay them over `os.environ`, which is unchanged.

    Args:
        cuda: As for `cuda_home`, which raises the same errors. It is passed on as CUDASNAP_CUDA.
    """
    from cudasnap._toolkit.variables import BuildPaths, make_variables

    entry = _get_entry(ASK_BUILD_SET, cuda)
    return make_variables(_RootRecord.read(entry).root, BuildPaths.read(entry), cuda)


def runtime_env(*, cuda: "str | None" = None) -> "dict[str, str]":
    """The variables that make another program load the set's libraries by name. Lay them over `os.environ`.

    They extend LD_LIBRARY_PATH, or PATH on Windows, with the set's CUDA libraries alone: no stub, no second
    major, no driver and no other library. No nvcc is needed.

    Args:
        cuda: The CUDA release to take them from, as for `get_snapshot`. It is passed on as CUDASNAP_CUDA.

    Raises:
        NotFoundError: The set has no library, or an explicit choice cannot be met.
        CudaSnapError: There is no directory to keep links in, or the packages cannot be read.
    """
    from cudasnap._toolkit.variables import BuildPaths, make_runtime_variables

    return make_runtime_variables(BuildPaths.read(_get_entry(ASK_LIBRARIES, cuda)), cuda)


class _RootRecord:
    """The toolkit root, and the tree that cudasnap assembled for it, if any. They are often one directory."""

    __slots__ = ("root", "tree")  # in the order of the arguments

    def __init__(self, root: str, tree: "str | None") -> None:
        self.root = root
        self.tree = tree

    def write(self, entry: Entry) -> None:
        entry.records["root"] = field_values(self)

    @staticmethod
    def read(entry: Entry) -> "_RootRecord":
        return _RootRecord(*entry.records["root"])


def _get_entry(question: str, cuda: "str | None") -> Entry:
    """`question` is ASK_BUILD_SET or ASK_LIBRARIES. NotFoundError says why the snapshot lacks that."""
    snapshot_entry, _ = get_answer(question, cuda)
    found = _find_cached(_key(question, snapshot_entry))
    if isinstance(found, Entry):
        debug("toolkit", "hit")
        return found
    debug("toolkit", f"miss: {found}")
    return _make_entry(question, cuda)


def _key(question: str, snapshot_entry: Entry) -> bytes:
    return question.encode() + snapshot_entry.body


def _find_cached(key: bytes) -> "Entry | str":
    """The entry, or the reason for the miss."""
    entry = read_current(HOMES, key)
    if isinstance(entry, str) or (tree := _RootRecord.read(entry).tree) is None:
        return entry
    # The directory that holds the tree is not in the fingerprint, since each new tree would change its stamp.
    directory = os.path.dirname(tree)
    try:
        return entry if is_trusted(os.stat(directory)) else f"another user can write to {directory}"
    except OSError as error:
        return f"{directory} cannot be read ({error.strerror})"


def _make_entry(question: str, cuda: "str | None") -> Entry:
    from cudasnap._get_snapshot import refresh, snapshot_of
    from cudasnap._store.publish import find_or_make
    from cudasnap._toolkit.home import make_home, make_library_home

    if not current_entry(cuda).is_current():
        # Packages changed under this process, and a tree of their files would not be the set that was chosen.
        refresh(cuda=cuda)
    snapshot_entry, _ = get_answer(question, cuda)
    key, snapshot = _key(question, snapshot_entry), snapshot_of(snapshot_entry)
    make = make_home if question == ASK_BUILD_SET else make_library_home
    return find_or_make(
        HOMES,
        key,
        lambda: _find_cached(key),
        lambda: _store(key, make(snapshot)),
        wait=_LOCK_WAIT_SECONDS,
    )


def _store(key: bytes, home: "Home") -> Entry:
    from cudasnap._store.publish import publish

    entry = Entry(key, home.fingerprint, {}, b"")
    _RootRecord(home.root, home.tree).write(entry)
    home.paths.write(entry)
    if reason := home.why_not_storable or publish(HOMES, entry):
        debug("toolkit", f"not stored: {reason}")
    return entry
