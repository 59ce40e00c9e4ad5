"""The names of temporary files, which writers and pruning agree on."""

import os

_RANDOM_DIGITS = 12


def temporary_name(path: str) -> str:
    """Where to build a file or directory before renaming it to `path`."""
    return f"{path}.{os.urandom(_RANDOM_DIGITS // 2).hex()}.tmp"


def is_temporary_suffix(suffix: str) -> bool:
    """Whether this is what `temporary_name` adds to a name."""
    digits = suffix[1 : -len(".tmp")]
    return suffix.startswith(".") and suffix.endswith(".tmp") and is_hex(digits, _RANDOM_DIGITS)


def is_hex(text: str, length: int) -> bool:
    return len(text) == length and not text.strip("0123456789abcdef")
