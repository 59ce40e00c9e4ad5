"""Which variables a kernel shares with the rest of its program.

A kernel that is compiled on demand lies in a binary of its own, with its own copy of each variable. That is
harmless only if the kernel uses none that can change.
"""

import re

from cudasnap._binary.ptx import find_variables_used
from cudasnap._signature.demangle import read_function
from cudasnap._signature.names import without_comments

# What the compiler and NVIDIA's headers define and never write: literals, tables and empty tag objects.
_CONSTANTS = (
    *(
        "$str",
        "__unnamed_",
        "__const_$",
        "__cudart_",
        "__func__",
        "__PRETTY_FUNCTION__",
        "_ZTV",
        "_ZTI",
        "_ZTS",
    ),
    *("cuda::", "cub::", "thrust::", "cute::", "precalc_xorwow_", "mrg32k3a", "__cr_lgamma_table"),
)


def shared_variables(ptx: bytes, kernels: list[str], texts: list[str]) -> dict[str, tuple[str, ...]]:
    """By lowered name, the C++ names of the variables that each kernel uses and that code can change.

    `texts` are the source and the user's headers.
    """

    def can_change(lowered: str) -> bool:
        name = read_function(lowered)[0]
        return not name.startswith(_CONSTANTS) and not _is_declared_const(name.rpartition("::")[2], texts)

    used = find_variables_used(ptx, kernels, can_change)
    return {kernel: tuple(read_function(each)[0] for each in names) for kernel, names in used.items()}


def _is_declared_const(name: str, texts: list[str]) -> bool:
    """Whether the only statements that could declare a variable of this name make it a constant."""
    statements = [
        statement.partition("=")[0]
        for text in texts
        if name in text
        for statement in re.split("[;{}]", without_comments(text))
        if re.search(rf"\b{re.escape(name)}\b", statement.partition("=")[0]) and "(" not in statement
    ]
    declarations = [each for each in statements if re.search(r"__device__|__constant__|\bstatic\b", each)]
    # With `const float*` or `Box<const T>`, the variable itself can still change.
    is_const = r"[^*<#]*\bconst(?:expr)?\b[^*<#]*"
    last_lines = (re.sub(r"(?m)^\s*#.*", "", each) for each in declarations)
    has_mutable_member = any("mutable" in text for text in texts)
    return (
        bool(declarations) and not has_mutable_member and all(re.fullmatch(is_const, x) for x in last_lines)
    )
