"""Where CUDA is looked for, and what is never taken."""

import os
import shutil
import subprocess
import threading

import pytest

from cudasnap import NotFoundError
from cudasnap._discovery.concurrently import run_concurrently
from support import layouts, skeletons
from support.skeletons import write


def nvrtc(snapshot):
    found = snapshot.find("library", "nvrtc")
    return found.version, found.source


def messages(snapshot):
    return "\n".join(map(str, snapshot.problems))


def test_the_first_site_on_sys_path_wins_over_a_newer_one(machine):
    machine.add_wheels("12.9")
    machine.sites.append(machine.add_wheels("13.0", into=machine.base / "user-site"))
    assert machine.lookup().snapshot.cuda == "12.9"


def test_one_wheel_with_an_init_file_does_not_hide_the_others(machine):
    write(machine.add_wheels("12.9", "nvrtc") / "nvidia/__init__.py", "raise SystemExit('imported')")
    machine.sites.append(machine.add_wheels("12.9", "runtime", into=machine.base / "other"))
    assert machine.lookup().snapshot.find("headers", "cudart").source == "wheel"


def test_a_conda_environment_needs_no_activation(machine):
    prefix = layouts.rebuild("conda-cu12.9-nvrtc", machine.base / "conda")
    code = f"""
        import sys
        sys.prefix = {str(prefix)!r}
        result = cudasnap.find_library("nvrtc"), cudasnap.find_header_dir("cudart")
    """
    assert machine.run(code) == [f"{prefix}/lib/libnvrtc.so.12", f"{prefix}/targets/x86_64-linux/include"]


def test_a_venv_sees_the_active_conda_environment(machine):
    prefix = layouts.rebuild("conda-cu12.9-nvrtc", machine.base / "conda")
    assert nvrtc(machine.discover(CONDA_PREFIX=prefix)) == ("12.9.86", "conda")


def test_a_record_without_its_file_is_not_found_and_the_fix_forces_pip(machine):
    machine.add_wheels("12.9")
    (machine.site / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12").unlink()
    with pytest.raises(NotFoundError, match=r"--force-reinstall --no-deps nvidia-cuda-nvrtc-cu12==12\.9\.1"):
        nvrtc(machine.discover())


@pytest.mark.parametrize(("first", "last"), [("12.9", "13.0"), ("13.0", "12.9")])
def test_of_two_records_for_one_file_the_owner_of_the_bytes_counts(machine, first, last):
    machine.add_wheels(first, "nccl")
    machine.add_wheels(last, "nccl")
    assert machine.discover().find("library", "nccl").version == f"{last}.1"


def test_where_a_file_is_alike_in_two_records_another_file_decides(machine):
    machine.install("nvidia-cuda-crt==13.5.*")
    machine.install("nvidia-cuda-crt==13.0.88")
    assert machine.discover().find("headers", "crt").version == "13.0.88"


@pytest.mark.parametrize(
    "typed",
    ["{}/", "{} ", " {}", '"{}"', "'{}/'", "{}/bin", "{}/bin/", "{}/lib64", "~/cuda", "../home/cuda", "{}\r"],
)
def test_cuda_home_as_people_type_it(machine, typed):
    home = machine.add_toolkit("12.9", at=machine.base / "home/cuda")
    snapshot = machine.lookup(env={"CUDA_HOME": typed.format(home)}).snapshot
    assert snapshot == machine.discover(CUDA_HOME=home)
    assert nvrtc(snapshot) == ("12.9.1", "env")


def test_a_relative_cuda_home_follows_the_working_directory(machine):
    machine.add_toolkit("12.9", at=machine.cwd / "cuda")
    machine.add_toolkit("12.4", at=machine.base / "cuda")
    assert machine.lookup(env={"CUDA_HOME": "cuda"}).snapshot.cuda == "12.9"
    assert machine.lookup(env={"CUDA_HOME": "cuda"}, cwd=machine.base).snapshot.cuda == "12.4"


def test_an_empty_cuda_home_is_unset(machine):
    machine.add_toolkit("12.9")
    assert machine.discover(CUDA_HOME="") == machine.discover()


def test_a_missing_cuda_home_is_reported_and_cuda_path_is_used(machine):
    good = machine.add_toolkit("12.4", at=machine.base / "good")
    snapshot = machine.discover(CUDA_HOME="/no/such/cuda", CUDA_PATH=good)
    assert nvrtc(snapshot) == ("12.4.1", "env")
    assert "CUDA_HOME is /no/such/cuda" in messages(snapshot)


WARNINGS = """
    import warnings
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        paths = [cudasnap.find_include_dirs(), cudasnap.find_library("nvrtc")]
    result = paths[1], [(w.category.__name__, w.filename) for w in caught]
"""


def test_cuda_home_beats_cuda_path_with_one_warning(machine):
    home, path = (machine.add_toolkit(release, at=machine.base / release) for release in ("12.4", "12.9"))
    for _ in ("miss", "hit"):
        found, warned = machine.run(WARNINGS, env={"CUDA_HOME": home, "CUDA_PATH": path})
        assert (found, warned) == (f"{home}/lib64/libnvrtc.so.12", [["UserWarning", "<string>"]])


def test_no_warning_for_a_link_to_the_same_place_or_an_answer_from_elsewhere(machine):
    home, path = (machine.add_toolkit(release, at=machine.base / release) for release in ("12.4", "12.9"))
    assert machine.run(WARNINGS, env={"CUDA_HOME": home, "CUDA_PATH": machine.link("same", home)})[1] == []
    machine.add_wheels("12.9")
    assert machine.run(WARNINGS, env={"CUDA_HOME": home, "CUDA_PATH": path})[1] == []


def test_side_by_side_toolkits_are_ordered_by_number(machine):
    for release in ("9.2", "12.10", "12.4"):
        machine.add_toolkit(release)
    assert {machine.discover().cuda for _ in range(5)} == {"12.10"}


def test_the_default_link_beats_a_newer_sibling(machine):
    machine.add_toolkit("13.0")
    machine.link("usr/local/cuda", machine.add_toolkit("12.4"))
    assert nvrtc(machine.discover()) == ("12.4.1", "system")


@pytest.mark.parametrize(
    "script", [None, 'exec {} "$@"', '# was /old/bin/nvcc\nexec "{}" "$@"', "NVCC={}\n$NVCC"]
)
def test_an_nvcc_on_path_leads_to_its_real_root(machine, script):
    real = machine.add_toolkit("12.9", at=machine.base / "sw/cuda") / "bin/nvcc"
    # The directory above the link looks like a toolkit too, as /usr/local may.
    skeletons.library(machine.root / "local/lib", "nvrtc", "13", "13.0.1")
    if script:
        write(machine.root / "local/bin/nvcc", "#!/bin/sh\n" + script.format(real), executable=True)
    else:
        machine.link("local/bin/nvcc", real)
    snapshot = machine.discover(PATH=machine.root / "local/bin")
    assert (snapshot.find("tool", "nvcc").path, nvrtc(snapshot)) == (str(real), ("12.9.1", "path"))
    assert not snapshot.rejected


def test_a_wrapper_that_cannot_be_traced_is_reported(machine):
    write(machine.root / "local/bin/nvcc", '#!/bin/sh\nexec "$TOP/bin/nvcc"', executable=True)
    assert "could not be traced" in messages(machine.discover(PATH=machine.root / "local/bin"))


@pytest.mark.parametrize(
    ("variable", "path", "source"),
    [
        ("PATH", "compilers/bin", "path"),
        ("PATH", "cuda/bin", "path"),
        ("CUDA_HOME", "cuda", "env"),
        ("CUDA_HOME", "cuda/12.4", "env"),
        ("LD_LIBRARY_PATH", "math_libs/lib64", "loader"),
    ],
)
def test_any_way_into_the_hpc_sdk_finds_its_math_libraries(machine, variable, path, source):
    sdk = layouts.rebuild("doc-hpc-sdk-24.5", machine.base / "sw") / "opt/nvidia/hpc_sdk/Linux_x86_64/24.5"
    snapshot = machine.discover(**{variable: sdk / path})
    assert nvrtc(snapshot) == ("12.4.127", source)
    assert snapshot.find("library", "cublas").version == "12.4.5.8"


def test_cudnn_and_nccl_roots_fill_gaps(machine):
    machine.add_toolkit("12.9")
    skeletons.library(machine.base / "cudnn/lib", "cudnn", "9", "9.1.0")
    write(machine.base / "nccl/build/include/nccl.h")
    snapshot = machine.discover(CUDNN_PATH=machine.base / "cudnn", NCCL_HOME=machine.base / "nccl")
    assert snapshot.find("library", "cudnn").version == "9.1.0"
    assert snapshot.find("headers", "nccl").source == "env"
    assert snapshot.cuda == "12.9"


def test_the_loaders_cache_is_read(machine):
    directory = machine.root / "odd/place"
    source = write(machine.base / "empty.c", "")
    directory.mkdir(parents=True)
    gcc = ["gcc", "-shared", source, "-Wl,-soname,libnvrtc.so.12", "-o", directory / "libnvrtc.so.12.9.1"]
    subprocess.run(gcc, check=True)
    (machine.root / "etc").mkdir()
    ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin")
    config = write(machine.base / "ld.so.conf", str(directory))
    # Written without -r, which needs root, so the paths in it start with our root already.
    subprocess.run([ldconfig, "-X", "-C", machine.root / "etc/ld.so.cache", "-f", config], check=True)
    (directory / "libnvrtc.so.12").symlink_to("libnvrtc.so.12.9.1")
    machine.link(str(machine.root).lstrip("/"), machine.root)
    assert nvrtc(machine.discover()) == ("12.9.1", "loader")


def test_the_driver_is_never_a_stub_or_a_compat_one_off_the_path(machine):
    toolkit = machine.add_toolkit("12.9")
    (toolkit / "lib64/stubs/libcuda.so.1").symlink_to("libcuda.so")
    skeletons.library(toolkit / "compat", "cuda", "1", "575.57.08")
    real = machine.add_driver("550.54.15")
    snapshot = machine.discover(LD_LIBRARY_PATH=toolkit / "lib64/stubs")
    assert snapshot.find("library", "cuda").path == str(real)
    assert [r.reason for r in snapshot.rejected] == ["it is a stub, for linking only"]
    assert machine.discover(LD_LIBRARY_PATH=toolkit / "compat").find("library", "cuda").version == "575.57.08"


def test_on_wsl_a_native_driver_loses(machine):
    layouts.rebuild("doc-wsl-driver", machine.root)
    native = machine.add_driver("550.54.15")
    found = machine.discover(LD_LIBRARY_PATH=native.parent).find("library", "cuda")
    assert found.path == f"{machine.root}/usr/lib/wsl/lib/libcuda.so.1"


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"", "empty"), (b"\x7fELF\x02\x01\x01" + bytes(11) + b"\xb7\x00", "another processor")],
)
def test_an_empty_or_foreign_file_is_passed_over(machine, content, reason):
    machine.add_toolkit("12.9")
    (machine.add_wheels("12.9") / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12").write_bytes(content)
    snapshot = machine.discover()
    assert nvrtc(snapshot) == ("12.9.1", "system")
    assert reason in next(r.reason for r in snapshot.rejected if r.name == "nvrtc")


def test_windows_wheels_are_not_for_linux(machine):
    layouts.rebuild("wheels-cu12.9-windows", machine.site)
    assert not [c for c in machine.discover().components if c.kind in ("library", "tool")]


def test_windows_torch_brings_its_own_dlls(machine):
    layouts.rebuild("doc-windows-toolkit-13.0", machine.root)
    skeletons.torch(machine.site, "12.8")
    for name in (
        "nvrtc64_120_0",
        "nvrtc-builtins64_128",
        "cudart64_12",
        "cudnn64_9",
        "curand64_10",
        "torch_cuda",
    ):
        write(machine.site / f"torch/lib/{name}.dll")
    snapshot = machine.discover(platform="windows-x86_64")
    assert (snapshot.cuda, nvrtc(snapshot)) == ("12.8", ("12.8", "wheel"))
    assert {os.path.dirname(c.path) for c in snapshot.components} == {f"{machine.site}/torch/lib"}
    assert snapshot.find("library", "curand").cuda == "12.8"


def test_windows_cudnn_keeps_a_build_for_each_major(machine):
    layouts.rebuild("doc-windows-toolkit-12.9", machine.root)
    for release in ("12.9", "13.0"):
        write(machine.root / f"Program Files/NVIDIA/CUDNN/v9.12/bin/{release}/cudnn64_9.dll")
    assert "/bin/12.9/" in machine.discover(platform="windows-x86_64").find("library", "cudnn").path


def test_a_link_loop_is_skipped_and_reported(machine):
    machine.add_toolkit("12.9")
    loop = machine.link("usr/local/cuda", machine.root / "usr/local/cuda")
    snapshot = machine.discover()
    assert snapshot.cuda == "12.9"
    assert f"skipped {loop}: Too many levels" in messages(snapshot)


def test_an_unreadable_directory_is_skipped_and_reported(machine):
    machine.add_toolkit("12.4")
    closed = machine.add_toolkit("12.9")
    closed.chmod(0)
    # Root reads everything until it gives up its capabilities.
    code = """
        import ctypes
        ctypes.CDLL(None).capset((ctypes.c_uint * 2)(0x20080522, 0), (ctypes.c_uint * 6)())
        snapshot = cudasnap.get_snapshot()
        result = snapshot.cuda, [problem.message for problem in snapshot.problems]
    """
    assert machine.run(code) == ["12.4", [f"skipped {closed}: Permission denied"]]
    closed.chmod(0o755)
    assert machine.lookup().snapshot.cuda == "12.9"


HUNG = """
    import os, time, cudasnap._discovery.search
    cudasnap._discovery.search.DEADLINE = 3
    listdir = os.listdir
    os.listdir = lambda path: time.sleep(3600) if {hung!r} in os.fsdecode(path) else listdir(path)
    try:
        result = cudasnap.find_library("nvrtc")
    except cudasnap.CudaSnapError as error:
        result = str(error)
"""


def test_a_hung_mount_below_the_answer_costs_only_the_deadline(machine):
    machine.add_wheels("12.9")
    assert machine.run(HUNG.format(hung=str(machine.add_toolkit("12.4")))).startswith(str(machine.site))
    assert not list(machine.cache.rglob("*.entry"))


def test_a_hung_mount_above_the_answer_is_an_error(machine):
    machine.add_toolkit("12.9")
    home = machine.add_toolkit("12.4", at=machine.base / "nfs")
    assert "env source did not answer in time" in machine.run(
        HUNG.format(hung=str(home)), env={"CUDA_HOME": home}
    )


def test_slow_sources_overlap():
    barrier = threading.Barrier(3, timeout=60)
    assert sorted(run_concurrently(dict.fromkeys("abc", barrier.wait), 120).values()) == [0, 1, 2]


@pytest.mark.parametrize("enabled", [True, False])
def test_a_miss_leaves_the_collector_as_it_was(machine, enabled):
    code = f"import gc; {enabled} or gc.disable(); cudasnap.refresh(); result = gc.isenabled()"
    assert machine.run(code) is enabled


@pytest.mark.parametrize(
    ("sources", "expected"), [("system,wheel", "system"), (" ENV , wheel", "wheel"), ("", "wheel")]
)
def test_sources_can_be_chosen_and_ordered(machine, sources, expected):
    machine.add_wheels("12.9")
    machine.add_toolkit("12.9")
    assert nvrtc(machine.discover(CUDASNAP_SOURCES=sources))[1] == expected


def test_an_unknown_source_is_refused(machine):
    with pytest.raises(ValueError, match="unknown source 'pip'"):
        machine.discover(CUDASNAP_SOURCES="pip")


def test_macos_is_told_that_it_has_no_cuda(machine):
    with pytest.raises(NotFoundError, match="macOS has no CUDA"):
        nvrtc(machine.discover(platform="darwin-arm64"))


def test_a_damaged_version_file_costs_only_its_versions(machine):
    write(machine.add_toolkit("12.9") / "version.json", "[1, 2")
    snapshot = machine.discover()
    assert nvrtc(snapshot) == ("12.9.1", "system")
    assert "version.json" in messages(snapshot)


def test_a_toolkit_under_a_directory_named_nvidia_is_no_wheel(machine):
    machine.add_wheels("12.9")
    machine.add_toolkit("13.0", at=machine.cwd / "nvidia/cuda-13.0")
    assert machine.lookup().snapshot.cuda == "12.9"
    home = machine.add_toolkit("13.0", at=machine.base / "nvidia/cuda_13")
    assert machine.discover("13", CUDA_HOME=home).find("tool", "nvcc").version == "13.0.1"


def test_a_variable_that_names_one_wheel_does_not_take_in_the_others(machine):
    site = machine.add_wheels("12.9", into=machine.add_wheels("13.0", into=machine.base / "other"))
    assert nvrtc(machine.discover(CUDA_HOME=site / "nvidia/cuda_nvrtc")) == ("12.9.1", "env")
    machine.add_wheels("12.9", "nccl", into=site)
    assert {c.name for c in machine.discover(NCCL_HOME=site / "nvidia/nccl").components} == {"nccl"}


def test_a_cuda_home_with_nothing_in_it_is_reported(machine):
    assert f"CUDA_HOME is {machine.cwd}, which holds no" in messages(machine.discover(CUDA_HOME=machine.cwd))


@pytest.mark.parametrize("variable", ["PATH", "CUDASNAP_TOOL_NVCC"])
def test_an_environment_made_of_links_is_one_installation(machine, variable):
    farm = machine.base / "farm"
    for part in skeletons.NVCC_SET:
        store = machine.add_wheels("13.0", part, into=machine.base / part)
        shutil.copytree(store, farm, copy_function=os.symlink, dirs_exist_ok=True)
    value = farm / "nvidia/cu13/bin" / ("" if variable == "PATH" else "nvcc")
    assert machine.discover(**{variable: value}).build


def test_an_override_may_name_a_wrapper_script(machine):
    real = machine.add_toolkit("12.9", at=machine.base / "sw") / "bin/nvcc"
    wrapper = write(machine.base / "bin/nvcc", f'#!/bin/sh\nexec {real} "$@"', executable=True)
    assert machine.discover(CUDASNAP_TOOL_NVCC=wrapper).build[0].path == str(real)


def test_a_miss_names_the_variable_that_limited_the_search(machine):
    machine.add_wheels("12.9")
    with pytest.raises(NotFoundError, match="CUDASNAP_SOURCES limits the search to system"):
        nvrtc(machine.discover(CUDASNAP_SOURCES="system"))
