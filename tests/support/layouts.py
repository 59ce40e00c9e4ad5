"""Rebuilding a file listing of a real installation as a skeleton tree.

A listing maps each path to its facts: `link`, `dir`, `exec`, the macros that a header `defines`, the
`versions` in a version.json, or a package record's `dist` and the files that it `owns`.
"""

import json
from pathlib import Path

from support.skeletons import write

LISTINGS = Path(__file__).parents[1] / "discovery/layouts"


def listing(name):
    return json.loads((LISTINGS / f"{name}.json").read_text())


def rebuild(name, base):
    files = listing(name)["files"]
    # Where wheels share a path, the oldest major was installed last.
    records = {path: facts for path, facts in files.items() if path.endswith(".dist-info/METADATA")}
    by_age = sorted(records, key=lambda path: ("_cu11-" in path, "_cu12-" in path))
    owner = {file: path for path in by_age for file in records[path]["owns"]}
    for relative, facts in files.items():
        path = base / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        if "link" in facts:
            path.symlink_to(f"{base}{facts['link']}" if facts["link"].startswith("/") else facts["link"])
        elif "dir" in facts:
            path.mkdir(exist_ok=True)
        elif "versions" in facts:
            write(path, json.dumps({k: {"name": k, "version": v} for k, v in facts["versions"].items()}))
        else:
            defines = "".join(f"#define {k} {v}\n" for k, v in facts.get("defines", {}).items())
            write(path, defines or "x", executable="exec" in facts)
    for path, facts in records.items():
        sizes = {
            f: (base / f).stat().st_size + (owner[f] != path) for f in facts["owns"] if (base / f).exists()
        }
        write(
            (base / path).with_name("RECORD"), "".join(f"{f},sha256=,{size}\n" for f, size in sizes.items())
        )
    return base
