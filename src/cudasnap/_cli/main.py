"""The `snapshot` command. Exit status: 0 fine, 1 not found, failed or different, 2 wrong usage or input."""

import os
import sys
import warnings

from cudasnap._cli.streams import prepare_streams
from cudasnap._entry import printable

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
    if arguments[:1] == ["find"]:
        from cudasnap._cli.find import run_plain

        if run_plain(arguments[1:]):
            return 0
    from cudasnap._cli.parser import parse

    options = parse(arguments)
    options.callers_environ = dict(os.environ)  # for `snapshot run`, whose command does not inherit -v
    if options.verbose:
        os.environ["CUDASNAP_DEBUG"] = "1"
    status: int = options.run(options)
    return status
