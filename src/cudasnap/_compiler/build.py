"""A miss: take the lock, compile, work out what was read, and publish."""

import time
from contextlib import suppress

from cudasnap._compiler import bundled, diagnose, pch
from cudasnap._compiler.depends import Walk, dependencies, is_users
from cudasnap._compiler.invoke import Invocation
from cudasnap._compiler.rtc import Library, Result
from cudasnap._compiler.scan import UnknowableError
from cudasnap._compiler.search import Disk, Search
from cudasnap._entry import Entry, stamp
from cudasnap._request import BUCKET, Request
from cudasnap._store import publish as store
from cudasnap.errors import CompileError

LOCK_WAIT = 30.0
ATTEMPTS = 3

# By path: the library, and the identity that it is known to have.
_libraries: dict[str, tuple[Library, str | None]] = {}
_proven_targets: set[tuple[str, str]] = set()


def build(request: Request) -> tuple[Entry, bool]:
    """The entry, and whether another process made it."""
    # HIPRTC crashes on a target that it does not know, and has no list of them. A worker tries each first.
    target = request.identity, request.arch
    try:
        built = build_here(request) if request.compiler == "nvrtc" or target in _proven_targets else None
        if built is None:
            from cudasnap._compiler.batch import build_in_worker

            built = build_in_worker(request)
    except CompileError as error:
        raise diagnose.with_install_hint(error, request) from None
    if not built[1]:
        _proven_targets.add(target)
    return built


def build_here(request: Request) -> tuple[Entry, bool] | None:
    """None if only a new process can run this compiler."""
    if request.library not in _libraries:
        library = Library(request.compiler, request.library, request.builtins)
        is_known = stamp(request.library).startswith(request.library_fact)
        _libraries[request.library] = library, request.identity if is_known else None
    library, identity = _libraries[request.library]
    if library.is_shadowed or identity not in (None, request.identity):
        return None
    made: list[Entry] = []

    def make() -> Entry:
        entry, is_exact = _compile(library, request)
        # A compiler that was replaced after this process took its snapshot is not the one in the key.
        if is_exact and identity is not None:
            entry.key = request.stored()[0]
            store.publish(BUCKET, entry)
        made.append(entry)
        return entry

    return store.produce(
        BUCKET, request.private_key(), lambda: request.look() or "", make, wait=LOCK_WAIT
    ), not made


def _compile(library: Library, request: Request) -> tuple[Entry, bool]:
    """The entry, and whether its lookups are sure to be what the compiler saw."""
    arch, output = _target(library, request)
    disk = Disk()
    for attempts_left in reversed(range(ATTEMPTS)):
        result, dirs, search, is_steady = _attempt(library, request, disk, arch, output)
        if is_steady or not attempts_left:
            break
        # Stamp everything before the next attempt, so that it needs no clock to tell a change.
        paths, disk = list(disk.stamps), Disk()
        for path in paths:
            disk.look(path)
    if not result.ok:
        raise diagnose.failure(result.log, request, library)
    if not result.binary:
        raise CompileError(
            f"the compiler gave no {output} output\nhint: check the options {' '.join(request.job.options)}"
        )
    head = {"program": [arch, output, result.log, *result.lowered], "dirs": dirs}
    head["lookups"] = search.lookups if search else []
    entry = store.make_entry(request.key, search.facts if search else {}, head, result.binary)
    return entry, is_steady and search is not None


def _attempt(
    library: Library, request: Request, disk: Disk, arch: str, output: str
) -> tuple[Result, list[str], Search | None, bool]:
    """Compile once. The last value says whether the headers held still meanwhile."""
    dirs = bundled.prepare(library, request, disk)
    # The user's headers are stamped first: a generator may have written them an instant ago.
    before = Walk(request, disk, dirs, lambda path: is_users(request.job, dirs, path))
    invocation = Invocation(library, request, dirs, before)
    flags = invocation.flags(arch, output)
    slot = pch.take(library, request.job.source, flags, invocation.headers) if request.job.auto_pch else None
    disk.newest_change, started = 0, time.time_ns()
    result = invocation.run([*flags, *slot.flags] if slot else flags, output)
    search = None
    if result.ok:
        with suppress(UnknowableError):
            search = dependencies(request, disk, dirs, slot.all_read(result) if slot else result.traced)
    is_steady = disk.newest_change <= started and all(stamp(p) == seen for p, seen in disk.stamps.items())
    if slot:
        slot.put_back(result, search.facts if search and is_steady else None)
    return result, dirs, search, is_steady


def _target(library: Library, request: Request) -> tuple[str, str]:
    """The arch and output to compile for. A GPU that NVRTC does not know gets PTX for an earlier one."""
    arch, output = request.arch, request.job.output
    if request.compiler == "hiprtc":
        return arch, output
    number, targets = int(arch.strip("sm_af")), library.targets()
    if number in targets:
        return arch, output
    if request.device is None or number < targets[0]:
        raise diagnose.unknown_target(arch, library)
    return f"sm_{max(t for t in targets if t < number)}", "ptx" if output == "binary" else output
