"""C++ spellings of lowered names, for the part of the Itanium ABI that kernels and their parameters use."""

import re

BUILTINS = {
    "v": "void", "b": "bool", "c": "char", "a": "signed char", "h": "unsigned char", "w": "wchar_t",
    "s": "short", "t": "unsigned short", "i": "int", "j": "unsigned int", "l": "long",
    "m": "unsigned long", "x": "long long", "y": "unsigned long long", "n": "__int128",
    "o": "unsigned __int128", "f": "float", "d": "double", "e": "long double", "g": "__float128",
    "Du": "char8_t", "Ds": "char16_t", "Di": "char32_t", "DF16_": "_Float16", "Dn": "nullptr_t",
}  # fmt: skip
_BUILTIN = "|".join(BUILTINS)
_QUALIFIERS = {"K": "const", "V": "volatile", "r": "__restrict__"}
_OPERATORS = {
    "pl": "+", "mi": "-", "ml": "*", "dv": "/", "rm": "%", "ng": "-", "aS": "=", "pL": "+=", "mI": "-=",
    "mL": "*=", "dV": "/=", "eq": "==", "ne": "!=", "lt": "<", "gt": ">", "le": "<=", "ge": ">=", "cl": "()",
    "ix": "[]", "ls": "<<", "rs": ">>", "nw": " new", "dl": " delete",
}  # fmt: skip
ANONYMOUS = "(anonymous namespace)"

# Marks where a declarator goes, since C++ puts it inside `void (*)(int)` and `float (*)[4]`.
HOLE = "@"


def declare(spelling: str, declarator: str) -> str:
    """Apply `*` or `&` to a spelling."""
    head, _, tail = spelling.partition(HOLE)
    if tail[:1] in ("(", "["):
        return f"{head} ({declarator}{HOLE}){tail}"
    return f"{head}{declarator}{HOLE}{tail}"


def qualify(spelling: str, qualifiers: str) -> str:
    """Apply qualifiers such as `const` to a spelling."""
    head, _, tail = spelling.partition(HOLE)
    return f"{head} {qualifiers}{HOLE}{tail}" if head.endswith("*") else f"{qualifiers} {spelling}"


def plain(spelling: str) -> str:
    """A finished spelling, to which nothing more will be applied."""
    return spelling.replace(HOLE, "")


def split_element(spelling: str) -> tuple[str, bool, bool, int]:
    """Take a parameter's type apart, as the probe does.

    Returns its element's spelling, whether it is a pointer, whether the element is const, and its length.
    """
    element = _unqualified(spelling)[0]
    head, _, tail = element.partition(HOLE)
    if not head.endswith(("*", "&")) or head.endswith("::*"):
        return element, False, False, 1
    head, array_length = head[:-1], 1
    if head.endswith(" ("):
        head, tail = head[:-2], tail[1:]
    while extent := re.match(r"\[(\d+)\]", tail):
        array_length, tail = array_length * int(extent[1]), tail[extent.end() :]
    element, is_const = _unqualified(head + HOLE + tail)
    return element, True, is_const, array_length


def _unqualified(spelling: str) -> tuple[str, bool]:
    """Undo `qualify`, and say whether that took away a const."""
    head, _, tail = spelling.partition(HOLE)
    words = "|".join(_QUALIFIERS.values())
    of_pointer = re.search(rf"(?<=[*&])(?: (?:{words}))*$", head)
    qualifiers = of_pointer or re.match(rf"(?:(?:{words}) )*", head)
    assert qualifiers is not None
    return head[: qualifiers.start()] + head[qualifiers.end() :] + HOLE + tail, "const" in qualifiers[0]


def has_only_builtins(lowered: str) -> bool:
    """Whether a kernel's mangled name says all that its probe would."""
    parameters = read_function(lowered)[1]
    elements = (split_element(each)[0] for each in parameters or ())
    return parameters is not None and all(plain(x) in BUILTINS.values() or f"*{HOLE}" in x for x in elements)


def read_symbol(lowered: str) -> tuple[str, dict[str, list[str]]]:
    """A symbol's spelling, and the arguments of each template instance in it. ValueError if unreadable."""
    reader = _Reader(without_module_prefix(lowered))
    reader.expect("_Z")
    return reader.type(), reader.arguments_of


def without_module_prefix(lowered: str) -> str:
    """In relocatable code, nvcc puts the name of the module before that of each static kernel."""
    prefix = re.match(r"__nv_static_(\d+)_", lowered)
    return lowered[prefix.end() + int(prefix[1]) + 1 :] if prefix else lowered


def read_function(lowered: str) -> tuple[str, list[str] | None]:
    """The C++ name of a function or a variable, and the spelling of each parameter.

    The parameters are None for a variable, for an `extern "C"` function, and where one cannot be read. A name
    that cannot be read is returned as it is.
    """
    reader = _Reader(without_module_prefix(lowered), as_source=True)
    if not reader.take("_ZL?"):
        return reader.text, None
    try:
        name, template_arguments = reader.function_name()
    except ValueError:
        return lowered, None
    try:
        return _nameable(name), list(map(_nameable, reader.parameters(template_arguments)))
    except ValueError:
        return _nameable(name), None


def _nameable(spelling: str) -> str:
    """The compiler puts static things in a namespace of its own, which the source cannot name."""
    spelling = spelling.replace(f"{ANONYMOUS}::", "")
    return re.sub(r"\b_INTERNAL_\w+::", "", spelling) if "_INTERNAL_" in spelling else spelling


def spell(lowered: str) -> str:
    """A lowered name as a C++ programmer would write it, such as "ns::twice(int)"."""
    name, parameters = read_function(lowered)
    return name if parameters is None else f"{name}({', '.join(map(plain, parameters))})"


class _Reader:
    """A recursive descent over a lowered name. Each method consumes one production and spells it."""

    def __init__(self, text: str, *, as_source: bool = False) -> None:
        self.text = text
        self.as_source = as_source  # whether to spell enums and addresses so that a compiler accepts them
        self.at = 0
        self.seen: list[str] = []  # what `S_`, `S0_`... refer back to
        self.arguments_of: dict[str, list[str]] = {}
        # What `T_`, `T0_`... refer to. Each is a list, since a pack stands for any number of arguments.
        self.template_arguments: list[list[str]] = []
        self.last_arguments: list[list[str]] = []  # of the name that was read last, if it is a template's

    def take(self, pattern: str) -> str:
        match = re.compile(pattern).match(self.text, self.at)
        if match is None:
            return ""
        self.at = match.end()
        return match[0]

    def expect(self, pattern: str) -> str:
        if found := self.take(pattern):
            return found
        raise ValueError(f"cannot read {self.text} at {self.at}")

    def remember(self, spelling: str) -> str:
        self.seen.append(spelling)
        return spelling

    def function_name(self) -> tuple[str, list[list[str]]]:
        """The qualified name, and its template arguments."""
        if self.take("Z"):  # a static variable inside a function
            return f"{self.encoding()}::{self.function_name()[0]}", []
        name = self.nested_name() if self.take("N[rVK]*") else self.component("")
        self.seen.pop()  # only a type or a scope can be referred back to
        return plain(name), self.last_arguments

    def encoding(self) -> str:
        """The name of a function or a variable that is part of a longer name."""
        outer = self.template_arguments
        name, template_arguments = self.function_name()
        if not self.take("E"):
            self.parameters(template_arguments)
            self.expect("E")
        self.template_arguments = outer
        return name

    def parameters(self, template_arguments: list[list[str]]) -> list[str]:
        self.template_arguments = template_arguments
        if template_arguments:
            self.type()  # only a template's name has its return type
        if self.take("v(?=E|$)"):
            return []
        found = self.parameter()
        while self.text[self.at : self.at + 1] not in ("", "E"):
            found += self.parameter()
        return found

    def parameter(self) -> list[str]:
        """A parameter, or those that a pack expands to."""
        if not self.take("Dp"):
            return [self.type()]
        start, seen, arguments = self.at, self.seen, self.template_arguments
        pack = next((index for index, each in enumerate(arguments) if len(each) != 1), len(arguments) - 1)
        expanded = []
        for member in (arguments[pack] if arguments else []) or ["void" + HOLE]:
            self.at, self.seen = start, seen.copy()
            self.template_arguments = [*arguments[:pack], [member], *arguments[pack + 1 :]]
            expanded.append(self.type())
        self.template_arguments = arguments
        self.remember(expanded[-1])
        return expanded if arguments[pack] else []

    def type(self) -> str:
        if code := self.take(_BUILTIN):
            return BUILTINS[code] + HOLE
        if code := self.take("[PRO]"):
            return self.remember(declare(self.type(), {"P": "*", "R": "&", "O": "&&"}[code]))
        if codes := self.take("[rVK]+"):
            return self.remember(qualify(self.type(), " ".join(_QUALIFIERS[code] for code in codes[::-1])))
        if extent := self.take(r"A\d*_"):
            return self.remember(self.type().replace(HOLE, f"{HOLE}[{extent[1:-1]}]"))
        if self.take("FY?"):
            result, *parameters = map(plain, self.arguments())
            return self.remember(f"{result}{HOLE}({', '.join(parameters)})")
        if self.take("M"):
            owner = plain(self.type())
            return self.remember(declare(self.type(), f" {owner}::*"))
        return self.nested_name() if self.take("N") else self.component("")

    def nested_name(self) -> str:
        name = self.component("")
        while not self.take("E"):
            name = self.component(name)
        return name

    def component(self, scope: str) -> str:
        """One more level of a name, with its template arguments."""
        if self.take("St"):
            scope = "std"
        if reference := self.take("S[0-9A-Z]*_"):
            index = int(reference[1:-1], 36) + 1 if reference != "S_" else 0
            if index >= len(self.seen):
                raise ValueError(f"{reference} in {self.text} refers to nothing")
            name = self.seen[index]
        elif reference := self.take(r"T\d*_"):
            index = int(reference[1:-1] or -1) + 1
            if index >= len(self.template_arguments) or len(self.template_arguments[index]) != 1:
                raise ValueError(f"{reference} in {self.text} is not one template argument")
            name = self.remember(self.template_arguments[index][0])
        else:
            name = self.identifier(scope)
            name = self.remember(f"{plain(scope)}::{name}{HOLE}" if scope else name + HOLE)
        groups = []
        if self.take("I"):
            while not self.take("E"):
                groups.append(self.argument())
            arguments = [each for group in groups for each in group]
            name = self.remember(f"{plain(name)}<{', '.join(map(plain, arguments))}>{HOLE}")
            self.arguments_of[name] = arguments
        self.last_arguments = groups
        return name

    def identifier(self, scope: str) -> str:
        if length := self.take(r"L?\d+").lstrip("L"):
            name, self.at = self.text[self.at : self.at + int(length)], self.at + int(length)
            return ANONYMOUS if name.startswith("_GLOBAL__N") else name
        if special := self.take("C[12]|D[012]"):  # a constructor or a destructor
            return "~" * special.startswith("D") + plain(scope).partition("<")[0].rpartition("::")[2]
        return "operator" + _OPERATORS[self.expect("|".join(_OPERATORS))]

    def arguments(self) -> list[str]:
        found = []
        while not self.take("E"):
            found += self.argument()
        return found

    def argument(self) -> list[str]:
        """A template argument, or the members of a pack."""
        if self.take("J"):
            return self.arguments()
        if self.as_source and self.take("XadL_Z"):
            name = self.encoding()
            self.expect("E")
            return [f"&{name}"]
        if not self.take("L"):
            return [self.type()]
        kind = plain(self.type())
        value = self.expect(r"n?\d+E")[:-1].replace("n", "-")
        if kind == "bool":
            return ["false" if value == "0" else "true"]
        return [f"({kind}){value}" if self.as_source and kind not in BUILTINS.values() else value]
