"""The same compile again in one process."""

import pytest

from support import skeletons, wheels

REPEATED = """
        import os, pathlib, time
        from cudasnap import _repeat
        _repeat.SECONDS_BETWEEN_FULL_CHECKS = 1000
        SOURCE = '#include <cuda_fp16.h>\\n#include "n.h"\\nextern "C" __global__ void k(int* x) { *x = N; }'
        def build(source=SOURCE, **options):
            return cudasnap.compile(source, arch="sm_80", output="ptx", include_dirs=["a", "b"], **options)
        def value(**options):
            for _ in range(3):
                program = build(**options)
            assert build(**options) is program
            return next(number for number in range(100, 110) if f", {number};".encode() in program.binary)
"""


@pytest.fixture
def project(machine):
    skeletons.write(machine.cwd / "b/n.h", "#define N 101\n")
    (machine.cwd / "a").mkdir()
    return machine


def test_a_repeat_gives_the_same_kernels_and_reads_neither_the_cache_nor_the_toolkit(project):
    site = project.use(*wheels.CU130)
    code = f"""{REPEATED}
        first, second = build(), build()
        touched, stat = [], os.stat
        os.stat = lambda path: (touched.append(path), stat(path))[1]
        os.open = None
        third = build()
        result = first["k"] is second["k"] is third["k"], first.from_cache, third.from_cache, touched
    """
    *facts, touched = project.run(code)
    assert facts == [True, False, True]
    assert str(project.cwd / "b/n.h") in touched
    assert [path for path in touched if path.startswith(str(site))] == [
        f"{site}/nvidia/cu13/lib/libnvrtc.so.13"
    ]


def test_each_change_of_the_users_is_noticed_at_once(project):
    project.use(*wheels.CU130)
    skeletons.write(project.cwd / "other/a/n.h", "#define N 104\n")
    code = f"""{REPEATED}
        result = [value()]
        pathlib.Path("b/n.h").write_text("#define N 102\\n")
        result.append(value())
        pathlib.Path("a/n.h").write_text("#define N 103\\n")
        result.append(value())
        os.chdir("other")
        result.append(value())
        for number in (105, 106):
            pathlib.Path("k.cu").write_text(SOURCE.replace("= N", f"= {{number}}"))
            result.append(value(source=pathlib.Path("k.cu")))
    """
    assert project.run(code) == [101, 102, 103, 104, 105, 106]


def test_another_release_is_noticed_at_once(project):
    project.use(*wheels.CU130)
    project.use(*wheels.CU129)
    code = f"""{REPEATED}
        value()
        os.environ["CUDASNAP_CUDA"] = "12"
        result = b"release 12.9" in build().binary
    """
    assert project.run(code)


def test_an_edit_in_the_toolkit_is_noticed_by_the_next_full_check(project):
    project.use(*wheels.CU130)
    header = skeletons.write(project.site / "nvidia/nccl/include/nccl.h", "#define N 107\n")
    (project.cwd / "b/n.h").write_text("#include <nccl.h>\n")
    code = f"""{REPEATED}
        result = [value()]
        pathlib.Path({str(header)!r}).write_text("#define N 108\\n")
        monotonic = time.monotonic
        time.monotonic = lambda: monotonic() + 2000
        result.append(value())
    """
    assert project.run(code) == [107, 108]


@pytest.mark.parametrize("way", ["CPATH", "-isystem"])
def test_a_header_that_nvcc_finds_through_the_host_compiler_is_the_users_too(nvcc, way):
    header = skeletons.write(nvcc.cwd / "mine/n.h", "#define N 101\n")
    options = [way, str(header.parent)] if way == "-isystem" else []
    code = f"""{REPEATED}
        source = '#include <n.h>\\n__global__ void k(int* x) {{ *x = N; }}'
        result = [value(source=source, compiler="nvcc", options={options})]
        pathlib.Path("mine/n.h").write_text("#define N 102\\n")
        result.append(value(source=source, compiler="nvcc", options={options}))
    """
    assert nvcc.run(code, env={} if options else {way: header.parent}) == [101, 102]


def test_a_variable_that_nvcc_passes_to_its_steps_is_noticed_at_once(nvcc):
    code = f"""{REPEATED}
        options = dict(source="__global__ void k(int* x) {{ *x = 101; }}", compiler="nvcc")
        value(**options)
        os.environ["OCG_FLAGS"] = "-O0"
        result = build(**options).from_cache
    """
    assert nvcc.run(code) is False


def test_one_caller_cannot_change_the_program_that_the_next_gets(project):
    project.use(*wheels.CU130)
    code = f"""{REPEATED}
        value()
        try:
            build().binary = b"x"
        except AttributeError as error:
            result = str(error), value()
    """
    assert project.run(code) == ["a Program's binary cannot be changed", 101]
