"""`snapshot export`, CUDASNAP_SNAPSHOT and `compile(snapshot=)`, and the changes that a pin notices."""

import json
import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import msgspec
import pytest
from sharing.subjects import NVRTC, VALUE, Subject, chmod_all, copy_nvrtc, export, state_of

import cudasnap
from support import skeletons, wheels

SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
LOOKUP = ("find", "library", "nvrtc")


def pin(machine, *arguments):
    """Pin the machine's present answer, and store the pin's entry, which a change must then invalidate."""
    machine.env["CUDASNAP_SNAPSHOT"] = export(machine, *arguments)
    machine.lookup()
    assert machine.lookup().was_hit
    return machine.env["CUDASNAP_SNAPSHOT"]


def refusal(machine, *arguments, **env):
    done = machine.command(*arguments or LOOKUP, env=env)
    assert (done.returncode, done.stdout) == (1, "")
    assert "\nhint: " in done.stderr.replace("  hint", "hint")
    return done.stderr


@pytest.mark.parametrize("bucket", ["snapshots", "kernels"])
def test_a_pin_survives_a_moved_read_only_venv_with_new_times(machine, monkeypatch, bucket):
    old, new = machine.base / "venv", machine.base / "moved"
    venv.create(old, symlinks=True)
    packages = [str(Path(cudasnap.__file__).parents[1]), *site.getsitepackages()]
    (old / SITE / "packages.pth").write_text("\n".join(packages))
    subject = Subject(machine, copy_nvrtc(old / SITE), bucket)
    machine.sites = []
    monkeypatch.setattr(sys, "executable", str(old / "bin/python"))
    machine.env["CUDASNAP_SNAPSHOT"] = exported = export(machine)
    assert str(old) not in exported.read_text()
    subject.ask()

    old.rename(new)
    monkeypatch.setattr(sys, "executable", str(new / "bin/python"))
    for path in machine.base.rglob("*"):
        os.utime(path, (0, 0), follow_symlinks=False)
    chmod_all(machine.base, "a-w")
    before = state_of(machine.base)
    code = """
        become()
        events.clear()
        result = ask(), discoveries(), [path for name, path in events if name in ("create", "fcntl.flock")]
    """
    answer = VALUE if bucket == "kernels" else str(new / SITE / NVRTC)
    assert subject.run(code) == [[answer, True], 0, []]
    assert state_of(machine.base) == before


def test_an_export_is_relative_under_each_spelling_of_the_prefix(machine):
    real, link = machine.base / "venv", machine.base / "link"
    machine.sites = [machine.add_wheels("12.9", into=real / SITE)]
    link.symlink_to(real)
    snapshot = machine.discover()
    for prefix in (real, link, machine.cwd / ".." / "venv"):
        assert str(machine.base) not in msgspec.structs.replace(snapshot, prefix=str(prefix)).to_json()


def test_a_pin_takes_no_lock_and_then_hits_without_the_dependencies(machine):
    machine.add_wheels("12.9")
    machine.env["CUDASNAP_SNAPSHOT"] = export(machine)
    code = """
        import sys
        cudasnap.find_library("nvrtc")
        result = [name for name in ("anyio", "filelock", "msgspec", "json") if name in sys.modules]
    """
    assert machine.run(code) == ["msgspec", "json"]
    assert machine.run(code) == []


def test_a_pin_ignores_new_installs_and_variables(machine):
    root = machine.add_toolkit("12.9")
    pin(machine)
    machine.add_wheels("13.0")
    machine.env["CUDA_HOME"] = machine.add_toolkit("13.0")
    snapshot, was_hit = machine.lookup()
    assert was_hit
    assert snapshot.find("library", "nvrtc").path.startswith(str(root))
    assert json.loads(machine.command("refresh", "--json").stdout)["cuda"] == "12.9"


def test_a_pin_does_not_warn_of_the_exporters_variables(machine):
    machine.env |= {"CUDA_HOME": machine.add_toolkit("12.9"), "CUDA_PATH": machine.add_toolkit("12.8")}
    assert "CUDA_PATH differ" in machine.command(*LOOKUP).stderr
    pin(machine)
    assert machine.command(*LOOKUP, env={"CUDA_HOME": None, "CUDA_PATH": None}).stderr == ""


def test_what_a_pin_lacks_is_found_by_following_its_hints(machine):
    machine.add_wheels("12.9")
    path = pin(machine)
    machine.add_wheels("12.9", "cublas")
    for arguments in (("find", "library", "cublas"), ("env",)):
        assert "exported again" in refusal(machine, *arguments)
    with path.open("w") as file:  # snapshot export > "$CUDASNAP_SNAPSHOT"
        assert machine.command("export", stdout=file).returncode == 0
    assert machine.command("find", "library", "cublas").returncode == 0


def test_a_pin_skips_names_from_a_newer_catalog_and_takes_any_letter_case(machine):
    machine.add_wheels("13.0", "nvrtc", *skeletons.NVCC_SET)
    path = pin(machine)
    expected = machine.lookup().snapshot
    document = json.loads(path.read_text())
    for rows in (document["components"], document["build"]):
        rows.append({"kind": "tool", "name": "new", "path": "/absent", "version": None, "source": "wheel"})
        for row in rows:
            row["name"] = row["name"].upper()
    path.write_text(json.dumps(document))
    assert machine.lookup().snapshot == expected
    assert Path(machine.run("result = cudasnap.cuda_home()"), "bin/nvcc").exists()


def test_a_build_set_with_a_row_deleted_fails_builds_alone(machine):
    machine.add_wheels("13.0", "nvrtc", *skeletons.NVCC_SET)
    path = pin(machine)
    document = json.loads(path.read_text())
    document["build"] = [row for row in document["build"] if row["kind"] != "bitcode"]
    path.write_text(json.dumps(document))
    assert "build set lacks bitcode device" in refusal(machine, "env")
    assert machine.command(*LOOKUP).returncode == 0


def test_an_edited_export_is_noticed(machine):
    machine.add_wheels("12.9")
    machine.add_wheels("13.0")
    newer = export(machine, "--cuda", "13").read_text()
    path = pin(machine, "--cuda", "12")
    assert machine.lookup().snapshot.cuda == "12.9"
    path.write_bytes(newer.replace("\n", "\r\n").encode("utf-16"))
    assert machine.lookup().snapshot.cuda == "13.0"


def test_a_replaced_wheel_fails_with_the_file_and_both_versions(machine):
    kernel = Subject(machine, copy_nvrtc(machine.site), "kernels")
    path = pin(machine)
    kernel.prove_hit()
    shutil.rmtree(machine.site)
    copy_nvrtc(machine.site, wheels.CU124)
    message = refusal(machine)
    assert f"12.9.86 at {machine.site / NVRTC} was replaced by version 12.4.127" in message
    code = f"""
        def failure(**options):
            try:
                build(**options)
            except cudasnap.NotFoundError as error:
                return f"error: {{error}}\\n"

        result = [failure()]
        del os.environ["CUDASNAP_SNAPSHOT"]
        with open({str(path)!r}, "rb") as file:
            result.append(failure(snapshot=cudasnap.Snapshot.from_json(file.read())))
    """
    assert kernel.run(code) == [message, message]


def test_a_new_version_of_the_same_size_is_noticed(machine):
    machine.add_wheels("12.9")
    pin(machine)
    (info,) = machine.site.glob("nvidia_cuda_nvrtc*")
    info.rename(str(info).replace("12.9.1", "12.9.2"))
    assert f"12.9.1 at {machine.site / NVRTC} was replaced by version 12.9.2" in refusal(machine)


def test_an_upgraded_toolkit_is_noticed(machine):
    root = machine.add_toolkit("12.8", at=machine.root / "usr/local/cuda")
    pin(machine)
    shutil.rmtree(root)
    machine.add_toolkit("12.9", at=root)
    assert "was replaced by version 12.9.1" in refusal(machine)


def test_a_resized_or_removed_file_is_noticed(machine):
    machine.add_wheels("12.9")
    pin(machine)
    library = machine.site / NVRTC
    size = library.stat().st_size
    library.write_text("abc")
    assert f"it had {size} bytes, and has 3" in refusal(machine)
    library.write_text("x" * size)
    shutil.rmtree(next(machine.site.glob("nvidia_cuda_nvrtc*")))
    assert "12.9.1.dist-info, which gave its version, is gone" in refusal(machine)
    library.unlink()
    assert f"{library} is gone" in refusal(machine)


@pytest.mark.parametrize("given_as", ["variable", "argument"])
def test_another_build_of_the_same_size_does_not_get_the_old_builds_kernels(machine, given_as):
    kernel = Subject(machine, copy_nvrtc(machine.site), "kernels")
    path = export(machine)
    if given_as == "variable":
        machine.env["CUDASNAP_SNAPSHOT"] = path
    notes = subprocess.check_output(["readelf", "--notes", machine.site / NVRTC], text=True)
    build_id = bytes.fromhex(notes.partition("Build ID:")[2].split()[0])
    offset = (machine.site / NVRTC).read_bytes().index(build_id)
    code = f"""
        snapshot = cudasnap.Snapshot.from_json({path.read_text()!r})
        options = {{"snapshot": snapshot}} if {given_as == "argument"} else {{}}

        def is_cached_for(build_id):
            with open({str(machine.site / NVRTC)!r}, "r+b") as file:
                file.seek({offset})
                file.write(build_id)
            return forked(lambda: build(**options).from_cache)

        old, new = {build_id!r}, {build_id[::-1]!r}
        result = [is_cached_for(old), build(**options).from_cache]
        result += [is_cached_for(new), is_cached_for(new), is_cached_for(old)]
    """
    assert kernel.run(code) == [False, True, False, True, True]


def test_a_pinned_compile_notices_an_edited_header(kernel):
    pin(kernel.machine)
    kernel.prove_hit().header.write_text("#define VALUE 7777\n")
    assert kernel.ask() == [7777, False]


def test_the_driver_is_that_of_the_machine_that_runs(machine):
    machine.add_wheels("13.0")
    old = machine.add_driver("550.54.15", at="usr/lib64")
    assert "cannot run CUDA 13" in pin(machine).read_text()
    shutil.rmtree(old.parent)
    assert "library cuda was not found" in refusal(machine, "find", "library", "cuda")
    new = machine.add_driver("580.65.06")
    assert machine.command("find", "library", "cuda").stdout == f"{new}\n"
    assert not any("driver" in problem.message for problem in machine.lookup().snapshot.problems)


def test_a_choice_that_contradicts_the_pin_fails(machine):
    machine.add_wheels("12.9")
    other = machine.add_toolkit("12.4") / "lib64/libnvrtc.so.12"
    path = pin(machine)
    assert "CUDA 13 was asked for, and the pinned snapshot is CUDA 12.9" in refusal(
        machine, CUDASNAP_CUDA="13"
    )
    assert f"CUDASNAP_LIBRARY_NVRTC is {other}" in refusal(machine, CUDASNAP_LIBRARY_NVRTC=other)
    # The pin holds NVRTC 12.9 and nvcc 12.4. Each minor reaches its own compiler only.
    assert "the pinned NVRTC is CUDA 12.9" in refusal(machine, CUDASNAP_CUDA="12.4")
    assert "the pinned nvcc is CUDA 12.4" in refusal(machine, "env", CUDASNAP_CUDA="12.9")
    assert machine.command("find", "tool", "nvcc", "--cuda", "12.4").returncode == 0
    assert machine.command(*LOOKUP, "--cuda", "12.9").returncode == 0
    path.write_text(path.read_text().replace('"platform": "linux', '"platform": "windows'))
    assert "the pinned snapshot is for windows" in refusal(machine)


def test_an_override_may_reach_the_pinned_file_by_a_wrapper_or_a_link(machine):
    root, other = machine.add_toolkit("12.9"), machine.add_toolkit("12.4")
    script = f'#!/bin/sh\nexec {root}/bin/nvcc "$@"\n'
    machine.env["CUDASNAP_TOOL_NVCC"] = skeletons.write(machine.base / "nvcc", script, executable=True)
    pin(machine)
    link = machine.link("opt/current", root)
    machine.env["CUDASNAP_LIBRARY_NVRTC"] = link / "lib64/libnvrtc.so.12"
    assert [machine.lookup().was_hit, machine.lookup().was_hit] == [False, True]
    machine.link("opt/current", other)
    assert "which the pinned snapshot does not use" in refusal(machine)


def test_rtc_path_sets_the_pin_aside(kernel):
    pin(kernel.machine)
    other = wheels.site(*wheels.CU124) / NVRTC
    code = f"""
        pinned, chosen = build(), build(rtc_path={str(other)!r})
        result = b"V12.9.86" in pinned.binary, b"V12.4.127" in chosen.binary
    """
    assert kernel.run(code) == [True, True]


@pytest.mark.parametrize(
    ("text", "cause"), [(None, "No such file"), ("", "it is empty"), ('{"format": 7}', "format 7")]
)
def test_an_unusable_pin_never_falls_back(machine, text, cause):
    machine.add_wheels("12.9")
    path = machine.base / "cuda.json"
    if text is not None:
        path.write_text(text)
    done = machine.command(*LOOKUP, env={"CUDASNAP_SNAPSHOT": path})
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert str(path) in done.stderr


def test_compile_takes_a_snapshot_and_discovers_nothing(kernel):
    path = export(kernel.machine)
    kernel.machine.sites = [skeletons.wheels(kernel.machine.site, "13.0", ["nvrtc"])]
    code = f"""
        with open({str(path)!r}, "rb") as file:
            program = build(snapshot=cudasnap.Snapshot.from_json(file.read()))
        result = value_in(program), b"V12.9.86" in program.binary, program.from_cache, discoveries()
    """
    assert [kernel.run(code), kernel.run(code)] == [[VALUE, True, False, 0], [VALUE, True, True, 0]]


def test_an_answer_cut_short_by_a_hung_mount_is_not_exported(kernel):
    code = """
        import contextlib, io, threading, cudasnap._cli.main as command, cudasnap._discovery.search
        cudasnap._discovery.search.DEADLINE = 0.2
        hang = threading.Event().wait
        triggers.append(lambda name, path: lists_wheels(name, path) and hang())
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            result = command.main(["export"]), out.getvalue(), "did not answer" in err.getvalue()
    """
    assert kernel.run(code) == [1, "", True]


def test_an_answer_that_a_stale_handle_spoiled_is_not_exported(kernel):
    code = """
        import contextlib, errno, io, cudasnap._cli.main as command

        def stale(name, path):
            if lists_wheels(name, path):
                raise OSError(errno.ESTALE, "Stale file handle")

        triggers.append(stale)
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            result = command.main(["export"]), out.getvalue(), "Stale file handle" in err.getvalue()
    """
    assert kernel.run(code) == [1, "", True]
