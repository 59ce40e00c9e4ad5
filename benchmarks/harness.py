"""Timing two things in turn, in one run, and comparing their medians.

A `*_rows.py` module has `rows()`, which yields `Row`s. `python benchmarks/run.py` runs them.
"""

import os
import statistics
import subprocess
import sys
import textwrap
import timeit
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))  # for `support`

DOCS = Path(__file__).parents[1] / "docs"
Env = Mapping[str, object]


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    ours: float
    theirs: float
    target: float | None = None
    """The least that theirs / ours should be."""
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def interleaved(ours: Callable[[], float], theirs: Callable[[], float], rounds: int) -> tuple[float, float]:
    """The medians of two measurements, taken in turn after a round that warms caches and bytecode."""
    pairs = [(ours(), theirs()) for _ in range(rounds + 1)][1:]
    return statistics.median(pair[0] for pair in pairs), statistics.median(pair[1] for pair in pairs)


def per_call(code: str, scope: dict[str, object], number: int = 500) -> Callable[[], float]:
    """A measurement of the seconds for one run of a short statement."""
    return lambda: timeit.timeit(code, globals=scope, number=number) / number


def environ(changes: Env | None = None) -> dict[str, str]:
    env = {**os.environ, **{name: str(value) for name, value in (changes or {}).items()}}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    return env


def measure(script: str, env: Env | None = None) -> float:
    """Run a script in a new interpreter, and return the number that it prints last."""
    done = subprocess.run([sys.executable, "-c", script], env=environ(env), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{script}\n{done.stderr}")
    return float(done.stdout.split()[-1])


def fresh(code: str, env: Env | None = None, setup: str = "") -> float:
    """Seconds for `code`, imports included, timed inside a new interpreter after `setup`."""
    start, stop = "import time; _start = time.perf_counter()", "print(time.perf_counter() - _start)"
    return measure("\n".join((textwrap.dedent(setup), start, textwrap.dedent(code), stop)), env)


@contextmanager
def one_core() -> Iterator[None]:
    """In a virtual machine, starting on the other core adds a millisecond, as much as a whole hit."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def fresh_rows(
    work: str,
    peer: str,
    ours: str,
    theirs: str,
    targets: tuple[float, float],
    env: Env | None = None,
    rounds: int = 41,
) -> list[Row]:
    """Two pieces of code in fresh interpreters: bare, and with numpy imported already."""
    rows = []
    with one_core():
        for suffix, setup, target in zip(("", ", after numpy"), ("", "import numpy"), targets, strict=True):
            times = interleaved(partial(fresh, ours, env, setup), partial(fresh, theirs, env, setup), rounds)
            rows.append(Row(work + suffix, peer, *times, target))
    return rows


def amount(value: float, unit: str) -> str:
    if unit != "s":
        return f"{value:.3g} {unit}" if value < 100 else f"{value:.0f} {unit}"
    scale, name = next((pair for pair in ((1, "s"), (1e-3, "ms")) if value >= pair[0]), (1e-6, "µs"))
    return f"{value / scale:.3g} {name}"


def write_section(name: str, lines: list[str]) -> None:
    """Replace one generated table in docs/performance.md."""
    page = DOCS / "performance.md"
    before, start, rest = page.read_text().partition(f"<!-- {name} -->\n")
    page.write_text(before + start + "\n".join(lines) + "\n" + rest[rest.index("<!-- end -->") :])
