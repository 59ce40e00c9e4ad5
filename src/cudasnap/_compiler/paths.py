"""Spelling a path so that the compiler can open it.

On Windows NVRTC opens files by the ANSI functions, so to it a path with an accent or a CJK letter is absent.
"""

import os
import sys

if sys.platform == "win32":
    import atexit
    import ctypes

    _junctions: dict[str, str] = {}

    def spelling_for_compiler(path: str) -> str:
        """An ASCII path to the same file or directory. Raises OSError if there is none."""
        if path.isascii() or not os.path.exists(path):
            return path
        if (short := _short_name(path)).isascii():
            return short
        # A volume may keep no 8.3 names.
        directory, name = (path, "") if os.path.isdir(path) else os.path.split(path)
        return os.path.join(_junction_to(os.path.abspath(directory)), name).rstrip(os.sep)

    def _short_name(path: str) -> str:
        buffer = ctypes.create_unicode_buffer(32768)
        has_one = ctypes.WinDLL("kernel32").GetShortPathNameW(path, buffer, len(buffer))
        return buffer.value if has_one else path

    def _junction_to(directory: str) -> str:
        """A link to a directory, which any user may make. It lasts until this process exits."""
        if directory not in _junctions:
            import _winapi
            import tempfile

            parents = (_short_name(tempfile.gettempdir()), os.environ.get("PUBLIC", ""))
            parent = next((each for each in parents if each and each.isascii()), None)
            if parent is None:
                raise OSError(0, "the compiler needs an ASCII path, and TEMP is not one either", directory)
            link = os.path.join(parent, f"cudasnap-link-{os.urandom(6).hex()}")
            _winapi.CreateJunction(directory, link)
            atexit.register(os.rmdir, link)  # this removes the link alone
            _junctions[directory] = link
        return _junctions[directory]

else:

    def spelling_for_compiler(path: str) -> str:
        return path


class Spellings:
    """The paths that one compile gives the compiler, and the way back from those in its log and trace."""

    def __init__(self) -> None:
        self._real: dict[str, str] = {}

    def for_compiler(self, path: str) -> bytes:
        if (spelling := spelling_for_compiler(path)) != path:
            self._real[spelling] = path
        return os.fsencode(spelling)

    def restore(self, text: str) -> str:
        for spelling in sorted(self._real, key=len, reverse=True):
            text = text.replace(spelling, self._real[spelling])
        return text
