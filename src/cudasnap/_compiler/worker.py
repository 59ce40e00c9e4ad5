"""A worker process: pickled requests come in on stdin, and their outcomes go out on stdout."""

import os
import pickle
import signal
import sys
from contextlib import suppress

from cudasnap._compiler.build import build_here
from cudasnap._entry import Entry
from cudasnap._request import Request
from cudasnap.errors import CudaSnapError, LoadError

READY = b"cudasnap worker ready\n"
Outcome = tuple[Entry, bool] | Exception


def attempt(request: Request) -> Outcome:
    try:
        return build_here(request) or LoadError(
            f"another build of {request.library} or its builtins is loaded in this process\n"
            "hint: restart Python, and check LD_PRELOAD"
        )
    except (CudaSnapError, ValueError) as error:
        return error


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the parent reports Ctrl-C
    results = open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(2, 1)  # anything that the compiler prints would corrupt a result
    with suppress(EOFError, OSError, pickle.UnpicklingError), results:
        # The parent skips to this, past whatever a site hook has printed.
        results.write(READY)
        results.flush()
        while request := pickle.load(sys.stdin.buffer):
            pickle.dump(attempt(request), results)
            results.flush()


if __name__ == "__main__":
    main()
