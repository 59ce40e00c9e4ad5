"""A file that was cut short is never chosen, and the user is told how to restore it."""

import os
import struct
import subprocess

import pytest

from cudasnap import NotFoundError
from support import layouts
from support.skeletons import write

NVRTC = "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
REINSTALL = "pip install --force-reinstall --no-deps nvidia-cuda-nvrtc-cu12==12.9.1"


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    """The bytes of a real shared library."""
    source = write(tmp_path_factory.mktemp("elf") / "data.c", "char data[100000] = {1};")
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", source.with_suffix(".so")], check=True)
    return source.with_suffix(".so").read_bytes()


def dll(machine_number=0x8664):
    """A DLL's headers, and its one section of 4096 bytes."""
    file_header = b"PE\0\0" + struct.pack("<HH12xH2x", machine_number, 1, 240)
    section = struct.pack("<8s4I16x", b".text", 4096, 4096, 4096, 1024)
    headers = b"MZ" + struct.pack("<58xI", 64) + file_header + bytes(240) + section
    return headers.ljust(1024 + 4096, b"\0")


def damage(snapshot):
    return [(p.severity, p.fix) for p in snapshot.problems if "is damaged" in p.message]


@pytest.mark.parametrize("length", [0, 30, 50_000, -1])
def test_a_cut_library_does_not_hand_the_set_to_another_major(machine, elf, length):
    (machine.add_wheels("12.9", "nvrtc") / NVRTC).write_bytes(elf[:length])
    (machine.site / "nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.12.9").write_bytes(elf[:length])
    (machine.site / "nvidia/cuda_nvrtc/include/nvrtc.h").unlink()
    machine.add_toolkit("13.0")
    done = machine.command("find", "library", "nvrtc")
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{machine.site / NVRTC} is damaged" in done.stderr and f"hint: {REINSTALL}" in done.stderr
    assert REINSTALL in machine.command("show").stderr


def test_a_whole_library_is_chosen_with_or_without_bytes_after_its_sections(machine, elf):
    library = machine.add_wheels("12.9") / NVRTC
    for content in (elf, elf + b"a signature"):
        library.write_bytes(content)
        assert machine.discover().find("library", "nvrtc").path == str(library)


def test_a_library_without_a_table_of_sections_is_judged_by_its_segments(machine, elf):
    stripped = elf[:40] + bytes(8) + elf[48:60] + bytes(4) + elf[64:]
    library = machine.add_wheels("12.9") / NVRTC
    library.write_bytes(stripped)
    assert damage(machine.lookup().snapshot) == []
    os.truncate(library, 50_000)
    assert damage(machine.lookup().snapshot) == [("error", REINSTALL)]


def test_a_copy_of_the_same_major_stands_in_and_the_damage_is_still_an_error(machine, elf):
    (machine.add_wheels("12.9") / NVRTC).write_bytes(elf[:50_000])
    machine.add_toolkit("12.9")
    snapshot = machine.lookup().snapshot
    assert (snapshot.find("library", "nvrtc").source, damage(snapshot)) == ("system", [("error", REINSTALL)])


@pytest.mark.parametrize("release", ["12.9", "13.0"])
def test_damage_to_a_copy_that_would_lose_is_a_note(machine, elf, release):
    machine.add_wheels("12.9")
    library = machine.add_toolkit(release) / f"lib64/libnvrtc.so.{release[:2]}"
    library.write_bytes(elf[:50_000])
    assert damage(machine.lookup().snapshot) == [
        ("note", f"reinstall the package or toolkit that holds {library}")
    ]


def test_a_conda_package_is_reinstalled_with_conda(machine, elf):
    prefix = layouts.rebuild("conda-cu12.9-nvrtc", machine.base / "conda")
    (prefix / "lib/libnvrtc.so.12").write_bytes(elf[:50_000])
    with pytest.raises(
        NotFoundError, match=r"conda install --force-reinstall --no-deps cuda-nvrtc==12\.9\.86"
    ):
        machine.lookup(env={"CONDA_PREFIX": prefix}).snapshot.find("library", "nvrtc")


def test_a_cut_library_that_an_override_names_fails_its_lookup(machine, elf):
    machine.add_wheels("12.9")
    (chosen := machine.base / "libnvrtc.so.12").write_bytes(elf[:50_000])
    with pytest.raises(NotFoundError, match="cut short\nhint: reinstall it"):
        machine.lookup(env={"CUDASNAP_LIBRARY_NVRTC": chosen}).snapshot.find("library", "nvrtc")


@pytest.mark.parametrize(
    ("content", "reasons"),
    [
        (dll(), []),
        (dll()[:3000], ["the file is cut short"]),
        (dll(0xAA64), ["it was built for another processor"]),
    ],
    ids=["whole", "cut", "for ARM"],
)
def test_the_headers_of_a_dll_are_read_too(machine, content, reasons):
    layouts.rebuild("wheels-cu12.9-windows", machine.site)
    (machine.site / "nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll").write_bytes(content)
    rejected = machine.discover(platform="windows-x86_64").rejected
    assert [each.reason for each in rejected if each.name == "nvrtc"] == reasons
