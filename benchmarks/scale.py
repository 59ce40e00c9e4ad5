"""Every public function and command, cold and warm, on ordinary and on large inputs.

`python benchmarks/scale.py [--write]`. Each large input is also tried at a tenth of its size, to show that
time and memory grow no faster than the work.
"""

import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import amount, environ, fresh, measure, write_section

from support import skeletons, wheels

SMALL = '"__global__ void k(float* x) { *x = 1; }"'
JOBS = f'[cudasnap.Job({SMALL}, "k", arch=arch) for arch in (80, 86, 89, 90)]'
CALLS = [
    *('find_library("nvrtc")', 'find_header_dir("cudart")', "find_include_dirs()", 'find_tool("nvcc")'),
    *('find_static_library("cudadevrt")', 'find_bitcode("device")', 'load_library("cublas")'),
    *("get_snapshot()", "get_snapshot().to_json()", "refresh()", "cuda_home()", "build_env()"),
    *("runtime_env()", "get_snapshot(python=sys.prefix)"),
]
COMMANDS = [
    *("find nvrtc", "find nvrtc --python {}/venv", "show", "show --json", "refresh", "explain cudart"),
    *("export", "diff {}/a.json", "env", "env --libs", "run -- true", "run --libs -- true"),
    *("compile {}/k.cu --arch 90", "compile {}/k.cu --arch 80,90 -o {}/k.fatbin", "check"),
    *("cache info", "cache prune", "cache clear", "completion bash"),
]
PEAK = "\nprint(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 1e3)"
Trial = tuple[str, str, dict[str, object]]  # code, untimed setup, variables


def cold_and_warm(run: Callable[[dict[str, object]], float], env: dict[str, object]) -> list[str]:
    cold, warm = [], []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            cold.append(run({**env, "CUDASNAP_CACHE_DIR": cache}))
            warm += [run({**env, "CUDASNAP_CACHE_DIR": cache}) for _ in range(2)]
    return [amount(statistics.median(times), "s") for times in (cold, warm)]


def command(arguments: list[str], env: dict[str, object]) -> tuple[float, bytes]:
    program = Path(sysconfig.get_path("scripts"), "snapshot")
    start = time.perf_counter()
    done = subprocess.run([program, *arguments], env=environ(env), capture_output=True, check=True)
    return time.perf_counter() - start, done.stdout


def ordinary(base: Path) -> Iterator[list[str]]:
    """In this environment, with a matching nvcc beside it."""
    env: dict[str, object] = {"PYTHONPATH": wheels.site(*wheels.NVCC130)}
    calls = {f"`{call}`": ("", f"cudasnap.{call}") for call in CALLS}
    calls["`compile()`, a small kernel"] = ("", f'cudasnap.compile({SMALL}, "k", arch=90)["k"]')
    calls["`compile_many()`, four of them"] = ("", f"cudasnap.compile_many({JOBS})")
    calls["`compile()`, the same by nvcc"] = ("", f'cudasnap.compile({SMALL}, arch=90, compiler="nvcc")["k"]')
    relocatable = f'cudasnap.compile({SMALL}, arch=90, output="ltoir")'
    calls["`compile()` to LTO IR, and `link()`"] = ("", f'cudasnap.link([{relocatable}])["k"]')
    calls["`compile()`, and `load()` of its cubin"] = (
        "",
        f"cudasnap.load(cudasnap.compile({SMALL}, arch=90).binary)",
    )
    for call in ("get_snapshot()", "refresh()", f'compile({SMALL}, "k", arch=90)', f"compile_many({JOBS})"):
        name = f"`aio.{call.partition('(')[0]}()`, asyncio imported"
        calls[name] = ("import asyncio", f"asyncio.run(cudasnap.aio.{call})")
    for name, (setup, code) in calls.items():
        yield [
            name,
            *cold_and_warm(lambda env, c=code, s=setup: fresh(f"import cudasnap, sys; {c}", env, s), env),
        ]
    (base / "venv").symlink_to(sys.prefix)
    (base / "k.cu").write_text(SMALL.strip('"'))
    (base / "a.json").write_bytes(command(["export"], {**env, "CUDASNAP_CACHE_DIR": base / "cache"})[1])
    for line in COMMANDS:
        arguments = [word.format(base) for word in line.split()]
        name = f"`snapshot {line.replace('{}/', '')}`, whole process"
        yield [name, *cold_and_warm(lambda env, a=arguments: command(a, env)[0], env)]


LOOKUP = 'import cudasnap; cudasnap.find_library("nvrtc")'


def path_entries(base: Path, count: int) -> Trial:
    for index in range(count):
        skeletons.write(base / f"entries/{index}/module{index}.py")
    return LOOKUP, f"import sys; sys.path += [f'{base}/entries/{{i}}' for i in range({count})]", {}


def distributions(base: Path, count: int) -> Trial:
    site = skeletons.wheels(base / "site", "13.0", skeletons.NVRTC_SET)
    for index in range(count):
        (site / f"package{index}").mkdir()
        (site / f"package{index}-1.0.dist-info").mkdir()
    return LOOKUP, f"import sys; sys.path.append('{site}')", {}


def toolkits(base: Path, count: int) -> Trial:
    for index in range(count):
        skeletons.toolkit(base / f"usr/local/cuda-12.{index}", f"12.{index}")
    return LOOKUP, "", {"CUDASNAP_SYSROOT": base}


def headers(base: Path, count: int) -> Trial:
    for index in range(count):
        skeletons.write(base / f"h{index}.h", f"__device__ inline int f{index}() {{ return {index}; }}\n")
    setup = f"source = ''.join(f'#include <h{{i}}.h>\\n' for i in range({count})) + {SMALL}"
    return f"import cudasnap; cudasnap.compile(source, 'k', arch=90, include_dirs=['{base}'])", setup, {}


def source_bytes(base: Path, count: int) -> Trial:
    lines = (
        f"(f'__device__ inline int f{{i:06}}() {{{{ return {{i:<6}}; }}}}\\n' for i in range({count // 51}))"
    )
    return (
        "import cudasnap; cudasnap.compile(source, 'k', arch=90)",
        f"source = ''.join({lines}) + {SMALL}",
        {},
    )


LARGE = {
    "{:,} `sys.path` entries": (path_entries, 1000),
    "{:,} installed distributions": (distributions, 5000),
    "{:,} more toolkits": (toolkits, 10),
    "A kernel that reads {:,} headers": (headers, 1000),
    "A source of {:,} bytes": (source_bytes, 1_000_000),
}


def large(base: Path) -> Iterator[list[str]]:
    for title, (make, size) in LARGE.items():
        for count in (size // 10, size):
            directory = base / "input"
            code, setup, env = make(directory, count)
            times = cold_and_warm(lambda env, c=code, s=setup: fresh(c, env, s), env)
            peak = measure(f"{setup}\n{code}{PEAK}", {**env, "CUDASNAP_CACHE_DIR": directory / "cache"})
            yield [title.format(count), *times, amount(peak, "MB")]
            shutil.rmtree(directory)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        for name, header, rows in (
            ("everything", ["Call", "Empty cache", "Warm"], ordinary(Path(directory))),
            ("large", ["Input", "Empty cache", "Warm", "Peak memory, empty cache"], large(Path(directory))),
        ):
            lines = [f"| {' | '.join(header)} |", "|---" + "|--:" * (len(header) - 1) + "|"]
            for row in rows:
                lines.append(f"| {' | '.join(row)} |")
                print(lines[-1], flush=True)
            if "--write" in sys.argv:
                write_section(name, lines)


if __name__ == "__main__":
    main()
