"""For each question, the stamps that a hit must check. The others could not change its answer."""

from collections.abc import Iterable, Iterator

from cudasnap._catalog.index import BY_ID, SPECS, load_order
from cudasnap._discovery.search import Footprints
from cudasnap._entry import Answers, Fingerprint
from cudasnap._selection.grounds import Grounds, Reasoning
from cudasnap._selection.linker import LINKER

_DEVICE_HEADERS = [spec.id for spec in SPECS if spec.for_device_code]


def stamps_by_question(
    found: Iterable[str], reasoning: Reasoning, footprints: Footprints, fingerprint: Fingerprint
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
                masks[grounds] = sum(bits[path] for path in _paths(grounds, footprints))
            by_question[question] = masks[grounds]
    return by_question


def _grounds_by_question(found: Iterable[str], reasoning: Reasoning) -> Iterator[tuple[str, Grounds | None]]:
    for component in found:
        yield component, reasoning.grounds(component)
        if BY_ID[component].kind == "library":
            # Loading refuses a losing copy that the process has already, and so depends on the losers.
            needed = [spec.id for spec in load_order(BY_ID[component])]
            if component == LINKER:
                needed.append("static-library cudadevrt")  # a link takes both from one answer
            grounds = reasoning.grounds(component, ["library nvrtc", *needed], losers_count=True)
            yield Answers.using("load", component), grounds
        # The order of the include directories depends on where the losing copies lie.
        if component == "library nvrtc":
            grounds = reasoning.grounds(component, _DEVICE_HEADERS, losers_count=True)
            yield Answers.using("compile", component), grounds
        if component == "headers cudart":
            yield Answers.INCLUDE_DIRS, reasoning.grounds(component, _DEVICE_HEADERS, losers_count=True)


def _paths(grounds: Grounds, footprints: Footprints) -> set[str]:
    tasks = [footprints.frameworks, *footprints.sources[: grounds.last_source]]
    if grounds.needs_driver:
        tasks.append(footprints.driver)
    first_wins = grounds.last_source is not None
    return set().union(*(each.paths_for(grounds.components, first_wins=first_wins) for each in tasks))
