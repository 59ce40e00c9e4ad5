"""Using an exported snapshot in place of discovery.

It is checked by content: each file's size, and the presence of the record that gave its version. Both
survive a moved environment and an image layer, as stamps do not.
"""

import os

from msgspec.structs import replace

from cudasnap._catalog.index import BY_ID, Spec, overridden
from cudasnap._entry import PRESENT, Entry, Fingerprint
from cudasnap._host import Host
from cudasnap._model.snapshot import BUILD, HOMES_DIFFER, Component, Problem, Snapshot, spec_id
from cudasnap._selection.build import REQUIRED
from cudasnap._snapshot.answers import COMPILERS, snapshot_entry, work_out_answers
from cudasnap._store.reads import FileReads
from cudasnap.errors import NotFoundError

# These problems came from the exporter's driver and variables, neither of which is pinned.
_OF_THE_EXPORTER = ("driver ", HOMES_DIFFER)
_DROP = "drop one of the two choices"
_AGAIN = "restore it, or run `snapshot export` again without CUDASNAP_SNAPSHOT"


def pinned_entry(key: bytes, snapshot: Snapshot, host: Host) -> Entry:
    """Raises NotFoundError unless the snapshot describes what is installed here."""
    if snapshot.platform not in ("", host.platform):
        raise NotFoundError(
            f"the pinned snapshot is for {snapshot.platform}, and this is {host.platform}\n"
            "hint: run `snapshot export` on this platform"
        )
    snapshot = replace(
        snapshot,
        components=_pinnable(snapshot.components),
        build=_pinnable(snapshot.build),
        problems=tuple(p for p in snapshot.problems if not p.message.startswith(_OF_THE_EXPORTER)),
    )
    if snapshot.build and (absent := sorted({*REQUIRED} - {*map(spec_id, snapshot.build)})):
        problem = Problem(f"the pinned build set lacks {', '.join(absent)}", _AGAIN, blocks=(BUILD,))
        snapshot = replace(snapshot, build=(), problems=(problem, *snapshot.problems))
    if host.cuda:
        snapshot = _only_release(snapshot, host.cuda)
    override_facts = _check_overrides(snapshot, host)
    facts: dict[str, bytes] = {}
    files = FileReads()
    for component in (*snapshot.components, *snapshot.build):
        spec = BY_ID[spec_id(component)]
        expected = _facts(component, spec)
        for path in expected:
            files.stat(path)
        if not all(files.fingerprint.stamps[path].startswith(fact) for path, fact in expected.items()):
            raise NotFoundError(f"{_what_changed(component, spec, host)}\nhint: {_AGAIN}")
        facts |= expected
    answers = work_out_answers(snapshot, host.cuda, is_pinned=True)
    for component in snapshot.components:
        if spec_id(component) in COMPILERS and not answers.get_compiler(spec_id(component)).mark:
            facts[component.path] = files.fingerprint.stamps[component.path]
    return snapshot_entry(key, Fingerprint(facts | override_facts), snapshot, answers)


def _pinnable(components: tuple[Component, ...]) -> tuple[Component, ...]:
    """A component from a newer catalog cannot be asked for, and the driver is this machine's own."""
    specs = ((component, BY_ID.get(spec_id(component))) for component in components)
    return tuple(replace(c, name=spec.name) for c, spec in specs if spec and spec.family != "driver")


def _only_release(snapshot: Snapshot, cuda: str) -> Snapshot:
    """NVRTC and nvcc may differ in minor. The one that is not of the minor asked for must not answer."""

    def differs(release: str | None) -> bool:
        return not f"{release}.".startswith(f"{cuda}.")

    def conflict(what: str, release: str | None, *blocks: str) -> Problem:
        message = f"CUDA {cuda} was asked for, and the pinned {what} is CUDA {release or 'of no release'}"
        return Problem(message, _DROP, blocks=blocks)

    nvcc_release = snapshot.build[0].cuda if snapshot.build else snapshot.cuda
    if differs(snapshot.cuda) and differs(nvcc_release):
        raise NotFoundError(str(conflict("snapshot", snapshot.cuda)))
    if differs(snapshot.cuda):
        problem = conflict("NVRTC", snapshot.cuda, "library nvrtc", "library nvrtc-builtins")
    elif differs(nvcc_release):
        problem, snapshot = conflict("nvcc", nvcc_release, BUILD, "tool nvcc"), replace(snapshot, build=())
    else:
        return snapshot
    components = tuple(c for c in snapshot.components if spec_id(c) not in problem.blocks)
    return replace(snapshot, components=components, problems=(problem, *snapshot.problems))


def _check_overrides(snapshot: Snapshot, host: Host) -> dict[str, bytes]:
    """Each must lead to the pinned file. Returns the stamps that show a link or wrapper being repointed."""
    paths = {spec_id(c): c.path for c in snapshot.components}
    facts: dict[str, bytes] = {}
    for spec, path in overridden(host.variables).items():
        pinned = paths.get(spec.id)
        if spec.family == "driver" or path == pinned:
            continue
        from cudasnap._discovery.probe import Probe
        from cudasnap._discovery.sources.path import trace

        probe = Probe(host)
        if pinned is None or probe.resolve(trace(probe, path)) != probe.resolve(trace(probe, pinned)):
            raise NotFoundError(
                f"{spec.variable} is {path}, which the pinned snapshot does not use\nhint: {_DROP}"
            )
        facts |= probe.facts
    return facts


def _facts(component: Component, spec: Spec) -> dict[str, bytes]:
    path = os.path.join(component.path, spec.files[0]) if spec.kind == "headers" else component.path
    facts = dict.fromkeys(filter(None, [component.record]), PRESENT)
    return facts | {path: PRESENT if component.size is None else PRESENT + b"%d " % component.size}


def _what_changed(component: Component, spec: Spec, host: Host) -> str:
    from cudasnap._discovery.probe import Probe
    from cudasnap._discovery.sources.override import describe

    now, _ = describe(Probe(host), spec, component.path)
    pinned = (
        f"the pinned {spec.kind} {spec.name} {component.version or '(version unknown)'} at {component.path}"
    )
    if now is None:
        return f"{pinned} is gone"
    # Without its record a file may still tell its minor, which is no sign of another version.
    if now.version and not f"{component.version}.".startswith(f"{now.version}."):
        return f"{pinned} was replaced by version {now.version}"
    if component.size not in (None, now.size):
        return f"{pinned} was replaced: it had {component.size} bytes, and has {now.size}"
    return f"{pinned} may have been replaced: {component.record}, which gave its version, is gone"
