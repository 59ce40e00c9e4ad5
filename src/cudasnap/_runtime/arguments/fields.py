"""Comparing the fields of a C++ struct with those of the data that is passed for it.

A *structured value* is one of a structured numpy dtype, or a ctypes structure. Its fields are flattened to
the dtype of each innermost one, as `Parameter.fields` is.
"""

import ctypes
import functools
import itertools
import math
from typing import Any

from cudasnap._signature.parameters import Parameter

Fields = tuple[str, ...]

# The dtype of a structured value, and of a field that is only so many bytes.
VOID = "void"

_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
# The dtypes that fit a C++ field of another name. Python has no type for a pointer or for a plain char.
_ALSO_FITS = {
    "pointer": ("uint64", "int64"),
    "char": ("int8", "uint8", "bool"),
    "int8": ("char", "bool"),
    "uint8": ("char", "bool"),
}
# ctypes has no void field, and spells padding as an array of bytes.
_PADDING = (VOID, "char", "int8", "uint8")


@functools.lru_cache(maxsize=64)
def read_typestr(typestr: str) -> tuple[str, int]:
    """The dtype and item size that a numpy type string such as "<f4" stands for."""
    kind, size = typestr[1], int(typestr[2:].partition("[")[0] or 8)
    if kind in _KINDS:
        return f"{_KINDS[kind]}{8 * size}", size
    return {"b": "bool", "V": VOID, "S": VOID}.get(kind, typestr), size


@functools.lru_cache(maxsize=64)
def read_numpy_dtype(dtype: Any) -> tuple[str, Fields | None]:
    """The name of a numpy dtype, and its fields if it is structured."""
    if dtype.names:
        fields = (dtype.fields[name] for name in dtype.names)
        in_order = [field[0] for field in sorted(fields, key=lambda field: field[1])]
        return VOID, tuple(itertools.chain.from_iterable(map(_numpy_field, in_order)))
    if not dtype.isnative:
        return dtype.str, None
    # The name is right for ml_dtypes' types too, whose type string may be just "<V2".
    return VOID if dtype.name.startswith(("void", "bytes")) else dtype.name, None


def _numpy_field(dtype: Any) -> Fields:
    element, count = dtype.base, int(math.prod(dtype.shape))
    if element.kind == "S":
        return ("char",) * int(dtype.itemsize)
    name, fields = read_numpy_dtype(element)
    return (fields or _parts(name)) * count


def fields_of_descr(descr: list[tuple[Any, ...]]) -> Fields | None:
    """The fields in the "descr" of an array interface, or None if it names none."""
    fields: Fields = ()
    for name, kind, *shape in descr:
        if not name:
            continue  # padding
        if isinstance(kind, list):
            one = fields_of_descr(kind) or ()
        else:
            dtype, size = read_typestr(kind)
            one = ("char",) * size if kind[1] == "S" else (kind,) if kind[0] == ">" else _parts(dtype)
        fields += one * (math.prod(shape[0]) if shape else 1)
    return fields or None


@functools.lru_cache(maxsize=64)
def fields_of_ctype(kind: Any) -> Fields:
    """The fields of a ctypes type."""
    if issubclass(kind, ctypes.Array):
        return fields_of_ctype(kind._type_) * int(kind._length_)
    if issubclass(kind, ctypes.Structure):
        members = [member for base in reversed(kind.__mro__) for member in vars(base).get("_fields_", ())]
        return tuple(field for member in members for field in fields_of_ctype(member[1]))
    if issubclass(kind, ctypes.Union):
        return (VOID,)
    code = getattr(kind, "_type_", None)
    return (dtype_of_code(code if isinstance(code, str) else "P", ctypes.sizeof(kind)),)


def dtype_of_code(code: str, size: int) -> str:
    """The dtype for one of the struct module's codes, which ctypes and memoryview use too."""
    if code in ("c", "?"):
        return "char" if code == "c" else "bool"
    kind = "float" if code in "efdg" else "int" if code in "bhilqn" else "uint"
    return f"{kind}{8 * size}"


def _parts(dtype: str) -> Fields:
    """A complex number is two real ones."""
    if dtype.startswith("complex"):
        return (f"float{int(dtype.removeprefix('complex')) // 2}",) * 2
    return (dtype,)


def _fits(expected: str, given: str) -> bool:
    return expected == given or given in _ALSO_FITS.get(expected, ())


def numbers_fit(parameter: Parameter, dtype: str) -> bool:
    """Whether every field of the parameter is a number of this dtype."""
    part = _parts(dtype)[0]
    return parameter.fields is not None and all(_fits(field, part) for field in set(parameter.fields))


def fields_fit(parameter: Parameter, fields: Fields | None) -> bool:
    """Whether a structured value of the right size has the parameter's fields, as far as both are known."""
    expected = parameter.fields
    if expected is None or fields is None or fields == expected:
        return True
    if _has_all(expected, fields):
        return True
    if VOID not in fields:
        return False
    # A void field may stand for some of the struct's fields. The others must still come in order.
    unmatched = iter(expected)
    return all(any(_fits(field, given) for field in unmatched) for given in fields if given != VOID)


def _has_all(expected: Fields, fields: Fields) -> bool:
    """Whether `fields` is `expected` with padding: bytes between the fields, or anything after the last."""
    matched = 0
    for given in fields:
        if matched < len(expected) and _fits(expected[matched], given):
            matched += 1
        elif matched < len(expected) and given not in _PADDING:
            return False
    return matched == len(expected)


def describe_fields(fields: Fields | None) -> str:
    """Fields for an error, such as "(3 x float32, int32)"."""
    if fields is None:
        return "fields that cannot be read"
    runs = [(field, len(list(run))) for field, run in itertools.groupby(fields)]
    return f"({', '.join(f'{count} x {field}' if count > 1 else field for field, count in runs)})"
