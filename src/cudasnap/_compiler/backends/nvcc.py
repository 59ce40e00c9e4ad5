"""NVIDIA's nvcc, with the host's compiler as its preprocessor. Only the device code is compiled."""

import glob
import os
import re
import subprocess
import sys
from codecs import BOM_UTF8, escape_decode

from cudasnap._argument_errors import BadValueError
from cudasnap._binary.ptx import read_ptx
from cudasnap._compiler.backends.interface import Backend, Target, Texts, line_directive
from cudasnap._compiler.backends.search_list import read_demoted_dirs, read_search_list, without_search_list
from cudasnap._compiler.backends.targets import choose_target, unknown_target
from cudasnap._compiler.includes.graph import IncludeGraph
from cudasnap._compiler.includes.resolver import IncludeResolver, SearchPath
from cudasnap._compiler.includes.trace import Trace
from cudasnap._compiler.options import code_bytes
from cudasnap._compiler.source_files import SOURCE_NAME, stays_inside
from cudasnap._compiler.workers.nvcc import IN_MEMORY
from cudasnap._compiler.workers.protocol import CompileReply, LibraryInfo
from cudasnap._compiler_facts import NVCC_STEP_VARIABLES
from cudasnap._entry import ABSENT, Fingerprint, digest, encode
from cudasnap._job import option_name
from cudasnap._nvcc_request import EXE, HOST_COMPILER_OPTIONS, NvccRequest
from cudasnap._request import Request
from cudasnap._signature.probe import ANCHOR_SOURCE, PROBE_SOURCE, KernelProbe
from cudasnap._store.reads import is_recent
from cudasnap._toolkit.paths import is_shell_safe
from cudasnap.errors import NotFoundError

_RANDOM_SEED_SINCE = (12, 9)
_PACKAGED = ("/usr/include/", "/usr/lib/gcc/")
_NVCCS_INCLUDE_DIRS = ("include", "targets/*/include")
# In a fatbin's compile, nvcc keeps both the LTO IR and the PTX.
_OUTPUT_OPTIONS = {"binary": "-cubin", "ptx": "-ptx", "ltoir": "-fatbin"}
# Options with a path that cannot make a result stale: they are for the host's linker, or are tracked.
_HARMLESS_OPTIONS = ("Xlinker", "linker-options", "isystem", "system-include", *HOST_COMPILER_OPTIONS)
# What the log calls the text that we add. In the second, each line is about one kernel.
_PROBE_FILE, _NAMES_FILE = "<cudasnap>", "<kernel names>"
_INCLUDED_BY_US = rf"In file included from {_PROBE_FILE}:1:\n|,\n +from {_PROBE_FILE}:1(?=:)"
_ERROR_IN_CODE = rf"(?m)^(?!{_NAMES_FILE}).*(?:\(\d+\)|:\d+): (?:catastrophic |fatal )?error"
_ERROR_IN_NAME = rf"(?m)^{_NAMES_FILE}\((\d+)\): error"
_REPORT_ON_NAME = rf"(?m)^{_NAMES_FILE}\(\d+\):.*\n(?: .*\n)*\n?"


class Nvcc(Backend):
    trace_options = ()
    trace_option_words = ()
    search_list_options = () if sys.platform == "win32" else (b"-Xcompiler", b"-Xpreprocessor,-v")
    reports_read_failures = True
    crash_hint = "if memory ran out, use fewer workers; otherwise try another release of nvcc"
    unlisted_includes = ("stdc-predef.h", "cuda_runtime.h")
    request: NvccRequest

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._asked_about: list[str] = []
        self._reads_the_file = False
        self._headers_by_text: dict[bytes, list[str]] = {}

    def prepare_files(self) -> None:
        request = self.request
        if not request.host_compiler_paths:
            raise NotFoundError(
                f"nvcc needs a host compiler, and {request.host_compiler} was not found",
                'install g++, or name yours with options=["-ccbin=/path/to/g++"]',
            )
        self.other_files = []
        super().prepare_files()
        programs = ("bin/nvcc", "bin/ptxas", "nvvm/bin/cicc")
        self.other_files += [
            *(os.path.join(request.root, name + EXE) for name in programs),
            os.path.join(request.root, "bin", "nvcc.profile"),
            *glob.glob(os.path.join(glob.escape(request.root), "nvvm", "libdevice", "*.bc")),
            *request.host_compiler_paths,
            *_find_preprocessor(request.host_compiler_paths[0]),
        ]

    def search_path(self, include_dirs: list[str], implicit_dirs: list[str] | None = None) -> SearchPath:
        """The host's headers count as the toolkit's: nobody edits them, and they need no copies."""
        implicit_dirs = [each.rstrip(os.sep) or each for each in implicit_dirs or ()]
        # gcc ignores `-I` for a directory that is a system one too, and searches it in that later place.
        later = set(map(os.path.realpath, implicit_dirs))
        first_dirs = [each for each in include_dirs if os.path.realpath(each) not in later]
        path = super().search_path(first_dirs, implicit_dirs)
        listed = os.pathsep.join(os.environ.get(name, "") for name in ("CPATH", "CPLUS_INCLUDE_PATH"))
        named = " ".join([*self.request.job.options, *self.request.implicit_options()])
        users_dirs = {*include_dirs, *(each or os.curdir for each in listed.split(os.pathsep))}
        system_dirs = [each for each in path.dirs if each not in users_dirs and f"{each} " not in f"{named} "]
        return SearchPath(path.dirs, system_dirs, path.source_dir, neighbours_come_first=True)

    def fingerprint(self, resolver: IncludeResolver) -> Fingerprint:
        """gcc looks for each of its headers in ten directories, and those misses would be most of a hit.

        So the stamp of each system directory stands for all the names that it lacks.
        """
        fingerprint, files = resolver.fingerprint(), resolver.files
        # An image often has whole seconds, and a hit would then read a megabyte of libstdc++. Only a package
        # manager writes there, and its new files get other stamps.
        for path in list(fingerprint.contents):
            status = files.stat(path)
            if (
                path.startswith(_PACKAGED)
                and not resolver.path.is_users(path)
                and status
                and not is_recent(status)
            ):
                del fingerprint.contents[path]
        for path in [path for path, stamp in fingerprint.stamps.items() if stamp == ABSENT]:
            directory, name = os.path.split(path)
            if resolver.path.is_users(path) or not files.is_dir(directory):
                continue
            # A dangling link is listed, and may be mended.
            if name not in files.listdir(directory) and directory not in files.denied:
                del fingerprint.stamps[path]
                fingerprint.stamps[directory] = files.fingerprint.stamps[directory]
                if directory in files.fingerprint.contents:
                    fingerprint.contents[directory] = files.fingerprint.contents[directory]
        return fingerprint

    def implicit_dirs(self, log: str) -> list[str]:
        """One that is an include directory too ends in a separator, so that the caller does not drop it."""
        moved = read_demoted_dirs(log)
        dirs = (each for each in read_search_list(log) or () if not each.startswith(IN_MEMORY))
        return [os.path.join(each, "") if each in moved else each for each in dirs]

    def options_to_track(self) -> list[str]:
        options = iter([*self.request.job.options, *self.request.implicit_options()])
        kept = [option for each in NVCC_STEP_VARIABLES for option in os.environ.get(each, "").split()]
        for option in options:
            if option_name(option) not in _HARMLESS_OPTIONS:
                kept += [] if option.startswith("-L") else [option]
            elif option.lstrip("-") in _HARMLESS_OPTIONS:
                next(options, None)  # its value
        return kept

    def choose_target(self, library: LibraryInfo) -> Target:
        return choose_target(self.request, library)

    def target_options(self, library: LibraryInfo, target: Target) -> list[str]:
        job, number = self.request.job, target.arch.removeprefix("sm_")
        code = {"binary": "sm_{0}", "ptx": "compute_{0}", "ltoir": "[compute_{0},lto_{0}]"}[target.output]
        options = ["-gencode", f"arch=compute_{number},code={code.format(number)}"]
        options += ["-rdc=true"] if target.output == "ltoir" else []
        # The names of static things hold a hash of the source's path, which would be a temporary one. Some
        # also hold the process's id.
        seed = digest(encode(repr((job.path, job.source, job.options))))
        path = job.path or self.source_dir + SOURCE_NAME
        name = path if is_shell_safe(path) and "," not in path else f"{seed}.cu"
        options += ["-Xcicc", f"--orig_src_path_name={name},--orig_src_file_name={name}"]
        if library.release >= _RANDOM_SEED_SINCE:
            options.append(f"-frandom-seed={int(seed[:7], 16)}")
        return [*options, *("-idirafter" + directory for directory in self._further_dirs())]

    def _further_dirs(self) -> list[str]:
        """Those that nvcc does not have yet. To name one again would move it behind /usr/include."""
        root = glob.escape(self.request.root)
        runtime = (glob.glob(os.path.join(root, each, "cuda_runtime.h")) for each in _NVCCS_INCLUDE_DIRS)
        known = [*self.request.job.include_dirs, *(os.path.dirname(x) for found in runtime for x in found)]
        real = set(map(os.path.realpath, known))
        return [each for each in self.request.last_dirs if os.path.realpath(each) not in real]

    def users_options(self) -> list[str]:
        """`-dc` would ask for a host object too."""
        return ["-rdc=true" if each in ("-dc", "--device-c") else each for each in self.request.job.options]

    def output_call(self, target: Target) -> str:
        return _OUTPUT_OPTIONS[target.output]

    def gives_ptx(self, target: Target) -> bool:
        return True

    def prepare_texts(self, users_headers: IncludeGraph) -> Texts:
        job, files = self.request.job, users_headers.resolver.files
        # A file that still has the job's text is included where it lies, as nvcc would read it.
        on_disk = files.read(job.path).removeprefix(BOM_UTF8) if job.path and '"' not in job.path else None
        has_the_text = on_disk and re.sub(rb"\r\n?", b"\n", on_disk) == code_bytes(job.source)
        self._reads_the_file = bool(has_the_text) and not job.headers and "\n" not in (job.path or "")
        source = code_bytes(self.as_copy(users_headers))
        if self._reads_the_file:
            source = code_bytes(line_directive(_PROBE_FILE)) + b'#include "%s"' % os.fsencode(job.path or "")
        texts = Texts(source, os.fsencode(job.path or SOURCE_NAME), {})
        for name, text in job.headers:
            if not stays_inside(name):
                raise BadValueError(
                    f"nvcc cannot be given the header {name}", "use a relative name with no .."
                )
            texts.headers[code_bytes(name)] = code_bytes(line_directive(self.headers_dir + name) + text)
        self._headers_by_text = {}
        for path in users_headers.resolver.headers:
            self._headers_by_text.setdefault(files.read(path), []).append(path)
        return texts

    def ask_about(self, probes: list[KernelProbe], *, with_signatures: bool) -> tuple[str, list[str]]:
        """nvcc lowers no names on request, so the symbols are instantiated, and then found in the PTX."""
        self._asked_about = [each.label.expression for each in probes]
        lines = [
            each.definitions
            + "".join(f" __cs_instantiate({x})" for x in (each.anchor, each.probe)[: 1 + with_signatures])
            for each in probes
        ]
        opening = PROBE_SOURCE if with_signatures else ANCHOR_SOURCE
        return f"\n\n{line_directive(_PROBE_FILE)}{opening}{line_directive(_NAMES_FILE)}" + "\n".join(
            [*lines, ""]
        ), []

    def read_symbols(self, probes: list[KernelProbe], reply: CompileReply) -> list[tuple[str, str]]:
        labels = read_ptx(reply.ptx).labels()
        found = {
            label.expression: (lowered, probe) for lowered, each in labels.items() for label, probe in each
        }
        return [found.get(each.label.expression, ("", "")) for each in probes]

    def parse_trace(self, lines: list[str], texts: Texts) -> Trace | None:
        """Each line is a quoted path, and then 1 if the preprocessor entered it or 2 if it returned."""
        if lines == [""]:
            return None
        files: list[str] = []
        included_by: dict[str | None, set[str]] = {}
        includers: list[str | None] = [None]  # None for text in memory
        unread_source = self.request.job.path if self._reads_the_file else None
        for line in lines:
            path = os.fsdecode(escape_decode(os.fsencode(line[1:-3]))[0])
            if line.endswith("2"):
                del includers[max(len(includers) - 1, 1) :]
            elif path.startswith("<") or (path == unread_source and len(includers) == 1):
                includers.append(None)
            else:
                files.append(path)
                included_by.setdefault(includers[-1], set()).add(path)
                includers.append(path)
        # With `#pragma once`, gcc passes over a header's copy in silence, and would not after an edit.
        read = set(map(os.path.realpath, files))
        for twins in self._headers_by_text.values():
            files += twins if len(twins) > 1 and read & set(map(os.path.realpath, twins)) else []
        return Trace(files, included_by)

    def clean_log(self, log: str) -> str:
        log = re.sub(_INCLUDED_BY_US, "", without_search_list(log))
        for directory in filter(None, (self.headers_dir, self.source_dir)):
            log = log.replace(directory, "")
        return re.sub(_REPORT_ON_NAME, "", log) if re.search(_ERROR_IN_CODE, log) else log

    def wrong_kernel_names(self, log: str) -> list[str]:
        numbers = (int(number) for number in re.findall(_ERROR_IN_NAME, log))
        return [self._asked_about[number - 1] for number in numbers if number <= len(self._asked_about)]

    def check_target_was_accepted(self, library: LibraryInfo, log: str) -> None:
        if "Unsupported gpu architecture" in log:
            raise unknown_target(self.request, library)


def _find_preprocessor(host_compiler: str) -> list[str]:
    """gcc only starts the program that does the work, and an upgrade may change that one alone."""
    if sys.platform == "win32":
        return []
    command = [host_compiler, "-print-prog-name=cc1plus"]
    path = os.fsdecode(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout.strip())
    return [path] if os.path.isabs(path) else []
