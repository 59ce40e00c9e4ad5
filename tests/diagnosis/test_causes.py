"""Each kind of cause is named, and what an installer can repair is repaired."""

import os
import shutil
import time

import pytest
from diagnosis.lab import CUBLAS, NCCL, library, wheel

from support import wheels


def test_an_old_library_is_named_with_its_symbol_and_what_torch_needs(lab):
    lab.install("nvidia-nccl-cu13==2.27.7")
    done = lab.check()
    assert done.returncode == 1
    assert f"ncclCommResume, which {lab.site / NCCL} (nvidia-nccl-cu13 2.27.7) lacks" in done.stderr
    assert "torch 2.14.1 needs nvidia-nccl-cu13==2.30.7, and 2.27.7 is installed" in done.stderr
    assert done.stderr.count("repair:") == 1
    lab.assert_repaired()
    assert lab.versions()["nvidia_nccl_cu13"] == "2.30.7"  # not the newest, which torch does not allow


def test_a_library_that_fails_only_on_use_is_noticed(lab):
    lab.install("nvidia-cudnn-cu13==9.13.0")
    assert lab.run("-c", "import torch").returncode == 0
    report = lab.report()
    assert "nvidia-cudnn-cu13==9.24.0, and 9.13.0" in report.errors["requirement-unmet"]["message"]
    assert "nvidia-cudnn-cu13==9.24.0" in report.commands[0]
    lab.assert_repaired()


def test_the_wheel_that_overwrote_another_is_named_and_removed(lab):
    lab.install("nvidia-nccl-cu12==2.21.5")
    message = lab.report().errors["files-overwritten"]["message"]
    assert "nvidia-nccl-cu12 2.21.5 overwrote nvidia-nccl-cu13 2.30.7" in message
    lab.assert_repaired()
    assert "nvidia_nccl_cu12" not in lab.versions()


def test_an_overwriting_wheel_that_something_requires_is_kept(lab):
    wheel(lab.index, "booster", "1.0", {}, ["nvidia-nccl-cu12"])
    lab.install("nvidia-nccl-cu12==2.21.5", "booster==1.0")
    assert ["uninstall" in command for command in lab.report().commands] == [False]


def link_to_nothing(path):
    path.unlink()
    path.symlink_to("/cleaned/cache/file")


def flip_magic(path):
    path.write_bytes(b"\0" + path.read_bytes()[1:])


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (os.unlink, "files-missing"),
        (lambda path: os.truncate(path, 5000), "files-damaged"),  # which crashes the loader
        (flip_magic, "files-damaged"),
        (link_to_nothing, "files-missing"),
    ],
    ids=["deleted", "cut short", "same size", "dangling link"],
)
def test_a_damaged_file_is_named_with_its_wheel(lab, damage, code):
    damage(lab.site / CUBLAS)
    report = lab.report()
    assert list(report.errors) == [code]
    assert f"nvidia-cublas 13.1.1 is damaged: {lab.site / CUBLAS}" in report.errors[code]["message"]
    lab.assert_repaired()


def test_several_faults_make_one_command(lab):
    lab.install("nvidia-nccl-cu13==2.27.7", "nvidia-cudnn-cu13==9.13.0")
    (lab.site / CUBLAS).unlink()
    assert len(lab.report().commands) == 1
    lab.assert_repaired()


def test_a_wheel_that_was_uninstalled_is_installed_again(lab):
    lab.uninstall("nvidia-cublas")
    assert list(lab.report().errors) == ["requirement-unmet"]
    lab.assert_repaired()


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_a_variable_that_brings_in_an_unfit_library_is_named(lab, variable):
    old = lab.built("nvidia-nccl-cu13==2.27.7")
    value, cure = (old / "libnccl.so.2", "unset LD_PRELOAD,")
    if variable == "LD_LIBRARY_PATH":
        harmless = lab.built("nvidia-cublas==13.1.1")
        value, cure = f"{harmless}:{old}", f"export LD_LIBRARY_PATH={harmless},"
    report = lab.report(env={variable: value})
    assert (list(report.errors), report.commands) == (["variable-at-fault"], [])
    finding = report.errors["variable-at-fault"]
    assert (
        finding["message"] == f"{variable} makes torch load {old}/libnccl.so.2 in place of {lab.site / NCCL}"
    )
    assert finding["hint"].startswith(cure)


def test_a_harmless_variable_is_not_blamed_for_another_fault(lab):
    lab.install("nvidia-nccl-cu13==2.27.7")
    report = lab.report(env={"LD_LIBRARY_PATH": lab.built("nvidia-cublas==13.1.1")})
    assert set(report.errors) == {"symbol-missing", "requirement-unmet"}


def test_a_variable_does_not_hide_a_second_fault(lab):
    lab.install("nvidia-cudnn-cu13==9.13.0")
    report = lab.report(env={"LD_LIBRARY_PATH": lab.built("nvidia-nccl-cu13==2.27.7")})
    assert set(report.errors) == {"variable-at-fault", "requirement-unmet"}


def test_pythonpath_is_named_with_the_file_that_it_brought_in(lab):
    (old := lab.machine.base / "old").mkdir()
    (old / "helper.py").write_text("raise ImportError('built for another Python')")
    (lab.site / "helper.py").write_text("")
    kept = lab.machine.base / "kept"
    report = lab.report(env={"PYTHONPATH": f"{old}:{kept}", "ON_IMPORT": "import helper"})
    assert (list(report.errors), report.commands) == (["variable-at-fault"], [])
    finding = report.errors["variable-at-fault"]
    assert finding["message"] == f"PYTHONPATH makes torch load {old}/helper.py"
    assert finding["hint"].startswith(f"export PYTHONPATH={kept}")


def test_a_setting_that_the_framework_refuses_is_named(lab):
    refusal = "assert 'TORCH_LOGS' not in os.environ, 'Invalid log settings in TORCH_LOGS'"
    report = lab.report(env={"ON_IMPORT": refusal, "TORCH_LOGS": "dynamoo", "TORCH_HOME": "/models"})
    assert list(report.errors) == ["variable-at-fault"]
    assert report.errors["variable-at-fault"]["message"] == "TORCH_LOGS=dynamoo makes torch fail"


def test_an_add_on_that_stops_the_import_is_named(lab):
    wheel(lab.index, "torch-npu", "2.1.0", {"torch_npu.py": "raise OSError('no libhccl.so')"})
    lab.install("torch-npu==2.1.0")
    autoload = "try: import torch_npu\nexcept OSError as error: raise RuntimeError('no backend') from error"
    report = lab.report(env={"ON_IMPORT": autoload})
    assert (list(report.errors), report.commands) == (["add-on-failed"], [])
    message = report.errors["add-on-failed"]["message"]
    assert message == "torch imports torch-npu 2.1.0, which fails: OSError: no libhccl.so"
    # Uninstalling a package that the framework needs without saying so would be no cure.
    wheel(lab.index, "setuptools", "1.0", {"old_setuptools.py": "raise OSError"})
    lab.install("setuptools==1.0")
    assert list(lab.report(env={"ON_IMPORT": "import old_setuptools"}).errors) == ["trial-failed"]


def test_parts_of_one_framework_that_do_not_match_are_noted_while_it_works(empty_lab):
    wheel(empty_lab.index, "triton", "3.1.0", {"triton/__init__.py": "", "triton/language.py": ""})
    wheel(empty_lab.index, "pytorch-triton", "3.8.0", {}, ["triton==3.8.0"])
    empty_lab.install("triton==3.1.0", "pytorch-triton==3.8.0")
    report = empty_lab.report()
    assert report.ok and "needs triton==3.8.0, and 3.1.0" in report.notes["requirement-unmet"]["message"]


def test_a_conda_environment_that_must_be_active_is_named(lab):
    (lab.prefix / "conda-meta").mkdir()
    report = lab.report(env={"ON_IMPORT": "os.environ['CONDA_PREFIX']"})
    assert report.errors["variable-at-fault"]["hint"] == f"conda activate '{lab.prefix}'"


def test_the_cudnn_that_onnx_runtime_opens_only_on_use_is_tried(empty_lab):
    lab, cudnn = empty_lab, "nvidia/cudnn/lib/libcudnn.so.9"
    source = f"""\
import contextlib, ctypes
cuda_version = "13.0"
get_available_providers = lambda: ["CUDAExecutionProvider"]
def preload_dlls():
    with contextlib.suppress(OSError):
        ctypes.CDLL(__path__[0] + "/../{cudnn}")
"""
    provider = library(lab.machine.base / "built", "libonnxruntime_providers_cuda.so", "")
    files = {"onnxruntime/__init__.py": source, f"onnxruntime/capi/{provider.name}": provider}
    wheel(lab.index, "onnxruntime-gpu", "1.30.0", files)
    lab.install("onnxruntime-gpu==1.30.0")
    assert lab.report().status["onnxruntime"] == "partial"
    lab.install("nvidia-cudnn-cu13==9.24.0")
    assert lab.report().status["onnxruntime"] == "ok"
    (lab.site / cudnn).unlink()
    assert lab.report().status["onnxruntime"] == "failed"
    lab.assert_repaired()


def test_a_wheel_for_another_python_is_named(lab):
    (lab.site / "torch-2.14.1.dist-info/WHEEL").write_text("Tag: cp37-cp37m-linux_x86_64\n")
    report = lab.report(env={"ON_IMPORT": "import torch._C"})
    assert "torch 2.14.1 was built for Python 3.7" in report.errors["build-for-other-python"]["message"]


def test_a_tool_that_may_not_be_run_is_named(empty_lab):
    files = {
        "triton/__init__.py": "import os; os.execv(__path__[0] + '/bin/ptxas', ['ptxas'])",
        "triton/bin/ptxas": "#!/bin/sh",
    }
    wheel(empty_lab.index, "triton", "3.0", files)
    empty_lab.install("triton==3.0")
    assert "ptxas is not executable" in empty_lab.report().errors["files-damaged"]["message"]


def test_a_wheel_that_lost_its_record_is_written_over(lab):
    (lab.site / CUBLAS).unlink()
    (lab.site / "nvidia_cublas-13.1.1.dist-info/RECORD").unlink()
    lab.assert_repaired()


def test_a_file_named_like_the_framework_is_named(lab):
    (lab.machine.cwd / "torch.py").write_text("")
    report = lab.report()
    assert str(lab.machine.cwd / "torch.py") in report.errors["module-shadowed"]["message"]
    assert report.commands == []


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("ctypes.string_at(0)", "crashed"),
        ("os._exit(0)", "exit status 0"),
        ("raise SystemExit", "SystemExit"),
    ],
)
def test_a_crash_is_a_finding(lab, code, said):
    report = lab.report(env={"ON_IMPORT": code})
    assert report.status["torch"] == "failed"
    assert said in report.errors["trial-failed"]["message"]
    assert os.listdir(lab.machine.cwd) == []


def test_a_hang_is_a_finding_and_leaves_no_process(lab):
    hang = "import time; os.fork() or open('pid', 'w').write(str(os.getpid())); time.sleep(600)"
    done = lab.check("--timeout", "5", env={"ON_IMPORT": hang})
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1].startswith("torch")  # the other rows did not wait for it
    assert "hung" in done.stderr
    status = f"/proc/{(lab.machine.cwd / 'pid').read_text()}/cmdline"
    for _ in range(100):
        if not os.path.exists(status) or not os.read(os.open(status, os.O_RDONLY), 1):
            return
        time.sleep(0.1)
    pytest.fail("the forked process still runs")


@pytest.mark.parametrize(
    ("gpu", "version", "code", "said"),
    [
        ("70", 13000, "gpu-not-supported", "the GPU is sm_70, and torch was built for sm_80, sm_90"),
        ("90", 12090, "driver-too-old", "built for CUDA 13, and the driver runs only CUDA 12"),
        ("86", 13000, "trial-failed", "this torch has no kernels"),
    ],
)
def test_a_failed_run_is_compared_with_the_gpu_and_the_driver(lab, driver_dir, gpu, version, code, said):
    report = lab.report(env={"LD_LIBRARY_PATH": driver_dir, "STANDIN_GPUS": gpu, "STANDIN_VERSION": version})
    assert (report.status["driver"], report.status["torch"], list(report.errors)) == ("ok", "failed", [code])
    assert said in report.errors[code]["message"]


@pytest.mark.parametrize("status", [803, 804])
def test_a_compat_driver_that_is_refused_shows_in_the_drivers_verdict(lab, driver_dir, status):
    compat = shutil.copytree(driver_dir, lab.machine.root / "usr/local/cuda/compat")
    done = lab.check(env={"LD_LIBRARY_PATH": compat, "STANDIN_INIT": status})
    rows = {line.split()[0]: line for line in done.stdout.splitlines()}
    assert done.returncode == 1
    assert rows["driver"].split()[1] == "failed" and rows["torch"].split()[1] == "ok"
    assert f"{compat}/libcuda.so.1" in done.stderr
    assert f"take {compat} off LD_LIBRARY_PATH" in done.stderr


def test_a_stub_that_hides_the_driver_is_named(lab, driver_dir):
    stub = library(lab.machine.root / "opt/cuda/stubs", "libcuda.so.1", "int cuInit() { return 34; }")
    report = lab.report(env={"LD_LIBRARY_PATH": f"{stub.parent}:{driver_dir}", "STANDIN_INIT": 100})
    assert str(stub) in report.errors["variable-at-fault"]["message"]
    assert lab.report(env={"LD_LIBRARY_PATH": stub.parent}).ok  # as while an image is built


def test_a_library_too_new_for_nvjitlink_fails_and_nvjitlink_is_upgraded(empty_lab):
    lab = empty_lab
    lab.machine.use(*wheels.CU124)
    lab.machine.sites.insert(0, lab.site)
    lab.install("nvidia-cusparse-cu12==12.5.9.5", "nvidia-nvjitlink-cu12==12.4.127")
    report = lab.report()
    assert (report.status["kernels"], report.status["libraries"]) == ("ok", "failed")
    assert [word for word in report.commands[0] if word.startswith("nvidia-nvjitlink-cu12")]
    lab.assert_repaired()


def test_an_old_nvjitlink_on_the_path_is_named_where_it_breaks_a_plain_load(empty_lab):
    lab = empty_lab
    lab.install("nvidia-cusparse-cu12==12.5.9.5", "nvidia-nvjitlink-cu12==12.9.86")
    old = lab.built("nvidia-nvjitlink-cu12==12.4.127")
    report = lab.report(env={"LD_LIBRARY_PATH": old})
    assert report.status["libraries"] == "ok"
    expected = f"LD_LIBRARY_PATH makes a plain load of cusparse load {old}/libnvJitLink.so.12"
    assert expected in report.notes["variable-at-fault"]["message"]
    same = lab.built("nvidia-nvjitlink-cu12==12.9.86")
    assert "variable-at-fault" not in lab.report(env={"LD_LIBRARY_PATH": same}).notes


def test_a_c_library_that_is_too_new_for_nvcc_is_named(machine):
    machine.use(*wheels.NVCC130)
    (libc := machine.base / "libc").mkdir()
    (libc / "math.h").write_text('#include_next <math.h>\nextern "C" double rsqrt(double) noexcept;\n')
    (tools := machine.root / "usr/bin").mkdir(parents=True)
    for name in ("gcc", "g++", "as", "ld"):
        (tools / name).symlink_to(shutil.which(name))
    done = machine.command("check", env={"CPLUS_INCLUDE_PATH": libc})
    assert done.returncode == 1
    assert "glibc is too new" in done.stderr.rpartition("hint:")[2]
