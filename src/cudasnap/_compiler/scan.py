"""Finding the header names in C++ text, without running the preprocessor.

Conditions are ignored, so the answer errs towards too many names. The compiler's trace narrows it.
"""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping

from cudasnap._compiler.search import DIRS

# No pattern may run on past a later start of itself, or odd text would take quadratic time.
_GAP = rb"(?:[ \t]|/\*[^#]*?\*/)*+"
_NAME = rb'(?:<([^<>\n\0]+)>|"([^"\n\0]+)")'
# After a comment that is too odd for _GAP, the name counts as one that a macro makes.
_INCLUDE = re.compile(rb"#%s(?:include(_next)?|import)\b%s(?:%s|(?=[A-Za-z_/]))" % (_GAP, _GAP, _NAME))
_RAW_STRING = rb'R"(?P<mark>\w{0,16})\((?s:.*?)(?:\)(?P=mark)"|\Z)'
_LITERAL = _RAW_STRING + rb'|"(?:\\.|[^"\\\n])*+"?|\'(?:\\.|[^\'\\\n])\''
_COMMENT = re.compile(rb"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|(%s)" % _LITERAL)
_DEFINE = re.compile(rb"\s*#\s*define\s+(\w+)(?:\(([^)]*)\))?")
_WORD = re.compile(rb"\w+")
_CLOCK = re.compile(rb"__(?:DATE|TIME|TIMESTAMP)__")


class UnknowableError(Exception):
    """What the compile depended on cannot be told, so its result must not be stored."""


def joined(text: bytes) -> bytes:
    """The text with continued lines made whole, and one spelling for `#` and for a space."""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text.replace(b"\\\n", b"").replace(b"%:", b"#").replace(b"\f", b" ").replace(b"\v", b" ")


def without_comments(text: bytes) -> bytes:
    return _COMMENT.sub(lambda match: match[1] or b" ", text)


def includes(text: bytes) -> Iterator[tuple[str | None, bool, bool]]:
    """Each include's name (None if a macro makes it), whether it is quoted, and whether it is `_next`."""
    for match in _INCLUDE.finditer(text):
        is_next, angled, quoted = match.groups()
        if angled or quoted:
            yield os.fsdecode(angled or quoted), bool(quoted), bool(is_next)
        else:
            before = text[max(match.start() - 200, 0) : match.start()].rstrip(b" \t")
            if not before or before.endswith((b"\n", b"*/", BOM_UTF8)):  # else it is prose in a comment
                yield None, True, bool(is_next)


def probes(texts: Mapping[str, bytes]) -> Iterator[tuple[str, str, bool]]:
    """For each `__has_include` in texts, by where their searches start: that start, the name, and `_next`.

    Macros that wrap it, as CCCL's does, are followed.
    """
    testers = [(b"__has_include", False), (b"__has_include_next", True)]
    for tester, is_next in testers:
        use = re.compile(rb"\b%s\b\s*(?:(\()\s*(?:%s|([^()]*))|$)" % (tester, _NAME))
        for start, line in _lines_with(tester, texts):
            define = _DEFINE.match(line)
            for match in use.finditer(line, define.end() if define else 0):
                is_call, angled, quoted, argument = match.groups()
                if angled and define and set(_WORD.findall(angled)) & set(_parameters(define)):
                    raise UnknowableError  # the name is finished by each use of the macro
                if angled or (quoted and not define):
                    yield DIRS if angled else start, os.fsdecode(angled or quoted), is_next
                elif define and (not is_call or (argument or b"").strip() in _parameters(define)):
                    if (define[1], is_next) not in testers:
                        testers.append((define[1], is_next))
                elif is_call:
                    raise UnknowableError


def _lines_with(word: bytes, texts: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    for start, text in texts.items():
        if word in text:
            yield from ((start, line) for line in without_comments(text).split(b"\n") if word in line)


def _parameters(define: re.Match[bytes]) -> list[bytes]:
    return _WORD.findall((define[2] or b"").replace(b"...", b"__VA_ARGS__"))


def reads_the_clock(text: bytes) -> bool:
    return bool(_CLOCK.search(text) and _CLOCK.search(without_comments(text)))
