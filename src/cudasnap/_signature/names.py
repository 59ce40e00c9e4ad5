"""Parameter names, which only the source has. They label errors, so a doubtful one is left out."""

import re

_COMMENTS_AND_STRINGS = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_DECORATION = re.compile(r"\b(?:const|volatile|struct|class|enum|union|typename|__\w+__|__restrict)\b")
_CAST = re.compile(r"static_cast\s*<.*?>\s*\((.+)\)|\(.*\)\s*\(([^()]+)\)|\(.*?\)\s*([&:\w][^()]*(?:<.*>)?)")
_TYPE_WORDS = {"bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "__int128"}


def plain_name(expression: str) -> str:
    """A kernel's name, without the `&` or the cast that chose it among overloads."""
    name = expression.strip()
    if cast := _CAST.fullmatch(name):
        name = cast[1] or cast[2] or cast[3]
    return name.strip("& ")


def parameter_names(source: str, kernel: str, count: int) -> list[str | None]:
    """The names, where every declaration of the kernel that gives one agrees."""
    function = kernel.partition("<")[0].rpartition("::")[2].strip()
    code = _COMMENTS_AND_STRINGS.sub(" ", source)
    declared = []
    for match in re.finditer(rf"__global__[^;{{}}]*?\b{re.escape(function)}\s*\(([^;{{}}]*)", code):
        # A directive or a pack means that the text is not the list that the compiler saw.
        if "#" in match[1] or "..." in match[1]:
            return [None] * count
        parameters = _split(match[1])
        if len(parameters) == count:
            declared.append([_name(parameter) for parameter in parameters])
    choices = [{names[index] for names in declared} - {None} for index in range(count)]
    return [names.pop() if len(names) == 1 else None for names in choices]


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
