"""A real virtual environment with a small torch, whose wheels hold real ELF libraries.

The wheels are built with gcc and served from a directory, so pip installs, overwrites and repairs for real.
"""

import base64
import hashlib
import json
import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path
from subprocess import PIPE

import cudasnap

NCCL = "nvidia/nccl/lib/libnccl.so.2"
CUBLAS = "nvidia/cu13/lib/libcublas.so.13"
HEALTHY = ("torch==2.14.1", "nvidia-nccl-cu13==2.30.7", "nvidia-cudnn-cu13==9.24.0", "nvidia-cublas==13.1.1")

TORCH = """\
import ctypes, os
from types import SimpleNamespace
from torch import version

library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", "libtorch_cuda.so"), os.RTLD_NOW)
exec(os.environ.get("ON_IMPORT", ""))

def cudnn_version():
    if library.cudnnGetVersion() < 92400:
        raise RuntimeError("this cuDNN is older than the one that torch was built with")

def ones(*shape, device):
    raise RuntimeError("this torch has no kernels")

_C = SimpleNamespace(_cuda_getArchFlags=lambda: "sm_80 sm_90")
backends = SimpleNamespace(cudnn=SimpleNamespace(version=cudnn_version))
"""
CUPY = """\
from types import SimpleNamespace
__version__ = "13.0.0"
cuda = SimpleNamespace(
    runtime=SimpleNamespace(is_hip=False),
    driver=SimpleNamespace(get_build_version=lambda: {major}000),
    nvrtc=SimpleNamespace(getVersion=lambda: None),
    cufft=None,
)
import sys
sys.modules["cupy.cuda"] = cuda
"""
# As CuPy does, it opens cuBLAS on first use.
CUPY_LIBRARIES = """\
import ctypes, os, cupy
curand = cusparse = cusolver = None
def __getattr__(name):
    if name != "cublas":
        raise AttributeError(name)
    path = os.path.join(cupy.__path__[0], "../nvidia/cu{major}/lib/libcublas.so.{major}")
    return ctypes.CDLL(path if os.path.exists(path) else "libcublas.so.{major}")
"""


def library(directory, soname, source, *options):
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / soname
    command = [
        "gcc",
        "-shared",
        "-fPIC",
        "-w",
        f"-Wl,-soname,{soname}",
        "-o",
        path,
        "-x",
        "c",
        "-",
        "-x",
        "none",
    ]
    subprocess.run([*command, *options], input=source.encode(), check=True)
    return path


def wheel(index, name, version, files, requires=()):
    record = f"{name.replace('-', '_')}-{version}.dist-info"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        **files,
        f"{record}/METADATA": "\n".join([*headers, *(f"Requires-Dist: {each}" for each in requires), ""]),
        f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    rows = [f"{record}/RECORD,,"]
    with zipfile.ZipFile(index / record.replace(".dist-info", "-py3-none-any.whl"), "w") as archive:
        for path, content in files.items():
            data = content.read_bytes() if isinstance(content, Path) else content.encode()
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            rows.append(f"{path},sha256={digest},{len(data)}")
            archive.writestr(path, data)
        archive.writestr(f"{record}/RECORD", "\n".join(rows) + "\n")


def build_index(index):
    def add(name, version, path, source, *options):
        padding = f"char padding[{int(version.split('.')[1]) * 512 + 1}] = {{1}};"  # releases differ in size
        built = library(index / "built" / f"{name}-{version}", Path(path).name, source + padding, *options)
        files = {path: built, f"{Path(path).parents[1]}/include/{name}.h": "// header"}
        if path == CUBLAS:
            files[path.replace("cublas", "cublasLt")] = library(index / "built", "libcublasLt.so.13", "")
        wheel(index, name, version, files)
        return built

    cudnn = "nvidia/cudnn/lib/libcudnn.so.9"
    linked = [
        add("nvidia-nccl-cu13", "2.30.7", NCCL, "void ncclCommResume() {}"),
        add("nvidia-cudnn-cu13", "9.24.0", cudnn, "int cudnnGetVersion() { return 92400; }"),
        add("nvidia-cublas", "13.1.1", CUBLAS, "void cublasCreate() {}"),
    ]
    add("nvidia-nccl-cu13", "2.31.0", NCCL, "void ncclCommResume() {}")
    add("nvidia-nccl-cu13", "2.27.7", NCCL, "")
    add("nvidia-nccl-cu12", "2.21.5", NCCL, "")
    add("nvidia-cudnn-cu13", "9.13.0", cudnn, "int cudnnGetVersion() { return 91300; }")
    uses = "void use() { ncclCommResume(); cudnnGetVersion(); cublasCreate(); }"
    run_path = ":".join(f"$ORIGIN/../../nvidia/{part}/lib" for part in ("nccl", "cudnn", "cu13"))
    options = [*linked, f"-Wl,--enable-new-dtags,-rpath,{run_path}"]
    files = {
        "torch/__init__.py": TORCH,
        "torch/version.py": "cuda = '13.0'\n",
        "torch/lib/libtorch_cuda.so": library(index / "built", "libtorch_cuda.so", uses, *options),
    }
    wheel(index, "torch", "2.14.1", files, HEALTHY[1:])
    for major in (12, 13):
        files = {
            "cupy/__init__.py": CUPY.format(major=major) + "#" * major,
            "cupy_backends/cuda/libs.py": CUPY_LIBRARIES.format(major=major),
        }
        wheel(index, f"cupy-cuda{major}x", "13.0.0", files)

    jitlink, sparse = "nvidia/nvjitlink/lib/libnvJitLink.so.12", "nvidia/cusparse/lib/libcusparse.so.12"
    add("nvidia-nvjitlink-cu12", "12.4.127", jitlink, "")
    newer = add("nvidia-nvjitlink-cu12", "12.9.86", jitlink, "void __nvJitLinkCreate_12_9() {}")
    run_path = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../../nvjitlink/lib"
    add(
        "nvidia-cusparse-cu12",
        "12.5.9.5",
        sparse,
        "void use() { __nvJitLinkCreate_12_9(); }",
        newer,
        run_path,
    )
    return index


class Lab:
    def __init__(self, machine, index):
        self.machine, self.index = machine, index
        self.prefix = machine.base / "my venv"
        venv.create(self.prefix, symlinks=True)
        self.python = str(self.prefix / "bin/python")
        self.site = next(self.prefix.glob("lib/*/site-packages"))
        borrowed = [Path(cudasnap.__file__).parents[1], *machine.package_dirs]
        (self.site / "borrowed.pth").write_text("".join(f"{each}\n" for each in borrowed))
        machine.env.update(PIP_NO_INDEX=1, PIP_FIND_LINKS=index, PIP_CONFIG_FILE=os.devnull)

    def install(self, *pins):
        """Unpack wheels as pip would, which is quicker. Another version of each is removed first."""
        for pin in pins:
            name, version = pin.replace("-", "_").split("==")
            self.uninstall(name)
            with zipfile.ZipFile(self.index / f"{name}-{version}-py3-none-any.whl") as archive:
                archive.extractall(self.site)

    def uninstall(self, name):
        for record in self.site.glob(f"{name.replace('-', '_')}-*.dist-info"):
            for row in (record / "RECORD").read_text().splitlines():
                (self.site / row.partition(",")[0]).unlink(missing_ok=True)
            record.rmdir()

    def versions(self):
        return dict(each.stem.split("-") for each in self.site.glob("*.dist-info"))

    def built(self, pin):
        """The directory that holds a wheel's library alone."""
        return self.index / "built" / pin.replace("==", "-")

    def run(self, *arguments, env=None, wrapper=(), **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": PIPE, "stderr": PIPE, "text": True, **options}
        env = self.machine.environ(**env or {})
        return subprocess.run(
            [*wrapper, self.python, *arguments], env=env, cwd=self.machine.cwd, timeout=200, **options
        )

    def check(self, *arguments, **options):
        return self.run("-m", "cudasnap", "check", *arguments, **options)

    def report(self, *arguments, **options):
        done = self.check("--json", *arguments, **options)
        assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
        report = Report(json.loads(done.stdout))
        assert report.data["ok"] == (done.returncode == 0)
        return report

    def assert_repaired(self):
        done = self.check("--fix", "--yes")
        assert done.returncode == 0, done.stdout + done.stderr
        assert self.report().errors == {}


class Report:
    def __init__(self, data):
        self.data = data
        self.ok = data["ok"]
        self.status = {each["name"]: each["status"] for each in data["verdicts"]}
        self.errors, self.notes = (
            {each["code"]: each for each in data["findings"] if each["severity"] == severity}
            for severity in ("error", "note")
        )
        self.commands = data["repair"]["commands"]

    def __repr__(self):
        return json.dumps({key: self.data[key] for key in ("verdicts", "findings", "repair")})


def program(directory, name):
    """An installer that only writes its arguments to `<name>.log` beside it."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / name
    path.write_text(
        f"#!{sys.executable}\nimport sys\nprint(sys.argv[1:], file=open(sys.argv[0] + '.log', 'a'))\n"
    )
    path.chmod(0o755)
    return path
