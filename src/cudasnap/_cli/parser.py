"""The command line's grammar."""

import argparse
from importlib import import_module

from cudasnap import __version__
from cudasnap._cli.options import add_common_options
from cudasnap._entry import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

# By command, its module and its summary. The module has `add_arguments(command, parser)`, which sets `run`.
COMMANDS = {
    "refresh": ("report", "discover now, publish, and print the result and what changed"),
    "show": ("report", "list the components with their version, source and path, then the problems"),
    "find": ("find", "print one component's path"),
    "explain": ("report", "list every candidate for a component, and why each won or lost"),
    "check": ("check", "try each framework, the driver and the compilers; name the cause and the repair"),
    "export": ("share", "print the snapshot as portable JSON, for CUDASNAP_SNAPSHOT"),
    "diff": ("share", "compare two exports, or an export and this machine"),
    "env": ("build", "print the variables that build tools read, as shell lines"),
    "run": ("build", "run a command with the variables that build tools read"),
    "compile": ("compile", "compile kernels into the cache, or to a file"),
    "cache": ("cache", "inspect, prune or clear the cache"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> "NoReturn":
        super().error(printable(message))  # it may quote an argument


def parse(arguments: list[str]) -> argparse.Namespace:
    """The options. Only the module of the command in use is imported."""
    parser = _Parser(prog="snapshot", description="Which CUDA does this Python use?")
    parser.add_argument("--version", action="version", version=f"cudasnap {__version__}")
    add_common_options(parser)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    chosen = next((argument for argument in arguments if argument in COMMANDS), None)
    for name, (module, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            add_common_options(command)
            import_module(f"cudasnap._cli.{module}").add_arguments(name, command)
    return parser.parse_args(arguments, argparse.Namespace(cuda=None, verbose=False))
