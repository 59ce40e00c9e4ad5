"""NVIDIA's NVRTC."""

import os
import posixpath
import re
from codecs import BOM_UTF8

from cudasnap._compiler.backends.interface import QUOTED_NAME, Backend, Target, Texts
from cudasnap._compiler.backends.minimal import suits_minimal
from cudasnap._compiler.backends.targets import choose_target, unknown_target
from cudasnap._compiler.includes.graph import IncludeGraph
from cudasnap._compiler.includes.trace import Trace
from cudasnap._compiler.options import code_bytes
from cudasnap._compiler.paths import spelling_for_compiler
from cudasnap._compiler.source_files import SOURCE_NAME
from cudasnap._compiler.workers.protocol import TRACE_FILE, LibraryInfo
from cudasnap._job import option_name

# NVRTC looks for a quoted include beside the text that has it. Text that has a bare name would search the
# working directory, so ours is in a directory that does not exist. `--no-source-include` would also stop a
# header on disk from finding its neighbours.
_SOURCE_DIR = "<cudasnap>/"
_HEADERS_DIR = "<headers>/"  # apart, or a header named kernel.cu would be taken for the source

_CXX17_BY_DEFAULT_SINCE, _OWN_CACHE_SINCE = (12, 0), (12, 9)
_OUTPUT_CALLS = {"binary": "GetCUBIN", "ptx": "GetPTX", "ltoir": "GetLTOIR"}
# NVRTC appends a text of this name, which holds the kernel names. It is the last line of a whole trace.
_NAME_MAP = "__nv_name_map"
_ERROR_IN_CODE = rf"(?m)^(?!{_NAME_MAP}).*\(\d+\): (?:catastrophic )?error"
_ERROR_IN_NAME = rf"(?m)^{_NAME_MAP}\(\d+\): error.*\n\s*#pragma nv_mangled_name (.*)"
_REPORT_ON_NAME = rf"(?m)^{_NAME_MAP}\(\d+\):.*\n(?: .*\n)*\n?"


class Nvrtc(Backend):
    # These are undocumented, so a later compiler may refuse them.
    trace_options = (b"-Xcudafe=--trace_includes", b"-Xcudafe=--error_output=" + TRACE_FILE)
    trace_option_words = ("Xcudafe", "trace_includes", "error_output", "error file")
    search_list_options = ()
    reports_read_failures = False
    crash_hint = "if memory ran out, use fewer workers; otherwise try another release of NVRTC"

    def choose_target(self, library: LibraryInfo) -> Target:
        return choose_target(self.request, library)

    def target_options(self, library: LibraryInfo, target: Target) -> list[str]:
        given = set(map(option_name, self.request.job.options))
        options = [f"-arch={target.arch.replace('sm', 'compute') if target.output == 'ptx' else target.arch}"]
        if target.output == "ltoir":
            options.append("-dlto")
        if library.release < _CXX17_BY_DEFAULT_SINCE and "std" not in given:
            options.append("-std=c++17")  # libcu++ does not compile in the older default
        if library.release >= _OWN_CACHE_SINCE and "no-cache" not in given:
            options.append("--no-cache")  # NVRTC's own cache would initialise the driver
        return options

    def options_without_headers(self, library: LibraryInfo) -> list[str]:
        return ["--minimal"] if suits_minimal(self.request, library.release) else []

    def output_call(self, target: Target) -> str:
        return _OUTPUT_CALLS[target.output]

    def gives_ptx(self, target: Target) -> bool:
        return target.output != "ltoir"

    def prepare_texts(self, users_headers: IncludeGraph) -> Texts:
        job, resolver = self.request.job, users_headers.resolver
        full_names = {posixpath.normpath(name): name for name, _ in job.headers}
        # nvcc takes `extern "C"__global__`, in which NVRTC sees a literal with a suffix.
        source = _with_full_names(SOURCE_NAME, job.source, full_names).replace(
            'extern "C"__', 'extern "C" __'
        )
        path = job.path or (self.source_dir or _SOURCE_DIR) + SOURCE_NAME
        texts = Texts(code_bytes(source), os.fsencode(path), {})
        for name, text in job.headers:
            full_text = code_bytes(_with_full_names(name, text, full_names))
            _redirect(
                texts,
                code_bytes(name),
                os.fsencode(self.headers_dir or _HEADERS_DIR) + code_bytes(name),
                full_text,
            )
        texts.standing_for_files.update(map(os.fsencode, resolver.headers))
        if any(resolver.files.read(path).startswith(BOM_UTF8) for path in resolver.headers):
            _hide_byte_order_marks(texts, IncludeGraph(job, resolver.files, resolver.path, lambda path: True))
        return texts

    def parse_trace(self, lines: list[str], texts: Texts) -> Trace | None:
        """Each `#include` gives a line, which is indented by its depth."""
        if lines[-1:] != [_NAME_MAP]:
            return None
        only_in_memory = set(map(os.fsdecode, texts.headers.keys() - texts.standing_for_files))
        files: list[str] = []
        included_by: dict[str | None, set[str]] = {}
        includers: list[str | None] = []  # by depth; None for text in memory
        for line in lines:
            path = line.lstrip(" ")
            del includers[len(line) - len(path) :]
            if path in only_in_memory or path.startswith("__nv_"):
                includers.append(None)
                continue
            files.append(path)
            # Text in memory may only be passing on a name that the file before it included.
            for includer in reversed([None, *includers]):
                included_by.setdefault(includer, set()).add(path)
                if includer is not None:
                    break
            includers.append(path)
        return Trace(files, included_by)

    def clean_log(self, log: str) -> str:
        log = log.replace(self.headers_dir or _HEADERS_DIR, "").replace(self.source_dir or _SOURCE_DIR, "")
        if _NAME_MAP in log and re.search(_ERROR_IN_CODE, log):
            return re.sub(_REPORT_ON_NAME, "", log)  # a kernel that did not parse is not a wrong name
        return log

    def without_probe_errors(self, log: str) -> str | None:
        from cudasnap._compiler.backends.own_errors import keep_own_errors

        job = self.request.job
        return keep_own_errors(log, job.source, job.path or SOURCE_NAME)

    def wrong_kernel_names(self, log: str) -> list[str]:
        return re.findall(_ERROR_IN_NAME, log)

    def check_target_was_accepted(self, library: LibraryInfo, log: str) -> None:
        if "--nv_arch" in log or "invalid value for --gpu-architecture" in log:
            raise unknown_target(self.request, library)


def _with_full_names(name: str, text: str, full_names: dict[str, str]) -> str:
    """NVRTC finds a header in memory by exact name, so "b.h" in lib/a.h would miss lib/b.h."""

    def in_full(match: re.Match[str]) -> str:
        neighbour = full_names.get(posixpath.normpath(posixpath.join(posixpath.dirname(name), match[2])))
        return match[0] if neighbour in (None, match[2]) else f'{match[1]} "{neighbour}"'

    return re.sub(QUOTED_NAME, in_full, text) if full_names else text


def _redirect(texts: Texts, name: bytes, place: bytes, text: bytes) -> None:
    """Give a header in memory, so that the compiler takes it to lie at `place`."""
    texts.headers[name] = b'#include "%s"\n' % place
    texts.headers[place] = text or b"\n"


def _hide_byte_order_marks(texts: Texts, graph: IncludeGraph) -> None:
    """NVRTC takes a header's byte order mark for code, so give it the rest of the file from memory."""
    for name, paths in graph.paths_by_name.items():
        found = min(paths)
        text = graph.resolver.files.read(found)
        if not text.startswith(BOM_UTF8):
            continue
        # A header in memory answers to its name from everywhere, so the name must mean one file.
        real, *others = {os.path.realpath(path) for path in paths}
        if not others and not {'"', "\n"} & set(real):
            # Under its real path `#pragma once` sees one file, but a link has other neighbours.
            place = found if os.path.islink(found) else real
            _redirect(
                texts, os.fsencode(name), os.fsencode(spelling_for_compiler(place)), text[len(BOM_UTF8) :]
            )
            texts.standing_for_files.add(os.fsencode(spelling_for_compiler(place)))
