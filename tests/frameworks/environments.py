"""Virtual environments with real CUDA builds of the frameworks, cheap enough to make one for each test.

`environments.lock` pins the wheels of each *stack*, which is what one `pip install` brings. To pin them
afresh, run `PYTHONPATH=tests python -m frameworks.environments`. Under the wheel store, `frameworks/` holds:

    downloads/  the wheels, which are all that pip and uv can see inside an environment
    installed/  each wheel as pip installs it, once. An environment is made of hard links to these files.
"""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
from functools import cache
from importlib.metadata import distributions, version
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from support import wheels

PROJECT = Path(__file__).parents[2]
LOCK_FILE = Path(__file__).with_name("environments.lock")
STORE = wheels.STORE / "frameworks"
DOWNLOADS = STORE / "downloads"

# The other stacks take the versions that torch pins, so that they share its files.
TOOLKIT = "cuda-toolkit[cublas,cudart,cufft,cupti,curand,cusolver,cusparse,nvjitlink,nvrtc]==13.0.3"
NVCC = "cuda-toolkit[nvcc,nvvm,crt,cccl]==13.0.3"
CUDNN = "nvidia-cudnn-cu13==9.24.0.43"
STACKS = {
    "torch": ["torch==2.14.1", "numpy"],
    "torch-cu12": ["torch==2.5.1", "numpy", "setuptools"],
    "jax": [
        *("jax[cuda13]==0.10.2", TOOLKIT, NVCC, CUDNN),
        *("nvidia-nccl-cu13==2.30.7", "nvidia-nvshmem-cu13==3.4.5"),
    ],
    "cupy": ["cupy-cuda13x[ctk]==14.3.0", TOOLKIT],
    "numba-cuda": ["numba-cuda[cu13]==0.30.4", TOOLKIT, NVCC],
    "onnxruntime": ["onnxruntime-gpu[cuda,cudnn]==1.30.0", TOOLKIT, CUDNN],
    "tensorflow": ["tensorflow[and-cuda]==2.22.1"],
    "ctranslate2": ["ctranslate2==4.9.5"],
}


class Environment:
    """A virtual environment that holds pip, cudasnap and some stacks, and the variables to use it with."""

    def __init__(self, directory, cudasnap, *stacks):
        self.directory = directory
        self.prefix = directory / "venv"
        self.python = self.prefix / "bin/python"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": str(self.prefix)}))
        self.variables = {
            "PATH": f"{self.prefix}/bin:/usr/bin:/bin",
            "HOME": str(directory / "home"),
            "CUDASNAP_SYSROOT": str(directory / "home"),  # hides this machine's own toolkit
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_COMPILE": "0",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(DOWNLOADS),
        }
        (directory / "home").mkdir(parents=True)
        venv.create(self.prefix, symlinks=True)
        self.add(*stacks)
        self._link(cudasnap)

    def add(self, *stacks):
        """Install what is absent of these stacks. As with pip, a later file replaces an earlier one."""
        for stack in stacks:
            present = self.versions()
            self.add_wheels(*(pin for pin in read_lock()[stack] if pin.partition("==")[0] not in present))

    def add_wheels(self, *pins):
        """Install wheels of which no version is present, faster than pip would."""
        for pin in pins:
            self._link(installed(pin))

    def install(self, *requirements):
        self.pip("install", "--no-deps", *requirements)

    def uninstall(self, *names):
        self.pip("uninstall", "--yes", *names)

    def pip(self, *arguments):
        done = self.run(self.python, "-m", "pip", *arguments)
        assert done.returncode == 0, done.stdout + done.stderr

    def run(self, *command):
        return subprocess.run(
            command,
            env=self.variables,
            cwd=self.variables["HOME"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
        )

    def pip_check(self):
        return self.run(sys.executable, "-m", "pip", "--python", self.python, "check")

    def hand_to_uv(self):
        """Make this an environment as `uv venv` and `uv pip install` leave it: with no pip."""
        self.uninstall("pip")
        for record in self.site.glob("*.dist-info/INSTALLER"):
            record.unlink()
            record.write_text("uv")
        with (self.prefix / "pyvenv.cfg").open("a") as file:
            file.write(f"uv = {version('uv')}\n")
        tools = self.directory / "tools"
        tools.mkdir()
        (tools / "uv").symlink_to(Path(sys.executable).with_name("uv"))
        (tools / "uv.toml").write_text(f"no-index = true\nfind-links = [{json.dumps(str(DOWNLOADS))}]\n")
        self.variables["UV_CONFIG_FILE"] = str(tools / "uv.toml")
        self.variables["PATH"] += f":{tools}"

    def versions(self):
        return {canonicalize_name(each.name): each.version for each in distributions(path=[str(self.site)])}

    def truncate(self, name, size):
        """Leave the first bytes of a file under site-packages, without touching the stored copy."""
        path = self.site / name
        with path.open("rb") as file:
            start = file.read(size)
        path.unlink()
        path.write_bytes(start)

    def _link(self, package):
        for directory, _, names in os.walk(package):
            target_directory = self.prefix / os.path.relpath(directory, package)
            target_directory.mkdir(exist_ok=True)
            for name in names:
                source, target = Path(directory, name), target_directory / name
                target.unlink(missing_ok=True)
                if target_directory == self.python.parent:
                    self._copy_script(source, target)
                else:
                    os.link(source, target)

    def _copy_script(self, source, target):
        """Aim the script at this environment's Python, or a bare `pip` would change the tests' own."""
        content = source.read_bytes()
        if content.startswith(b"#!"):
            content = b"#!%s\n%s" % (bytes(self.python), content.partition(b"\n")[2])
        target.write_bytes(content)
        target.chmod(0o755)


@cache
def read_lock():
    """By stack, the `name==version` of each wheel."""
    blocks = [block.split() for block in LOCK_FILE.read_text().split("\n\n")]
    return {stack: pins for stack, *pins in blocks}


def download(*pins):
    """Put these wheels where an environment's installer can see them."""
    present = {parse_wheel_filename(path.name)[:2] for path in DOWNLOADS.glob("*.whl")}
    for pin in pins:
        name, version = pin.split("==")
        if (name, Version(version)) not in present:
            _pip("download", "--no-deps", "--only-binary=:all:", "--dest", DOWNLOADS, pin)


def wheel_for_python(pin, python):
    """A wheel that was built for another release of Python."""

    def fill(target):
        _pip(
            "download", "--no-deps", "--only-binary=:all:", "--python-version", python, "--dest", target, pin
        )

    return next(wheels._once(STORE / f"{pin}-{python}".replace(".", "_"), fill).glob("*.whl"))


def installed(pin):
    """A prefix that holds only this wheel."""

    def fill(target):
        download(pin)
        source = ["--no-index", "--find-links", DOWNLOADS]
        _pip("install", "--no-deps", "--ignore-installed", *source, "--prefix", target, pin)

    return wheels._once(STORE / "installed" / pin.replace("==", "-").replace(".", "_"), fill)


def build_cudasnap(directory):
    """A prefix that holds only this project, as its wheel installs it."""
    _pip("install", "--no-deps", "--ignore-installed", "--prefix", directory, PROJECT)
    return directory


def pin_stacks():
    blocks = []
    for stack, requirements in STACKS.items():
        with tempfile.NamedTemporaryFile() as report:
            options = ["--dry-run", "--ignore-installed", "--report", report.name]
            _pip("install", *options, PROJECT, "pip", *requirements)
            packages = [each["metadata"] for each in json.load(report)["install"]]
        pins = [f"{canonicalize_name(each['name'])}=={each['version']}" for each in packages]
        blocks.append("\n    ".join([stack, *sorted(pin for pin in pins if not pin.startswith("cudasnap="))]))
    LOCK_FILE.write_text("\n\n".join(blocks) + "\n")


def _pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


if __name__ == "__main__":
    pin_stacks()
