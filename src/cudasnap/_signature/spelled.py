"""Signatures for kernels that have no probe: from a mangled name, or from a declaration that the user wrote.

Both give each type's spelling and no more, so the binary's own size for each parameter completes them.
"""

import re
from dataclasses import replace

from cudasnap._argument_errors import ArgumentHint, BadValueError
from cudasnap._signature import demangle, dtypes
from cudasnap._signature.decode import Element, to_parameter, with_names
from cudasnap._signature.names import parameter_names, plain_name
from cudasnap._signature.parameters import Parameter, Signature
from cudasnap.errors import LaunchError

_POINTER_SIZE = 8
# The typedefs that a declaration may use. A mangled name has none.
_TYPEDEFS = {
    "int8_t": "signed char",
    "int16_t": "short",
    "int32_t": "int",
    "int64_t": "long long",
    "uint8_t": "unsigned char",
    "uint16_t": "unsigned short",
    "uint32_t": "unsigned int",
    **dict.fromkeys(("uint64_t", "size_t", "uintptr_t"), "unsigned long long"),
    **dict.fromkeys(("cudaTextureObject_t", "cudaSurfaceObject_t"), "unsigned long long"),
    **dict.fromkeys(("ptrdiff_t", "intptr_t", "ssize_t"), "long long"),
    "half": "__half",
    "half2": "__half2",
    "nv_bfloat16": "__nv_bfloat16",
    "uint": "unsigned int",
    "cuComplex": "float2",
    "cuFloatComplex": "float2",
    "cuDoubleComplex": "double2",
}
_INTEGER_WORDS = {"signed", "unsigned", "short", "long", "int", "char"}
_IGNORED_WORDS = {"volatile", "struct", "class", "enum", "__restrict__", "__restrict", "__grid_constant__"}


def from_mangled_name(expression: str, lowered: str, sizes: tuple[int, ...], source: str) -> Signature:
    """Raises LaunchError if the name does not have the parameters, as that of an `extern "C"` kernel."""
    name = plain_name(expression)
    spellings = demangle.read_function(lowered)[1] if sizes else []
    parameters = None if spellings is None else _fit(spellings, sizes)
    if parameters is None:
        example = f'{{"{name}": "(float* x, int n)"}}'
        raise LaunchError(
            f"the binary gives only the sizes of the parameters of {name} ({_in_bytes(sizes)}), "
            "so no argument can be checked",
            ArgumentHint("load it with its declaration, as in ", "signatures", "", example),
        )
    return with_names(name, parameters, parameter_names(source, expression, len(parameters)))


def from_declaration(expression: str, declaration: str, sizes: tuple[int, ...]) -> Signature:
    """Raises ValueError unless `declaration`, such as "(float* x, int n)", has parameters of these sizes."""
    name = plain_name(expression)
    inside = re.fullmatch(r"[^()]*\(([^()]*)\)\s*;?\s*", declaration)
    texts = _split(inside[1] if inside else declaration)
    read = [_read_parameter(text) for text in texts]
    if None in read:
        raise BadValueError(
            f"cannot read the parameter {texts[read.index(None)].strip()!r} in the signature of {name}",
            'write the parameters as in C++, such as "(const float* x, int n)"',
        )
    parameters = _fit([each[0] for each in read if each], sizes)
    if parameters is None:
        raise BadValueError(
            f"{declaration} does not fit {name}, whose parameters take {_in_bytes(sizes)}",
            "copy its parameters from the source that the binary was compiled from",
        )
    return with_names(name, parameters, [each[1] for each in read if each])


def contradicts(declared: Signature, known: Signature) -> bool:
    """Whether a declaration differs from what a binary says, in a parameter whose type the binary has."""
    return any(
        (ours.pointer, ours.fields) != (theirs.pointer, theirs.fields) or (ours.const and not theirs.const)
        for ours, theirs in zip(declared.parameters, known.parameters, strict=True)
        if theirs.fields is not None
    )


def _in_bytes(sizes: tuple[int, ...]) -> str:
    return f"{', '.join(map(str, sizes))} bytes" if sizes else "no bytes"


def _fit(spellings: list[str], sizes: tuple[int, ...]) -> list[Parameter] | None:
    """None unless each type has its parameter's size."""
    if len(spellings) != len(sizes):
        return None
    parameters = list(map(_parameter, spellings, sizes))
    fits = sizes == tuple(_POINTER_SIZE if each.pointer else each.size for each in parameters)
    return parameters if fits else None


def _parameter(spelling: str, size_in_binary: int) -> Parameter:
    element, is_pointer, is_const, array_length = demangle.split_element(spelling)
    bare = demangle.plain(element)
    if f"*{demangle.HOLE}" in element:
        builtin, layout = "unsigned long long", dtypes.layout_of("unsigned long long")
    else:
        builtin, layout = bare if bare in dtypes.BUILTIN_DTYPES else "void", dtypes.layout_of(bare)
    size, alignment = layout or (
        (0, 0) if is_pointer else (size_in_binary, min(size_in_binary & -size_in_binary, 16))
    )
    parameter = to_parameter(
        Element(is_pointer, is_const, array_length, size, alignment, builtin, element, [])
    )
    if layout is None and not is_pointer:  # what only looks like a class of CUDA's has no dtype to trust
        return replace(parameter, dtype=None, lanes=1, fields=None)
    return replace(parameter, is_opaque=layout is None and bare != "void")


def _split(text: str) -> list[str]:
    """The parameters in a list, whose commas may also be inside template arguments."""
    parameters: list[str] = []
    for piece in text.split(",") if text.strip() not in ("", "void") else ():
        if parameters and parameters[-1].count("<") > parameters[-1].count(">"):
            parameters[-1] += "," + piece
        else:
            parameters.append(piece)
    return parameters


def _read_parameter(text: str) -> tuple[str, str | None] | None:
    """The spelling of a declared parameter's type, and its name. None if it is not understood."""
    token = r"[A-Za-z_][\w:]*(?:\s*<.*>)?|\*|\[\d*\]\s*$"
    if re.sub(token, "", text).strip():
        return None
    words = [word.strip() for word in re.findall(token, text) if word not in _IGNORED_WORDS]
    is_array = bool(words) and words[-1].startswith("[")
    words = words[: len(words) - is_array]
    nouns = [word for word in words if word not in ("const", "*")]
    is_named = len(nouns) > 1 and words[-1] == nouns[-1] and nouns[-1] not in (*_INTEGER_WORDS, "double")
    name = words.pop() if is_named else None
    words += ["*"] * is_array
    first_star = words.index("*") if "*" in words else len(words)
    base = _base_type([word for word in words[:first_star] if word != "const"])
    if base is None or set(words[first_star:]) - {"const", "*"}:
        return None
    spelling = base + demangle.HOLE
    for word in ["const"] * ("const" in words[:first_star]) + words[first_star:]:
        spelling = demangle.declare(spelling, "*") if word == "*" else demangle.qualify(spelling, "const")
    return spelling, name


def _base_type(words: list[str]) -> str | None:
    """A type in the spelling of `demangle.BUILTINS`: "long unsigned int" is "unsigned long"."""
    if words and set(words) <= _INTEGER_WORDS:
        size = " ".join(word for word in words if word in ("short", "long", "char")) or "int"
        sign = "unsigned " if "unsigned" in words else "signed " if words == ["signed", "char"] else ""
        return sign + size if sign + size in dtypes.BUILTIN_DTYPES else None
    base = " ".join(words)
    if base == "long double" or len(words) == 1:
        return _TYPEDEFS.get(base.removeprefix("cuda::").removeprefix("std::"), base)
    return None
