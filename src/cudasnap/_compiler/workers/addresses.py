"""Giving NVRTC the same addresses in every worker, which a precompiled header needs.

Such a file is a copy of the compiler's memory, pointers included. It serves another process only if the
library and its heap lie where they lay in the one that wrote it. Only a worker for `auto_pch` imports this.
"""

import ctypes
import os
import sys
from ctypes import c_int, c_long, c_size_t, c_ulong, c_void_p

from cudasnap._compiler.workers.protocol import RESTARTED

_ADDR_NO_RANDOMIZE, _ONLY_ASK = 0x0040000, 0xFFFFFFFF
_PRIVATE_AND_ANONYMOUS, _NO_ACCESS, _MAP_FAILED = 0x22, 0, c_void_p(-1).value
_ALIGNMENT = 128 << 20
# Room for what Python maps meanwhile. Neither of NVRTC's libraries fits in it.
_SMALL_GAP = 2 << 20

_libc = ctypes.CDLL(None)
_libc.mmap.restype = c_void_p
_libc.mmap.argtypes = c_void_p, c_size_t, c_int, c_int, c_int, c_long
_libc.munmap.argtypes = c_void_p, c_size_t


def is_randomised() -> bool:
    personality: int = _libc.personality(c_ulong(_ONLY_ASK))
    return personality == -1 or not personality & _ADDR_NO_RANDOMIZE


def restart_without_randomisation() -> None:
    """Become a new worker with the same pipes. Returns only if the system refuses, as a container's may."""
    if is_randomised():
        _libc.personality(c_ulong(_libc.personality(c_ulong(_ONLY_ASK)) | _ADDR_NO_RANDOMIZE))
        if not is_randomised():
            try:
                os.execv(sys.orig_argv[0], [*sys.orig_argv[:-1], RESTARTED])
            except OSError:
                _libc.personality(c_ulong(_libc.personality(c_ulong(_ONLY_ASK)) & ~_ADDR_NO_RANDOMIZE))


def align_next_mapping() -> None:
    """Have the next large mapping end at a round address, however much this process has mapped so far.

    That amount varies with the locale and the environment. Linux hands out addresses from the top down, so
    this reserves those down to the round one, which takes no memory.
    """
    start = _libc.mmap(None, 2 * _ALIGNMENT, _NO_ACCESS, _PRIVATE_AND_ANONYMOUS, -1, 0)
    if start != _MAP_FAILED:
        gap = start + 2 * _ALIGNMENT - _SMALL_GAP
        _libc.munmap(gap, _SMALL_GAP)
        _libc.munmap(start, (gap - 1) // _ALIGNMENT * _ALIGNMENT - start)


def locate(paths: list[str]) -> list[int]:
    """The addresses of these loaded libraries, and of the C library."""
    from cudasnap._dlopen import read_link_map

    bases = [read_link_map(ctypes.CDLL(path)._handle)[0] for path in paths]
    return [*bases, ctypes.cast(_libc.fopen, c_void_p).value or 0]
