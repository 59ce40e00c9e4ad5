"""The only way that discovery sees the machine. What it reads becomes the snapshot's fingerprint."""

import errno
import os
import stat

from cudasnap._discovery.concurrently import supervisor
from cudasnap._discovery.footprint import Footprint, NotedReads
from cudasnap._entry import is_lasting
from cudasnap._host import Host
from cudasnap._model.problems import ANY_COMPONENT, Problem, note
from cudasnap._selection.findings import Candidate
from cudasnap._store.reads import FileReads, is_recent


class Probe:
    """One search's view of the machine, shared by its threads.

    A path that is absent or denied reads as nothing. Any other failure, such as EIO or EMFILE, raises
    OSError. That is why discovery never calls `os.path.exists` or its kin: they answer an error with False.

    Attributes:
        host: The process that the search is for.
        is_windows: Whether the host is Windows.
        arch: The host's processor, such as "x86_64".
        reads: Every read so far. Its fingerprint may be stored after `confirm`, if the search had no gaps.
        files: What to read through. It notes each path in `footprint`.
        footprint: The paths that were read through this view of the probe.
        scanned: The candidates and the footprint of each place so far, since several sources may name one.
    """

    def __init__(self, host: Host) -> None:
        self.host = host
        self.is_windows = host.platform.startswith("windows")
        self.arch = host.platform.partition("-")[2]
        self.reads = FileReads()
        self.footprint = Footprint()
        self._supervisor = supervisor.get()
        self.files = NotedReads(self.reads, self.footprint.shared, self._supervisor)
        self.scanned: dict[object, tuple[list[Candidate], Footprint]] = {}
        self._problems: set[Problem] = set()
        self._resolved: dict[str, str] = {}

    def noting_in(self, footprint: Footprint, part: set[str] | None = None) -> "Probe":
        """The same probe, with its reads noted in a footprint: in its shared paths, or in another `part`."""
        view = Probe.__new__(Probe)
        files = NotedReads(self.reads, footprint.shared if part is None else part, self._supervisor)
        vars(view).update(vars(self), footprint=footprint, files=files)
        return view

    def getenv(self, name: str) -> str:
        """A variable from the host's key. One that is not listed in `cudasnap._host` reads as unset."""
        return self.host.variables.get(name, "")

    def search_path(self, name: str) -> list[str]:
        """The directories in PATH or its like, less those that depend on the working directory."""
        entries = (entry.strip('"') for entry in self.getenv(name).split(os.pathsep))
        return list(dict.fromkeys(os.path.normpath(entry) for entry in entries if os.path.isabs(entry)))

    def system_path(self, path: str) -> str:
        """Where one of the fixed system paths, such as /usr/local, lies for this host."""
        return self.getenv("CUDASNAP_SYSROOT") + path

    def find_below(self, root: str, relative: str) -> str | None:
        """A path under `root`, if the listings on the way have it. Its absence then costs a hit nothing."""
        path = root
        for name in filter(None, relative.split("/")):
            names = self.files.listdir(path)
            if name not in names:
                spellings = (
                    [each for each in names if each.lower() == name.lower()] if self.is_windows else []
                )
                if not spellings:
                    return None
                name = spellings[0]
            path = path.removesuffix(os.sep) + os.sep + name  # a third of the time of os.path.join
        return path

    def has_name(self, directory: str, name: str) -> bool:
        """Whether a directory has a name, without listing it. The directory's stamp stands for an absence."""
        status = self.files.stat(directory)
        if status is None or not stat.S_ISDIR(status.st_mode):
            return False
        path = os.path.join(directory, name)
        # A name that is added within the clock's present tick would leave the directory's stamp as it is.
        if is_recent(status) or _lstat(path) is not None:
            return self.files.stat(path) is not None
        return False

    def resolve(self, path: str) -> str:
        """The path without links. Repointing one of them changes the stamp that is taken here."""
        status = self.files.stat(path)
        if path not in self._resolved:
            self._resolved[path] = _realpath(path) if status else path
        return self._resolved[path]

    def resolve_if_link(self, file: str) -> str:
        """Resolve a file only if it is a link itself, which spares a look at each directory above it."""
        status = self.files.stat(file) and _lstat(file)
        return self.resolve(file) if status and stat.S_ISLNK(status.st_mode) else file

    def report(self, problem: Problem) -> None:
        self._problems.add(problem)

    def problems(self) -> tuple[Problem, ...]:
        """What was reported and what was denied, in an order that does not depend on the threads."""
        denied = {
            note(
                "path-unreadable",
                f"skipped {path}: {error.strerror}",
                "make it readable if it holds CUDA files",
                affects=(ANY_COMPONENT,),
            )
            for path, error in self.reads.denied.copy().items()
            if error.errno not in (errno.ENAMETOOLONG, errno.EINVAL)  # no file can have such a name
        }
        return tuple(sorted(self._problems | denied, key=lambda problem: problem.message))


def _lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError as error:
        if is_lasting(error):
            return None
        raise


def _realpath(path: str) -> str:
    try:
        # Unless it is strict, realpath takes a link that it could not examine for a plain file.
        return os.path.realpath(path, strict=True)
    except OSError as error:
        if is_lasting(error):
            return os.path.realpath(path)
        raise
