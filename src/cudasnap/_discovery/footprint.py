"""Which paths each part of a search has read. That tells which stamps a lookup must check."""

import os
from collections import defaultdict

from cudasnap._discovery.concurrently import SearchCancelled, Supervisor
from cudasnap._store.reads import FileReads


class Footprint:
    """The paths that one task, or one scan, has read.

    Attributes:
        shared: Those that may bear on any component.
        by_component: Those that were read only to judge one component's candidates.
        after: The wheels' directories that were searched after some components were found, by those.
    """

    def __init__(self) -> None:
        self.shared: set[str] = set()
        self.by_component: defaultdict[str, set[str]] = defaultdict(set)
        self.after: defaultdict[frozenset[str], set[str]] = defaultdict(set)

    def add(self, other: "Footprint") -> None:
        self.shared |= other.shared
        for component, paths in other.by_component.items():
            self.by_component[component] |= paths
        for found, paths in other.after.items():
            self.after[found] |= paths

    def paths_for(self, components: frozenset[str] | None, *, first_wins: bool = False) -> set[str]:
        """The paths that bear on some components, or for None on any.

        With `first_wins`, no candidate that is found after a component's first can matter.
        """
        if components is None:
            return self.shared.union(*self.by_component.values(), *self.after.values())
        paths = self.shared.copy()
        for each in components & self.by_component.keys():
            paths |= self.by_component[each]
        for found, later in self.after.items():
            if not (first_wins and components <= found):
                paths |= later
        return paths


class NotedReads:
    """The reads of a `FileReads` that several threads share, each noted in one thread's set of paths.

    Every read of a search passes through here, so this is also where a cancelled one ends.
    """

    def __init__(self, reads: FileReads, paths: set[str], supervisor: Supervisor) -> None:
        self._reads = reads
        self._paths = paths
        self._supervisor = supervisor

    def _note(self, path: str) -> None:
        if self._supervisor.is_cancelled:
            raise SearchCancelled
        self._paths.add(path)

    def stat(self, path: str) -> os.stat_result | None:
        self._note(path)
        return self._reads.stat(path)

    def is_dir(self, path: str) -> bool:
        self._note(path)
        return self._reads.is_dir(path)

    def is_file(self, path: str) -> bool:
        self._note(path)
        return self._reads.is_file(path)

    def listdir(self, path: str) -> frozenset[str]:
        self._note(path)
        return self._reads.listdir(path)

    def read(self, path: str, limit: int = -1) -> bytes:
        self._note(path)
        return self._reads.read(path, limit)
