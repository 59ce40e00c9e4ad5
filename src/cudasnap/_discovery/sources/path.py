"""The toolkit of each nvcc or hipcc on PATH."""

import os
import re
from collections.abc import Iterator

from msgspec.structs import replace

from cudasnap._discovery.places import MANIFEST, Place, enclosing_places, enclosing_wheel
from cudasnap._discovery.probe import Probe
from cudasnap._model.problems import ANY_COMPONENT, note

# A literal, absolute path to nvcc in a shell script: in double quotes, in single quotes, or bare.
_NVCC_IN_SCRIPT = r"""(?:"(/[^"$]*/nvcc)"|'(/[^']*/nvcc)'|(?<![^\s=])(/[^\s"'$]*/nvcc)(?!\S))"""
_MOST_NESTED_WRAPPERS = 4


def path_places(probe: Probe) -> Iterator[Place]:
    for program in _programs_on_path(probe, "nvcc"):
        directory = os.path.dirname(follow_wrappers(probe, program))
        # nvcc cannot run without its profile, except in the HPC SDK's `compilers/bin`. Any other directory
        # is a shared one, such as ~/.local/bin. The one in /usr/bin is left to the distribution's source.
        if probe.has_name(directory, "nvcc.profile") or directory.endswith(os.path.join("compilers", "bin")):
            yield from enclosing_places(probe, directory)
        elif directory != probe.system_path("/usr/bin"):
            message = f"skipped {program}: its toolkit could not be traced"
            probe.report(
                note("nvcc-not-traced", message, "set CUDA_HOME to its root", affects=(ANY_COMPONENT,))
            )
    for program in _programs_on_path(probe, "hipcc"):
        places = enclosing_places(probe, os.path.dirname(probe.resolve(program)))
        yield from (replace(place, family="rocm") for place in places)


def follow_wrappers(probe: Probe, program: str) -> str:
    """Follow links and wrapper scripts to the file in its own installation. A script is read, never run."""
    # In our trees, and in an environment that uv made of links, the links are what makes the installation.
    directory = os.path.dirname(program)
    manifest = os.path.join(os.path.dirname(directory), MANIFEST)
    if enclosing_wheel(probe, directory) or probe.files.is_file(manifest):
        return program
    for _ in range(_MOST_NESTED_WRAPPERS):
        program = probe.resolve(program)
        script = probe.files.read(program, 1 << 14)
        if not script.startswith(b"#!"):
            break
        code = re.sub(r"(?m)^\s*#.*", "", os.fsdecode(script))
        mentioned = ("".join(groups) for groups in re.findall(_NVCC_IN_SCRIPT, code))
        targets = list(filter(probe.files.is_file, mentioned))
        if not targets:
            break
        program = targets[-1]
    return program


def _programs_on_path(probe: Probe, name: str) -> Iterator[str]:
    name += ".exe" if probe.is_windows else ""
    for directory in probe.search_path("PATH"):
        if probe.has_name(directory, name) and probe.files.is_file(program := os.path.join(directory, name)):
            yield program
