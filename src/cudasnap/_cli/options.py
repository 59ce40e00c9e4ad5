"""The options that every command has."""

import argparse


def add_common_options(
    parser: argparse.ArgumentParser, cuda_help: str = "the CUDA major or minor to use, such as 12 or 12.9"
) -> None:
    """With defaults, a command's parser would undo an option that came before the command's name."""
    parser.add_argument("--cuda", metavar="VERSION", default=argparse.SUPPRESS, help=cuda_help)
    verbose_help = "say on stderr why each cache entry hit, missed or was not stored"
    parser.add_argument("-v", "--verbose", action="store_true", default=argparse.SUPPRESS, help=verbose_help)
