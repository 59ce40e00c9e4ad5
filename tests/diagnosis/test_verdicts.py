"""What passes, what `--require` changes, and the forms of the report."""

import ast
import json
import os
import pty
import re
import shlex
import shutil
import sys
import textwrap
from pathlib import Path

import pytest
from diagnosis.lab import CUBLAS, library, wheel

import cudasnap
from cudasnap._catalog.consumers import CONSUMERS
from cudasnap._catalog.index import BY_ID

AS_TORCH_PINS = ("nvidia-cuda-nvrtc==13.0.88",)


def test_a_healthy_torch_passes_and_the_optional_headers_are_said_once(lab):
    lab.machine.use(*AS_TORCH_PINS)
    done = lab.check()
    rows = [" ".join(line.split()[:2]) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert rows[1:] == ["driver absent", "kernels partial", "builds absent", "torch ok"]
    assert done.stderr.count("nvidia-cuda-crt==13.0.*") == 1
    assert "error:" not in done.stderr and len(done.stderr.splitlines()) <= 4


def test_a_terminal_shows_every_row_before_its_verdict(lab):
    ours, theirs = pty.openpty()
    lab.check(stdout=theirs, env={"TERM": "xterm"})
    shown = re.sub(r"\x1b\[[0-9;?]*\w", "", os.read(ours, 1 << 16).decode())
    os.close(ours)
    os.close(theirs)
    assert re.search(r"(?s)torch +\.\.\..*torch +ok", shown)


@pytest.mark.parametrize("name", ["kernels", "driver", "builds", "jax", "GPU"])
def test_what_is_required_must_be_there(lab, name):
    report = lab.report("--require", name)
    failed = [each for each, status in report.status.items() if status == "failed"]
    assert failed == ["driver" if name == "GPU" else name]
    assert [each["consumers"] for each in report.errors.values()] == [failed]


@pytest.mark.parametrize("arguments", ["--require tourch", "--yes", "--timeout 0", "--timeout nan"])
def test_wrong_usage_is_refused(machine, arguments):
    done = machine.command("check", *arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert "hint:" in done.stderr


def test_oddities_that_do_no_harm_pass(lab):
    lab.install("nvidia-nccl-cu12==2.21.5", "nvidia-nccl-cu13==2.31.0")
    shutil.rmtree(lab.site / "nvidia/cudnn/include")
    (lab.site / "junk-1.dist-info").mkdir()
    (lab.site / "nvidia_cublas-12.0.dist-info").mkdir()
    report = lab.report(
        env={"LD_LIBRARY_PATH": lab.built("nvidia-cublas==13.1.1"), "ON_IMPORT": "print('{')"}
    )
    assert report.ok and report.commands == []
    assert {"requirement-unmet", "other-copy-loaded"} <= set(report.notes)


def test_a_gpu_that_other_programs_have_filled_fails_nothing(lab, driver_dir):
    with open(lab.site / "torch/__init__.py", "a") as source:
        source.write("def ones(*shape, device): raise RuntimeError('CUDA error: out of memory')")
    report = lab.report(env={"LD_LIBRARY_PATH": driver_dir})
    assert report.ok
    assert "the GPU is busy" in [step["detail"] for step in report.data["steps"]]


def test_a_torch_without_cuda_passes_unless_it_is_required(lab):
    (lab.site / "torch/version.py").write_text("cuda = None\n")
    report = lab.report()
    assert (report.ok, report.status["torch"]) == (True, "absent")
    assert not lab.report("--require", "torch").ok


def test_a_library_that_cupy_loads_on_use_may_be_absent_but_not_broken(empty_lab):
    lab = empty_lab
    lab.install("cupy-cuda13x==13.0.0")
    report = lab.report()
    assert (report.ok, report.status["cupy"]) == (True, "partial")
    assert "cublas" in report.notes["library-not-found"]["message"]
    assert not lab.report("--require", "cupy").ok
    lab.install("nvidia-cublas==13.1.1")
    assert lab.report().status["cupy"] == "ok"
    (lab.site / CUBLAS).unlink()
    assert lab.report().errors["files-missing"]["consumers"] == ["cupy"]


TENSORFLOW = """\
import ctypes, types
ctypes.CDLL(__path__[0] + "/libtensorflow_framework.so.2")
sysconfig = types.SimpleNamespace(get_build_info=lambda: {"is_cuda_build": True}, get_lib=lambda: __path__[0])
"""


def install_tensorflow(lab):
    """As recent releases do, it tells its CUDA only by its extra, and finds wheels through its run path."""
    run_path = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../nvidia/cusparse/lib"
    framework = library(lab.machine.base / "built", "libtensorflow_framework.so.2", "", run_path)
    parts = ("cuda-runtime", "cublas", "cufft", "cusparse", "cusolver", "cudnn")
    requires = [f'nvidia-{part}-cu12>=1; extra == "and-cuda"' for part in parts]
    files = {"tensorflow/__init__.py": TENSORFLOW, f"tensorflow/{framework.name}": framework}
    wheel(lab.index, "tensorflow", "2.22", files, requires)
    lab.install("tensorflow==2.22")


def test_tensorflow_without_cuda_wheels_passes_and_is_offered_its_extra(empty_lab):
    install_tensorflow(empty_lab)
    empty_lab.install("nvidia-cusparse-cu12==12.5.9.5", "nvidia-nvjitlink-cu12==12.9.86")
    report = empty_lab.report()
    assert (report.ok, report.status["tensorflow"]) == (True, "partial")
    assert "cudart, cublas, cufft, cusolver, cudnn" in report.notes["library-not-found"]["message"]
    assert "tensorflow[and-cuda]==2.22" in report.data["optional"]["commands"][0]


def test_wheels_that_a_framework_does_not_look_in_are_put_on_the_path_by_one_hint(empty_lab):
    lab = empty_lab
    files = {
        "onnxruntime/__init__.py": "def get_available_providers(): return ['CUDAExecutionProvider']",
        "onnxruntime/capi/libonnxruntime_providers_cuda.so": library(
            lab.machine.base / "built",
            "provider.so",
            "void use() { cudnnGetVersion(); cublasCreate(); }",
            lab.built("nvidia-cudnn-cu13==9.24.0") / "libcudnn.so.9",
            lab.built("nvidia-cublas==13.1.1") / "libcublas.so.13",
        ),
        "numpy.py": "",
    }
    wheel(lab.index, "onnxruntime-gpu", "1.20", files)
    lab.install("onnxruntime-gpu==1.20", "nvidia-cudnn-cu13==9.24.0", "nvidia-cublas==13.1.1")
    (tools := lab.machine.root / "usr/bin").mkdir(parents=True)
    (tools / "ldd").symlink_to(shutil.which("ldd"))
    _, assignment = shlex.split(lab.report().errors["library-not-found"]["hint"])
    assert lab.report(env=dict([assignment.split("=", 1)])).status["onnxruntime"] == "ok"


def test_a_wheel_that_would_overwrite_another_frameworks_is_not_offered(lab):
    install_tensorflow(lab)
    report = lab.report("--require", "tensorflow")
    assert report.commands == []
    assert "would overwrite nvidia-cudnn-cu13, which torch uses" in report.errors["library-not-found"]["hint"]


def test_of_two_builds_the_one_for_the_installed_cuda_is_kept(empty_lab):
    lab = empty_lab
    lab.install("nvidia-cublas==13.1.1", "cupy-cuda13x==13.0.0", "cupy-cuda12x==13.0.0")
    assert "build-for-other-cuda" in lab.report("--require", "cupy").errors
    assert lab.check("--require", "cupy", "--fix", "--yes").returncode == 0
    assert [name for name in lab.versions() if "cupy" in name] == ["cupy_cuda13x"]


def test_the_caller_gets_a_frozen_report_and_loads_nothing(lab, driver_dir):
    lab.install("nvidia-nccl-cu13==2.27.7")
    code = """
        import json, os, pickle, sys, cudasnap, msgspec
        before, seen = dict(os.environ), []
        report = cudasnap.check(on_verdict=seen.append)
        assert hash(report) == hash(pickle.loads(pickle.dumps(report)))
        assert set(seen) == set(report.verdicts) and before == dict(os.environ)
        maps = open("/proc/self/maps").read()
        assert "torch" not in sys.modules and "libcuda" not in maps and "libnccl" not in maps
        print(json.dumps(msgspec.to_builtins(report)))
    """
    env = {"LD_LIBRARY_PATH": driver_dir}
    done = lab.run("-c", textwrap.dedent(code), env=env)
    assert done.returncode == 0, done.stderr
    ours, printed = json.loads(done.stdout), lab.report(env=env).data
    assert {**ours, "steps": None} == {**printed, "steps": None}  # a traceback names a temporary file


def test_logs_are_shown_only_when_asked_for(lab):
    lab.install("nvidia-nccl-cu13==2.27.7")
    assert "Traceback" not in lab.check().stderr
    assert "Traceback" in lab.check("-v").stderr


def assert_stands_alone(source, may_import):
    for node in ast.walk(ast.parse(source, feature_version=(3, 8))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
            assert all(may_import(name.partition(".")[0]) for name in names)


@pytest.mark.parametrize("file", ["main.py", "describe.py", "tools.py"])
def test_a_frameworks_trial_needs_neither_cudasnap_nor_a_recent_python(file):
    source = Path(cudasnap.__file__).with_name("_diagnosis").joinpath("child", file).read_text()
    assert_stands_alone(source, may_import=lambda name: name in sys.stdlib_module_names)


@pytest.mark.parametrize("consumer", CONSUMERS, ids=lambda consumer: consumer.name)
def test_each_row_starts_with_an_import_and_ends_on_the_gpu(consumer):
    assert consumer.actions[0].is_essential
    assert [action.needs_gpu for action in consumer.actions] == [False] * (len(consumer.actions) - 1) + [True]
    for action in consumer.actions:
        assert_stands_alone(textwrap.dedent(action.code), may_import=lambda name: name != "cudasnap")
        assert not action.component or action.component in BY_ID
