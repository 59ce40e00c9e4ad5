"""What a snapshot's entry records for `load_library`. A plain lookup does not import this module."""

from cudasnap._entry import Answer, Entry, field_values, question_for
from cudasnap._host import component_id


class LoadStep:
    """One library for `load_library` to load.

    Attributes:
        path: The file that the snapshot chose.
        deep_bind: Whether it must prefer its own symbols to those that the process already has.
        is_explicit: Whether the user chose this file, so that no other copy may stand in for it.
        unfit_paths: The other copies that do not fit the set.
        oldest_nvjitlink: For nvJitLink, the oldest release that may stand in for it. Otherwise empty.
        parts: The libraries that it opens by name, in load order.

    `unfit_paths` and `oldest_nvjitlink` matter only if the process has another copy already. So the stamps of
    the question do not cover them, and `load_library` checks every stamp before it uses them.
    """

    # In the order of the arguments.
    __slots__ = ("path", "deep_bind", "is_explicit", "unfit_paths", "oldest_nvjitlink", "parts")  # noqa: RUF023

    def __init__(
        self,
        path: str,
        deep_bind: bool,
        is_explicit: bool,
        unfit_paths: "tuple[str, ...]",
        oldest_nvjitlink: "tuple[int, ...]",
        parts: "tuple[str, ...]",
    ) -> None:
        self.path = path
        self.deep_bind = deep_bind
        self.is_explicit = is_explicit
        self.unfit_paths = unfit_paths
        self.oldest_nvjitlink = oldest_nvjitlink
        self.parts = parts


def write_load_steps(answer: Answer, steps: "list[LoadStep]") -> None:
    answer.record = list(map(field_values, steps))


def read_load_steps(entry: Entry, name: str) -> "list[LoadStep]":
    """The libraries that a library needs, in load order, and then the library itself."""
    answer = Answer.read(entry, question_for("load", component_id("library", name.strip())))
    return [LoadStep(*values) for values in answer.record]
