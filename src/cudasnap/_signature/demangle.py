"""C++ spellings of the types in a lowered name, for the part of the Itanium ABI that parameters use."""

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


def read_symbol(lowered: str) -> tuple[str, dict[str, list[str]]]:
    """A symbol's spelling, and the arguments of each template instance in it. ValueError if unreadable."""
    reader = _Reader(lowered)
    reader.expect("_Z")
    return reader.type(), reader.arguments_of


class _Reader:
    """A recursive descent over a lowered name. Each method consumes one production and spells it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.seen: list[str] = []  # what `S_`, `S0_`... refer back to
        self.arguments_of: dict[str, list[str]] = {}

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
        if self.take("N"):
            name = self.component("")
            while not self.take("E"):
                name = self.component(name)
            return name
        return self.component("")

    def component(self, scope: str) -> str:
        """One more level of a name, with its template arguments."""
        if self.take("St"):
            scope = "std"
        if reference := self.take("S[0-9A-Z]*_"):
            index = int(reference[1:-1], 36) + 1 if reference != "S_" else 0
            if index >= len(self.seen):
                raise ValueError(f"{reference} in {self.text} refers to nothing")
            name = self.seen[index]
        else:
            length = int(self.expect(r"\d+"))
            name, self.at = self.text[self.at : self.at + length], self.at + length
            if name.startswith("_GLOBAL__N"):
                name = "(anonymous namespace)"
            name = self.remember(f"{plain(scope)}::{name}{HOLE}" if scope else name + HOLE)
        if self.take("I"):
            arguments = self.arguments()
            name = self.remember(f"{plain(name)}<{', '.join(map(plain, arguments))}>{HOLE}")
            self.arguments_of[name] = arguments
        return name

    def arguments(self) -> list[str]:
        found = []
        while not self.take("E"):
            if self.take("J"):
                found += self.arguments()
            elif self.take("L"):
                is_bool = self.type() == "bool" + HOLE
                value = self.expect(r"n?\d+E")[:-1].replace("n", "-")
                found.append(("false" if value == "0" else "true") if is_bool else value)
            else:
                found.append(self.type())
        return found
