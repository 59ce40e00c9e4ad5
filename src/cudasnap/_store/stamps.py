"""Taking a stamp that a later change cannot hide behind."""

import os
import time

from cudasnap._entry import ABSENT, PRESENT, stamp_of

# Kernels stamp files from a clock that ticks every 1 to 16 ms. Lustre and FAT keep whole seconds.
FINE_TICK_NS = 20_000_000
COARSE_TICK_NS = 2_000_000_000
UNSETTLED = b"?"  # matches no stamp


def tick_of(*times: int) -> int:
    """The tick of the clock that gave these timestamps, in nanoseconds."""
    return FINE_TICK_NS if any(moment % 10**9 for moment in times) else COARSE_TICK_NS


def settled_stat(path: str) -> tuple[os.stat_result, bytes]:
    """A path's status and stamp, to be taken before it is read.

    A second write within the tick of the first leaves the timestamps as they were, so a young stamp is
    taken again after the tick. A timestamp far in the future is accepted: waiting would not age it.
    """
    for _ in range(3):
        status = os.stat(path)
        times = (status.st_mtime_ns, status.st_ctime_ns)
        tick = tick_of(*times)
        now = time.time_ns()
        waits = [moment + tick - now for moment in times if abs(now - moment) < tick]
        if not waits:
            return status, stamp_of(status)
        time.sleep(max(waits) / 1e9)
    return status, UNSETTLED


def settled_stamp(path: str) -> bytes:
    try:
        return settled_stat(path)[1]
    except OSError:
        return ABSENT


def size_fact(size: int) -> bytes:
    """A fact that survives a copy or an image layer, which change inodes and times."""
    return PRESENT + b"%d " % size
