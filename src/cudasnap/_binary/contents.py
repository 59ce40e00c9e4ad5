"""The kernels in a binary, and the C++ name to list each under."""

from cudasnap._signature import demangle
from cudasnap._signature.probe import PREFIX, Label, match_probes

# The kernels in these namespaces are launched by NVIDIA's own host code.
_LIBRARIES = ("cub::", "thrust::", "cuda::")


class DamagedError(Exception):
    """A binary is cut short or malformed. The text completes "the file ...", as in "is cut short"."""


class Contents:
    """What a cubin or PTX holds.

    Attributes:
        entries: By lowered name, the size of each parameter of each kernel.
        symbols: The lowered names of everything else, or at least of the probes and anchors.
    """

    def __init__(self, entries: dict[str, tuple[int, ...]], symbols: list[str]) -> None:
        # In C++11 a probe is a kernel itself.
        self.entries = {name: sizes for name, sizes in entries.items() if PREFIX not in name}
        self.symbols = [*symbols, *(name for name in entries if PREFIX in name)]

    def labels(self) -> dict[str, list[tuple[Label, str]]]:
        """By lowered name, the labels of each kernel that has any, each with its probe."""
        return match_probes(list(self.entries), self.symbols)

    def list_kernels(self) -> dict[str, tuple[str, str]]:
        """By C++ name, each kernel's lowered name and its probe's, which is "" if it has none."""
        named, probes = [], {}
        labels = self.labels()
        for lowered in self.entries:
            given = [(label, probe) for label, probe in labels.get(lowered, ()) if not label.is_guess]
            named += [(label.expression, (lowered, probe)) for label, probe in given]
            if not given:
                probes[lowered] = labels[lowered][0][1] if lowered in labels else ""
        return merge_listings([*named, *name_kernels(probes).items()])


def name_kernels(probes: dict[str, str]) -> dict[str, tuple[str, str]]:
    """List kernels that nobody has named, given each one's probe by its lowered name."""
    names = ((demangle.read_function(lowered)[0], (lowered, probe)) for lowered, probe in probes.items())
    return merge_listings([(name, symbol) for name, symbol in names if not name.startswith(_LIBRARIES)])


def merge_listings(kernels: list[tuple[str, tuple[str, str]]]) -> dict[str, tuple[str, str]]:
    """Kernels by name, in order. Those that share a name are each listed by the cast that chooses it."""
    by_name: dict[str, dict[str, str]] = {}
    for name, (lowered, probe) in kernels:
        probes = by_name.setdefault(name, {})
        probes[lowered] = probes.get(lowered) or probe
    listed = {}
    for name, probes in by_name.items():
        casts = [_cast(name, lowered) for lowered in probes] if len(probes) > 1 else [name]
        for cast, symbol in zip(casts, probes.items(), strict=True):
            # Static kernels of two linked files may even have the same parameters.
            listed[cast if casts.count(cast) == 1 else symbol[0]] = symbol
    return dict(sorted(listed.items()))


def _cast(name: str, lowered: str) -> str:
    parameters = demangle.read_function(lowered)[1]
    return lowered if parameters is None else f"(void(*)({', '.join(map(demangle.plain, parameters))})){name}"
