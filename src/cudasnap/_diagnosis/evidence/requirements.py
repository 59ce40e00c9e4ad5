"""A framework's declared requirements against what is installed."""

import re
from collections.abc import Iterable, Iterator

from cudasnap._catalog.consumers import UNDECLARED_IMPORTS
from cudasnap._diagnosis.cause import Cause, Change, changing, restoring
from cudasnap._diagnosis.installed import Installed, Need, Package, is_cuda_wheel, major_in_name
from cudasnap._diagnosis.trial import Result


def unmet_requirements(needs: Iterable[Need]) -> Iterator[Cause]:
    """A cause for each package of the wrong version, and one for all that a framework lacks."""
    absent: dict[Package, dict[str, Need]] = {}
    for need in needs:
        if need.is_unmet and need.installed:
            message = f"{need.framework} needs {_short(need)}, and {need.installed.version} is installed"
            yield changing(need.installed, "requirement-unmet", message, _meeting([need], need.installed))
        elif need.is_unmet and not (need.framework.installer == "conda" and is_cuda_wheel(need.name)):
            absent.setdefault(need.framework, {})[_short(need)] = need
    for framework, by_text in absent.items():
        verb = "are" if len(by_text) > 1 else "is"
        message = f"{framework} needs {', '.join(by_text)}, which {verb} not installed"
        yield Cause("requirement-unmet", message, None, _meeting(by_text.values(), framework))


def _short(need: Need) -> str:
    return f"{need.name}{need.requirement.specifier}"


def _meeting(needs: Iterable[Need], like: Package) -> Change:
    """What meets some needs, through the installer of the package `like`."""
    if like.installer == "conda":
        return Change(conda_install=tuple(map(_short, needs)))
    return Change(install=tuple(need.text for need in needs))


def undeclared_imports(name: str, failures: Iterable[Result], installed: Installed) -> Iterator[Cause]:
    text = "\n".join(error for failure in failures for error in failure.errors)
    for module in dict.fromkeys(re.findall(r"No module named '(\w+)'", text)):
        package = UNDECLARED_IMPORTS.get(module)
        if package and package not in installed.packages:
            message = f"{name} imports {module} without requiring it, and {package} is not installed"
            yield Cause("requirement-unmet", message, None, Change(install=(package,)), package=package)


def builds_for_other_python(packages: Iterable[Package]) -> Iterator[Cause]:
    """The packages that were compiled for another Python, as after its upgrade or a copy of the directory."""
    for package in packages:
        python = package.environment.markers["python_version"]
        if package.only_python not in (python, None):
            message = f"{package} was built for Python {package.only_python}, and this is Python {python}"
            yield restoring(package, "build-for-other-python", message)


def build_for_other_major(distributions: Iterable[Package], major: int, installed: Installed) -> Cause | None:
    """A framework's build for another CUDA than `major`, which is the one that is installed."""
    others = [each for each in distributions if major_in_name(each.name) not in (major, None)]
    if not others or not all(each.is_in_environment for each in others):
        return None
    fitting = {each.name.replace(str(major_in_name(each.name)), str(major)): each for each in others}
    install = tuple(
        f"{name}=={old.version}" for name, old in fitting.items() if name not in installed.packages
    )
    # Removing one build deletes the files that it shares with the other.
    sharing = (
        installed.packages[name].exact_requirement
        for name, old in fitting.items()
        if name in installed.packages and not old.files.keys().isdisjoint(installed.packages[name].files)
    )
    change = Change(
        install=install, restore=tuple(filter(None, sharing)), remove=tuple(each.name for each in others)
    )
    names = f"{' and '.join(map(str, others))} {'are' if others[1:] else 'is'}"
    conflict = f"the installed libraries are CUDA {major}" if install else f"{max(fitting)} is installed too"
    message = f"{names} for CUDA {major_in_name(others[0].name)}, but {conflict}"
    return Cause("build-for-other-cuda", message, None, change, package=others[0].name)
