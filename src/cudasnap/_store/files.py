"""The names of temporary files, which writers and pruning agree on."""

import os


def temporary_name(path: str) -> str:
    """Where to build a file or directory before renaming it to `path`."""
    return f"{path}.{os.urandom(6).hex()}.tmp"
