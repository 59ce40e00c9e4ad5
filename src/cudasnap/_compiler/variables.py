"""Which variables a kernel shares with the rest of its program.

A kernel that is compiled on demand lies in a binary of its own, with its own copy of each variable. That is
harmless only if the kernel uses none that can change.
"""

import re

from cudasnap._binary.ptx import find_variables_used
from cudasnap._signature.demangle import read_function
from cudasnap._signature.names import without_comments

# What the compiler and cuRAND define and never write: literals and tables.
_CONSTANTS = (
    *("$str", "__unnamed_", "__const_$", "__cudart_", "__func__", "__PRETTY_FUNCTION__"),
    *("_ZTV", "_ZTI", "_ZTS", "precalc_xorwow_", "mrg32k3aM", "__cr_lgamma_table"),
)
# NVIDIA's headers have empty tag objects in these, which macros declare. A user's code may be in one too.
_LIBRARIES = ("cuda::", "cub::", "thrust::", "cute::")
_IS_ON_DEVICE = r"__device__|__constant__|__managed__|\bstatic\b"
# With `const float*` or `Box<const T>`, the variable itself can still change.
_IS_CONST = r"[^*<]*\bconst(?:expr)?\b[^*<]*"


def shared_variables(ptx: bytes, kernels: list[str], texts: list[str]) -> dict[str, tuple[str, ...]]:
    """By lowered name, the C++ names of the variables that each kernel uses and that code can change.

    `texts` are the source and the user's headers.
    """

    def can_change(lowered: str) -> bool:
        name = read_function(lowered)[0]
        if name.startswith(_CONSTANTS):
            return False
        declarations = _find_declarations(name.rpartition("::")[2], texts)
        changeable = [each for each in declarations if not re.fullmatch(_IS_CONST, each)]
        if name.startswith(_LIBRARIES):
            return any(re.search(_IS_ON_DEVICE, each) for each in changeable)
        is_known = any(re.search(_IS_ON_DEVICE, each) for each in declarations)
        return bool(changeable) or not is_known or any("mutable" in text for text in texts)

    used = find_variables_used(ptx, kernels, can_change)
    return {kernel: tuple(read_function(each)[0] for each in names) for kernel, names in used.items()}


def _find_declarations(name: str, texts: list[str]) -> list[str]:
    """Each statement that could declare a variable of this name in any scope, without its values."""
    declares = rf"(?<!\breturn)(?<=[\w>])(?:[\s*&]+|\s*,[\s*&]*){re.escape(name)}\s*(?:,|$)"
    codes = (re.sub(r"(?m)^\s*#.*", "", without_comments(text)) for text in texts if name in text)
    statements = (each for code in codes for each in re.split("[;{}]", code) if name in each)
    return [each for each in map(_without_values, statements) if re.search(declares, each)]


def _without_values(statement: str) -> str:
    """`int a , *b` for `int a[f(1, 2)] = g(3), (*b)[4]`."""
    statement, count = re.sub(r"\(\s*([*&]\s*\w+)\s*\)(?=\s*[(\[])", r" \1", statement), 1
    while count:
        statement, count = re.subn(r"\([^()]*\)|\[[^\[\]]*\]", "", statement)
    return re.sub(r"=[^,]*", "", statement)
