"""A change is noticed where timestamps are whole seconds from a clock that is not ours."""

import time

import pytest

from support.skeletons import cudart_version, write

# In the child, every file of the machine has one time, as if all had been written within one tick.
FROZEN_CLOCK = """
import os

def freeze(real):
    def call(path, *arguments, **options):
        status = real(path, *arguments, **options)
        if isinstance(path, int) or not os.fsdecode(path).startswith({watched!r}):
            return status
        fields = list(status)
        fields[6] = 4096 if status.st_mode & 0o040000 else status.st_size
        times = {{f"st_{{each}}time": {second} for each in "amc"}}
        return os.stat_result(fields, times | {{f"{{name}}_ns": {second} * 10**9 for name in times}})

    return call

os.stat, os.lstat = freeze(os.stat), freeze(os.lstat)
snapshot = cudasnap.get_snapshot()
result = {{f"{{c.kind}} {{c.name}}": c.cuda or c.path for c in snapshot.components}}
"""


@pytest.fixture(params=[-30, 3600], ids=["clock behind", "another time zone"])
def components(machine, request):
    """What a new process finds."""
    watched = str(machine.root), str(machine.site)
    code = FROZEN_CLOCK.format(watched=watched, second=int(time.time()) + request.param)
    return lambda **env: machine.run(code, env=env)


def test_a_wheel_that_is_installed_within_the_tick(machine, components):
    machine.add_wheels("13.0", "nvrtc")
    assert "library cublas" not in components()
    machine.add_wheels("13.0", "cublas")
    assert "library cublas" in components()


def test_a_header_that_is_rewritten_at_the_same_size(machine, components):
    toolkit = machine.add_toolkit("12.4")
    assert components()["headers cudart"] == "12.4"
    (toolkit / "include/cuda_runtime_api.h").write_text(cudart_version("12.9"))
    assert components()["headers cudart"] == "12.9"


def test_a_program_that_appears_in_a_directory_which_is_never_listed(machine, components):
    toolkit = machine.add_toolkit("12.9", at=machine.root / "sw")
    directory = write(machine.root / "local/bin/other").parent
    assert "tool nvcc" not in components(PATH=directory)
    machine.link("local/bin/nvcc", toolkit / "bin/nvcc")
    assert components(PATH=directory)["tool nvcc"] == "12.9"
