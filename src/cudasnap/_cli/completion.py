"""Shell completion, through argcomplete. The shell runs the command to ask for the next word."""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable

SHELLS = ("bash", "zsh", "fish")
_PROGRAMS = ["snapshot", "cudasnap"]


def add_arguments(command: str, parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=SHELLS, metavar="SHELL", help=", ".join(SHELLS))
    parser.epilog = (
        'In bash or zsh: eval "$(snapshot completion bash)". In fish: snapshot completion fish | source'
    )
    parser.set_defaults(run=_print_script)


def _print_script(options: Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(_PROGRAMS, shell=options.shell))
    return 0


def complete(parser: ArgumentParser) -> None:
    """Answer the shell, and exit."""
    import argcomplete

    argcomplete.autocomplete(parser, always_complete_options=False)


def complete_with(argument: Action, completer: Callable[..., list[str]]) -> None:
    """Offer the words that `completer` returns for an argument, in place of file names."""
    argument.completer = completer  # type: ignore[attr-defined]


def names(**_: object) -> list[str]:
    from cudasnap._catalog.index import SPECS

    return [spec.name for spec in SPECS]


def kinds_and_names(**_: object) -> list[str]:
    from cudasnap._catalog.index import KINDS

    return [*KINDS, *names()]


def names_of_kind(parsed_args: Namespace, **_: object) -> list[str]:
    """For the second word of `snapshot find`."""
    from cudasnap._catalog.index import SPECS

    return [spec.name for spec in SPECS if spec.kind == parsed_args.first]
