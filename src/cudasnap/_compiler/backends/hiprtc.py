"""AMD's HIPRTC, which is clang behind the same functions as NVRTC."""

import os
import re

from cudasnap._compiler.backends.interface import Backend, Target, Texts
from cudasnap._compiler.backends.search_list import read_search_list, without_search_list
from cudasnap._compiler.includes.graph import IncludeGraph
from cudasnap._compiler.includes.trace import Trace
from cudasnap._compiler.options import code_bytes
from cudasnap._compiler.source_files import SOURCE_NAME
from cudasnap._compiler.workers.protocol import TRACE_FILE, LibraryInfo

# HIPRTC writes the text in memory to a temporary directory.
_TEMPORARY_DIR = r"(?<!\S)\S*[/\\]comgr-[\w-]+[/\\](?:input|include)[/\\]"


class Hiprtc(Backend):
    trace_options = (
        b"-Xclang",
        b"-header-include-file",
        b"-Xclang",
        TRACE_FILE,
        b"-Xclang",
        b"-sys-header-deps",
    )
    trace_option_words = ("header-include-file",)
    search_list_options = (b"-Xclang", b"-v")
    reports_read_failures = True
    crash_hint = "check the target, since HIPRTC crashes on one that it does not know"

    def implicit_dirs(self, log: str) -> list[str]:
        if (dirs := read_search_list(log)) is not None:
            return [each for each in dirs if not re.search(_TEMPORARY_DIR, each + "/")]
        listed = os.pathsep.join(os.environ.get(name, "") for name in ("CPATH", "CPLUS_INCLUDE_PATH"))
        return [*filter(None, listed.split(os.pathsep)), "/usr/local/include", "/usr/include"]

    def options_to_track(self) -> list[str]:
        implicit = (os.environ.get(f"HIPRTC_{step}_OPTIONS_APPEND", "") for step in ("COMPILE", "LINK"))
        return [*self.request.job.options, *implicit]

    def choose_target(self, library: LibraryInfo) -> Target:
        return Target(self.request.arch, self.request.job.output)

    def target_options(self, library: LibraryInfo, target: Target) -> list[str]:
        return [f"--offload-arch={target.arch}"]

    def output_call(self, target: Target) -> str:
        return "GetCode"

    def gives_ptx(self, target: Target) -> bool:
        return False

    def prepare_texts(self, users_headers: IncludeGraph) -> Texts:
        job = self.request.job
        # HIPRTC refuses an empty header.
        headers = {code_bytes(name): code_bytes(text or "\n") for name, text in job.headers}
        source = self.as_copy(users_headers) if job.path or self.source_dir else job.source
        return Texts(code_bytes(source), code_bytes(SOURCE_NAME), headers)

    def parse_trace(self, lines: list[str], texts: Texts) -> Trace | None:
        # clang escapes as C does, and its first header is in the temporary directory, which is gone by now.
        paths = [line.replace('\\"', '"').replace("\\\\", "\\") for line in lines if line]
        temporary = os.path.dirname(os.path.dirname(paths[0])) + os.sep if paths else ""
        if "comgr" not in temporary:
            return None
        return Trace([path for path in paths if not path.startswith(temporary)], None)

    def clean_log(self, log: str) -> str:
        log = without_search_list(log)
        return re.sub(_TEMPORARY_DIR, "", log) if "comgr-" in log else log

    def wrong_kernel_names(self, log: str) -> list[str]:
        return re.findall(r"__amdgcn_name_expr_\d+\[\] *= *\{\"([^\"\n]*)\"", log)

    def check_target_was_accepted(self, library: LibraryInfo, log: str) -> None:
        pass  # it crashes instead
