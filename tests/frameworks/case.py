"""A case is a function that changes a fresh environment. Its docstring is its row in the table."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from frameworks.environments import installed


@dataclass(frozen=True)
class Case:
    name: str
    description: str
    change: Callable
    stacks: tuple[str, ...]
    broken: tuple[str, ...]  # the consumers that really stop working
    cause: tuple[str, ...]  # what the report must name
    source: str  # a public report of this break, as owner/repository#number
    variable: str  # the variable at fault, which no installer can repair


CASES = []


def harmless(*stacks):
    return breaks(*stacks, broken=(), cause=())


def breaks(*stacks, cause, broken=None, source="", variable=""):
    """Register a function that changes an environment of these stacks. By default it breaks the first."""

    def register(change):
        consumers = (stacks[0].removesuffix("-cu12"),) if broken is None else broken
        CASES.append(
            Case(change.__name__, change.__doc__, change, stacks, consumers, cause, source, variable)
        )

    return register


def copy_to_system(environment, *pins):
    """A directory outside the environment with these wheels' libraries, as a system-wide toolkit has."""
    directory = environment.directory / "system/lib64"
    directory.mkdir(parents=True)
    for pin in pins:
        for library in installed(pin).rglob("lib*.so*"):
            os.link(library, directory / library.name)
    return directory
