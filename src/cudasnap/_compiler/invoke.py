"""One run of the compiler: its flags, in-memory headers, signature probe and header trace."""

import os
import posixpath
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from cudasnap._compiler.depends import Walk, to_bytes
from cudasnap._compiler.rtc import Library, Result
from cudasnap._job import option_name
from cudasnap._request import Request
from cudasnap._signature.signature import PROBE_SOURCE, probe_expression

SOURCE_NAME = "kernel.cu"
# NVRTC looks for a quoted include beside the text that has it. Text that has a bare name would search the
# working directory, so ours is in a directory that does not exist. `--no-source-include` would also stop a
# header on disk from finding its neighbours.
NOWHERE = "<cudasnap>/"
NOWHERE_HEADERS = "<headers>/"  # apart, or a header named kernel.cu would be taken for the source

# HIPRTC writes the text to a temporary directory.
_OUR_DIRECTORIES = rf"{NOWHERE}|{NOWHERE_HEADERS}|\S*[/\\]comgr-[\w-]+[/\\](?:input|include)[/\\]"
_QUOTED = re.compile(r'(^[ \t]*+#[ \t]*+include|__has_include[ \t]*+\()[ \t]*+"([^"\n]+)"', re.MULTILINE)
_TRACE_WORDS = ("Xcudafe", "trace_includes", "error_output", "error file", "header-include-file")


class Invocation:
    """`before` has followed the includes through the user's own headers."""

    def __init__(self, library: Library, request: Request, dirs: list[str], before: Walk) -> None:
        self.library, self.job, self.dirs = library, request.job, dirs
        self.is_nvrtc = request.compiler == "nvrtc"
        self._names = {posixpath.normpath(name): name for name, _ in self.job.headers}
        self._source = self._with_full_names(SOURCE_NAME, self.job.source)
        # HIPRTC refuses an empty header.
        self.headers = {
            name: to_bytes(self._with_full_names(name, text) or "\n") for name, text in self.job.headers
        }
        self._on_disk = set(before.search.headers)  # the trace spells these as it spells a name in memory
        if self.is_nvrtc:
            for name, text in list(self.headers.items()):
                self._redirect(name, NOWHERE_HEADERS + name, text)
            if any(before.search.disk.text(path).startswith(BOM_UTF8) for path in before.search.headers):
                self._hide_byte_order_marks(Walk(request, before.search.disk, dirs, lambda path: True))

    def _with_full_names(self, name: str, text: str) -> str:
        """NVRTC finds a header in memory by exact name, so "b.h" in lib/a.h would miss lib/b.h."""

        def in_full(match: re.Match[str]) -> str:
            neighbour = self._names.get(posixpath.normpath(posixpath.join(posixpath.dirname(name), match[2])))
            return match[0] if neighbour in (None, match[2]) else f'{match[1]} "{neighbour}"'

        return _QUOTED.sub(in_full, text) if self.is_nvrtc and self._names else text

    def _redirect(self, name: str, path: str, text: bytes) -> None:
        self.headers[name] = b'#include "%s"\n' % os.fsencode(path)
        self.headers[path] = text

    def _hide_byte_order_marks(self, walk: Walk) -> None:
        """NVRTC takes a header's byte order mark for code, so give it the rest of the file from memory."""
        for name, paths in walk.paths.items():
            # A header in memory answers to its name from everywhere, so the name must mean one file.
            path, *others = {os.path.realpath(path) for path in paths}
            found = min(paths)
            text = walk.search.disk.text(found)
            if text.startswith(BOM_UTF8) and not others and not {'"', "\n"} & set(path):
                # Under its real path `#pragma once` sees one file, but a link has other neighbours.
                place = found if os.path.islink(found) else path
                self._redirect(name, place, text.removeprefix(BOM_UTF8))
                self._on_disk.add(place)

    def flags(self, arch: str, output: str) -> list[str]:
        includes = [f"-I{directory}" for directory in self.dirs]
        if not self.is_nvrtc:
            return [f"--offload-arch={arch}", *includes, *self.job.options]
        flags = [f"-arch={arch.replace('sm', 'compute') if output == 'ptx' else arch}"]
        if output == "ltoir":
            flags.append("-dlto")
        if self.library.release < (12, 0) and "std" not in map(option_name, self.job.options):
            flags.append("-std=c++17")  # the default from 12 on; with 11's own, libcu++ does not compile
        if self.library.release >= (12, 9) and not {"--no-cache", "-no-cache"} & set(self.job.options):
            flags.append("--no-cache")  # NVRTC's own cache would initialise the driver
        return [*flags, *includes, *self.job.options]

    def run(self, flags: Sequence[str], output: str) -> Result:
        """`lowered` is each kernel's name and then its probe's."""
        kernels = self.job.kernels
        if kernels:
            expressions = [text for name in kernels for text in (name, probe_expression(name))]
            probed = self._traced(self._source + PROBE_SOURCE, expressions, flags, output)
            if probed.ok:
                return probed
        # Without the probe, the log of a failure shows the user's code alone.
        result = self._traced(self._source, kernels, flags, output)
        result.lowered = [text for name in result.lowered for text in (name, "")]
        if kernels and "--pch" in flags:
            result.traced = None  # the failed run may have precompiled headers that this trace omits
        return result

    def _traced(self, source: str, expressions: Sequence[str], flags: Sequence[str], output: str) -> Result:
        name = NOWHERE + SOURCE_NAME if self.is_nvrtc else SOURCE_NAME
        arguments = to_bytes(source), name, self.headers, expressions
        with _scratch_file() as trace:
            result = self.library.compile(*arguments, [*self._trace_flags(trace), *flags], output)
            if trace and result.ok:
                result.traced = self._read_trace(trace)
        # The trace options are undocumented, so a later compiler may refuse them.
        if not result.ok and any(word in result.log for word in _TRACE_WORDS):
            result = self.library.compile(*arguments, flags, output)
        result.log = re.sub(_OUR_DIRECTORIES, "", result.log) if result.log else ""
        return result

    def _trace_flags(self, trace: str | None) -> list[str]:
        if trace is None:
            return []
        if self.is_nvrtc:
            return ["-Xcudafe=--trace_includes", f"-Xcudafe=--error_output={trace}"]
        return ["-Xclang", "-header-include-file", "-Xclang", trace, "-Xclang", "-sys-header-deps"]

    def _read_trace(self, trace: str) -> list[str] | None:
        """The files that the compiler read, or None if it did not list them to the end."""
        with open(trace, "rb") as file:
            text = os.fsdecode(file.read())
        for directory in self.dirs:
            if "\n" in directory:
                text = text.replace(directory, directory.replace("\n", "\0"))
        lines = [line.lstrip(" ").removesuffix("\r").replace("\0", "\n") for line in text.split("\n")]
        if not self.is_nvrtc:
            # clang escapes as C does, and its first header is in a directory that is gone by now.
            paths = [line.replace('\\"', '"').replace("\\\\", "\\") for line in dict.fromkeys(lines) if line]
            gone = os.path.dirname(os.path.dirname(paths[0])) + os.sep if paths else ""
            return [path for path in paths if not path.startswith(gone)] if "comgr" in gone else None
        if lines[-2:] != ["__nv_name_map", ""]:
            return None
        in_memory = self.headers.keys() - self._on_disk
        return [
            line
            for line in dict.fromkeys(lines[:-1])
            if line not in in_memory and not line.startswith("__nv_")
        ]


@contextmanager
def _scratch_file() -> Iterator[str | None]:
    """A path that the compiler can write to, if there is any."""
    with ExitStack() as cleanup:
        path = None
        with suppress(OSError):
            # A file in memory needs no writable directory, and a killed process leaves nothing.
            if sys.platform == "linux" and hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
                descriptor = os.memfd_create("cudasnap-trace")
                cleanup.callback(os.close, descriptor)
                path = f"/proc/self/fd/{descriptor}"
            else:
                from tempfile import TemporaryDirectory

                directory = TemporaryDirectory(prefix="cudasnap-", ignore_cleanup_errors=True)
                name = os.path.join(cleanup.enter_context(directory), "trace")
                open(name, "wb").close()
                path = name
        yield path
