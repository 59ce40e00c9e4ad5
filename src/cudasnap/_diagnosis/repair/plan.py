"""Merging the changes of all causes into the fewest commands that leave every framework's pins whole."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from cudasnap._diagnosis.cause import Cause, Change
from cudasnap._diagnosis.environment import Environment
from cudasnap._diagnosis.frameworks import Framework
from cudasnap._diagnosis.installed import Installed, Need, canonical, is_cuda_wheel
from cudasnap._diagnosis.repair import installers
from cudasnap._diagnosis.report import Repair


def respect_pins(cause: Cause, frameworks: Sequence[Framework]) -> Cause:
    """The cause, with another cure if its own would break what a framework requires."""
    pinned = {pin.name for pin in _pins(frameworks) if is_cuda_wheel(pin.name)}
    removable = tuple(name for name in cause.change.remove if name not in pinned)
    cause = replace(cause, change=replace(cause.change, remove=removable))
    for wanted in map(Requirement, cause.change.install):
        for pin in _pins(frameworks):
            if pin.name != canonical(wanted.name) or _can_be_met(
                wanted.specifier & pin.requirement.specifier
            ):
                continue
            # The pinned package is right, so the one that does not go with it has strayed from its own pin.
            strayed = [need.text for need in _needs(frameworks) if need.is_unmet and is_cuda_wheel(need.name)]
            if strayed and cause.code != "requirement-unmet":
                return replace(cause, change=Change(install=tuple(strayed)))
            hint = (
                f"it takes {wanted}, but {pin.framework} needs {pin.text}: "
                f"use another version of {pin.framework.name}, or separate environments"
            )
            return replace(cause, change=Change(), hint=hint)
    return cause


def without_stray_conda(cause: Cause, environment: Environment) -> Cause:
    """The cause, with a hint for a cure that takes conda where there is no conda environment to change."""
    change = cause.change
    if environment.conda_prefix or not (change.conda_install or change.conda_restore):
        return cause
    if change.conda_install:
        packages = installers.shell_line(change.conda_install)
        hint = (
            f"{installers.UNAIMED_CONDA_INSTALL} -c conda-forge {packages}, "
            "or install the CUDA toolkit and set CUDA_HOME"
        )
    else:
        hint = f"reinstall {', '.join(change.conda_restore)} in the conda environment that holds it"
    return replace(cause, hint=hint, change=replace(change, conda_install=(), conda_restore=()))


def plan_repair(
    causes: Sequence[Cause],
    frameworks: Sequence[Framework],
    installed: Installed,
    *,
    is_optional: bool = False,
) -> Repair:
    """`causes` have been through `respect_pins`. An optional repair is never run, so it has no obstacle."""
    changes = [cause.change for cause in causes]
    remove = _unique(name for change in changes for name in change.remove)
    wanted = _merged((each for change in changes for each in change.install), frameworks, installed)
    restore = _unique(each for change in changes for each in change.restore)
    # A wheel that is replaced by another version gets whole files anyway.
    restore = [each for each in restore if canonical(Requirement(each).name) not in (*wanted, *remove)]
    install = list(map(str, wanted.values()))
    conda_install = _unique(each for change in changes for each in change.conda_install)
    conda_restore = _unique(each for change in changes for each in change.conda_restore)

    commands: list[installers.Command] = []
    dry_runs: tuple[installers.Command, ...] = ()
    obstacle = None
    if (conda_install or conda_restore) and (prefix := installed.environment.conda_prefix):
        conda = installers.CondaInstaller(installed.environment, prefix)
        commands += [conda.install(conda_install)] if conda_install else []
        commands += conda.restore(conda_restore) if conda_restore else []
        obstacle = None if is_optional else conda.obstacle()
    if remove or install or restore:
        restored = (canonical(Requirement(each).name) for each in restore)
        wheels = installers.WheelInstaller(installed, [*remove, *wanted, *restored])
        if restore and all(_is_a_swap(each, installed) for each in wanted.values()):
            installs = wheels.restore([*install, *restore])
        else:
            installs = [wheels.install([*install, *_guards(wanted, remove, frameworks)])] if install else []
            installs += wheels.restore(restore) if restore else []
        commands += [*wheels.preparation, *wheels.clear_links()]
        commands += [wheels.remove(remove), *installs] if remove else installs
        dry_runs = wheels.dry_runs(installs) if remove else ()
        obstacle = None if is_optional else obstacle or wheels.obstacle()
    project = installers.project_advice(installed.environment, install, remove, conda_install)
    return Repair(tuple(commands), project, obstacle, dry_runs)


def _needs(frameworks: Sequence[Framework]) -> Iterator[Need]:
    return (need for framework in frameworks for need in framework.needs)


def _pins(frameworks: Sequence[Framework]) -> Iterator[Need]:
    """The requirements that hold now, and so must go on holding."""
    return (need for need in _needs(frameworks) if need.is_binding and need.installed and not need.is_unmet)


def _merged(
    texts: Iterable[str], frameworks: Sequence[Framework], installed: Installed
) -> dict[str, Requirement]:
    """By name, one requirement for each package that is to change, narrowed to the frameworks' pins."""
    merged: dict[str, Requirement] = {}
    for requirement in map(Requirement, texts):
        first = merged.setdefault(canonical(requirement.name), requirement)
        first.extras = first.extras | requirement.extras
        if _can_be_met(both := first.specifier & requirement.specifier):
            first.specifier = both
    for name, requirement in list(merged.items()):
        package = installed.packages.get(name)
        if (
            package
            and package.satisfies(requirement)
            and not requirement.extras
            and package.is_in_environment
        ):
            del merged[name]
    for pin in _pins(frameworks):
        if pin.name in merged:
            merged[pin.name].specifier &= pin.requirement.specifier
    for requirement in merged.values():
        requirement.specifier = _simplified(requirement.specifier)
    return merged


def _simplified(specifiers: SpecifierSet) -> SpecifierSet:
    """The same versions in fewer words: "==13.0.3" for "==13.*,==13.0.*,==13.0.3"."""
    equalities = [each for each in specifiers if each.operator == "=="]
    if not equalities:
        return specifiers
    narrowest = max(equalities, key=lambda each: (not each.version.endswith("*"), each.version.count(".")))
    ranges = [each for each in specifiers if each.operator != "=="] if narrowest.version.endswith("*") else []
    return SpecifierSet(",".join(map(str, [narrowest, *ranges])))


def _is_a_swap(requirement: Requirement, installed: Installed) -> bool:
    """Whether it only changes the version of a CUDA wheel, so that it needs no resolver."""
    name = canonical(requirement.name)
    return is_cuda_wheel(name) and name in installed.packages and not requirement.extras


def _guards(wanted: dict[str, Requirement], remove: list[str], frameworks: Sequence[Framework]) -> list[str]:
    """What to name beside the wanted packages, since installers keep only the pins of what is named."""
    guards = []
    only_cuda = all(map(is_cuda_wheel, wanted))  # these require nothing but each other
    for framework in frameworks:
        for package in framework.distributions:
            needs = [need for need in framework.needs if need.framework is package]
            if package.name in (*wanted, *remove) or not package.is_in_environment:
                continue
            at_risk = (
                need for need in needs if not only_cuda or (need.installed and is_cuda_wheel(need.name))
            )
            if not any(need.requirement.specifier for need in at_risk):
                continue
            # Naming a framework restores all of its pins, even one that its user overrode on purpose.
            if not any(need.is_unmet and not need.is_optional and need.name not in wanted for need in needs):
                guards.append(f"{package.name}=={package.version}")
                continue
            guards += [
                f"{pin.name}{pin.requirement.specifier}"
                for pin in _pins([framework])
                if pin.requirement.specifier and pin.name not in wanted and is_cuda_wheel(pin.name)
            ]
    return _unique(guards)


def _can_be_met(specifiers: SpecifierSet) -> bool:
    """If any version meets them all, then so does one that they name, or one just above that."""
    candidates = [Version("0")]
    for specifier in specifiers:
        with suppress(InvalidVersion):
            named = Version(specifier.version.removesuffix(".*"))
            candidates += [named, Version(f"{named.base_version}.0.0.0.1")]
    return any(specifiers.contains(candidate, prereleases=True) for candidate in candidates)


def _unique(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))
