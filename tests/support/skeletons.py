"""Installations with the real names, links and metadata, and a few bytes in each file."""

import json
import shutil
from pathlib import Path

NVRTC_SET = ("nvrtc", "runtime", "crt", "cccl", "nvjitlink")
NVCC_SET = ("nvcc", "nvvm", "crt", "runtime", "cccl")


def write(path, text="x", *, executable=False):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(text)
    path.chmod(0o755 if executable else 0o644)
    return path


def library(directory, stem, soname, version):
    """`lib<stem>.so.<version>` with its two links. Returns the soname's path."""
    real = write(directory / f"lib{stem}.so.{version}", f"{stem} {version}")
    for name, target in ((f"lib{stem}.so.{soname}", real.name), (f"lib{stem}.so", f"lib{stem}.so.{soname}")):
        (directory / name).unlink(missing_ok=True)
        (directory / name).symlink_to(target)
    return directory / f"lib{stem}.so.{soname}"


def cudart_version(release):
    major, minor = map(int, release.split(".")[:2])
    return f"#define CUDART_VERSION  {major * 1000 + minor * 10}\n"


def toolkit(root, release, *, nvrtc=True):
    """As NVIDIA's Linux installer lays it out. Each part's version is `<release>.1`."""
    major, version = release.partition(".")[0], f"{release}.1"
    lib, include = (root / "targets/x86_64-linux" / name for name in ("lib", "include"))
    for stem in ("cudart", "nvJitLink", "cublas", "cublasLt", *(["nvrtc"] if nvrtc else [])):
        library(lib, stem, major, version)
    if nvrtc:
        library(lib, "nvrtc-builtins", release, version)
    library(lib, "curand", "10", "10.3.1")
    library(root / "nvvm/lib64", "nvvm", "4", "4.0.0")
    cccl = "cccl/" if int(major) >= 13 else ""
    for name in ("cuda_runtime.h", "crt/host_config.h", f"{cccl}cuda/std/version"):
        write(include / name)
    write(include / "cuda_runtime_api.h", cudart_version(release))
    for name in ("bin/nvcc", "bin/ptxas", "nvvm/bin/cicc"):
        write(root / name, executable=True)
    for path in (
        root / "bin/nvcc.profile",
        root / "nvvm/libdevice/libdevice.10.bc",
        lib / "stubs/libcuda.so",
    ):
        write(path)
    write(root / "version.json", json.dumps({key: {"version": version} for key in ("cuda", "cuda_nvcc")}))
    (root / "lib64").symlink_to("targets/x86_64-linux/lib")
    (root / "include").symlink_to("targets/x86_64-linux/include")
    return root


def _wheel(part, release):
    """A wheel's name and files."""
    major = release.partition(".")[0]
    new = int(major) >= 13
    files = {
        "nvrtc": [f"lib/libnvrtc.so.{major}", f"lib/libnvrtc-builtins.so.{release}", "include/nvrtc.h"],
        "runtime": [f"lib/libcudart.so.{major}", "include/cuda_runtime.h", "include/cuda_runtime_api.h"],
        "cccl": ["include/cccl/cuda/std/version" if new else "include/cuda/std/version"],
        "crt": ["include/crt/host_config.h"],
        "nvcc": ["bin/ptxas", *(["bin/nvcc", "bin/nvcc.profile"] if new else [])],
        "nvvm": [
            "nvvm/libdevice/libdevice.10.bc",
            *(["lib/libnvvm.so.4", "nvvm/bin/cicc"] if new else ["nvvm/lib64/libnvvm.so"]),
        ],
        "nvjitlink": [f"lib/libnvJitLink.so.{major}"],
        "cublas": [f"lib/libcublas.so.{major}", f"lib/libcublasLt.so.{major}", "include/cublas_v2.h"],
        "nccl": ["lib/libnccl.so.2", "include/nccl.h"],
    }[part]
    if not new and part in ("crt", "nvvm"):
        part = "nvcc"
    name = part if part in ("nvvm", "nvjitlink", "cublas", "nccl") else f"cuda_{part}"
    shared = new and part != "nccl"
    directory = f"nvidia/cu{major}" if shared else f"nvidia/{name}"
    return f"nvidia_{name}" + ("" if shared else f"_cu{major}"), [f"{directory}/{file}" for file in files]


def wheels(site, release, parts):
    """Install as pip does, replacing another version of the same wheel. Each version is `<release>.1`."""
    by_name = {}
    for part in parts:
        name, files = _wheel(part, release)
        by_name.setdefault(name, []).extend(files)
    for name, files in by_name.items():
        uninstall(site, name)
        for file in files:
            text = (
                cudart_version(release)
                if file.endswith("_api.h")
                else name + "." * int(release.replace(".", ""))
            )
            write(site / file, text, executable="/bin/" in file)
        rows = "".join(f"{file},sha256=,{(site / file).stat().st_size}\n" for file in files)
        write(site / f"{name}-{release}.1.dist-info/RECORD", rows)
    return site


def uninstall(site, name):
    """Remove a wheel by its dist-info name, such as "nvidia_cuda_nvrtc_cu12"."""
    for info in site.glob(f"{name}-*.dist-info"):
        for row in (info / "RECORD").read_text().splitlines():
            (site / row.partition(",")[0]).unlink(missing_ok=True)
        shutil.rmtree(info)


def torch(site, cuda):
    write(site / "torch/version.py", f"from typing import Optional\n\ncuda: Optional[str] = {cuda!r}\n")
