"""A framework's declared requirements against what is installed."""

from collections.abc import Iterable, Iterator

from cudasnap._diagnosis.cause import Cause, Change, changing
from cudasnap._diagnosis.installed import Need


def unmet_requirements(needs: Iterable[Need]) -> Iterator[Cause]:
    for need in needs:
        if not need.is_unmet:
            continue
        has = f"{need.installed.version} is installed" if need.installed else "it is not installed"
        message = f"{need.framework} needs {need.name}{need.requirement.specifier}, and {has}"
        if (need.installed or need.framework).installer == "conda":
            change = Change(conda_install=(f"{need.name}{need.requirement.specifier}",))
        else:
            change = Change(install=(need.text,))
        if need.installed:
            yield changing(need.installed, "requirement-unmet", message, change)
        else:
            yield Cause("requirement-unmet", message, None, change, package=need.name)
