"""Using an exported snapshot in place of discovery.

It is checked by content: each file's size, and the presence of the record that gave its version. Both
survive a moved environment and an image layer, as stamps do not.
"""

import os

from msgspec.structs import replace

from cudasnap._catalog.index import BY_ID, overridden
from cudasnap._catalog.sets import BUILD_REQUIRED
from cudasnap._compiler_facts import CompilerRecord
from cudasnap._entry import PRESENT, Entry, Fingerprint, question_for
from cudasnap._host import Host
from cudasnap._model import problems
from cudasnap._model.problems import BUILD, Problem
from cudasnap._model.snapshot import Component, Snapshot
from cudasnap._release import Release
from cudasnap._snapshot.answers import snapshot_entry, work_out_answers
from cudasnap._store.reads import FileReads
from cudasnap.errors import NotFoundError

# These problems came from the exporter's driver and variables, neither of which is pinned.
_EXPORTERS_PROBLEMS = ("driver-too-old", "cuda-homes-differ")
_DROP_A_CHOICE = "drop one of the two choices"
_EXPORT_AGAIN = "restore it, or run `snapshot export` again without CUDASNAP_SNAPSHOT"


def pinned_entry(key: bytes, snapshot: Snapshot, host: Host) -> Entry:
    """The entry for a pinned snapshot.

    Raises:
        NotFoundError: The snapshot does not describe what is installed here.
        OSError: A file could not be examined just now.
    """
    if snapshot.platform not in ("", host.platform):
        raise NotFoundError(
            f"the pinned snapshot is for {snapshot.platform}, and this is {host.platform}",
            "run `snapshot export` on this platform",
        )
    snapshot = replace(_pinned_part(snapshot), prefix=host.prefix)
    if wanted := Release.parse(host.cuda):
        snapshot = _only_release(snapshot, wanted)
    override_stamps = _check_overrides(snapshot, host)
    files = FileReads()
    stamps: dict[str, bytes] = {}
    for component in (*snapshot.components, *snapshot.build):
        stamps |= _check_component(component, files, host)
    answers = work_out_answers(snapshot, host.cuda, is_pinned=True)
    for component in snapshot.components:
        # With no build ID to read again, only its whole stamp shows that a compiler is still the same build.
        compiler = answers.get(question_for("compile", component.id))
        if compiler and not CompilerRecord.read(compiler).mark:
            stamps[component.path] = files.fingerprint.stamps[component.path]
    return snapshot_entry(key, Fingerprint(stamps | override_stamps), snapshot, answers)


def _pinned_part(snapshot: Snapshot) -> Snapshot:
    """The snapshot without what belongs to the exporter's machine, or a build set that lacks a part."""
    build = _pinnable(snapshot.build)
    kept_problems = tuple(p for p in snapshot.problems if p.code not in _EXPORTERS_PROBLEMS)
    if build and (absent := sorted(set(BUILD_REQUIRED) - {component.id for component in build})):
        message = f"the pinned build set lacks {', '.join(absent)}"
        problem = problems.error("pin-build-set-incomplete", message, _EXPORT_AGAIN, blocks=(BUILD,))
        build, kept_problems = (), (problem, *kept_problems)
    return replace(snapshot, components=_pinnable(snapshot.components), build=build, problems=kept_problems)


def _pinnable(components: tuple[Component, ...]) -> tuple[Component, ...]:
    """A component from a newer catalog cannot be asked for, and the driver is this machine's own."""
    specs = ((component, BY_ID.get(component.id)) for component in components)
    return tuple(replace(c, name=spec.name) for c, spec in specs if spec and spec.family != "driver")


def _only_release(snapshot: Snapshot, wanted: Release) -> Snapshot:
    """NVRTC and nvcc may differ in minor. The one that is not of the minor asked for must not answer."""

    def conflict(what: str, release: str | None, *blocks: str) -> Problem:
        message = f"CUDA {wanted} was asked for, and the pinned {what} is CUDA {release or 'of no release'}"
        return problems.error("pin-release-differs", message, _DROP_A_CHOICE, blocks=blocks)

    nvcc_release = snapshot.build[0].cuda if snapshot.build else snapshot.cuda
    nvrtc_fits, nvcc_fits = (wanted.includes(Release.parse(each)) for each in (snapshot.cuda, nvcc_release))
    if nvrtc_fits and nvcc_fits:
        return snapshot
    if nvcc_fits:
        problem = conflict("NVRTC", snapshot.cuda, "library nvrtc", "library nvrtc-builtins")
    elif nvrtc_fits:
        problem, snapshot = conflict("nvcc", nvcc_release, BUILD, "tool nvcc"), replace(snapshot, build=())
    else:
        raise problems.as_exception(conflict("snapshot", snapshot.cuda))
    components = tuple(c for c in snapshot.components if c.id not in problem.blocks)
    return replace(snapshot, components=components, problems=(problem, *snapshot.problems))


def _check_overrides(snapshot: Snapshot, host: Host) -> dict[str, bytes]:
    """Each must lead to the pinned file. Returns the stamps that show a link or wrapper being repointed."""
    pinned_paths = {component.id: component.path for component in snapshot.components}
    stamps: dict[str, bytes] = {}
    for spec, path in overridden(host.variables).items():
        pinned = pinned_paths.get(spec.id)
        if spec.family == "driver" or path == pinned:
            continue
        from cudasnap._discovery.probe import Probe
        from cudasnap._discovery.sources.path import follow_wrappers

        probe = Probe(host)
        if pinned is None or probe.resolve(follow_wrappers(probe, path)) != probe.resolve(
            follow_wrappers(probe, pinned)
        ):
            message = f"{spec.variable} is {path}, which the pinned snapshot does not use"
            raise NotFoundError(message, _DROP_A_CHOICE)
        stamps |= probe.reads.fingerprint.stamps
    return stamps


def _check_component(component: Component, files: FileReads, host: Host) -> dict[str, bytes]:
    """Its files must be as the pin says. Returns the starts of their stamps, which say as much to a hit."""
    spec = BY_ID[component.id]
    path = os.path.join(component.path, spec.files[0]) if spec.kind == "headers" else component.path
    expected = {component.record: PRESENT} if component.record else {}
    expected[path] = PRESENT if component.size is None else PRESENT + b"%d " % component.size
    for path, start in expected.items():
        files.stat(path)
        if not files.fingerprint.stamps[path].startswith(start):
            raise NotFoundError(_what_changed(component, host), _EXPORT_AGAIN)
    return expected


def _what_changed(component: Component, host: Host) -> str:
    from cudasnap._discovery.probe import Probe
    from cudasnap._discovery.sources.override import describe

    now, _ = describe(Probe(host), BY_ID[component.id], component.path)
    version = component.version or "(version unknown)"
    pinned = f"the pinned {component.kind} {component.name} {version} at {component.path}"
    if now is None:
        return f"{pinned} is gone"
    # Without its record a file may still tell its minor, which is no sign of another version.
    if now.version and not f"{component.version}.".startswith(f"{now.version}."):
        return f"{pinned} was replaced by version {now.version}"
    if component.size not in (None, now.size):
        return f"{pinned} was replaced: it had {component.size} bytes, and has {now.size}"
    return f"{pinned} may have been replaced: {component.record}, which gave its version, is gone"
