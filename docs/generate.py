"""Write the pages that come from the code: `python docs/generate.py`."""

import argparse
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, get_args, get_type_hints

import cudasnap
from cudasnap import _host
from cudasnap._catalog.consumers import CONSUMERS
from cudasnap._catalog.index import SPECS, Spec, load_order
from cudasnap._cli.parser import COMMANDS, make_parser
from cudasnap._compiler_facts import HIPRTC, NVCC
from cudasnap._model.problems import ProblemCode
from cudasnap._signature.parameters import Parameter, Signature
from cudasnap._symbols import Symbol
from cudasnap.errors import ExplainedError

WIDTH = 120


def paragraph(text: str, first: str = "") -> str:
    """Plain text as Markdown. Outside backticks, `<float>` would be a tag and `*` emphasis."""
    escaped = re.sub(r"`[^`]*`|([<*]|__)", lambda found: f"\\{found[1]}" if found[1] else found[0], text)
    breaks: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    indents = {"initial_indent": first, "subsequent_indent": " " * len(first)}
    return textwrap.fill(" ".join(escaped.split()), WIDTH, **indents, **breaks)


def bullets(items: Iterable[tuple[str, str]]) -> str:
    return "\n".join(paragraph(f"`{name}`: {text}", "- ") for name, text in items)


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


# The Python interface, from its docstrings.


def python_page() -> Iterator[str]:
    yield "[The reference](reference.md) has the rules that these share."
    public = {name: getattr(cudasnap, name) for name in sorted(cudasnap.__all__)}
    yield "## Functions"
    for name, value in public.items():
        if inspect.isfunction(value):
            yield from (f"### {name}", f"`{name}{call_of(value)}`", *docstring_of(value))
    yield from (
        "### aio",
        quoted(f"aio.{name}" for name in cudasnap.aio.__all__),
        *docstring_of(cudasnap.aio),
    )

    classes = [value for value in public.values() if inspect.isclass(value)]
    errors = [each for each in classes if issubclass(each, Exception)]
    yield "## Classes"
    # The last three have no public name, but a kernel and a program return them.
    for each in [*(each for each in classes if each not in errors), Signature, Parameter, Symbol]:
        internal = "Args" if each is cudasnap.Program else ""  # only cudasnap makes a program
        yield from (f"### {each.__name__}", *docstring_of(each, leave_out=internal))
        if each.__name__ in public:
            yield from members_of(each)
    yield from ("## Exceptions", bullets((each.__name__, inspect.getdoc(each) or "") for each in errors))
    yield from list(docstring_of(ExplainedError))[1:]


def members_of(cls: type) -> Iterator[str]:
    for name, member in vars(cls).items():
        # `Variable.array_on` is for the launcher.
        if (name.startswith("_") and name != "__getitem__") or name == "array_on":
            continue
        if isinstance(member, property):
            yield from (f"#### {cls.__name__}.{name}", *docstring_of(member))
        elif inspect.isfunction(function := getattr(member, "__func__", member)):
            title = "[name]" if name == "__getitem__" else f".{name}{call_of(function)}"
            yield from (f"#### `{cls.__name__}{title}`", *docstring_of(function))


def call_of(function: Any) -> str:
    """Its parameters with their defaults, and what it returns."""
    given = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in given if each.name not in ("self", "cls")]
    returns = inspect.formatannotation(get_type_hints(function)["return"]).replace("NoneType", "None")
    without_modules = re.sub(r"\b(?:cudasnap|typing|collections)(?:\.\w+)*\.", "", returns)
    return f"{inspect.Signature(plain)} -> {without_modules}"


def docstring_of(value: object, leave_out: str = "") -> Iterator[str]:
    """Its paragraphs. A section such as "Args:" becomes a list."""
    for part in (inspect.getdoc(value) or "").split("\n\n"):
        section = re.fullmatch(r"(?s)(\w+):\n(.*)", part)
        if section is None:
            yield paragraph(part)
        elif section[1] != leave_out:
            items = re.findall(r"(?m)^ {4}(\S.*?): (.*(?:\n {5}.*)*)", section[2])
            yield from ("Arguments:" if section[1] == "Args" else f"{section[1]}:", bullets(items))


# The command, from its parser.


def commands(parser: argparse.ArgumentParser | None = None) -> Iterator[tuple[str, argparse.ArgumentParser]]:
    """Each command that can be run, such as "cache info", with its parser."""
    parser = parser or make_parser(COMMANDS)
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not groups:
        yield parser.prog.removeprefix("snapshot "), parser
    for group in groups:
        for command in group.choices.values():
            yield from commands(command)


def commands_page() -> Iterator[str]:
    shared = [action for action in make_parser(())._actions if action.option_strings]
    yield "[The reference](reference.md#the-command) has the exit statuses and the JSON."
    yield (
        "These options may come before or after a command's name. `--version` stands alone, and the\n"
        "commands `cache` and `completion` take no `--python`."
    )
    yield bullets(map(describe_option, shared))
    for name, parser in commands():
        sentence = f"{parser.description[0].upper()}{parser.description[1:]}."
        yield from (f"## snapshot {name}", paragraph(sentence))
        if own := [action for action in parser._actions if action.dest not in {x.dest for x in shared}]:
            yield bullets(map(describe_option, own))
        if parser.epilog:
            yield paragraph(parser.epilog)


def describe_option(action: argparse.Action) -> tuple[str, str]:
    value = "" if action.nargs == 0 else str(action.metavar or action.dest.upper())
    value += "..." if action.nargs in ("*", "+", "...") else ""
    name = f"{', '.join(action.option_strings)} {value}".strip()
    words = (action.help or "") % vars(action)
    if action.choices and ", ".join(action.choices) not in words:
        words += f"; one of {quoted(action.choices)}"
    return name, words


# Names that programs and scripts may depend on.


def names_page() -> Iterator[str]:
    yield "## Problem codes"
    yield "A `Problem` has one of these. [Troubleshooting](troubleshooting.md) gives each cause and cure."
    yield paragraph(quoted(get_args(ProblemCode)))
    yield "A `Finding` has one of those or one of these, which [the check's guide](check.md) explains."
    yield paragraph(quoted(finding_codes()))
    yield "## Other programs' variables"
    yield "cudasnap also has [its own](reference.md#variables), and sets [some for builds](building.md)."
    searched = (*_host.PATH_VARIABLES, *_host.SEARCH_VARIABLES)
    yield paragraph(f"Discovery reads {quoted(name for name in searched if 'CUDASNAP' not in name)}.")
    for kind in (NVCC, HIPRTC):
        yield paragraph(f"A compile with {kind} is cached under the values of {quoted(kind.variables)}.")
    yield "When a framework fails, `snapshot check` suspects the loader's variables, and these:"
    yield bullets((each.name, quoted(each.variables)) for each in CONSUMERS if each.variables)


def finding_codes() -> list[str]:
    """The check has no table of its codes, so they are read from its source: the hyphenated strings."""
    source = "".join(
        path.read_text("utf-8") for path in Path(cudasnap.__file__).parent.glob("_diagnosis/**/*.py")
    )
    # Packages' names, and a key of pyvenv.cfg.
    not_codes = ("conda-", "cuda-", "numba-", "nvidia-", "extends-environment")
    words = set(re.findall(r'"([a-z]+(?:-[a-z]+)+)"', source)) - set(get_args(ProblemCode))
    return sorted(word for word in words if not word.startswith(not_codes))


# The components, from the catalog.

SECTIONS = {
    "library": "Libraries: `find_library`, `load_library`",
    "headers": "Headers: `find_header_dir`",
    "tool": "Tools: `find_tool`",
    "static-library": "Static libraries: `find_static_library`",
    "bitcode": "Bitcode: `find_bitcode`",
}
EXTRA_COLUMN = {"library": "Loaded first", "headers": "Known by"}


def components_page() -> Iterator[str]:
    yield "A name may be in any letter case. The wheels are CUDA 13's."
    for kind, title in SECTIONS.items():
        header = ["Name", "Wheel", "conda-forge", *filter(None, [EXTRA_COLUMN.get(kind)])]
        rows = [header, ["---"] * len(header), *(cells(spec) for spec in SPECS if spec.kind == kind)]
        yield from (f"## {title}", "\n".join(f"| {' | '.join(row)} |" for row in rows))


def cells(spec: Spec) -> list[str]:
    conda = spec.package.conda[-1:] if spec.kind == "headers" else spec.package.conda[:1]
    row = [f"`{spec.name}`", spec.package.wheel_for(13), "".join(conda)]
    if spec.kind == "library":
        row.append(", ".join(each.name for each in load_order(spec)[:-1]))
    return [*row, f"`{spec.files[0]}`"] if spec.kind == "headers" else row


PAGES = {
    "reference-python.md": ("Python reference", python_page),
    "reference-commands.md": ("Command reference", commands_page),
    "reference-names.md": ("Codes and variables", names_page),
    "components.md": ("Supported components", components_page),
}


def render(page: str) -> str:
    title, paragraphs = PAGES[page]
    notice = "<!-- `python docs/generate.py` writes this page from the code. -->"
    return "\n\n".join([f"# {title}", notice, *paragraphs()]) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        Path(__file__).with_name(page).write_text(render(page), encoding="utf-8")
