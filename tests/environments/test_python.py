"""`--python` and `python=`: examining an environment that has no cudasnap."""

import json
import os
import subprocess
import sys
import time

import pytest
from environments.venvs import Venv, older_python, printed_json

from support import skeletons, wheels


@pytest.fixture
def target(machine):
    made = Venv(machine, machine.base / "project/.venv").add_wheels("12.9")
    time.sleep(0.05)  # an interpreter's answer is not stored while its files are changing
    return made


def find_nvrtc(machine, python, **env):
    """The path, and what was said of the interpreter's entry."""
    done = machine.command("find", "nvrtc", "--python", python, env={"CUDASNAP_DEBUG": 1, **env})
    prefix = "cudasnap: interpreter: "
    said = [line.removeprefix(prefix) for line in done.stderr.splitlines() if line.startswith(prefix)]
    return done.stdout.strip(), said


def test_the_snapshot_is_the_one_that_cudasnap_gives_inside(machine, target):
    machine.add_toolkit("13.0")
    target.add_cudasnap()
    from_outside = printed_json(machine.command("show", "--json", "--python", target.prefix))
    assert (from_outside["cuda"], from_outside["prefix"]) == ("12.9", str(target.prefix))
    other_cache = {"CUDASNAP_CACHE_DIR": machine.base / "other"}
    assert printed_json(target.command("show", "--json", env=other_cache)) == from_outside
    assert machine.lookup().snapshot.cuda == "13.0"


def test_the_target_is_not_changed(machine, target):
    (target.site / "sitecustomize.py").write_text("print('a greeting, with no newline', end='')")
    before = target.files()
    for command in (["show"], ["refresh"], ["explain", "nvrtc"], ["export"], ["env", "--libs"]):
        done = machine.command(*command, "--python", target.python, env={"PYTHONPATH": machine.site})
        assert done.returncode == 0, done.stderr
    assert target.files() == before


def test_it_may_be_named_in_any_usual_way(machine, target):
    expected = str(target.site / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    (machine.cwd / "env").symlink_to(target.prefix)
    (machine.base / "home/venv").symlink_to(target.prefix)
    spellings = [
        target.python,
        target.prefix,
        target.prefix / "bin",
        f"{target.prefix}/",
        f'"{target.python}"',
    ]
    for spelling in (*spellings, "../project/.venv", "env", "~/venv", "python3"):
        path, _ = find_nvrtc(machine, spelling, PATH=target.python.parent)
        assert os.path.samefile(path, expected), spelling
    for arguments in (["--python", "env", "find", "nvrtc"], ["find", "--python=env", "library", "nvrtc"]):
        assert os.path.samefile(machine.command(*arguments).stdout.strip(), expected)


def test_a_warm_lookup_starts_no_interpreter(machine, target):
    starts = machine.base / "starts"
    (target.site / "count.pth").write_text(
        f"import os; print(os.getpid(), file=open({str(starts)!r}, 'a'))\n"
    )
    time.sleep(0.05)
    path, said = find_nvrtc(machine, target.prefix)
    assert said == ["miss: there is no entry"]
    assert find_nvrtc(machine, target.prefix) == (path, ["hit"])
    assert len(set(starts.read_text().split())) == 1
    machine.command("refresh", "--python", target.prefix)
    assert len(set(starts.read_text().split())) == 2


def test_each_change_to_its_search_path_is_noticed(machine):
    target = Venv(machine, machine.base / "venv")
    first, second, late, variable = (machine.base / name for name in ("first", "second", "late", "variable"))
    for directory in (first, second, variable):
        machine.add_wheels("12.9", into=directory)

    def settled_answer(**env):
        time.sleep(0.05)
        path, _ = find_nvrtc(machine, target.prefix, **env)
        assert find_nvrtc(machine, target.prefix, **env) == (path, ["hit"])
        return path.partition("/nvidia/")[0]

    assert settled_answer() == ""
    (target.site / "extra.pth").write_text(f"{first}\n")
    assert settled_answer() == str(first)
    (target.site / "extra.pth").write_text(f"{late}\n{second}\n")
    assert settled_answer() == str(second)
    machine.add_wheels("12.9", into=late)
    assert settled_answer() == str(late)
    assert settled_answer(PYTHONPATH=f"../variable:{machine.site}") == str(variable)


def test_a_shim_is_asked_each_time(machine, target):
    other = Venv(machine, machine.base / "other").add_wheels("13.0")
    script = '#!/bin/sh\nread python < .python-version\nexec "$python" "$@"\n'
    shim = skeletons.write(machine.base / "shims/python", script, executable=True)
    for chosen in (target, other):
        (machine.cwd / ".python-version").write_text(f"{chosen.python}\n")
        assert find_nvrtc(machine, shim)[0].startswith(str(chosen.site))


def test_files_in_the_working_directory_are_neither_run_nor_searched(machine, target):
    machine.add_wheels("13.0", into=machine.base / "elsewhere")
    (machine.base / "elsewhere/json.py").write_text("raise SystemExit('it ran')")
    done = machine.python(
        "-P", "-m", "cudasnap", "show", "--python", target.prefix, cwd=machine.base / "elsewhere"
    )
    assert "CUDA 12.9" in done.stdout and "elsewhere" not in done.stdout


def test_an_export_pins_inside_the_target_even_after_a_move(machine, target):
    pin = machine.base / "cuda.json"
    assert machine.command("export", "--python", target.prefix, "-o", pin).returncode == 0
    assert str(target.prefix) not in pin.read_text()
    assert machine.command("diff", pin, "--python", target.prefix).returncode == 0
    assert find_nvrtc(machine, target.prefix, CUDASNAP_SNAPSHOT=pin)[0].startswith(str(target.site))

    target.prefix.rename(machine.base / "moved")
    moved = Venv(machine, machine.base / "moved").add_cudasnap()
    done = moved.command("find", "nvrtc", env={"CUDASNAP_SNAPSHOT": pin})
    assert done.stdout == f"{moved.site}/nvidia/cuda_nvrtc/lib/libnvrtc.so.12\n", done.stderr


def test_the_python_calls_leave_the_callers_own_snapshot_alone(machine, target):
    machine.add_toolkit("13.0")
    code = f"""
        import asyncio, pathlib, shutil
        python = pathlib.Path({str(target.prefix)!r})
        own = cudasnap.get_snapshot()
        other = cudasnap.get_snapshot(python=python)
        assert other == cudasnap.refresh(python=str(python))
        assert other == asyncio.run(cudasnap.aio.get_snapshot(python=python))
        assert cudasnap.get_snapshot() is own
        shutil.rmtree({str(target.site)!r})
        result = own.cuda, other.cuda, cudasnap.get_snapshot(python=python).cuda, other.to_json()
    """
    *releases, export = machine.run(code)
    assert releases == ["13.0", "12.9", "13.0"]
    assert json.loads(export)["components"][0]["path"].startswith("lib/")


def test_a_hint_installs_into_the_target(machine, target):
    skeletons.write(target.site / "pip-25.0.dist-info/RECORD", "")
    hint = machine.command("find", "cudnn", "--python", target.prefix).stderr.splitlines()[-1]
    assert hint == f"hint: {target.python} -m pip install nvidia-cudnn-cu12"
    (target.prefix / "pyvenv.cfg").write_text((target.prefix / "pyvenv.cfg").read_text() + "uv = 0.9\n")
    skeletons.write(machine.root / "usr/bin/uv", "", executable=True)
    skeletons.uninstall(target.site, "nvidia_cuda_runtime_cu12")
    shown = machine.command("show", "--python", target.prefix)
    assert f"hint: uv pip install --python {target.python} " in shown.stderr


def test_check_and_compile_use_the_targets_set_and_its_frameworks(machine):
    python = older_python("3.8", "3.9", "3.10") or sys.executable
    prefix = machine.base / "target"
    subprocess.run([python, "-m", "venv", "--without-pip", prefix], check=True)
    site = next(prefix.glob("lib/*/site-packages"))
    (site / "cuda.pth").write_text(f"{wheels.site(*wheels.CU129)}\n")
    skeletons.write(site / "torch/__init__.py", "import sys; raise ImportError(f'broken in {sys.prefix}')")
    skeletons.torch(site, "12.9")
    before = sorted(prefix.rglob("*"))

    done = machine.command("check", "--python", prefix)
    first, *rows = done.stdout.splitlines()
    assert done.returncode == 1 and first.endswith(f" in {prefix}")
    by_name = {row.split()[0]: row for row in rows}
    assert by_name["kernels"].split()[1:3] == ["ok", "12.9.86"] and "broken in target" in by_name["torch"]
    code = f"report = cudasnap.check(python={str(prefix)!r}); result = report.prefix, report.ok"
    assert machine.run(code) == [str(prefix), False]

    (machine.cwd / "k.cu").write_text("#include <cuda_fp16.h>\n__global__ void k(__half* x) { *x = 1; }")
    compiled = machine.command("compile", "k.cu", "--arch", "sm_80", "-o", "k.ptx", "--python", prefix)
    assert compiled.returncode == 0, compiled.stderr
    assert "release 12.9" in (machine.cwd / "k.ptx").read_text()
    assert sorted(prefix.rglob("*")) == before


def test_compile_finds_the_headers_of_the_targets_cupy(machine):
    machine.use(*wheels.CU129)
    target = Venv(machine, machine.base / "venv")
    skeletons.write(target.site / "cupy/_core/include/cupy/complex.cuh", "#define FROM_CUPY 1\n")
    source = "#include <cupy/complex.cuh>\n__global__ void k(int* x) { *x = FROM_CUPY; }"
    (machine.cwd / "k.cu").write_text(source)
    done = machine.command("compile", "k.cu", "--arch", "sm_80", "--python", target.prefix)
    assert done.returncode == 0, done.stderr


def test_run_gives_the_command_the_targets_python(machine, target):
    command = ("python", "-c", "import sys; print(sys.prefix)")
    done = machine.command("run", "--python", target.prefix, "--libs", "--", *command)
    assert done.stdout == f"{target.prefix}\n", done.stderr


def test_an_old_python_is_examined(machine):
    python = older_python("3.8", "3.9", "3.10") or pytest.skip("needs Python 3.8, 3.9 or 3.10")
    subprocess.run([python, "-m", "venv", "--without-pip", machine.base / "old"], check=True)
    site = machine.add_wheels("12.9", into=next(machine.base.glob("old/lib/*/site-packages")))
    assert find_nvrtc(machine, machine.base / "old")[0].startswith(str(site))


@pytest.mark.parametrize("version", ["2.7", "3.7"])
def test_a_python_that_is_too_old_is_named(machine, version):
    python = older_python(version) or pytest.skip(f"needs Python {version}")
    machine.reveal_own_packages()  # what hides them is written for Python 3
    done = machine.command("show", "--python", python)
    assert done.returncode == 2
    assert done.stderr == f"error: {python} is Python {version}\nhint: name Python 3.8 or newer\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "there is no interpreter or environment at {}"),
        ("directory", "{} holds no Python interpreter"),
        ("link", "{} leads to /no/such/python3.9, which is gone"),
        ("text", "cannot run {}: Permission denied"),
        ("\x7fELF, cut short", "cannot run {}: Exec format error"),
        (
            "#!/bin/sh\necho no such version >&2; exit 1",
            "{} is not a working Python interpreter\n  no such v",
        ),
        ("#!/bin/sh\nwhile :; do echo y; done", "{} is not a working Python interpreter"),
    ],
)
def test_what_is_not_a_python_is_named(machine, content, message):
    path = machine.base / "python"
    if content == "directory":
        path.mkdir()
    elif content == "link":
        path.symlink_to("/no/such/python3.9")
    elif content:
        skeletons.write(path, content, executable=content != "text")
    for command in (["find", "nvrtc"], ["show"]):
        done = machine.command(*command, "--python", path)
        assert (done.returncode, done.stdout) == (2, "")
        assert done.stderr.startswith(f"error: {message.format(path)}") and "hint:" in done.stderr


def test_a_python_that_hangs_is_named_and_ended(machine, target):
    pid_file = machine.base / "pid"
    hang = f"import os, time; open({str(pid_file)!r}, 'w').write(str(os.getpid())); time.sleep(600)\n"
    (target.site / "hang.pth").write_text(hang)
    code = f"""
        from cudasnap._discovery import ask
        ask.DEADLINE_SECONDS = 2
        try:
            cudasnap.get_snapshot(python={str(target.prefix)!r})
        except ValueError as error:
            result = error.message
    """
    assert machine.run(code) == f"{target.python} did not answer in 2 seconds"
    assert not os.path.exists(f"/proc/{pid_file.read_text()}")


def test_an_environment_at_a_path_that_is_not_utf8(machine):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", machine.base / "plain"], check=True)
    odd = (machine.base / "plain").rename(machine.base / "two words \udcff é")
    site = machine.add_wheels("12.9", into=next(odd.glob("lib/*/site-packages")))
    assert find_nvrtc(machine, odd)[0].startswith(str(site))


def test_a_check_that_finds_a_fault_writes_no_bytecode_into_the_target(machine, target):
    """The check asks the target's pip for its settings, and a framework may start a Python of its own."""
    starts_python = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'import helper'])"
    skeletons.write(target.site / "torch/__init__.py", starts_python)
    for name in ("helper.py", "pip/__init__.py", "pip/__main__.py", "pip-25.0.dist-info/RECORD"):
        skeletons.write(target.site / name, "")
    skeletons.uninstall(target.site, "nvidia_cuda_nvrtc_cu12")
    before = target.files()
    options = ["--python", target.prefix, "--require", "kernels"]
    done = machine.command("check", *options, env={"PYTHONDONTWRITEBYTECODE": ""})
    assert f"repair: {target.python} -m pip install" in done.stderr
    assert target.files() == before


@pytest.mark.parametrize("command", [["find", "nvcc"], ["check", "--require", "builds"]])
def test_conda_is_aimed_only_at_a_conda_environment(machine, target, command):
    """CUDA 12 has no nvcc on PyPI, and conda refuses a virtual environment."""
    advice = machine.command(*command, "--python", target.prefix).stderr
    assert "hint: activate a conda environment and run conda install -c conda-forge cuda-nvcc" in advice
    assert "--prefix" not in advice
    (active := machine.base / "conda/conda-meta").mkdir(parents=True)
    advice = machine.command(*command, "--python", target.prefix, env={"CONDA_PREFIX": active.parent}).stderr
    assert f"install --yes --prefix {active.parent} -c conda-forge" in advice
