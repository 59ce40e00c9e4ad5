"""The data of a snapshot. The export format and the messages work on it, and `Snapshot` joins the three."""

import msgspec

from cudasnap._catalog.spec import Kind
from cudasnap._host import component_id
from cudasnap._model.problems import Problem

# The version of the export format. A new optional field does not change it.
FORMAT = 1


class Component(msgspec.Struct, frozen=True):
    """A file that was chosen, or for headers a directory.

    Attributes:
        kind: "library", "headers", "tool", "static-library" or "bitcode".
        name: Its name in lookups, such as "nvrtc".
        path: Its absolute path.
        version: Its own version, such as "12.9.86", or None if nothing records one.
        source: Where it was found, such as "wheel", "conda" or "system".
        cuda: The CUDA release that it belongs to, as "12" or "12.9". None if that is unknown, or if it
            serves every release.
        size: Its size in bytes. For headers, the size of the file that marks the set.
        record: The path whose name gave the version, such as a dist-info directory.
        needs_nvjitlink: For a library that links against nvJitLink, the oldest release that it loads with.
        parts: For a library that opens its parts by name, as cuDNN does, their paths in load order.
    """

    kind: Kind
    name: str
    path: str
    version: str | None
    source: str
    cuda: str | None = None
    size: int | None = None
    record: str | None = None
    needs_nvjitlink: str | None = None
    parts: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        """Its kind and its name in lower case, as `Problem.blocks` has them: "library nvjitlink"."""
        return component_id(self.kind, self.name)


class Rejected(msgspec.Struct, frozen=True):
    """A candidate for a component that was passed over.

    Attributes:
        kind: The component's kind, such as "library".
        name: The component's name, such as "nvrtc".
        path: The absolute path of the candidate.
        version: Its version, or None if nothing records one.
        source: Where it was found, such as "wheel", "conda" or "system".
        reason: Why it lost.
        compatible: Whether it would work with the set, and only lost to a better one.
    """

    kind: Kind
    name: str
    path: str
    version: str | None
    source: str
    reason: str
    compatible: bool = False

    @property
    def id(self) -> str:
        """The `Component.id` of what it was a candidate for."""
        return component_id(self.kind, self.name)


class Framework(msgspec.Struct, frozen=True):
    """An installed Python package that was built for one CUDA major.

    Attributes:
        name: "torch", "CuPy", "JAX", "TensorFlow" or "ONNX Runtime".
        cuda: That major, such as "12".
        version: Its own version, or None if no installer records one.
    """

    name: str
    cuda: str
    version: str | None = None


class SnapshotFields(msgspec.Struct, frozen=True, kw_only=True):
    """The docstring of `Snapshot` explains each field."""

    format: int = FORMAT
    id: str
    cuda: str | None
    components: tuple[Component, ...]
    rejected: tuple[Rejected, ...] = ()
    problems: tuple[Problem, ...] = ()
    build: tuple[Component, ...] = ()
    include_dirs: tuple[str, ...] = ()
    platform: str = ""
    reason: str = ""
    advised: str | None = None
    sources: tuple[str, ...] = ()
    frameworks: tuple[Framework, ...] = ()
    prefix: str = ""
