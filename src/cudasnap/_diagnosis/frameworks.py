"""Which of the catalog's consumers are installed, and what they require."""

import os
import re

import msgspec

from cudasnap._catalog.consumers import CONSUMERS, Consumer
from cudasnap._diagnosis.installed import Installed, Need, Package, major_in_name


class Framework(msgspec.Struct, frozen=True, eq=False):
    """An installed consumer. It has no `distributions` if it was put on `sys.path` without an installer."""

    consumer: Consumer
    distributions: tuple[Package, ...]
    needs: tuple[Need, ...]
    major: int | None  # the CUDA major that its name, or those of its wheels, give

    @property
    def packages(self) -> list[Package]:
        """Its own distributions, and the installed ones that it requires."""
        required = (need.installed for need in self.needs if need.installed)
        return list(dict.fromkeys([*self.distributions, *required]))

    @property
    def version(self) -> str | None:
        return self.distributions[0].version if self.distributions else None


def find_frameworks(installed: Installed, set_major: int | None) -> list[Framework]:
    """`set_major` stands for the CUDA major of a framework whose name does not give one."""
    frameworks = []
    for consumer in CONSUMERS:
        pattern = re.compile(consumer.distributions)
        own = tuple(
            package for name, package in sorted(installed.packages.items()) if pattern.fullmatch(name)
        )
        if own or _is_on_path(consumer.module, installed.environment.search_path):
            major = max(filter(None, (major_in_name(each.name) for each in own)), default=set_major)
            extras = [extra.format(major=major) for extra in consumer.extras]
            needs = tuple(need for package in own for need in installed.needs_of(package, extras))
            if not any(major_in_name(each.name) for each in own):
                major = next(filter(None, (major_in_name(need.name) for need in needs)), None)
            frameworks.append(Framework(consumer, own, needs, major))
    return frameworks


def _is_on_path(module: str, entries: tuple[str, ...]) -> bool:
    return bool(module) and any(os.path.isfile(os.path.join(each, module, "__init__.py")) for each in entries)
