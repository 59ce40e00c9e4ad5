"""The `snapshot` command. Exit status: 0 fine, 1 not found, failed or different, 2 wrong usage or input."""

import os
import sys
import warnings

from cudasnap._cli.streams import prepare_streams
from cudasnap._printable import printable

_INTERRUPTED = 130  # what shells report after Ctrl-C


def main(argv: list[str] | None = None) -> int:
    prepare_streams()
    warnings.formatwarning = lambda message, *_, **__: f"warning: {printable(str(message))}\n"
    try:
        try:
            return _run(sys.argv[1:] if argv is None else argv)
        finally:
            sys.stdout.flush()  # here, where a failure can still be reported
    except BrokenPipeError:
        return 1  # the reader has what it wanted, as with `| head`
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        from cudasnap._cli.messages import print_error
        from cudasnap.errors import CudaSnapError

        if not isinstance(error, CudaSnapError | ValueError | OSError):
            raise
        return print_error(error)


def _run(arguments: list[str]) -> int:
    if not arguments and "_ARGCOMPLETE" in os.environ:  # a shell asks for the next word
        from cudasnap._cli.completion import complete
        from cudasnap._cli.parser import COMMANDS, make_parser

        complete(make_parser(COMMANDS))
    if arguments[:1] == ["find"]:
        from cudasnap._cli.find import run_plain

        if run_plain(arguments[1:]):
            return 0
    from cudasnap._cli.parser import WITHOUT_ENVIRONMENT, parse
    from cudasnap._cli.target import choose_target

    options = parse(arguments)
    options.callers_debug = os.environ.get("CUDASNAP_DEBUG")  # the command of `snapshot run` inherits no -v
    if options.verbose:
        os.environ["CUDASNAP_DEBUG"] = "1"
    compares_two_files = options.command == "diff" and options.b
    if options.command not in WITHOUT_ENVIRONMENT and not compares_two_files:
        choose_target(options.python, ask_again=options.command == "refresh")
    status: int = options.run(options)
    return status
