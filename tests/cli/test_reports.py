"""`snapshot show`, `refresh`, `find`, `explain` and `check`."""

import json
import os
import pty
import subprocess
import sysconfig

import pytest

from support.wheels import CU130


def test_show_lists_each_component_on_one_line(machine):
    machine.add_wheels("12.9")
    shown = machine.command("show", env={"COLUMNS": 20})
    assert (shown.returncode, shown.stderr) == (0, "")
    heading, first = shown.stdout.splitlines()[3:5]
    assert heading == f"wheel in {machine.site}/nvidia"
    assert first.split() == ["library", "nvrtc", "12.9.1", "cuda_nvrtc/lib/libnvrtc.so.12"]


def test_show_with_nothing_installed_says_how_to_install(machine):
    shown = machine.command("show")
    assert shown.returncode == 0
    assert shown.stderr.startswith("error: no CUDA installation was found\nhint: pip install ")


@pytest.mark.parametrize("command", ["show", "refresh", "export"])
def test_json_has_the_documented_fields(machine, command):
    machine.add_wheels("12.9", "nvrtc")
    machine.add_toolkit("13.0")
    data = json.loads(machine.command(command, "--json").stdout)
    assert (data["format"], data["cuda"], len(data["id"])) == (1, "12.9", 16)
    assert set(data["components"][0]) >= {"kind", "name", "path", "version", "source"}
    assert set(data["rejected"][0]) >= {"kind", "name", "path", "version", "source", "reason"}
    assert set(data["problems"][0]) >= {"message", "fix"}


def test_refresh_says_what_changed(machine):
    machine.add_wheels("12.4")
    machine.lookup()
    assert machine.command("refresh").stderr == "nothing changed\n"
    machine.add_wheels("12.9")
    assert "changed: library nvrtc: 12.4.1 (wheel) -> 12.9.1 (wheel)" in machine.command("refresh").stderr
    assert machine.lookup().was_hit


@pytest.mark.parametrize(
    "arguments",
    [
        "find tool nvcc --cuda 12",
        "find tool NVCC --cuda=12",
        "find --cuda 12 tool nvcc",
        "--cuda 12.9 find tool nvcc",
    ],
)
def test_find_prints_one_path(machine, arguments):
    machine.add_toolkit("13.0")
    toolkit = machine.add_toolkit("12.9")
    assert machine.command(*arguments.split()).stdout == f"{toolkit}/bin/nvcc\n"


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("find library cudnn", 1),
        ("explain cudnn", 1),
        ("show --cuda 11", 1),
        ("find library nope", 2),
        ("find lib nvrtc", 2),
        ("explain nope", 2),
        ("show --cuda x", 2),
        ("shoe", 2),
    ],
)
def test_failures_have_a_status_and_a_message_but_no_traceback(machine, arguments, status):
    machine.add_wheels("12.9")
    done = machine.command(*arguments.split())
    assert done.returncode == status
    assert done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("name", ["snapshot", "cudasnap"])
def test_the_installed_commands_are_the_same(machine, name):
    machine.add_wheels("12.9")
    command = [os.path.join(sysconfig.get_path("scripts"), name), "show"]
    done = subprocess.run(command, env=machine.environ(), capture_output=True, text=True)
    assert done.stdout == machine.command("show").stdout != ""


def test_explain_gives_every_candidate_its_reason(machine):
    machine.add_wheels("12.9")
    for release in ("12.4", "13.0"):
        machine.add_toolkit(release)
    rows = json.loads(machine.command("explain", "CUDART", "--json").stdout)["candidates"]
    headers = [(row["chosen"], row["version"], row["reason"]) for row in rows if row["kind"] == "headers"]
    assert headers[0][:2] == (True, "12.9.1")
    assert headers[1:] == [
        (False, "13.0.1", 'it is CUDA 13.0, and the set is CUDA 12; cuda="13" selects it'),
        (False, "12.4.1", "it is CUDA 12.4, and NVRTC is 12.9"),
    ]
    text = machine.command("explain", "cudart").stdout
    assert all(row["path"] in text and row["reason"] in text for row in rows)


def test_a_path_cannot_break_a_row_or_drive_the_terminal(machine):
    home = machine.add_toolkit("12.9", at=machine.base / "a\nb\x1b[2J[red]")
    assert "a\\nb\\x1b[2J[red]\n" in machine.command("show", env={"CUDA_HOME": home}).stdout


@pytest.mark.parametrize(("no_color", "coloured"), [(None, True), ("1", False)])
def test_a_terminal_gets_colour_unless_it_declines(machine, no_color, coloured):
    ours, theirs = pty.openpty()
    machine.command("show", env={"TERM": "xterm", "NO_COLOR": no_color}, stdout=theirs, stderr=theirs)
    text = os.read(ours, 1 << 16).decode()
    assert "no CUDA installation" in text and ("31m" in text) == coloured
    os.close(ours)
    os.close(theirs)


def test_check_compiles_and_passes_on_a_whole_set(machine):
    machine.use(*CU130)
    done = machine.command("check", "--json")
    steps = {step["name"]: step["status"] for step in json.loads(done.stdout)["steps"]}
    assert done.returncode == 0
    assert (
        steps["compile cuda_fp8.h"] == steps["compile cuda/std/type_traits"] == steps["compile mma.h"] == "ok"
    )


def test_check_fails_with_the_fix_when_headers_are_missing(machine):
    machine.use("nvidia-cuda-nvrtc-cu12==12.9.86")
    done = machine.command("check")
    assert done.returncode == 1
    assert "nvidia-cuda-runtime-cu12==12.9.*" in done.stderr


def test_check_fails_with_nothing_installed(machine):
    done = machine.command("check")
    assert done.returncode == 1 and "pip install" in done.stderr


def test_check_reports_a_library_that_was_cut_short(machine):
    machine.install("nvidia-cuda-nvrtc-cu12==12.9.86")
    library = machine.site / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    start = library.read_bytes()[: 1 << 20]
    library.unlink()
    library.write_bytes(start)
    done = machine.command("check")
    assert done.returncode == 1
    assert str(library) in done.stdout + done.stderr
    assert "reinstall" in done.stdout + done.stderr


def test_check_and_explain_can_be_called_from_python_and_change_no_variable(machine):
    machine.use(*CU130)
    ok, steps, verdicts, changed = machine.run("""
        import sys
        from cudasnap._diagnosis.explain import explain
        events = []
        sys.addaudithook(lambda name, arguments: events.append(name))
        report = cudasnap.check()
        steps = [step.name for step in report.steps if step.consumer == "kernels"]
        verdicts = [(each.kind, each.chosen) for each in explain("nvrtc").verdicts]
        result = report.ok, steps, verdicts, "os.putenv" in events
    """)
    assert (ok, steps[0], steps[-1], changed) == (True, "load NVRTC", "launch", False)
    assert verdicts == [["library", True], ["headers", True]]
    assert not list(machine.cache.glob("v1/kernels/*.entry"))


@pytest.mark.parametrize("arguments", ["-v show", "show -v", "find library nvrtc -v", "export --verbose"])
def test_verbose_says_whether_the_snapshot_hit(machine, arguments):
    machine.add_wheels("12.9")
    miss, hit = (machine.command(*arguments.split()) for _ in range(2))
    assert miss.stderr.startswith("cudasnap: snapshot: miss: ")
    assert hit.stderr == "cudasnap: snapshot: hit\n"
    assert hit.stdout == miss.stdout


@pytest.mark.parametrize("arguments", ["cache -v info", "cache info -v"])
def test_the_cache_commands_take_verbose_too(machine, arguments):
    assert machine.command(*arguments.split()).returncode == 0


def test_a_release_that_is_absent_is_still_explained_and_checked(machine):
    machine.add_wheels("12.9")
    assert 'cuda="12" selects it' in machine.command("explain", "nvrtc", "--cuda", "13").stdout
    assert json.loads(machine.command("check", "--json", "--cuda", "13").stdout)["ok"] is False


def test_explain_finds_the_driver_under_a_pin(machine):
    machine.add_wheels("12.9")
    (pin := machine.base / "pin.json").write_text(machine.command("export").stdout)
    driver = machine.add_driver("580.1.2")
    assert str(driver) in machine.command("explain", "cuda", env={"CUDASNAP_SNAPSHOT": pin}).stdout
