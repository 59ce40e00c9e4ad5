"""The names that annotations use in the modules that a cache hit runs.

Those modules cannot import `typing` or `collections.abc`, which cost several times a whole hit. They write
`"cudasnap._hints.Iterable[str]"` instead. The package imports this module when that attribute is first read,
so `typing.get_type_hints` works on every public name and a hit pays nothing.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Literal

from cudasnap._origin import Origin
from cudasnap._signature.parameters import Signature
from cudasnap._symbols import Symbol

__all__ = [
    "Arch",
    "Callable",
    "Compiler",
    "Iterable",
    "Iterator",
    "Mapping",
    "Origin",
    "Output",
    "Sequence",
    "Signature",
    "StrPath",
    "StrPaths",
    "Symbol",
]

Arch = str | int | tuple[int, int]
Compiler = Literal["nvrtc", "nvcc"]
Output = Literal["binary", "cubin", "ptx", "ltoir"]
StrPath = str | PathLike[str]
StrPaths = StrPath | Iterable[StrPath]
