"""Sources and steps that the compile tests share."""

import os
import re
import subprocess
import textwrap
from pathlib import Path

from support import wheels

RELEASES = {"12.4": wheels.CU124, "12.9": wheels.CU129, "13.0": wheels.CU130, "13": wheels.CU13}
NVRTC_ALONE = ("nvidia-cuda-nvrtc>=13.3,<14",)

SAXPY = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
"""
STORE_VALUE = 'extern "C" __global__ void k(int* out) { *out = VALUE; }\n'
BLOCK_SUM = """
#include <cub/block/block_reduce.cuh>
__global__ void k(int* x) {
  using Reduce = cub::BlockReduce<int, 128>;
  __shared__ Reduce::TempStorage scratch;
  x[0] = Reduce(scratch).Sum(x[threadIdx.x]);
}
"""
# The preprocessor would take days over this, in little memory.
ENDLESS = (
    "#define A0 0 +\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(45)) + "#if A45 0\n#endif\n"
)
# Headers in memory that name each other as they would on disk.
LIBRARY_IN_MEMORY = {
    "lib/api.h": '#if __has_include("own.h")\n#include "config.h"\n#include "../kernel.cu"\n#endif',
    "lib/own.h": "",
    "lib/config.h": "#define BASE 100",
    "config.h": "#define BASE 200",
    "kernel.cu": "#define VALUE BASE + 1",
}

# Every script gets these.
PRELUDE = f"""
import os, pathlib, re, sys
SAXPY, STORE_VALUE, BLOCK_SUM, ENDLESS = {SAXPY!r}, {STORE_VALUE!r}, {BLOCK_SUM!r}, {ENDLESS!r}

def value(start, **options):
    "The VALUE that a kernel with these first lines stores, and whether it was cached."
    options = dict(arch="sm_90", output="ptx") | options
    program = cudasnap.compile(start + "\\n" + STORE_VALUE, "k", **options)
    return [int(re.search(r", (\\d{{3,}});", program.binary.decode())[1]), program.from_cache]

def workers():
    "The ids of this process's children that are still running."
    found = []
    for status in pathlib.Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent = status.read_text().rpartition(")")[2].split()[:2]
        except OSError:
            continue
        if int(parent) == os.getpid() and state != "Z":
            found.append(int(status.parent.name))
    return found

def failure(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except Exception as error:
        return f"{{type(error).__name__}}: {{error}}"
"""


def run(machine, code, **options):
    return machine.run(PRELUDE + textwrap.dedent(code), **options)


def value(machine, start, **options):
    return tuple(run(machine, f"result = value({start!r}, **{options!r})"))


def failure(machine, arguments):
    return run(machine, f"result = failure(cudasnap.compile, {arguments})")


def stored_value(ptx):
    return int(re.search(rb", (\d{3,});", ptx)[1])


def write(directory, files):
    """Write text or bytes by relative name, and return the directory as a str."""
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())
    directory.mkdir(exist_ok=True)
    return str(directory)


def nvrtc_in(site):
    return str(next(site.glob("nvidia/*/lib/libnvrtc.so.*")))


def entries(machine):
    return sorted(machine.cache.glob("v*/kernels/*.entry"))


def read_faults(directory, header, step):
    """The variables under which NVRTC fails at `step` of `header` once for each file in FAULT_TICKETS."""
    library = directory / "faults.so"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", Path(__file__).with_name("faults.c"), "-o", library], check=True
    )
    tickets = write(directory / "tickets", {})
    return {"LD_PRELOAD": library, "FAULT_HEADER": header, "FAULT_STEP": step, "FAULT_TICKETS": tickets}


def link_wheels(requirements, site):
    """A copy of real wheels made of links, whose files a test may replace but not edit."""
    source = wheels.site(*requirements)
    for directory, _, names in os.walk(source):
        copy = site / os.path.relpath(directory, source)
        copy.mkdir(parents=True, exist_ok=True)
        for name in names:
            (copy / name).symlink_to(os.path.join(directory, name))
