"""The options that the commands share."""

import argparse


def add_common_options(
    parser: argparse.ArgumentParser, cuda_help: str = "the CUDA major or minor to use, such as 12 or 12.9"
) -> None:
    """With defaults, a command's parser would undo an option that came before the command's name."""
    parser.add_argument("--cuda", metavar="VERSION", default=argparse.SUPPRESS, help=cuda_help)
    verbose_help = "say on stderr why each cache entry hit, missed or was not stored"
    parser.add_argument("-v", "--verbose", action="store_true", default=argparse.SUPPRESS, help=verbose_help)


def add_python_option(parser: argparse.ArgumentParser) -> None:
    python_help = "the environment to examine: its directory or its interpreter, which needs no cudasnap"
    parser.add_argument("--python", metavar="PATH", default=argparse.SUPPRESS, help=python_help)
