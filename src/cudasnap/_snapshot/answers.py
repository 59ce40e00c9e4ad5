"""Deriving an entry's head from its snapshot: every answer that a hit may be asked for.

A record is `found`, a warning and the values; or `missing` and a message; or `machine`, which sends the
lookup from a pinned snapshot to this machine's driver. The values are:

    <kind> <name>     the path
    load <name>       the path, then four values for each library to load (see `cudasnap._dlopen`)
    compiler <name>   the path, version, identity, builtins, "own" or "other" headers, then the includes
    includes          the include directories
    build             nvcc's path
    snapshot          nothing: it says whether the explicit choices could be met

An empty `partial` record marks an answer that is neither stored nor exported.
"""

from collections.abc import Mapping

from cudasnap._catalog.index import BY_ID, SPECS, Spec, load_order
from cudasnap._entry import Entry
from cudasnap._model.snapshot import (
    ALL_CUDA,
    BUILD,
    HOMES_DIFFER,
    Component,
    Snapshot,
    blocker,
    dumps,
    rejections,
    spec_id,
    why_missing,
)
from cudasnap._selection.runtime import CORE_HEADERS
from cudasnap._snapshot.identity import build_id
from cudasnap._store.publish import make_entry

Chosen = dict[str, Component]

# Without this, the install command would be followed to no effect.
_PINNED = "\nhint: the snapshot is pinned, so it sees a new install only when it is exported again"


def snapshot_entry(
    key: bytes,
    facts: Mapping[str, bytes],
    snapshot: Snapshot,
    cuda: str | None,
    *,
    pinned: bool = False,
    partial: bool = False,
) -> Entry:
    chosen = {spec_id(c): c for c in snapshot.components}
    warning = next((str(p) for p in snapshot.problems if p.message.startswith(HOMES_DIFFER)), "")

    def found(component: Component, *values: str) -> list[str]:
        return ["found", warning if component.source == "env" else "", *values]

    def missing(message: str) -> list[str]:
        return ["missing", message + _PINNED if pinned else message]

    head: dict[str, list[str]] = {}
    for spec in SPECS:
        if pinned and spec.family == "driver":
            answer = ["machine"]
        elif component := chosen.get(spec.id):
            answer = found(component, component.path)
        else:
            answer = missing(why_missing(snapshot, spec))
        head[spec.id] = answer
        if spec.kind == "library":
            steps = _load_steps(snapshot, chosen, spec, cuda, pinned) if answer[0] == "found" else []
            head[f"load {spec.name.lower()}"] = answer + steps
    for name in ("nvrtc", "hiprtc"):
        answer = head[f"library {name}"]
        head[f"compiler {name}"] = answer + (
            _compiler(snapshot, chosen, name) if answer[0] == "found" else []
        )
    cudart = chosen.get("headers cudart")
    head["includes"] = found(cudart, *snapshot.include_dirs) if cudart else head["headers cudart"]
    problem = blocker(snapshot, BUILD)
    if snapshot.build and not problem:
        head["build"] = found(snapshot.build[0], snapshot.build[0].path)
    else:
        head["build"] = missing(_no_build(snapshot, chosen))
    refusal = blocker(snapshot, ALL_CUDA)
    head["snapshot"] = ["missing", str(refusal)] if refusal else ["found", ""]
    if partial:
        head["partial"] = []
    return make_entry(key, facts, head, dumps(snapshot).encode())


def _no_build(snapshot: Snapshot, chosen: Chosen) -> str:
    if problem := blocker(snapshot, BUILD):
        return str(problem)
    if "tool nvcc" not in chosen:
        return why_missing(snapshot, BY_ID["tool nvcc"])
    return "the snapshot has no build set\nhint: run `snapshot show` for its problems"


def _load_steps(snapshot: Snapshot, chosen: Chosen, spec: Spec, cuda: str | None, pinned: bool) -> list[str]:
    steps = []
    nvrtc = chosen.get("library nvrtc")
    for each in load_order(spec):
        if component := chosen.get(each.id):
            by_minor = each.name.startswith("nvrtc") and "." in (cuda or "")
            exact = pinned or by_minor or component.source == "override"
            floor = nvrtc.cuda or "" if nvrtc and each.name == "nvJitLink" else ""
            unfit = [r.path for r in rejections(snapshot, each) if not r.compatible]
            flags = " ".join(flag for flag, wanted in (("exact", exact), ("deep", each.deep_bind)) if wanted)
            steps += [component.path, flags, floor, "\n\n".join(unfit)]
    return steps


def _compiler(snapshot: Snapshot, chosen: Chosen, name: str) -> list[str]:
    compiler, builtins = chosen[f"library {name}"], chosen.get(f"library {name}-builtins")
    if name == "hiprtc":
        own, includes = True, [c.path for c in [chosen.get("headers hip")] if c]
    else:
        own = all(each in chosen and chosen[each].cuda == compiler.cuda for each in CORE_HEADERS)
        includes = list(snapshot.include_dirs)
    identity = f"{compiler.version} {compiler.size} {build_id(compiler.path)}"
    return [
        compiler.version or "",
        identity,
        builtins.path if builtins else "",
        "own" if own else "other",
        *includes,
    ]
