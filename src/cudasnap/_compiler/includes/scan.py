"""Finding the header names in C++ text, without running the preprocessor.

Conditions are ignored, so the answer errs towards too many names. The compiler's trace narrows it. No
pattern here may run on past a later start of itself, or odd text would take quadratic time.
"""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping

# `re` compiles each pattern when it is first used, which a source with no includes never pays for.
_GAP = rb"(?:[ \t]|/\*[^#]*?\*/)*+"
_NAME = rb'(?:<([^<>\n\0]+)>|"([^"\n\0]+)")'
# After a comment that is too odd for _GAP, the name counts as one that a macro makes.
_INCLUDE = rb"#%s(?:include(_next)?|import)\b%s(?:%s|(?=[A-Za-z_/]))" % (_GAP, _GAP, _NAME)
_RAW_STRING = rb'R"(?P<mark>\w{0,16})\((?s:.*?)(?:\)(?P=mark)"|\Z)'
_ANGLED_INCLUDE = rb"#[ \t]*+include[ \t]*+<[^<>\n]*+>"  # a /* in such a name starts no comment
_LITERAL = _RAW_STRING + rb'|"(?:\\.|[^"\\\n])*+"?|\'(?:\\.|[^\'\\\n])\'|' + _ANGLED_INCLUDE
_COMMENT = rb"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
_WHOLE_COMMENT = rb"//(?:\\\r?\n|[^\n])*+|/\*(?s:.*?)(?:\*/|\Z)"
_ARGUMENTS = rb'(?:[ \t]*+<[^<>\n]*+>)?+(?:\\\r?\n|"(?:\\.|[^"\\\n])*+"?|%s|[^\n])*+\n' % _WHOLE_COMMENT
# One directive as it was written, with the space and comments before it. The group is its name.
_DIRECTIVE = rb"(?:\s|%s)*+#[ \t]*+(\w*+)%s" % (_WHOLE_COMMENT, _ARGUMENTS)
_DEFINE = rb"\s*#\s*define\s+(\w+)(?:\(([^)]*)\))?"
_CLOCK_MACROS = (b"__DATE__", b"__TIME__", b"__TIMESTAMP__")


class UntrackableError(Exception):
    """What the compile depends on cannot be told, so its result must not be stored. The text says why."""


class Include:
    """One `#include` or `__has_include`.

    Attributes:
        name: The header's name, or None if a macro makes it.
        is_quoted: Whether the search starts beside the text that has it.
        is_next: Whether it is the `_next` form, which resumes the search after the present header.
    """

    __slots__ = ("is_next", "is_quoted", "name")

    def __init__(self, name: bytes | None, *, is_quoted: bool, is_next: bool) -> None:
        self.name = None if name is None else os.fsdecode(name)
        self.is_quoted = is_quoted
        self.is_next = is_next


def normalize(text: bytes) -> bytes:
    """The text with continued lines made whole, and one spelling for `#` and for a space."""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text.replace(b"\\\n", b"").replace(b"%:", b"#").replace(b"\f", b" ").replace(b"\v", b" ")


def without_comments(text: bytes) -> bytes:
    return re.sub(rb"%s|(%s)" % (_COMMENT, _LITERAL), lambda match: match[1] or b" ", text)


def find_includes(text: bytes) -> Iterator[Include]:
    if b"#" not in text:
        return
    for match in re.finditer(_INCLUDE, text):
        is_next, angled, quoted = match.groups()
        if angled or quoted:
            yield Include(angled or quoted, is_quoted=bool(quoted), is_next=bool(is_next))
        else:
            before = text[max(match.start() - 200, 0) : match.start()].rstrip(b" \t")
            if not before or before.endswith((b"\n", b"*/", BOM_UTF8)):  # else it is prose in a comment
                yield Include(None, is_quoted=True, is_next=bool(is_next))


def find_header_tests(texts: Mapping[int, bytes]) -> Iterator[tuple[int, Include]]:
    """Each `__has_include`, with the key of its text. Macros that wrap it, as CCCL's does, are followed."""
    by_macro = UntrackableError("a macro makes the name in a __has_include")
    testers = [(b"__has_include", False), (b"__has_include_next", True)]
    for tester, is_next in testers:
        use = rb"\b%s\b\s*(?:(\()\s*(?:%s|([^()]*))|$)" % (tester, _NAME)
        for key, line in _lines_with(tester, texts):
            define = re.match(_DEFINE, line)
            parameters = _words((define[2] or b"").replace(b"...", b"__VA_ARGS__")) if define else set()
            for match in re.compile(use).finditer(line, define.end() if define else 0):
                is_call, angled, quoted, argument = match.groups()
                if angled and _words(angled) & parameters:
                    raise by_macro  # each use of the macro finishes the name
                if angled or (quoted and not define):
                    yield key, Include(angled or quoted, is_quoted=not angled, is_next=is_next)
                elif define and (not is_call or (argument or b"").strip() in parameters):
                    if (define[1], is_next) not in testers:
                        testers.append((define[1], is_next))
                elif is_call:
                    raise by_macro


def find_names_in_macros(text: bytes) -> Iterator[str]:
    """What looks like a header's name in a `#define`, and so may be what `#include MACRO` names."""
    for _, line in _lines_with(b"define", {0: text}):
        for angled, quoted in re.findall(_NAME, line):
            yield os.fsdecode(angled or quoted)


def leading_directives(text: bytes) -> bytes:
    """The preprocessor lines before the first line of code, without their comments."""
    start = re.match(rb"(?:\s*#[^\n]*)*+", without_comments(normalize(text)))
    return start[0].strip() if start else b""


def preamble(text: bytes) -> bytes:
    """The text up to the last `#include` ahead of its code, or to the `#endif` of the group that has it."""
    directive = re.compile(_DIRECTIVE)
    end = position = depth = 0
    has_new_include = False
    # NVRTC precompiles nothing that has a `#line`.
    while (match := directive.match(text, position)) and match[1] != b"line":
        position = match.end()
        depth += match[1].startswith(b"if") - (match[1] == b"endif")
        has_new_include |= match[1] == b"include"
        if has_new_include and depth == 0:
            end, has_new_include = position, False
    return text[:end]


def reads_the_clock(text: bytes) -> bool:
    return any(macro in text and macro in without_comments(text) for macro in _CLOCK_MACROS)


def embeds_a_file(text: bytes) -> bool:
    directive = rb"(?m)^[ \t]*+#[ \t]*+embed\b|\.incbin\b"
    return (b"embed" in text or b"incbin" in text) and bool(re.search(directive, without_comments(text)))


def _lines_with(word: bytes, texts: Mapping[int, bytes]) -> Iterator[tuple[int, bytes]]:
    for key, text in texts.items():
        if word in text:
            yield from ((key, line) for line in without_comments(text).split(b"\n") if word in line)


def _words(text: bytes) -> set[bytes]:
    return set(re.findall(rb"\w+", text))
