"""A finding, together with the change of packages that it calls for."""

import re

import msgspec
from packaging.requirements import Requirement

from cudasnap._catalog.requirements import Advice
from cudasnap._diagnosis.installed import Installed, Package, canonical
from cudasnap._diagnosis.report import Finding, Severity
from cudasnap._model.problems import Problem


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """What to do to the packages.

    Attributes:
        install: Requirements for pip or uv to meet.
        restore: Installed wheels whose files must be put back.
        remove: Installed wheels that are in the way.
        conda_install: Conda packages to install.
        conda_restore: Installed conda packages whose files must be put back.
    """

    install: tuple[str, ...] = ()
    restore: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    conda_install: tuple[str, ...] = ()
    conda_restore: tuple[str, ...] = ()

    @property
    def names(self) -> set[str]:
        """The packages that it puts in place."""
        wheels = {canonical(Requirement(each).name) for each in (*self.install, *self.restore)}
        return wheels | {re.split("[=<>!~]", each)[0] for each in (*self.conda_install, *self.conda_restore)}


class Cause(msgspec.Struct, frozen=True):
    """The fields are those of a Finding. `change` would remove it, and `package` is the one at fault."""

    code: str
    message: str
    hint: str | None = None
    change: Change = Change()
    severity: Severity = "error"
    consumers: tuple[str, ...] = ()
    package: str = ""

    def as_finding(self) -> Finding:
        return Finding(self.code, self.severity, self.message, self.consumers, self.hint)


def advised(code: str, message: str, advice: Advice) -> Cause:
    """A cause whose cure is the catalog's advice."""
    wanted = advice.requirements
    if wanted is None:
        return Cause(code, message, advice.text)
    if wanted.installer == "conda":
        change = Change(conda_restore=wanted.conda) if wanted.force else Change(conda_install=wanted.conda)
    else:
        change = Change(restore=wanted.pip) if wanted.force else Change(install=wanted.pip)
    return Cause(code, message, None, change)


def from_problem(problem: Problem, installed: Installed) -> Cause:
    cause = advised(problem.code, problem.message, Advice(problem.fix, problem.repair))
    if len(cause.change.restore) == 1 and (package := installed.packages.get(cause.change.names.pop())):
        # The snapshot does not know who installed the wheel, or from where.
        cause = msgspec.structs.replace(restoring(package, cause.code, cause.message), package="")
    return msgspec.structs.replace(cause, severity=problem.severity)


def changing(package: Package, code: str, message: str, change: Change) -> Cause:
    """A cause whose cure changes an installed package, which only its own environment's installer may do."""
    if package.is_in_environment:
        return Cause(code, message, None, change, package=package.name)
    wanted = " ".join((*change.install, *change.restore)) or package.name
    verb = "install" if change.install else "reinstall"
    hint = f"{package.site} is not part of this environment: {verb} {wanted} there"
    return Cause(code, message, hint, package=package.name)


def restoring(package: Package, code: str, message: str, *, remove: tuple[str, ...] = ()) -> Cause:
    """A cause whose cure is to put a wheel's files back."""
    if package.installer == "conda":
        return Cause(code, message, f"reinstall {package.name} with conda", package=package.name)
    if package.exact_requirement is None:
        return Cause(
            code, message, f"build and install {package.name} again from its source", package=package.name
        )
    cause = changing(package, code, message, Change(restore=(package.exact_requirement,), remove=remove))
    if "+" in package.exact_requirement.partition("==")[2] and not cause.hint:
        return msgspec.structs.replace(cause, hint=f"the repair needs the index that {package} came from")
    return cause
