"""The cache's limits, and a running tally that says when to prune without listing the cache.

The tally is a file of lines, `<bytes> <entries> <time>`. Each writer appends its own entry with the time 0,
and pruning starts the file again. A lost or doubled line only moves the next pruning.
"""

import os
import time
from contextlib import suppress
from stat import S_ISREG

from cudasnap._argument_errors import BadValueError
from cudasnap._entry import bucket_dir, is_trusted, read_variable

SIZE_VARIABLE = "CUDASNAP_CACHE_MAX_SIZE"
DEFAULT_MAX_SIZE = 2 << 30
MAX_ENTRIES = 20_000
TALLY = "cudasnap.tally"
DAY = 86_400
UNITS = ("", "K", "M", "G", "T")

# About a thousand entries: one listing of the cache is spread over that many writes.
_MAX_TALLY_SIZE = 10_000
_OPEN = os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)


def max_size() -> int:
    value = read_variable(SIZE_VARIABLE)
    return parse_size(value, SIZE_VARIABLE) if value else DEFAULT_MAX_SIZE


def max_size_or_default() -> int:
    """For a writer, whose work must not fail over a bad value."""
    try:
        return max_size()
    except BadValueError as error:
        import warnings

        warnings.warn(f"{error.message}, so the default applies; {error.hint}", UserWarning, stacklevel=1)
        return DEFAULT_MAX_SIZE


def parse_size(text: str, name: str) -> int:
    """Bytes from "500M", "1.5 GiB" or "4096". Every unit is a power of 1024."""
    number = text.upper().rstrip("KMGTIB ")
    unit = text.upper()[len(number) :].strip()
    powers = {prefix + end: n for n, prefix in enumerate(UNITS) for end in ("", "B", prefix and "IB")}
    digits = number.strip().replace(".", "", 1)
    if not (unit in powers and digits.isascii() and digits.isdigit() and len(digits) < 20):
        raise BadValueError(f"{name} is {text!r}, which is not a size", "write it like 500M or 2G")
    return int(float(number) * (1 << 10 * powers[unit]))


def claim_pruning(added: int, limit: int) -> bool:
    """Count a new entry. True if pruning is due, and then the other writers leave it to this one."""
    try:
        descriptor = _open_tally()
        try:
            os.write(descriptor, b"%d 1 0\n" % added)
            os.lseek(descriptor, 0, os.SEEK_SET)
            if not _is_due(os.read(descriptor, _MAX_TALLY_SIZE), limit):
                return False
            os.ftruncate(descriptor, 0)
            os.write(descriptor, b"0 0 %d\n" % time.time())
        finally:
            os.close(descriptor)
    except OSError:
        # A full disk takes no tally and needs pruning most. So does a cache whose tally cannot be kept.
        forget()
    return True


def add_to_tally(size: int, entries: int) -> None:
    """Count what is left after the pruning that `claim_pruning` asked for."""
    with suppress(OSError), open(_open_tally(), "wb") as file:
        file.write(b"%d %d 0\n" % (size, entries))


def forget() -> None:
    """Make the next writer count the cache again."""
    with suppress(OSError):
        os.unlink(bucket_dir(TALLY) or "")


def _open_tally() -> int:
    descriptor = os.open(bucket_dir(TALLY) or "", _OPEN, 0o644)
    status = os.fstat(descriptor)
    # It gets truncated, so it must not be another name for someone's file. A FIFO would hang the read.
    if is_trusted(status) and status.st_nlink == 1 and S_ISREG(status.st_mode):
        return descriptor
    os.close(descriptor)
    raise OSError("the tally is not a file of ours")


def _is_due(tally: bytes, limit: int) -> bool:
    try:
        numbers = [*map(int, tally.split())]
        pruned_at = max(numbers[2::3])
    except ValueError:
        return True
    is_old = len(tally) >= _MAX_TALLY_SIZE or not pruned_at - DAY < time.time() < pruned_at + DAY
    return is_old or sum(numbers[0::3]) > limit or sum(numbers[1::3]) > MAX_ENTRIES
