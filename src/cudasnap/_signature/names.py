"""What the text of a source shows of its kernels, without running the compiler.

Parameter names come only from here. They label errors, so a doubtful one is left out.
"""

import functools
import re
from collections import defaultdict

# Every compile needs the patterns that are compiled here, which happens while its worker is starting.
_COMMENTS_AND_LITERALS = re.compile(r"""(?s)//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
_DIRECTIVE = r"(?m)^[ \t]*#(?:.*\\\r?\n)*.*"
_NAMESPACE = r"\b(inline\s+)?namespace\b([\w\s:]*)$"
# A qualified name, any template arguments, and the parenthesis that opens its parameters.
_DECLARATOR = re.compile(r"(?<![\w:])((?:\w+\s*::\s*)*\w+)\s*(?:<[^()]*>\s*)?\(")
_DECORATION = re.compile(r"\b(?:const|volatile|struct|class|enum|union|typename|__\w+__|__restrict)\b")
_NAMED = re.compile(r"(?s).*(?:[*&]\s*|\w\s+)([^\W\d]\w*)\s*")
_CAST = r"static_cast\s*<.*?>\s*\((.+)\)|\(.*\)\s*\(([^()]+)\)|\(.*?\)\s*([&:\w][^()]*(?:<.*>)?)"
_TYPE_WORDS = {"bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "__int128"}


class _Declaration:
    """One declaration of a kernel. `parameters` is the text after its opening parenthesis."""

    def __init__(self, is_template: bool, parameters: str) -> None:
        self.is_template = is_template
        self.parameters = parameters


class DeclaredKernels:
    """The kernels that one text seems to have. Macros and `#if` can make any of this wrong.

    Attributes:
        declarations: By qualified name.
        plain: The name of each definition that is not a template's. An overloaded name is repeated.
        templates: The names of the templates.
        has_directives: Whether the text has preprocessor lines.
        has_prefixes: Whether some word comes before a `__global__` that may be a macro for `extern "C"`.
        has_others: Whether it may make kernels that are not in `plain`, by a macro or by using a template.
    """

    def __init__(self) -> None:
        self.declarations: dict[str, list[_Declaration]] = defaultdict(list)
        self.plain: list[str] = []
        self.templates: list[str] = []
        self.has_directives = False
        self.has_prefixes = False
        self.has_others = False


def plain_name(expression: str) -> str:
    """A kernel's name, without the `&` or the cast that chose it among overloads."""
    name = expression.strip()
    if "(" in name and (cast := re.fullmatch(_CAST, name)):
        name = cast[1] or cast[2] or cast[3]
    return name.strip("& ")


def parameter_names(source: str, expression: str, count: int) -> list[str | None]:
    """The name of each of a kernel's `count` parameters, where all declarations that give one agree."""
    return choose_names(declared_names(source, expression), count)


def choose_names(declared: list[list[str]], count: int) -> list[str | None]:
    """`parameter_names`, from what `declared_names` gave."""
    choices = [{names[index] for names in declared if len(names) == count} - {""} for index in range(count)]
    return [names.pop() if len(names) == 1 else None for names in choices]


def declared_names(source: str, expression: str) -> list[list[str]]:
    """The parameter names in each declaration that may be this kernel's, with "" where it gives none."""
    kernels = find_kernels(source)
    if kernels.has_directives and "(" in expression and re.fullmatch(_CAST, expression.strip()):
        return []  # the overload that was chosen may come from a header or a macro
    name, bracket, _ = plain_name(expression).partition("<")
    named = []
    for declaration in kernels.declarations.get("".join(name.split()).removeprefix("::"), ()):
        if bracket and not declaration.is_template:
            continue
        # A directive or a pack means that the text is not the list that the compiler saw.
        if "#" in declaration.parameters or "..." in declaration.parameters:
            return []
        named.append([_name(parameter) or "" for parameter in _split(declaration.parameters)])
    return named


@functools.lru_cache(maxsize=16)
def find_kernels(source: str) -> DeclaredKernels:
    """It is cached so that the signatures of many kernels cost one pass over their source."""
    found = DeclaredKernels()
    if "__global__" not in source:
        return found
    with_directives = without_comments(source)
    code, directives = re.subn(_DIRECTIVE, "#", with_directives) if "#" in source else (with_directives, 0)
    found.has_directives = bool(directives)
    found.has_others = code.count("__global__") < with_directives.count("__global__") or "<<<" in code
    scopes: list[str] = []  # the prefix that each open brace adds to a name
    pieces = re.split("([;{}])", code)
    for statement, end in zip(pieces[::2], [*pieces[1::2], ";"], strict=True):
        if "__global__" in statement:
            _add_kernel(found, statement, "".join(scopes), is_definition=end == "{")
        if end == "{":
            scopes.append(_scope_prefix(statement))
        elif end == "}" and scopes:
            scopes.pop()
    return found


def without_comments(source: str) -> str:
    """The code with a space for each comment and each literal."""
    return _COMMENTS_AND_LITERALS.sub(" ", source)


def _add_kernel(found: DeclaredKernels, statement: str, scope: str, *, is_definition: bool) -> None:
    before, _, rest = statement.partition("__global__")
    is_template = "template" in statement and bool(re.search(r"\btemplate\b", statement))
    name = None
    for match in _DECLARATOR.finditer(rest):
        is_nested = rest.count("(", 0, match.start()) > rest.count(")", 0, match.start())
        is_attribute = match[1].startswith("__") and match[1].endswith("__")
        if not (is_nested or is_attribute or match[1] in ("void", "noexcept", "requires")):
            name = scope + "".join(match[1].split())  # the last one, since a macro may come before it
            found.declarations[name].append(_Declaration(is_template, rest[match.end() :]))
    if name is None or "{" in name:
        found.has_others = True
    elif is_template:
        found.templates.append(name)
        found.has_others |= not is_definition or "<>" in statement  # it may be an instance
    elif is_definition:
        found.plain.append(name)
        found.has_prefixes |= bool(set(before.split()) - {"#", "static", "void"})


def _scope_prefix(opening: str) -> str:
    """What the brace after this text adds to the names inside it."""
    if "namespace" in opening and (namespace := re.search(_NAMESPACE, opening)):
        name = "".join(namespace[2].split())
        return f"{name}::" if name and not namespace[1] else ""
    # No kernel's name has a brace in it, so what a function or a class declares is never matched.
    is_linkage = opening.rstrip().endswith("extern")  # `extern "C"`, once its literal is gone
    return "" if is_linkage else "{"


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
    match = _NAMED.fullmatch(declaration)
    return match[1] if match and match[1] not in _TYPE_WORDS else None
