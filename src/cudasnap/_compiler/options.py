"""What a job's options and text mean to the compiler, as far as the cache must know."""

import os
from collections.abc import Callable, Iterator, Sequence

from cudasnap._job import option_name

_MACRO_FLAGS = ("-D", "-U", "--define-macro", "--undefine-macro")
_PRE_INCLUDE_NAMES = ("include", "pre-include", "imacros")
# Options of clang, or of NVRTC's front end, that change where headers are looked for.
_SEARCH_PREFIXES = (
    *("I", "isystem", "iquote", "idirafter", "iwithprefix", "isysroot", "sysroot", "nostdinc"),
    *("cxx-isystem", "include-directory", "include_directory", "sys_include", "preinclude"),
)
# Options that read or write a file which they do not name in full, or which may not exist yet.
_FILE_NAMES = (
    *("options-file", "optf", "time", "fdevice-time-trace", "ftime-trace", "apply-controls"),
    *("keep", "keep-dir", "save-temps", "o", "output-file", "MD", "MMD", "MF"),
)


class Option:
    """One option, with a value that was given as the next item joined to it.

    Attributes:
        role: "macro", "pre-include" or "other".
        flag: For the first two, the text before the value, such as "-D" or "--pre-include=".
        value: The macro, the header's name, or else the whole option.
        is_split: Whether the flag and the value were two items.
    """

    __slots__ = ("flag", "is_split", "role", "value")

    def __init__(self, role: str, flag: str, value: str, *, is_split: bool = False) -> None:
        self.role = role
        self.flag = flag
        self.value = value
        self.is_split = is_split

    def items(self, value: str) -> list[str]:
        """The option as it was written, with another value."""
        return [self.flag, value] if self.is_split else [self.flag + value]


def parse_options(options: Sequence[str]) -> Iterator[Option]:
    remaining = iter(options)
    for text in remaining:
        if flag := next(filter(text.startswith, _MACRO_FLAGS), ""):
            role = "macro"
        elif (name := option_name(text)) in _PRE_INCLUDE_NAMES:
            role, flag = "pre-include", text[: text.index(name) + len(name)]
        else:
            yield Option("other", "", text)
            continue
        if value := text[len(flag) :].lstrip("= "):
            yield Option(role, text.removesuffix(value), value)
        elif value := next(remaining, ""):
            yield Option(role, text, value, is_split=True)
        else:
            yield Option("other", "", text)


def code_bytes(code: str) -> bytes:
    """Code as the compiler gets it. Bytes that were not UTF-8, as in Latin-1 comments, go back as read."""
    return code.encode("utf-8", "surrogateescape")


def encode_options(options: Sequence[str], encode_path: Callable[[str], bytes]) -> list[bytes]:
    """A macro is code, so it is UTF-8 in any locale. Other options may hold paths."""
    encoders = {"macro": code_bytes, "pre-include": encode_path, "other": os.fsencode}
    encoded = []
    for option in parse_options(options):
        flag, value = option.flag.encode(), encoders[option.role](option.value)
        encoded += [flag, value] if option.is_split else [flag + value]
    return encoded


def as_directives(options: Sequence[str]) -> bytes:
    """The preprocessor lines that the options stand for."""
    lines = []
    for option in parse_options(options):
        if option.role == "pre-include":
            lines.append(b'#include "%s"' % os.fsencode(option.value))
        elif option.role == "macro":
            lines.append(b"#define " + code_bytes(option.value.replace("=", " ", 1)))
    return b"\n".join(lines)


def with_pre_includes(options: Sequence[str], change: Callable[[str], str]) -> tuple[str, ...]:
    """The options, with the name of each pre-included header changed."""
    return tuple(
        item
        for option in parse_options(options)
        for item in option.items(change(option.value) if option.role == "pre-include" else option.value)
    )


def find_untrackable_option(options: Sequence[str]) -> str | None:
    """An option that reads or writes a file, or changes the header search. Ask after the compile.

    Options pass through to ptxas and clang, which have too many to list. So any word that is a path, or the
    name of a file that is there now, counts as well.
    """
    for option in parse_options(options):
        if option.role != "other":
            continue
        for word in option.value.replace("=", " ").replace(",", " ").split():
            word = word.strip("\"'")
            name = option_name(word)
            is_path = "/" in word or os.sep in word or word.startswith("@") or os.path.isfile(word)
            if is_path or name in _FILE_NAMES or name.startswith(_SEARCH_PREFIXES):
                return option.value
    return None


def working_dir() -> str:
    """Empty if it has been deleted."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""
