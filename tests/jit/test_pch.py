import os

import pytest

from jit.samples import RELEASES, run, write
from support import wheels


@pytest.mark.parametrize("release", ["12.9", "13"])
def test_c5_an_edited_header_gives_the_new_code_and_nothing_is_left(machine, tmp_path, release):
    machine.use(*RELEASES[release])
    machine.env["TMPDIR"] = write(tmp_path / "temporary", {})
    mine = write(tmp_path / "mine", {"a.h": '#include "b.h"', "b.h": "#define VALUE 101"})
    script = f"""
        def compile(name):
            source = f'#include "a.h"\\n__global__ void {{name}}(int* out) {{{{ *out = VALUE; }}}}'
            program = cudasnap.compile(source, name, arch=90, output="ptx", include_dirs={mine!r}, auto_pch=True)
            how = "cached" if program.from_cache else re.search("creating|using", program.log)[0]
            return how + re.search(r",( \\d{{3}});", program.binary.decode())[1]
        result = [compile("one"), compile("two"), compile("two")]
        assert "CompileError" in failure(compile, "syntax error")
        result.append(compile("three"))
        pathlib.Path({mine!r}, "b.h").write_text("#define VALUE 202")
        result += [compile("two"), compile("four")]
    """
    assert run(machine, script) == [
        *("creating 101", "using 101", "cached 101", "using 101", "creating 202", "using 202")
    ]
    assert os.listdir(machine.cwd) == os.listdir(tmp_path / "temporary") == []


def test_cub_fits_in_the_heap(cu13):
    script = """
        cudasnap.compile(BLOCK_SUM.replace("128", "64"), "k", arch=90, auto_pch=True)
        second = cudasnap.compile(BLOCK_SUM, "k", arch=90, auto_pch=True)
        result = "using precompiled header" in second.log
    """
    assert run(cu13, script)


def test_an_nvrtc_without_precompiled_headers_says_so_even_for_a_cached_kernel(machine):
    machine.use(*wheels.CU124)
    script = (
        "cudasnap.compile(SAXPY, arch=90); result = failure(cudasnap.compile, SAXPY, arch=90, auto_pch=True)"
    )
    assert "auto_pch needs NVRTC 12.8 or later" in run(machine, script)
