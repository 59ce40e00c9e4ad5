"""Write components.md from the catalog."""

from pathlib import Path

from cudasnap._catalog.index import SPECS, Spec, load_order

PAGE = Path(__file__).with_suffix(".md")
SECTIONS = {
    "library": "Libraries: `find_library`, `load_library`",
    "headers": "Headers: `find_header_dir`",
    "tool": "Tools: `find_tool`",
    "static-library": "Static libraries: `find_static_library`",
    "bitcode": "Bitcode: `find_bitcode`",
}
EXTRA_COLUMN = {"library": "Loaded first", "headers": "Known by"}


def cells(spec: Spec) -> list[str]:
    conda = spec.package.conda[-1:] if spec.kind == "headers" else spec.package.conda[:1]
    row = [f"`{spec.name}`", spec.package.wheel_for(13), "".join(conda)]
    if spec.kind == "library":
        row.append(", ".join(each.name for each in load_order(spec)[:-1]))
    return [*row, f"`{spec.files[0]}`"] if spec.kind == "headers" else row


def render() -> str:
    lines = ["# Supported components", ""]
    lines += ["`python docs/components.py` writes this page from the catalog. The wheels are CUDA 13's."]
    for kind, title in SECTIONS.items():
        header = ["Name", "Wheel", "conda-forge", *filter(None, [EXTRA_COLUMN.get(kind)])]
        rows = [header, ["---"] * len(header), *(cells(spec) for spec in SPECS if spec.kind == kind)]
        lines += ["", f"## {title}", "", *(f"| {' | '.join(row)} |" for row in rows)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
