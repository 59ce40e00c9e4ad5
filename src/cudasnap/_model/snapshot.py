"""The snapshot as users hold it."""

import sys

from cudasnap._catalog.index import Kind, get_spec
from cudasnap._model.fields import Component, Rejected, SnapshotFields
from cudasnap._model.problems import Problem

__all__ = ["Component", "Problem", "Rejected", "Snapshot"]


class Snapshot(SnapshotFields, frozen=True, kw_only=True):
    """One set of CUDA components that work together, and why the others lost.

    Attributes:
        format: The version of the export format.
        id: A digest of the components' kinds, names and versions. Paths and the driver are left out, so one
            environment has the same id on every machine.
        cuda: The set's release, such as "12.9". It is the major alone if the minor is unknown, and None if
            no CUDA was found.
        components: What was chosen. Each kind and name occurs at most once.
        rejected: The candidates that lost, each with its reason.
        problems: What is wrong with the installation.
        build: nvcc, and then the parts of its own minor. Empty unless they make a working set.
        include_dirs: The include directories for device code, in `-I` order.
        platform: The operating system and processor, such as "linux-x86_64".
        reason: Why this CUDA major was chosen.
        advised: The release to install, where the set has none: the one that was asked for, or else the
            major that suits the framework and the driver.
        sources: The sources that were searched, if CUDASNAP_SOURCES left some out.
        frameworks: The installed frameworks that were built for CUDA. The first has the say in the major.
        prefix: The `sys.prefix` of the environment that it describes. An export leaves it out.
    """

    def find(self, kind: Kind, name: str) -> Component:
        """One chosen component.

        Args:
            kind: "library", "headers", "tool", "static-library" or "bitcode".
            name: The component's name in any letter case, such as "nvrtc".

        Raises:
            NotFoundError: The set lacks it. The error gives the cause and the fix.
            ValueError: No component has this kind and name.
        """
        spec = get_spec(kind, name)
        for component in self.components:
            if component.id == spec.id:
                return component
        from cudasnap._model.messages import why_missing

        raise why_missing(self, spec)

    def to_json(self) -> str:
        """The portable form that `snapshot export` writes: paths under its `prefix` are relative."""
        from cudasnap._model import export

        return export.encode(self)

    @classmethod
    def from_json(cls, data: str | bytes) -> "Snapshot":
        """Read an exported snapshot. Its relative paths are taken to lie in this environment.

        Args:
            data: What `to_json` returned, as text or in any Unicode encoding.

        Raises:
            ValueError: It is not an export, or is one of a later format.
        """
        from cudasnap._model import export

        return export.decode(data, cls, sys.prefix)
