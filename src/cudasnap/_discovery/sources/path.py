"""The toolkit of an nvcc or hipcc on PATH."""

import os
import re
from collections.abc import Iterator

from msgspec.structs import replace

from cudasnap._discovery.places import MANIFEST, Place, enclosing_places, wheel_place
from cudasnap._discovery.probe import Probe


def path_places(probe: Probe) -> Iterator[Place]:
    for program in which(probe, "nvcc"):
        directory = os.path.dirname(trace(probe, program))
        # nvcc cannot run without its profile. Any other directory is a shared one, such as ~/.local/bin.
        if probe.holds(directory, "nvcc.profile") or directory.endswith(os.path.join("compilers", "bin")):
            yield from enclosing_places(probe, directory)
        elif directory != probe.system("/usr/bin"):
            probe.report(f"skipped {program}: its toolkit could not be traced", "set CUDA_HOME to its root")
    for program in which(probe, "hipcc"):
        places = enclosing_places(probe, os.path.dirname(probe.resolve(program)))
        yield from (replace(place, family="rocm") for place in places)


def which(probe: Probe, name: str) -> Iterator[str]:
    """Every program of a name on PATH."""
    name += ".exe" if probe.windows else ""
    for directory in probe.search_path("PATH"):
        if probe.holds(directory, name) and probe.is_file(program := os.path.join(directory, name)):
            yield program


def trace(probe: Probe, program: str) -> str:
    """Follow links and wrapper scripts to the file's own installation. A script is read, never run."""
    # In our trees, and in an environment that uv made of links, the links are what makes the installation.
    directory = os.path.dirname(program)
    if wheel_place(probe, directory) or probe.is_file(os.path.join(os.path.dirname(directory), MANIFEST)):
        return program
    for _ in range(4):
        program = probe.resolve(program)
        script = probe.read(program, 1 << 14)
        if not script.startswith(b"#!"):
            break
        text = re.sub(r"(?m)^\s*#.*", "", os.fsdecode(script))
        matches = re.findall(
            r"""(?:"(/[^"$]*/nvcc)"|'(/[^']*/nvcc)'|(?<![^\s=])(/[^\s"'$]*/nvcc)(?!\S))""", text
        )
        targets = [path for match in matches if probe.is_file(path := "".join(match))]
        if not targets:
            break
        program = targets[-1]
    return program
