"""What the toolchain's tests share."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support import wheels

# Prints the runtime's version and the file that it was loaded from.
REPORT = r"""
#include <cstdio>
#include <cuda_runtime.h>
#include <dlfcn.h>
int main() {
    int version = 0;
    Dl_info info;
    cudaRuntimeGetVersion(&version);
    dladdr(dlsym(RTLD_DEFAULT, "cudaRuntimeGetVersion"), &info);
    printf("%d %s", version, info.dli_fname);
}
"""
NESTED = (sys.executable, "-c", "import cudasnap; print(cudasnap.cuda_home())")
KERNEL = "__global__ void twice(float *x) { x[threadIdx.x] *= 2; }\n"
ODD_NAMES = ("two words é", "q'uo\"te ‘s’ \\ $(touch ran) `touch ran` $HOME;,#\nline", "bytes\udcff")  # noqa: RUF001


def copy_wheels(target, requirements=wheels.NVCC130, *, link_large=True):
    """A site directory that a test may change. It lacks the large libraries, which nvcc does not need."""

    def copy(source, path):
        large = os.path.getsize(source) > 2 << 20
        if not (large and ".so" in os.path.basename(source)):
            # Discovery would follow a link to nvcc into the shared directory.
            linked = large and link_large and os.path.basename(source) != "nvcc"
            (os.symlink if linked else shutil.copy2)(source, path)

    shutil.copytree(wheels.site(*requirements), target, copy_function=copy, dirs_exist_ok=True)
    return Path(target) / "nvidia/cu13"


def cuda_home(machine, **options):
    return Path(machine.run("result = cudasnap.cuda_home()", **options))


def is_hit(machine):
    """Whether a new process gets the root without writing to the cache or listing anything in the root."""
    return machine.run("""
        import os, sys
        events = []
        sys.addaudithook(lambda name, arguments: events.append((name, arguments)))
        home = cudasnap.cuda_home()
        result = not any(
            name == "os.rename" or (name == "os.listdir" and os.fsdecode(arguments[0]).startswith(home))
            for name, arguments in events
        )
    """)


def warm_home(machine):
    """The root, once it has been shown to be a hit."""
    home = cuda_home(machine)
    assert (
        cuda_home(machine) == home
    )  # making hard links changes the wheels' stamps, which costs one more miss
    assert is_hit(machine)
    return home


def variables(machine, *arguments, **options):
    done = machine.command("env", "--json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def build(machine, *command, **options):
    """The output of a command under `snapshot run`, which must succeed."""
    done = machine.command("run", "--", *command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def build_report(machine, **options):
    (machine.cwd / "report.cu").write_text(KERNEL + REPORT)
    build(machine, "nvcc", "report.cu", "-o", "report", "-cudart", "shared", **options)
    return machine.cwd / "report"


def report(program, **env):
    """The version and the file that REPORT prints, outside `snapshot run`."""
    version, path = subprocess.check_output([program], env=env).split(b" ", 1)
    return int(version), Path(os.fsdecode(path))


def runtime_version(root):
    return int(re.search(r"CUDART_VERSION +(\d+)", (root / "include/cuda_runtime_api.h").read_text())[1])


def dynamic(path, tag):
    """The values of one tag in a file's dynamic section."""
    text = subprocess.check_output(["readelf", "-d", path], text=True)
    return [part for value in re.findall(rf"\({tag}\).*\[(.*)\]", text) for part in value.split(":")]
