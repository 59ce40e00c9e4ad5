"""Run the speed table: `python benchmarks/run.py [lookup compile launch toolchain sharing check] [--write]`.

`tox -e bench` runs it beside a CUDA build of torch. With `--write` it rewrites the table in
docs/performance.md and the chart.
"""

import argparse
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from harness import DOCS, Row, amount, write_section

GROUPS = ("lookup", "compile", "launch", "toolchain", "sharing", "check")


def line(row: Row) -> str:
    target = (
        "" if row.target is None else f"{row.target:g}x" + (" (missed)" if row.ratio < row.target else "")
    )
    cells = (
        row.work,
        amount(row.ours, row.unit),
        row.peer,
        amount(row.theirs, row.unit),
        f"{row.ratio:.3g}x",
        target,
    )
    return f"| {' | '.join(cells)} |"


def draw(rows: list[Row], path: Path) -> None:
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "cudasnap", "font.size": 9})
    from matplotlib import pyplot

    rows = [
        row for row in rows if row.target and row.target >= 1 and row.unit == "s" and "numpy" not in row.work
    ]
    figure, axes = pyplot.subplots(figsize=(9, 0.42 * len(rows) + 0.9), layout="constrained")
    labels = [f"{row.work}\nbeside {row.peer}".replace("`", "") for row in rows]
    axes.barh(labels, [row.ratio - 1 for row in rows], left=1, color="#3b7a57")
    axes.scatter(
        [row.target for row in rows], labels, marker="|", s=250, color="black", label="target", zorder=3
    )
    for label, row in zip(labels, rows, strict=True):
        axes.text(max(row.ratio, row.target) * 1.08, label, f"{row.ratio:.3g}x", va="center")
    axes.set(
        xscale="log", xlabel="times faster than the peer", xlim=(0.9, max(row.ratio for row in rows) * 1.7)
    )
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=GROUPS)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    lines = ["| Work | cudasnap | Peer | Peer's figure | Ratio | Target |", "|---|--:|---|--:|--:|--:|"]
    print(*lines, sep="\n")
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ["CUDASNAP_CACHE_DIR"] = cache
        for group in options.groups:
            for row in import_module(f"{group}_rows").rows():
                rows.append(row)
                print(line(row), flush=True)
    if options.write:
        write_section("speed", [*lines, *map(line, rows)])
        draw(rows, DOCS / "speed.svg")
    return int(any(row.target and row.ratio < row.target for row in rows))


if __name__ == "__main__":
    sys.exit(main())
