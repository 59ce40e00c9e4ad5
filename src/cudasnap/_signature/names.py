"""Parameter names, which only the source has. They label errors, so a doubtful one is left out."""

import functools
import re
from collections import defaultdict
from dataclasses import dataclass

_COMMENTS_AND_LITERALS = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)
_END_OF_STATEMENT = re.compile(r"([;{}])")
_NAMESPACE = re.compile(r"\b(inline\s+)?namespace\b([\w\s:]*)$")
_LINKAGE = re.compile(r"\bextern\s*$")  # `extern "C"`, once its literal is gone
# A qualified name, any template arguments, and the parenthesis that opens its parameters.
_DECLARATOR = re.compile(r"(?<![\w:])((?:\w+\s*::\s*)*\w+)\s*(?:<[^()]*>\s*)?\(")
_DECORATION = re.compile(r"\b(?:const|volatile|struct|class|enum|union|typename|__\w+__|__restrict)\b")
_CAST = re.compile(r"static_cast\s*<.*?>\s*\((.+)\)|\(.*\)\s*\(([^()]+)\)|\(.*?\)\s*([&:\w][^()]*(?:<.*>)?)")
_TYPE_WORDS = {"bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "__int128"}


@dataclass(frozen=True, slots=True)
class _Declaration:
    is_template: bool
    parameters: str  # the text after the opening parenthesis


def plain_name(expression: str) -> str:
    """A kernel's name, without the `&` or the cast that chose it among overloads."""
    name = expression.strip()
    if cast := _CAST.fullmatch(name):
        name = cast[1] or cast[2] or cast[3]
    return name.strip("& ")


def parameter_names(source: str, expression: str, count: int) -> list[str | None]:
    """The name of each of a kernel's `count` parameters, where all declarations that give one agree."""
    unknown: list[str | None] = [None] * count
    declarations, has_directives = _index(source)
    if has_directives and _CAST.fullmatch(expression.strip()):
        return unknown  # the overload that was chosen may come from a header or a macro
    name, bracket, _ = plain_name(expression).partition("<")
    named = []
    for declaration in declarations.get("".join(name.split()).removeprefix("::"), ()):
        if bracket and not declaration.is_template:
            continue
        # A directive or a pack means that the text is not the list that the compiler saw.
        if "#" in declaration.parameters or "..." in declaration.parameters:
            return unknown
        parameters = _split(declaration.parameters)
        if len(parameters) == count:
            named.append([_name(parameter) for parameter in parameters])
    choices = [{names[index] for names in named} - {None} for index in range(count)]
    return [names.pop() if len(names) == 1 else None for names in choices]


@functools.lru_cache(maxsize=16)
def _index(source: str) -> tuple[dict[str, list[_Declaration]], bool]:
    """The kernels that a source declares, by qualified name, and whether it has preprocessor directives.

    It is cached so that the signatures of many kernels cost one pass over their source.
    """
    code, directives = _DIRECTIVE.subn("#", _COMMENTS_AND_LITERALS.sub(" ", source))
    declarations = defaultdict(list)
    scopes: list[str] = []  # the prefix that each open brace adds to a name
    pieces = _END_OF_STATEMENT.split(code)
    for statement, end in zip(pieces[::2], [*pieces[1::2], ";"], strict=True):
        _, is_kernel, rest = statement.partition("__global__")
        is_template = bool(is_kernel and re.search(r"\btemplate\b", statement))
        # Attributes such as __launch_bounds__(64) are listed too, which is harmless: nobody asks for them.
        for match in _DECLARATOR.finditer(rest):
            name = "".join([*scopes, *match[1].split()])
            declarations[name].append(_Declaration(is_template, rest[match.end() :]))
        if end == "{":
            scopes.append(_scope_prefix(statement))
        elif end == "}" and scopes:
            scopes.pop()
    return dict(declarations), bool(directives)


def _scope_prefix(opening: str) -> str:
    """What the brace after this text adds to the names inside it."""
    if namespace := _NAMESPACE.search(opening):
        name = "".join(namespace[2].split())
        return f"{name}::" if name and not namespace[1] else ""
    # No kernel's name has a brace in it, so what a function or a class declares is never matched.
    return "" if _LINKAGE.search(opening) else "{"


def _split(text: str) -> list[str]:
    """The parameters up to the closing parenthesis, without what their brackets hold."""
    parameters = [""]
    depth = 0
    for character in text:
        if character in ")]>":
            depth -= 1
            if depth < 0:
                return parameters
        elif character in "([<":
            parameters[-1] += "(" if character == "(" else " "
            depth += 1
        elif depth == 0 and character == ",":
            parameters.append("")
        elif depth == 0:
            parameters[-1] += character
    return []


def _name(parameter: str) -> str | None:
    declaration = _DECORATION.sub(" ", parameter.partition("=")[0])
    match = re.fullmatch(r".*(?:[*&]\s*|\w\s+)([^\W\d]\w*)\s*", declaration, re.DOTALL)
    return match[1] if match and match[1] not in _TYPE_WORDS else None
