"""What passes, what `--require` changes, and the forms of the report."""

import json
import shutil
import textwrap

import pytest
from diagnosis.lab import CUBLAS

from cudasnap._catalog.consumers import CONSUMERS
from cudasnap._catalog.index import BY_ID

AS_TORCH_PINS = ("nvidia-cuda-nvrtc==13.0.88",)


def test_a_healthy_torch_passes_and_the_optional_headers_are_said_once(lab):
    lab.machine.use(*AS_TORCH_PINS)
    done = lab.check()
    rows = {line.split()[0]: line.split()[1] for line in done.stdout.splitlines()}
    assert done.returncode == 0
    assert rows == {"torch": "ok", "kernels": "partial", "driver": "absent", "builds": "absent"}
    assert done.stderr.count("nvidia-cuda-crt==13.0.*") == 1
    assert "error:" not in done.stderr and len(done.stderr.splitlines()) <= 4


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


@pytest.mark.parametrize("consumer", CONSUMERS, ids=lambda consumer: consumer.name)
def test_each_row_starts_with_an_import_and_ends_on_the_gpu(consumer):
    assert consumer.actions[0].is_essential
    assert [action.needs_gpu for action in consumer.actions] == [False] * (len(consumer.actions) - 1) + [True]
    for action in consumer.actions:
        compile(textwrap.dedent(action.code), action.name, "exec")
        assert not action.component or action.component in BY_ID
