"""Precompiled headers. NVRTC's work only in the process that made them, and ignore edits to a header."""

import os
import shutil
from collections.abc import Hashable
from contextlib import suppress

from cudasnap._compiler.includes.scan import leading_directives
from cudasnap._compiler.includes.trace import Trace
from cudasnap._compiler.invocation import Invocation
from cudasnap._compiler.scratch import Scratch
from cudasnap._compiler.workers.pool import PooledCompiler
from cudasnap._compiler.workers.rtc import PCH_HEAP_SIZE
from cudasnap._entry import Fingerprint, stamp

MAX_SETS = 4


class PchSet:
    """A private directory of precompiled headers, for the sources that start with the same directives.

    Attributes:
        directory: Where the compiler keeps the files, in one subdirectory for each set of supplements.
        trace: The headers that are in those files, or None if the compiler did not list them.
        settled_doubts: The doubts about those headers that a second run has shown to be innocent.
    """

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self._scratch = Scratch()
        self.directory = self._scratch.path
        self.trace: Trace | None = Trace([], {})
        self.settled_doubts: set[str] = set()
        self._files: dict[str, bytes] | None = {}
        self._made_from = Fingerprint()

    def is_current(self) -> bool:
        return self._list_files() == self._files and self._made_from.first_change() is None

    def complete(self, trace: Trace | None) -> Trace | None:
        """A run's trace, with the headers that it took from this set."""
        return None if trace is None or self.trace is None else trace.with_precompiled(self.trace)

    def note_new_files(self, trace: Trace | None, made_from: Fingerprint | None) -> bool:
        """Record what a run has added. False if that is not known, so that the set cannot be used again."""
        files = self._list_files()
        if files == self._files:
            return True
        if files is None:
            return False
        if made_from is None:  # the run failed, perhaps after a second try with other options
            for path in files.keys() - (self._files or {}).keys():
                with suppress(OSError):
                    os.unlink(path)
            return self._list_files() == self._files
        self._files, self.trace = files, trace
        self._made_from.stamps.update(made_from.stamps)
        self._made_from.contents.update(made_from.contents)
        return True

    def _list_files(self) -> dict[str, bytes] | None:
        try:
            entries = [entry for each in os.scandir(self.directory) for entry in os.scandir(each)]
            return {entry.path: stamp(entry.path) for entry in entries}
        except OSError:
            return None


def take_set(compiler: PooledCompiler, invocation: Invocation) -> PchSet | None:
    """The set for an invocation, until `keep_set` gives it back. None if there is no room for one."""
    texts = invocation.texts
    key = leading_directives(texts.source), tuple(invocation.options), tuple(texts.headers.items())
    pch_set = compiler.pch_sets.pop(key, None)
    if pch_set and pch_set.is_current():
        return pch_set
    try:
        pch_set = PchSet(key)
        # NVRTC dies of SIGBUS when the disk fills. That costs a worker, but here it would be fatal.
        has_room = compiler.is_worker or shutil.disk_usage(pch_set.directory).free > PCH_HEAP_SIZE
    except OSError:
        return None
    return pch_set if has_room else None


def keep_set(compiler: PooledCompiler, pch_set: PchSet) -> None:
    compiler.pch_sets[pch_set.key] = pch_set
    for key in list(compiler.pch_sets)[:-MAX_SETS]:
        del compiler.pch_sets[key]
