"""Marks each wheel with a digest of its source, so that a cache hit need not read every module.

`cudasnap._entry.code_digest` says what the digest is for.
"""

import runpy
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

UNMARKED = 'BUILT_FROM = ""'


class MarkWheel(BuildHookInterface):
    def initialize(self, version, build_data):
        self.scratch = tempfile.TemporaryDirectory()
        if version == "editable":  # the source will change after this build
            return
        module = Path(self.root, "src/cudasnap/_entry.py")
        sources = runpy.run_path(str(module.with_name("_sources.py")))["read_sources"](str(module.parent))
        digest = runpy.run_path(str(module))["digest"](sources)
        before, after = module.read_text(encoding="utf-8").split(UNMARKED)
        marked = Path(self.scratch.name, module.name)
        marked.write_text(f'{before}BUILT_FROM = "{digest}"{after}', encoding="utf-8")
        build_data["force_include"][str(marked)] = "cudasnap/_entry.py"

    def finalize(self, version, build_data, artifact_path):
        self.scratch.cleanup()
