"""A library that was cut short is never handed to the loader, which would die of SIGBUS."""

import os
import struct
import subprocess

import pytest

LOAD = """
    try:
        result = cudasnap.load_library("cudnn").front()
    except cudasnap.CudaSnapError as error:
        result = str(error)
"""


def build_library(path, function, *link_options, calls=None):
    """A real library of several pages, whose function returns 7."""
    body = f"{calls}()" if calls else "table[99999] + 7"
    source = (
        f"int table[100000] = {{1}}; int {calls or 'unused'}(void); int {function}(void) {{ return {body}; }}"
    )
    path.parent.mkdir(exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, "-xc", "-", "-xnone"]
    subprocess.run([*command, *link_options], input=source, text=True, check=True)
    return path


def test_a_library_that_is_cut_short_is_named_with_the_cure(machine):
    library = build_library(machine.base / "lib/libcudnn.so.9", "front")
    machine.env["CUDASNAP_LIBRARY_CUDNN"] = library
    assert machine.run(LOAD) == 7
    os.truncate(library, 20_000)
    message = machine.run(LOAD)
    assert str(library) in message and "reinstall" in message


@pytest.mark.parametrize("found_by", ["runpath", "inherited rpath", "LD_LIBRARY_PATH"])
def test_so_is_one_that_it_needs_at_any_depth(machine, found_by):
    parts = machine.base / "parts"
    runpath = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../parts"
    front_options, middle_options = {
        "runpath": ([runpath], [runpath]),
        "inherited rpath": (["-Wl,--disable-new-dtags,-rpath,${ORIGIN}/../parts"], []),
        "LD_LIBRARY_PATH": ([], []),
    }[found_by]
    if found_by == "LD_LIBRARY_PATH":
        machine.env["LD_LIBRARY_PATH"] = f"/absent:{parts}"
    back = build_library(parts / "libback.so.1", "back")
    middle = build_library(parts / "libmiddle.so.1", "middle", back, *middle_options, calls="back")
    machine.env["CUDASNAP_LIBRARY_CUDNN"] = build_library(
        machine.base / "lib/libcudnn.so.9", "front", middle, *front_options, calls="middle"
    )
    assert machine.run(LOAD) == 7
    os.truncate(back, 20_000)
    message = machine.run(LOAD)
    assert "libback.so.1, which is cut short" in message and "reinstall" in message


def test_a_damaged_copy_that_the_loader_would_not_reach_does_no_harm(machine):
    whole, damaged = (build_library(machine.base / d / "libback.so.1", "back") for d in ("whole", "lib"))
    machine.env["CUDASNAP_LIBRARY_CUDNN"] = build_library(
        damaged.with_name("libcudnn.so.9"),
        "front",
        whole,
        "-Wl,--enable-new-dtags,-rpath,$ORIGIN",
        calls="back",
    )
    os.truncate(damaged, 20_000)
    assert machine.run(LOAD, env={"LD_LIBRARY_PATH": whole.parent}) == 7
    assert machine.run(f"    import ctypes; ctypes.CDLL({str(whole)!r})" + LOAD) == 7


def test_a_cut_at_any_length_is_an_error_or_harmless(machine):
    library = build_library(machine.base / "lib/libwhole.so", "front")
    code = f"""
        from cudasnap._dlopen import open_library
        whole, result = open({str(library)!r}, "rb").read(), []
        for length in [*range(0, 700, 7), *range(700, len(whole), 4001), len(whole)]:
            with open(f"lib{{length}}.so", "wb") as file:
                file.write(whole[:length])
            try:
                result.append(open_library(f"./lib{{length}}.so").front())
            except cudasnap.LoadError as error:
                result.append(file.name in error.message and "reinstall" in error.hint)
    """
    results = machine.run(code)
    assert set(results) == {True, 7} and results[-1] == 7


def test_a_dll_whose_section_lies_past_its_end_is_cut_short(tmp_path):
    from cudasnap import LoadError
    from cudasnap._dlopen import open_library

    dos_header = b"MZ".ljust(60, b"\0") + struct.pack("<I", 64)
    file_header = struct.pack("<4s2H12xH2x", b"PE\0\0", 0x8664, 1, 240)
    section = struct.pack("<8s4I16x", b".text", 1024, 4096, 1024, 512)
    dll = tmp_path / "nvrtc64_120_0.dll"
    dll.write_bytes((dos_header + file_header + bytes(240) + section).ljust(512 + 1024 - 1, b"\0"))
    with pytest.raises(LoadError, match="it is cut short"):
        open_library(str(dll))
