import pytest
from compiler.samples import LIBRARY_IN_MEMORY, SAXPY, failure, run, write

from support import wheels


@pytest.fixture
def rocm(machine):
    machine.env["ROCM_PATH"] = wheels.conda_prefix("hip-runtime-amd=6.3.3")
    return machine


@pytest.mark.hip
def test_a_gfx_target_compiles_with_hiprtc_and_is_cached_by_content(rocm, tmp_path):
    write(tmp_path, {"second/a.h": '#include "b.h"\n#include <endian.h>', "second/b.h": "#define VALUE 101"})
    script = f"""
        source = '#include <a.h>\\n#include "m.h"\\n' + STORE_VALUE + SAXPY
        dirs = {[str(tmp_path / "first"), str(tmp_path / "second")]}
        options = dict(include_dirs=dirs, headers={{"m.h": ""}})
        program = cudasnap.compile(source, ["k", "saxpy"], arch="gfx90a", **options)
        assert b"gfx90a" in program.binary and "const float" in str(program["saxpy"].signature)
        result = program.from_cache
    """
    assert [run(rocm, script), run(rocm, script)] == [False, True]
    for change in ({"second/b.h": "#define VALUE 202"}, {"first/endian.h": ""}):
        write(tmp_path, change)
        assert [run(rocm, script), run(rocm, script)] == [False, True]


@pytest.mark.hip
def test_hiprtc_by_path_and_its_errors(rocm):
    path = str(rocm.env.pop("ROCM_PATH") / "lib/libhiprtc.so.6")
    options = f"arch='gfx90a', rtc_path={path!r}"
    assert failure(rocm, f"SAXPY, 'saxpy', {options}") is None
    assert "\nkernel.cu:2:9: error" in failure(rocm, f"'\\nint x = ;', {options}")
    assert "no kernel named 'saxpi'" in failure(rocm, f"SAXPY, 'saxpi', {options}")
    assert "gfx9999" in failure(rocm, f"SAXPY, arch='gfx9999', rtc_path={path!r}")


@pytest.mark.hip
def test_headers_in_memory_and_in_a_system_directory(rocm):
    write(rocm.cwd, {"second/v.h": "#define BASE 100"})
    script = f"""
        def compiles(start, number, **options):
            source = f"{{start}}\\nstatic_assert(VALUE == {{number}});"
            return failure(cudasnap.compile, source, arch="gfx90a", **options) is None
        result = [compiles('#include "./lib/api.h"', 101, headers={LIBRARY_IN_MEMORY})]
        options = ["-isystem", "first", "-isystem", "second", "-DVALUE=BASE"]
        result.append(compiles("#include <v.h>", 100, options=options))
        os.mkdir("first")
        pathlib.Path("first/v.h").write_text("#define BASE 200")
        result.append(compiles("#include <v.h>", 100, options=options))
    """
    assert run(rocm, script) == [True, True, False]


@pytest.mark.hip
def test_a_new_header_is_noticed_in_a_directory_that_only_clang_knows(rocm, tmp_path):
    real, root = rocm.env["ROCM_PATH"], tmp_path / "rocm"
    root.mkdir()
    for name in ("lib", "include"):
        (root / name).symlink_to(real / name)
    rocm.env["ROCM_PATH"] = root
    script = """
        source = "#if __has_include(<late.h>)\\n#warning found\\n#endif"
        program = cudasnap.compile(source, arch="gfx90a")
        result = program.from_cache, program.log.split("\\n")[0]
    """
    assert [run(rocm, script), run(rocm, script)] == [[False, ""], [True, ""]]
    write(root, {"llvm/lib/clang/19/include/late.h": ""})
    from_cache, log = run(rocm, script)
    assert not from_cache and log.startswith("kernel.cu:2:2: warning: found")


@pytest.mark.hip
def test_a_cancelled_compile_leaves_no_temporary_files(rocm, tmp_path):
    rocm.env["TMPDIR"] = write(tmp_path / "temporary", {})
    script = """
        import asyncio
        async def main():
            task = asyncio.create_task(cudasnap.aio.compile(ENDLESS, arch="gfx90a"))
            while not list(pathlib.Path(os.environ["TMPDIR"]).rglob("comgr-*")):
                await asyncio.sleep(0.02)
            task.cancel()
        asyncio.run(main())
    """
    run(rocm, script, timeout=60)
    assert not list((tmp_path / "temporary").iterdir())


def test_what_hiprtc_cannot_do_is_refused(machine):
    assert 'no "ptx" output' in failure(machine, f"{SAXPY!r}, arch='gfx90a', output='ptx'")
    assert "cannot compile for sm_90" in failure(machine, "'', arch=90, rtc_path='libhiprtc.so'")
    assert failure(machine, "'', arch='gfx90a'").startswith("NotFoundError: library hiprtc")


@pytest.mark.hip
def test_a_file_finds_its_neighbour_and_its_kernels_need_no_naming(rocm):
    source = """#include "pair.h"
        __global__ void first(Pair p) {}
        #define MAKE(T) extern "C" __global__ void made(T* x) {}
        MAKE(float)
        #if 0
        __global__ void absent() {}
        #endif
        template <class T> __global__ void scale(T* x) {}
    """
    write(rocm.cwd, {"src/k.hip": source, "src/pair.h": "struct Pair { float x, y; };"})
    script = """
        program = cudasnap.compile(pathlib.Path("src/k.hip"), arch="gfx90a")
        kernels = [*map(program.__getitem__, program), program["scale<int>"]]
        result = [str(each.signature) for each in kernels], program.from_cache
    """
    signatures = ["void first(Pair p)", "void made(float*)", "void scale<int>(int* x)"]
    assert [run(rocm, script), run(rocm, script)] == [[signatures, False], [signatures, True]]
    assert "\nsrc/k.hip:2:9: error" in failure(rocm, "'\\nint x = ;', name='src/k.hip', arch='gfx90a'")
