"""Sorting components under the directories that they share, so that a table says each long path once."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from cudasnap._model.fields import Component


def group_by_root(components: Sequence[Component], width: int) -> Iterator[tuple[str, list[Component]]]:
    """Each root with its components, which are of one source.

    A root is as short as it can be while the paths below it fit in `width` characters.
    """
    for of_source in _partition(components, lambda each: (each.source, os.path.splitdrive(each.path)[0])):
        yield from _split(of_source, width)


def _split(components: list[Component], width: int) -> Iterator[tuple[str, list[Component]]]:
    root = os.path.commonpath([os.path.dirname(each.path) for each in components])

    def first_directory(component: Component) -> str:
        return os.path.relpath(os.path.dirname(component.path), root).partition(os.sep)[0]

    fit = all(len(os.path.relpath(each.path, root)) <= width for each in components)
    parts = _partition(components, first_directory)
    if fit or len(parts) == 1:
        yield root, components
    else:
        for part in parts:
            yield from _split(part, width)


def _partition(
    components: Iterable[Component], key: Callable[[Component], Hashable]
) -> list[list[Component]]:
    groups: dict[Hashable, list[Component]] = {}
    for component in components:
        groups.setdefault(key(component), []).append(component)
    return list(groups.values())
