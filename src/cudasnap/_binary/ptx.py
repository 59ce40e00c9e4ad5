"""Reading PTX: its kernels, and the variables that each one can reach."""

import re
from collections.abc import Callable, Iterable

from cudasnap._binary.contents import Contents, DamagedError
from cudasnap._signature.probe import PREFIX

_ENTRY = re.compile(r"\.entry\s+([^\s(){};]+)\s*(?:\(([^()]*)\))?[^{};]*([{;])")
_COMMENTS_AND_STRINGS = r'(?s)//[^\n]*|/\*.*?\*/|"[^"\n]*"'
_WORD = r"[\w$]+"
# A compiler starts each variable and each function at the start of a line.
_VARIABLE = (
    r"\n(?:\.(?:visible|weak|extern|common)\s+)?\.(?:global|const)\s[^=;\[]*?([\w$]+)\s*([=;\[][^\n]*)"
)
_FUNCTION = (
    r"\n(?:\.(?:visible|weak|extern)\s+)?\.(?:entry|func)\s+(?:\.attribute\S*\s*)?(?:\([^()]*\)\s*)?([\w$]+)"
)


def read_ptx(ptx: bytes) -> Contents:
    """The contents of PTX that a compiler has just given."""
    return _read(ptx.decode(errors="surrogateescape"))


def read_ptx_file(ptx: bytes) -> Contents:
    """The same for PTX from anywhere, which may have comments and may be cut short. Raises DamagedError."""
    text = re.sub(_COMMENTS_AND_STRINGS, " ", ptx.decode(errors="surrogateescape"))
    after_last_statement = text[max(text.rfind("}"), text.rfind(";")) + 1 :]
    is_unfinished = re.search(r"\.(?:entry|func|global|const|visible|weak|extern)\b", after_last_statement)
    if text.count("{") != text.count("}") or is_unfinished or ".address_size" not in text:
        raise DamagedError("is cut short")
    return _read(text)


def list_variables(ptx: bytes) -> list[str]:
    """The lowered name of each variable in global or constant memory."""
    return [name for name, _ in re.findall(_VARIABLE, ptx.decode(errors="surrogateescape"))]


def find_variables_used(
    ptx: bytes, kernels: Iterable[str], counts: Callable[[str], bool]
) -> dict[str, tuple[str, ...]]:
    """By lowered name, the variables that each of these kernels can reach, for those that reach any.

    Only the variables for which `counts` holds are given. A kernel reaches what it names, and all that a
    function or a variable's initial value names in turn.
    """
    text = ptx.decode(errors="surrogateescape")
    texts = dict(re.findall(_VARIABLE, text))
    variables = {name for name in texts if PREFIX not in name}
    if not variables:
        return {}
    # A comment names the next kernel, and the sections of debug information name everything.
    code = re.sub(_COMMENTS_AND_STRINGS, " ", re.sub(_VARIABLE, "", text))
    _, *pieces = re.split(_FUNCTION, re.sub(r"\.section\s+\.debug[^{]*\{[^}]*", "", code))
    for name, piece in zip(pieces[::2], pieces[1::2], strict=True):
        texts[name] = texts.get(name, "") + piece  # a function may be declared before it is defined
    names_in = {name: texts.keys() & set(re.findall(_WORD, each)) for name, each in texts.items()}
    used = {}
    for kernel in kernels:
        reached, waiting = {kernel}, [kernel]
        while waiting:
            new = names_in.get(waiting.pop(), set()) - reached
            reached |= new
            waiting += new
        # Asked last, since it is slow and cub defines a thousand variables that no kernel reaches.
        if names := tuple(filter(counts, sorted(reached & variables))):
            used[kernel] = names
    return used


def _read(text: str) -> Contents:
    entries = {
        name: tuple(_size_of(each) for each in parameters.split(",") if each.strip())
        for name, parameters, end in _ENTRY.findall(text)
        if end == "{"
    }
    words = (line.split() for line in text.replace(";", "\n").split("\n") if PREFIX in line)
    return Contents(entries, [each[-1] for each in words if ".global" in each])


def _size_of(parameter: str) -> int:
    """8 for `.param .u64 x`, and 12 for `.param .align 4 .b8 x[12]`. A texture reference has none."""
    bits = next((word[2:] for word in parameter.split() if word[0] == "." and word[2:].isdecimal()), "0")
    length = parameter.partition("[")[2].partition("]")[0].strip()
    return int(bits) // 8 * (int(length) if length.isdecimal() else 1)
