"""Installations other than wheels, laid out from the wheels' real files."""

import shutil
import subprocess

from toolchain.builds import NESTED, build, build_report, copy_wheels, cuda_home, dynamic, report, variables

from cudasnap._model.snapshot import Component
from cudasnap._toolkit.layout import assemble
from support import skeletons, wheels


def move(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.move(source, target)


def add_toolkit(machine, path, release=wheels.NVCC130):
    root = move(copy_wheels(machine.base / "unpacked", release), machine.root / path)
    (root / "lib").rename(root / "lib64")
    (root / "lib64/libcudart.so").symlink_to("libcudart.so.13")
    return root


def test_a_whole_toolkit_is_its_own_root(builder):
    root = add_toolkit(builder, "usr/local/cuda-13.0")
    (root / "lib64/stubs").mkdir()
    (root / "lib64/stubs/libcuda.so").touch()
    assert cuda_home(builder) == root
    assert variables(builder)["LIBRARY_PATH"] == f"{root}/lib64:{root}/lib64/stubs"
    assert report(build_report(builder)) == (13000, root / "lib64/libcudart.so.13")
    assert build(builder, *NESTED).strip() == str(root)
    assert not list(builder.cache.glob("v1/toolkits/*"))


def test_a_toolkit_that_lacks_the_wheels_libraries_gets_a_tree_with_both(builder):
    root = add_toolkit(builder, "usr/local/cuda-13.0")
    extras = [skeletons.write(root / path) for path in ("lib64/libcufilt.a", "extras/demo", "bin/cu++filt")]
    skeletons.library(root / "lib64", "nccl", "2", "2.18.1")
    skeletons.write(root / "bin/ncu", "#!/bin/sh\necho $0", executable=True)
    builder.add_wheels("13.0", "nccl")
    nccl = builder.site / "nvidia/nccl"
    (nccl / "include/nccl.h").write_text('extern "C" int ncclRelease();')
    make_library = ["gcc", "-shared", "-Wl,-soname,libnccl.so.2", "-o", nccl / "lib/libnccl.so.2", "-xc", "-"]
    subprocess.run(make_library, input=b"int ncclRelease() { return 30; }", check=True)

    (builder.cwd / "n.cu").write_text("#include <nccl.h>\nint main() { return ncclRelease(); }")
    build(builder, "nvcc", "n.cu", "-o", "n", "-lnccl")
    assert subprocess.run([builder.cwd / "n"], env={}).returncode == 30
    home = cuda_home(builder)
    assert [(home / path.relative_to(root)).resolve() for path in extras] == extras
    assert {path.resolve().parent for path in home.glob("lib/libnccl*")} == {nccl / "lib"}
    assert build(builder, "ncu").strip() == str(root / "bin/ncu")
    assert build(builder, *NESTED).strip() == str(home)


def test_a_toolkit_without_the_drivers_stub_is_lent_one(builder):
    root = add_toolkit(builder, "usr/local/cuda-13.0")
    (builder.cwd / "d.cpp").write_text("#include <cuda.h>\nint main() { return cuInit(0); }")
    build(builder, "nvcc", "d.cpp", "-o", "d", "-lcuda")
    assert cuda_home(builder) == root
    assert dynamic(builder.cwd / "d", "RPATH") == [str(root / "lib64")]


def test_a_toolkit_at_a_path_that_nvcc_would_run_gets_a_tree(builder):
    root = add_toolkit(builder, "$(touch ran)")
    builder.env["CUDA_HOME"] = str(root)
    assert report(build_report(builder)) == (13000, root / "lib64/libcudart.so.13")
    assert not list(builder.base.rglob("ran"))
    assert build(builder, *NESTED).strip() == str(cuda_home(builder))


def test_conda_gets_a_tree_without_the_environments_other_files(builder):
    prefix = builder.base / "conda"
    target = prefix / "targets/x86_64-linux"
    unpacked = copy_wheels(builder.base / "unpacked")
    for name, base in {"bin": prefix, "nvvm": prefix, "include": target, "lib": target}.items():
        move(unpacked / name, base / name)
    for name in (
        "conda-meta/history",
        "bin/python",
        "include/zlib.h",
        "include/cudnn.h",
        "include/cudnn_ops.h",
    ):
        (prefix / name).parent.mkdir(exist_ok=True)
        (prefix / name).write_text("\n")
    (prefix / "bin/nvcc.profile").write_text("TOP = $(_HERE_)/../$(_TARGET_DIR_)\n")
    builder.env["CONDA_PREFIX"] = str(prefix)

    home = cuda_home(builder)
    assert (home / "include/cudnn_ops.h").exists()
    assert not (home / "include/zlib.h").exists()
    assert not (home / "bin/python").exists()
    assert report(build_report(builder)) == (13000, target / "lib/libcudart.so.13")
    assert build(builder, *NESTED).strip() == str(home)


def test_debians_packages_get_a_tree_with_the_real_nvcc_and_its_host_compiler(builder):
    usr, unpacked = builder.root / "usr", copy_wheels(builder.base / "unpacked")
    private = usr / "lib/nvidia-cuda-toolkit"
    for name in ("bin/nvcc", "bin/nvcc.profile", "bin/crt", "nvvm/bin/cicc", "nvvm/libdevice"):
        move(unpacked / name, private / name.removeprefix("nvvm/"))
    shutil.copytree(unpacked / "bin", usr / "bin", symlinks=True, dirs_exist_ok=True)
    move(unpacked / "include", usr / "include")
    move(unpacked / "lib", usr / "lib/x86_64-linux-gnu")
    (usr / "include/stdio.h").write_text("#error the system's headers must keep their place in the search")
    scripts = {
        usr / "bin/nvcc": f'exec {private}/bin/nvcc "$@"',
        **{private / "bin" / name: f': > used; exec {usr}/bin/{name} "$@"' for name in ("gcc", "g++")},
    }
    for path, line in scripts.items():
        path.write_text(f"#!/bin/sh\n{line}\n")
        path.chmod(0o755)

    assert report(build_report(builder)) == (13000, usr / "lib/x86_64-linux-gnu/libcudart.so.13")
    assert (builder.cwd / "used").exists()
    assert build(builder, *NESTED).strip() == str(cuda_home(builder))


def test_another_minors_toolkit_fills_gaps_and_brings_nothing_of_the_compiler(machine):
    own = copy_wheels(machine.site)
    shutil.rmtree(own / "include/cccl")
    system = add_toolkit(machine, "usr/local/cuda-13.5", wheels.NVCC13)
    for name in ("include/cublas_v2.h", "include/cublas_api.h", "lib64/libcublas.so.13"):
        (system / name).write_text("\n")

    home = cuda_home(machine)
    borrowed = {path.name for path in home.rglob("*") if path.resolve().is_relative_to(system)}
    assert borrowed == {"cublas_v2.h", "cublas_api.h", "libcublas.so", "libcublas.so.13"}
    assert variables(machine)["LD_RUN_PATH"].split(":")[0] == str(own / "lib")


def test_the_tree_leads_the_run_path_where_an_earlier_directory_has_another_copy(machine):
    second = copy_wheels(machine.base / "second")
    (second / "lib/libcublas.so.13").write_text("passed over")
    machine.sites.append(machine.base / "second")
    (machine.site / "nvidia/cu13/lib").mkdir(parents=True)
    (machine.site / "nvidia/cu13/lib/libcublas.so.13").write_text("chosen")

    first = variables(machine)["LD_RUN_PATH"].split(":")[0]
    assert first == str(cuda_home(machine) / "lib")
    assert (cuda_home(machine) / "lib/libcublas.so.13").read_text() == "chosen"


def test_an_old_tree_in_the_shell_does_not_pass_a_mismatch_off_as_a_set(machine):
    root = copy_wheels(machine.site)
    shell = variables(machine)
    newer = wheels.site(*wheels.NVCC13)
    shutil.copytree(newer / "nvidia/cu13/include/crt", root / "include/crt", dirs_exist_ok=True)
    shutil.rmtree(next(machine.site.glob("nvidia_cuda_crt-*")))
    record = next(newer.glob("nvidia_cuda_crt-*"))
    shutil.copytree(record, machine.site / record.name)

    done = machine.command("env", env=shell)
    assert (done.returncode, done.stdout) == (1, "")
    assert "hint:" in done.stderr
    assert len(list(machine.cache.glob("v1/toolkits/*"))) == 1


def test_repointing_the_default_toolkit_changes_the_root_and_no_run_path_follows_the_link(machine):
    default = machine.root / "usr/local/cuda"
    for release in ("13.0", "12.9"):
        root = skeletons.toolkit(machine.root / f"opt/toolkit-{release}", release)
        default.parent.mkdir(parents=True, exist_ok=True)
        default.unlink(missing_ok=True)
        default.symlink_to(root)
        assert cuda_home(machine).samefile(root)
        assert variables(machine)["LD_RUN_PATH"] == str(root / "targets/x86_64-linux/lib")


def test_a_windows_tree_has_import_libraries_and_nvccs_own_profile(tmp_path):
    files = {
        ("tool", "nvcc"): "bin/nvcc.exe",
        ("tool", "cicc"): "nvvm/bin/cicc.exe",
        ("bitcode", "device"): "nvvm/libdevice/libdevice.10.bc",
        ("library", "cudart"): "bin/x86_64/cudart64_13.dll",
    }
    beside = ("bin/nvcc.profile", "bin/cudafe++.exe", "lib/x64/cuda.lib", "lib/x64/cudart_static.lib")
    for name in (*files.values(), *beside, "include/cuda_runtime.h"):
        skeletons.write(tmp_path / name)
    files |= {("headers", "cudart"): "include", ("headers", "crt"): "include"}
    parts = [Component(*key, str(tmp_path / name), None, "wheel") for key, name in files.items()]

    layout = assemble(parts, [], "windows-x86_64")
    assert set(layout.files) == {*beside, *list(files.values())[:3], "include/cuda_runtime.h"}
    assert all(source == str(tmp_path / name) for name, source in layout.files.items())
    assert layout.libraries == [str(tmp_path / "bin/x86_64/cudart64_13.dll")]


def test_lookups_in_a_shell_with_an_old_tree_see_the_packages_as_they_are_now(machine):
    elsewhere = machine.add_wheels("13.0", *skeletons.NVCC_SET, into=machine.base / "other-env")
    shell = variables(machine, env={"PYTHONPATH": elsewhere})
    machine.add_wheels("13.5", "crt", into=elsewhere)
    crt = machine.lookup(env=shell).snapshot.find("headers", "crt")
    assert (crt.version, crt.source, crt.path) == ("13.5.1", "env", f"{elsewhere}/nvidia/cu13/include")
