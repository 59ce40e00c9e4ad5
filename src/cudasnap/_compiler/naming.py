"""Finding the kernels of a job that names none.

A probe must be part of the compile, so the kernels are guessed from the text beforehand. The binary then
shows which guesses were right, and whether any kernel was missed.
"""

import re
from collections import Counter

from cudasnap._signature import demangle
from cudasnap._signature.names import DeclaredKernels, find_kernels
from cudasnap._signature.probe import KernelProbe

_BUILTIN_WORDS = {
    *("const", "volatile", "__restrict__", "__restrict", "void", "bool", "char", "short", "int", "long"),
    *("signed", "unsigned", "float", "double", "size_t", "ptrdiff_t"),
    *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


class Guess:
    """The kernels that a source and the user's headers seem to define.

    Attributes:
        probes: One for each that needs one. A wrong one costs nothing.
        is_complete: Whether the texts show no sign of any other kernel.
    """

    def __init__(self, texts: list[str], *, binary_lists_kernels: bool) -> None:
        self._texts = [text for text in texts if "__global__" in text]
        self.probes: list[KernelProbe] = []
        found = [find_kernels(text) for text in self._texts]
        counts = Counter(name for each in found for name in each.plain)
        templates = {name for each in found for name in each.templates}
        for text, each in zip(self._texts, found, strict=True):
            # An overloaded name does not choose one kernel.
            names = [name for name in each.plain if counts[name] == 1 and name not in templates]
            # A kernel that its mangled name describes gets no probe, so that its compile is no slower.
            names_suffice = binary_lists_kernels and '"C"' not in text and not each.has_prefixes
            names = [name for name in names if not (names_suffice and _takes_only_builtins(each, name))]
            self.probes += [KernelProbe(name, text, is_guess=True) for name in names]
        self.is_complete = len(self.probes) == counts.total() and not any(each.has_others for each in found)

    def corrected(self, listed: dict[str, tuple[str, str]]) -> list[KernelProbe]:
        """The probes for a second run, or none if the first gave every plain kernel its signature.

        Args:
            listed: By C++ name, the lowered name and the probe of each kernel that the first run gave.
        """
        # A template's instances are left to be probed on demand: a lambda among its arguments has no name.
        plain = {name: symbol for name, symbol in listed.items() if name[-1] != ">" and name[:2] != "_Z"}
        if all(probe or demangle.has_only_builtins(lowered) for lowered, probe in plain.values()):
            return []
        return [KernelProbe(name, self._text_with(name), is_guess=True) for name in plain]

    def _text_with(self, name: str) -> str:
        return next((text for text in self._texts if name.rpartition(")")[2] in find_kernels(text).plain), "")


def _takes_only_builtins(kernels: DeclaredKernels, name: str) -> bool:
    """Whether each parameter has only such words, but for a name after its type."""
    lists = (each.parameters for each in kernels.declarations[name])
    parameters = [re.findall(r"\w+|[#(<]", each) for text in lists for each in text.split(",")]
    return all(_BUILTIN_WORDS.issuperset(words[:-1] or words) for words in parameters)
