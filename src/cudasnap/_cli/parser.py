"""The command line's grammar."""

import argparse
from collections.abc import Container
from importlib import import_module

from cudasnap import __version__
from cudasnap._cli.options import add_common_options, add_python_option
from cudasnap._printable import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

# By command, its module and its summary. The module has `add_arguments(command, parser)`, which sets `run`.
COMMANDS = {
    "check": ("check", "try each framework, the driver and the compilers; name the cause and the repair"),
    "show": ("report", "list the components with their version, source and path, then the problems"),
    "find": ("find", "print one component's path"),
    "explain": ("report", "list every candidate for a component, and why each won or lost"),
    "refresh": ("report", "discover now, publish, and print the result and what changed"),
    "export": ("share", "print the snapshot as portable JSON, for CUDASNAP_SNAPSHOT"),
    "diff": ("share", "compare two exports, or an export and this machine"),
    "env": ("build", "print the variables for building, or for loading the libraries, as shell lines"),
    "run": ("build", "run a command with the variables for building, or for loading the libraries"),
    "compile": ("compile", "compile kernels into the cache, or to a file"),
    "cache": ("cache", "inspect, prune or clear the cache"),
    "completion": ("completion", "print the script that makes a shell complete commands and names"),
}
_DESCRIPTION = "Find, check and repair this Python's CUDA, and compile and build with it. Start with `check`."
WITHOUT_ENVIRONMENT = ("cache", "completion")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> "NoReturn":
        super().error(printable(message))  # it may quote an argument


def make_parser(in_full: Container[str]) -> argparse.ArgumentParser:
    """Only the commands `in_full` get their arguments, since each has a module to import."""
    parser = _Parser(prog="snapshot", description=_DESCRIPTION)
    parser.add_argument("--version", action="version", version=f"cudasnap {__version__}")
    add_common_options(parser)
    add_python_option(parser)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (module, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, add_help=name in in_full)
        if name in in_full:
            add_common_options(command)
            if name not in WITHOUT_ENVIRONMENT:
                add_python_option(command)
            import_module(f"cudasnap._cli.{module}").add_arguments(name, command)
    return parser


def parse(arguments: list[str]) -> argparse.Namespace:
    """The options. With no arguments at all, it prints the help."""
    # The value of an option may be spelt like a command, as in `--python env show`.
    chosen = [argument for argument in arguments if argument in COMMANDS][:2]
    defaults = argparse.Namespace(cuda=None, python=None, verbose=False)
    return make_parser(chosen).parse_args(arguments or ["--help"], defaults)
