"""For each question, the stamps that a hit must check. The others could not change its answer."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import reduce
from operator import or_

from cudasnap._catalog.index import BY_ID, SPECS, load_order
from cudasnap._catalog.sets import NVRTC_SET
from cudasnap._discovery.search import Footprints
from cudasnap._entry import ASK_INCLUDE_DIRS, Fingerprint, question_for
from cudasnap._selection.grounds import Grounds, Reasoning, has_references
from cudasnap._selection.linker import LINKER

_DEVICE_HEADERS = [spec.id for spec in SPECS if spec.for_device_code]


def stamps_by_question(
    found: Collection[str], reasoning: Reasoning, footprints: Footprints, fingerprint: Fingerprint
) -> dict[str, int]:
    """Each set of stamps as `Fingerprint.part` takes it. A question that is left out needs them all.

    `found` is the components that the snapshot has.
    """
    bits = {path: 1 << index for index, path in enumerate(fingerprint.stamps)}
    masks: dict[Grounds, int] = {}
    by_question = {}
    for question, grounds in _grounds_by_question(found, reasoning):
        if grounds is not None:
            if grounds not in masks:
                masks[grounds] = sum(map(bits.__getitem__, _paths(grounds, footprints)))
            by_question[question] = masks[grounds]
    return by_question | _stamps_of_absences(found, reasoning, footprints, bits)


def _stamps_of_absences(
    found: Collection[str], reasoning: Reasoning, footprints: Footprints, bits: dict[str, int]
) -> dict[str, int]:
    """A component could appear in any source, and its error tells of the problems that bear on it.

    So only the driver and the files of unrelated wheels are left out, if they have no say in the set.
    """
    base = reasoning.grounds("library nvrtc", NVRTC_SET, losers_count=True)
    if base is None or reasoning.chosen["library nvrtc"].source != "wheel":
        return {}
    always = sum(bits[path] for path in _paths(base, footprints) | footprints.problems.paths_for(None))
    by_wheel: defaultdict[str, int] = defaultdict(int)
    for source in footprints.sources:
        for component, paths in source.by_component.items():
            for wheel in _wheels_of(component):
                by_wheel[wheel] |= sum(bits[path] for path in paths)
    return {
        spec.id: reduce(or_, (by_wheel[wheel] for wheel in _wheels_of(spec.id)), always)
        for spec in SPECS
        if spec.id not in found and spec.family != "driver" and not has_references(spec.id)
    }


def _wheels_of(component: str) -> set[str]:
    """A wheel that has lost some files is blamed for the absence of its others."""
    package = BY_ID[component].package
    return {package.wheel, package.wheel_before_13 or package.wheel}


def _grounds_by_question(
    found: Collection[str], reasoning: Reasoning
) -> Iterator[tuple[str, Grounds | None]]:
    for component in found:
        yield component, reasoning.grounds(component)
        if BY_ID[component].kind == "library":
            needed = [spec.id for spec in load_order(BY_ID[component])]
            if component == LINKER:
                needed.append("static-library cudadevrt")  # a link takes both from one answer
            yield question_for("load", component), reasoning.grounds(component, needed)
        # The order of the include directories depends on where the losing copies lie.
        if component == "library nvrtc":
            grounds = reasoning.grounds(component, _DEVICE_HEADERS, losers_count=True)
            yield question_for("compile", component), grounds
        if component == "headers cudart":
            yield ASK_INCLUDE_DIRS, reasoning.grounds(component, _DEVICE_HEADERS, losers_count=True)


def _paths(grounds: Grounds, footprints: Footprints) -> set[str]:
    tasks = [footprints.frameworks, *footprints.sources[: grounds.last_source]]
    if grounds.needs_driver:
        tasks.append(footprints.driver)
    first_wins = grounds.last_source is not None
    return set().union(*(each.paths_for(grounds.components, first_wins=first_wins) for each in tasks))
