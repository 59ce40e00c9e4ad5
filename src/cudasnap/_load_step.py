"""What a snapshot's entry records for `load_library`. A plain lookup does not import this module."""

import marshal

from cudasnap._entry import MARSHAL_VERSION, Entry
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


def pack_load_steps(steps: "dict[str, list[LoadStep]]") -> bytes:
    """The record that holds each library's steps. It is opaque, so that other hits do not unpack it."""
    table = {
        library: [[getattr(step, name) for name in LoadStep.__slots__] for step in its_steps]
        for library, its_steps in steps.items()
    }
    return marshal.dumps(table, MARSHAL_VERSION)


def read_load_steps(entry: Entry, name: str) -> "list[LoadStep]":
    """The libraries that a library needs, in load order, and then the library itself."""
    library = component_id("library", name.strip())
    return [LoadStep(*values) for values in marshal.loads(entry.records["load steps"])[library]]
