"""The requirements that a wheel declares in its METADATA file.

Importing `packaging` would take longer than a whole discovery. So this reads the forms that frameworks use,
and what it does not understand counts as no requirement, or as one that is met.
"""

import operator
import os
import re
from collections.abc import Collection, Iterator

import msgspec

from cudasnap._discovery.names import numbers_in
from cudasnap._discovery.probe import Probe

# The groups are the name, the extras, the versions and the marker.
_REQUIRES_DIST = (
    r"\nRequires-Dist: ((?:nvidia|cuda|cutensor)[\w.-]*) *(?:\[([^]\n]*)\])?([^;\r\n]*);?([^\r\n]*)"
)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# A description of any length follows the requirements.
_LONGEST_HEADERS = 1 << 16


class Declared(msgspec.Struct, frozen=True):
    """One requirement. `versions` is such as "<14,>=13.0.88", and empty for any."""

    name: str
    extras: tuple[str, ...]
    versions: str

    def __str__(self) -> str:
        return self.name + (f"[{','.join(self.extras)}]" if self.extras else "") + self.versions

    def allows(self, version: str) -> bool:
        """Only the numbers of a version count, so a post-release passes for its release."""
        clauses = re.findall(r"([<>=!~]=|[<>])([0-9][^,]*)", self.versions)
        return all(_satisfies(_numbers(version), sign, bound) for sign, bound in clauses)


def declared_requirements(probe: Probe, dist_info: str, extras: Collection[str] = ()) -> Iterator[Declared]:
    """What a wheel requires of NVIDIA's wheels on this platform, when it is installed with these extras."""
    text = probe.files.read(os.path.join(dist_info, "METADATA"), _LONGEST_HEADERS).decode(errors="replace")
    facts = {
        "platform_system": ["Windows" if probe.is_windows else "Linux"],
        "sys_platform": ["win32" if probe.is_windows else "linux"],
        "platform_machine": [probe.arch.replace("x86_64", "AMD64") if probe.is_windows else probe.arch],
        "extra": extras,
    }
    # The last line may have been cut off by the limit.
    for name, its_extras, versions, marker in re.findall(_REQUIRES_DIST, text.rpartition("\n")[0]):
        if not marker.strip() or _holds(marker, facts):
            yield Declared(
                name.lower().replace("_", "-"),
                tuple(its_extras.replace(",", " ").split()),
                versions.strip(" ()").replace(" ", ""),
            )


def _holds(marker: str, facts: dict[str, Collection[str]]) -> bool:
    """Evaluate a marker, innermost brackets first. `facts` has the values that each variable equals."""

    def is_true(comparison: str) -> bool:
        words = comparison.split()
        if len(words) == 3 and words[0] in facts and words[1] in ("==", "!="):
            return (words[2].strip("'\"") in facts[words[0]]) == (words[1] == "==")
        return words == ["True"]

    def without_brackets(expression: str) -> bool:
        return any(all(map(is_true, each.split(" and "))) for each in expression.split(" or "))

    while "(" in marker:
        before, _, rest = marker.rpartition("(")
        inside, _, after = rest.partition(")")
        marker = f"{before} {without_brackets(inside)} {after}"
    return without_brackets(marker)


def _numbers(version: str) -> tuple[int, ...]:
    return numbers_in(re.split("[a-z+]", version)[0])


def _satisfies(installed: tuple[int, ...], sign: str, bound: str) -> bool:
    wanted = _numbers(bound)
    width = max(len(installed), len(wanted))
    padded, padded_wanted = (each + (0,) * (width - len(each)) for each in (installed, wanted))
    if sign in _COMPARISONS:
        return bool(_COMPARISONS[sign](padded, padded_wanted))
    if sign == "~=":
        return padded >= padded_wanted and padded[: len(wanted) - 1] == wanted[:-1]
    is_equal = padded[: len(wanted)] == wanted if bound.endswith("*") else padded == padded_wanted
    return is_equal == (sign == "==")
