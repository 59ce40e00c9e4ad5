import re
import shutil
import subprocess

import pytest

from cudasnap._toolkit import stub
from support import wheels


@pytest.mark.skipif(not shutil.which("readelf"), reason="needs binutils")
@pytest.mark.parametrize(("machine", "name"), [("x86_64", "X86-64"), ("aarch64", "AArch64")])
def test_the_stub_is_a_well_formed_library_with_each_spelling_of_a_function(tmp_path, machine, name):
    header = wheels.site(*wheels.NVCC13) / "nvidia/cu13/include/cuda.h"
    path = tmp_path / "libcuda.so"
    path.write_bytes(stub.stub_library(stub.driver_functions([header.read_bytes()]), machine))

    done = subprocess.run(["readelf", "--all", "--wide", path], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    assert name in done.stdout
    assert "[libcuda.so.1]" in done.stdout
    exported = set(re.findall(r"FUNC +GLOBAL +DEFAULT +1 (\w+)", done.stdout))
    assert {"cuInit", "cuMemAlloc_v2", "cuMemcpyHtoD_v2_ptds", "cuLaunchKernel_ptsz"} <= exported
