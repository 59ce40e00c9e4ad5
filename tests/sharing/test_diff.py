import json
import shutil

from sharing.subjects import export

from support import skeletons
from support.machine import Machine


def differences(machine, *files, **options):
    done = machine.command("diff", *files, "--json", **options)
    rows = [(row["what"], row["a"], row["b"]) for row in json.loads(done.stdout)["differences"]]
    assert done.returncode == bool(rows)
    return rows


def test_the_same_versions_under_other_paths_do_not_differ(machine):
    other = Machine(machine.base / "other")
    for each in (machine, other):
        each.add_wheels("13.0", "nvrtc", *skeletons.NVCC_SET)
    a, b = export(machine), export(other)
    assert a.read_text() != b.read_text()
    assert differences(machine, a, b) == differences(machine, b) == []
    done = machine.command("diff", a, b)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_release_comes_first_then_absences_versions_and_sources(machine):
    machine.add_wheels("12.8", "nvrtc", "nccl")
    machine.add_wheels("12.8", "cublas")
    a = export(machine)
    shutil.rmtree(machine.site)
    machine.add_wheels("12.9", "nvrtc")
    for name in ("cublas", "cublasLt"):
        skeletons.library(machine.root / "usr/lib64", name, "12", "12.8.1")
    rows = [row for row in differences(machine, a) if not row[0].startswith("headers")]
    assert [row for row in rows if not row[0].endswith(("builtins", "Lt"))] == [
        ("CUDA", "12.8", "12.9"),
        ("library nccl", "12.8.1 (wheel)", None),
        ("library nvrtc", "12.8.1 (wheel)", "12.9.1 (wheel)"),
        ("library cublas", "12.8.1 (wheel)", "12.8.1 (debian)"),
    ]
    table = machine.command("diff", a).stdout.splitlines()
    assert [table[0].split(), table[1].split()] == [
        ["WHAT", str(a), "this", "machine"],
        ["CUDA", "12.8", "12.9"],
    ]


def test_files_of_unknown_version_are_told_apart_by_size(machine):
    library = machine.env["CUDASNAP_LIBRARY_CUDNN"] = skeletons.write(machine.base / "own.so", "one")
    a = export(machine)
    assert differences(machine, a) == []
    library.write_text("another")
    assert differences(machine, a) == [
        ("library cudnn", "unknown version, 3 bytes (override)", "unknown version, 7 bytes (override)")
    ]


def test_the_letter_case_of_a_name_is_no_difference(machine):
    machine.add_wheels("12.9", "nvrtc", "nvjitlink")
    a = export(machine)
    assert '"nvJitLink"' in a.read_text()
    b = skeletons.write(machine.base / "b.json", a.read_text().replace('"nvJitLink"', '"nvjitlink"'))
    assert differences(machine, a, b) == differences(machine, b) == []


def test_this_machine_is_not_the_pin(machine):
    machine.add_wheels("12.8", "nvrtc")
    a = export(machine)
    machine.add_wheels("12.9", "nvrtc")
    assert differences(machine, a, env={"CUDASNAP_SNAPSHOT": a})[0] == ("CUDA", "12.8", "12.9")


def test_a_part_of_the_build_set_is_listed_only_where_it_is_another_file(machine):
    machine.add_toolkit("12.4")
    a = export(machine)
    machine.add_wheels("12.9")
    assert not [what for what, *_ in differences(machine, a) if what.endswith("for builds")]
    b = export(machine)
    machine.add_toolkit("12.6")
    rows = differences(machine, b)
    assert ("headers cudart for builds", "12.4.1 (system)", "12.6.1 (system)") in rows
    assert [what for what, *_ in rows if "nvcc" in what] == ["tool nvcc"]


def test_a_file_that_is_no_export_is_named(machine):
    (machine.cwd / "notes.json").write_text("{}")
    for name in ("notes.json", "absent.json"):
        done = machine.command("diff", export(machine), name)
        assert (done.returncode, done.stdout) == (2, "")
        assert name in done.stderr
