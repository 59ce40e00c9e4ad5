"""The `snapshot` command. Exit status: 0 fine, 1 not found, failed or different, 2 wrong usage or input."""

import os
import sys
import warnings

from cudasnap import __version__

# Each module has `add_arguments(command, parser)`, which sets `run`. Only the one in use is imported.
COMMANDS = {
    "refresh": ("report", "discover now, publish, and print the result and what changed"),
    "show": ("report", "list the components with their version, source and path, then the problems"),
    "find": ("find", "print one component's path"),
    "explain": ("report", "list every candidate for a component, and why each won or lost"),
    "check": ("check", "prove the set by real compiles, and print the fix if it fails"),
    "export": ("share", "print the snapshot as portable JSON, for CUDASNAP_SNAPSHOT"),
    "diff": ("share", "compare two exports, or an export and this machine"),
    "env": ("build", "print the variables that build tools read, as shell lines"),
    "run": ("build", "run a command with the variables that build tools read"),
    "compile": ("compile", "compile kernels into the cache, or to a file"),
    "cache": ("cache", "inspect, prune or clear the cache"),
}


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            # A path that is not UTF-8 goes out as the bytes that it is.
            stream.reconfigure(errors="surrogateescape" if stream is sys.stdout else "backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        status = _run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        from cudasnap.errors import CudaSnapError

        if not isinstance(error, CudaSnapError | ValueError | OSError):
            raise
        print(f"error: {error}", file=sys.stderr)
        return 1 if isinstance(error, CudaSnapError) else 2
    return status


def _run(arguments: list[str]) -> int:
    if arguments[:1] == ["find"]:
        from cudasnap._cli.find import run_plain

        if run_plain(arguments[1:]):
            return 0
    import argparse
    from importlib import import_module

    parser = argparse.ArgumentParser(prog="snapshot", description="Which CUDA does this Python use?")
    parser.add_argument("--version", action="version", version=f"cudasnap {__version__}")
    cuda_help = "the CUDA major or minor to use, such as 12 or 12.9"
    parser.add_argument("--cuda", metavar="VERSION", help=cuda_help)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    chosen = next((argument for argument in arguments if argument in COMMANDS), None)
    for name, (module, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            command.add_argument("--cuda", metavar="VERSION", default=argparse.SUPPRESS, help=cuda_help)
            import_module(f"cudasnap._cli.{module}").add_arguments(name, command)
    options = parser.parse_args(arguments)
    status: int = options.run(options)
    return status
