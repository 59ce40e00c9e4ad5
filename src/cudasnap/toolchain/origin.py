"""Where a tree's files came from.

Under `snapshot run`, discovery also finds our tree, through CUDA_HOME and PATH. A tree of that tree would get
another name, and after an upgrade its old links and copies could pass for a matching set.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from cudasnap.model import Component, Snapshot
from cudasnap.toolchain.headers import marker

MANIFEST = "cudasnap.json"
# The sources that keep their versions under `snapshot run`, since they outrank CUDA_HOME.
PACKAGED = ("wheel", "conda")


def manifest(files: Mapping[str, str | bytes], components: Iterable[Component]) -> bytes:
    """With versions and sizes, so that an upgrade, which keeps the paths, changes the tree's name."""
    listed = {f"{c.kind} {c.name}": c for c in components}
    content = {
        "files": {name: item for name, item in files.items() if isinstance(item, str)},
        "versions": {name: c.version for name, c in listed.items() if c.source in PACKAGED},
        # Not nvcc's: Debian's has two, the script's and the program's.
        "sizes": {name: c.size for name, c in listed.items() if c.name != "nvcc"},
    }
    return json.dumps(content, indent=1, sort_keys=True).encode()


def original(component: Component, snapshot: Snapshot) -> Component | None:
    """A component as it lies outside our trees, or None if it has changed since the tree was made."""
    is_include = component.kind == "headers" and os.path.basename(component.path) == "include"
    path = os.path.join(component.path, marker(component.name)) if is_include else component.path
    if (found := _enclosing_tree(path)) is None:
        return component
    root, content = found
    try:
        source = content["files"][re.sub("^lib64/", "lib/", os.path.relpath(path, root).replace(os.sep, "/"))]
        version = content["versions"].get(f"{component.kind} {component.name}")
        if not os.path.isdir(source) and os.path.getsize(source) != os.path.getsize(path):
            return None
    except (OSError, LookupError, TypeError, AttributeError):
        return None
    outside = replace(component, path=os.path.dirname(source) if is_include else source)
    for candidates in (snapshot.components, snapshot.rejected):
        for twin in candidates:
            same = (twin.kind, twin.name, twin.path) == (outside.kind, outside.name, outside.path)
            if same and twin.source in PACKAGED:
                changed = version not in (None, twin.version)
                return None if changed else replace(outside, source=twin.source, version=twin.version)
    return outside


def _enclosing_tree(path: str) -> tuple[str, Any] | None:
    root = os.path.dirname(path)
    for _ in range(2):  # bin/nvcc, nvvm/bin/cicc
        root = os.path.dirname(root)
        try:
            with open(os.path.join(root, MANIFEST), "rb") as file:
                return root, json.load(file)
        except (OSError, ValueError):
            continue
    return None
