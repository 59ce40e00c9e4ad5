"""NVIDIA's real wheels and conda packages, fetched once into `.wheels/` (or $CUDASNAP_TEST_WHEELS).

A *site* is a directory such as `pip install --target` makes. `wheels.lock` lists the exact wheels of each
site that the tests ask for. The store holds:

    unpacked/   each wheel, once
    sites/      each site in the lock file, as hard links into unpacked/
    unpinned/   sites that are not in the lock file yet; `python tests/support/wheels.py` adds them to it
    conda/      conda environments
"""

import hashlib
import os
import shutil
import subprocess
import sys
import warnings
import zipfile
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import pytest
from filelock import FileLock
from packaging.utils import canonicalize_name

STORE = Path(os.environ.get("CUDASNAP_TEST_WHEELS") or Path(__file__).parents[2] / ".wheels").absolute()
LOCK_FILE = Path(__file__).with_name("wheels.lock")

CU124 = (
    *("nvidia-cuda-nvrtc-cu12==12.4.127", "nvidia-cuda-runtime-cu12==12.4.127"),
    *("nvidia-cuda-cccl-cu12==12.4.127.post1", "nvidia-cuda-nvcc-cu12==12.4.131"),
    "nvidia-nvjitlink-cu12==12.4.127",
)
CU129 = ("cuda-toolkit[nvrtc,cudart,nvcc,cccl,nvjitlink]==12.9.1",)
CU130 = ("cuda-toolkit[nvrtc,cudart,crt,cccl,nvjitlink]==13.0.2",)
CU13 = ("cuda-toolkit[nvrtc,cudart,crt,cccl,nvjitlink]==13.*",)
NVCC130 = ("cuda-toolkit[nvcc,nvvm,crt,cudart,cccl,nvrtc]==13.0.2",)
NVCC13 = ("cuda-toolkit[nvcc,nvvm,crt,cudart,cccl,nvrtc]==13.*",)

# NVRTC's alternative build is half of its wheel. It matters only as a name that must not be chosen, so the
# store keeps a sparse file of the same size.
NAME_ONLY = "libnvrtc*.alt.so*"


def site(*requirements, pip_options=()):
    """A site with these requirements. Tests share it and its files, so they must copy before they edit."""
    _skip_if_offline()
    request = " ".join((*requirements, *pip_options))
    pins = read_lock().get(request)
    if pins is None:
        return _unpinned_site(request, [*requirements, *pip_options])

    def assemble(target):
        for pin in pins:
            wheel = _unpacked(pin, _platform_options(request))
            # Nothing is left to copy, unless this site was pinned after the wheel was fetched.
            _merge(wheel, target, shutil.copy2)

    return _once(_site_dir(request), assemble)


def offline_pip_options(directory, *requirements):
    """Options that let a real `pip install` of these requirements work from the store, with no network.

    The wheels are packed again into `directory`, since the store keeps only their files.
    """
    source = site(*requirements)
    directory.mkdir(parents=True, exist_ok=True)
    for wheel in distributions(path=[str(source)]):
        name = f"{canonicalize_name(wheel.name).replace('-', '_')}-{wheel.version}-py3-none-any.whl"
        with zipfile.ZipFile(directory / name, "w") as archive:
            for path in wheel.files:
                if path.name not in ("INSTALLER", "REQUESTED"):
                    archive.write(source / path, str(path))
    return ["--no-index", "--find-links", str(directory)]


def conda_prefix(*specs):
    """A conda-forge environment, shared likewise. It needs micromamba."""
    _skip_if_offline()

    def create(target):
        shutil.rmtree(target, ignore_errors=True)
        command = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]
        subprocess.run([*command, target, *specs], check=True)

    return _once(STORE / "conda" / _short_digest(*specs), create)


def edited_files():
    """The stored files that were written after their wheel was fetched, as a test would do by mistake."""
    edited = []
    for marker in STORE.glob("unpacked/*.complete"):
        fetched = marker.stat().st_mtime_ns
        files = (path for path in marker.with_suffix("").rglob("*") if path.is_file())
        edited += [path for path in files if path.stat().st_mtime_ns > fetched]
    return edited


@cache
def read_lock():
    """By request (pip's arguments for a site, joined by spaces), the `name==version` of each wheel."""
    lock = {}
    for block in LOCK_FILE.read_text().split("\n\n")[1:]:
        request, *pins = map(str.strip, block.strip().splitlines())
        lock[request] = pins
    return lock


def pin_new_sites():
    """Add each unpinned site in the store to the lock file, with the versions that pip chose for it."""
    lock = dict(read_lock())
    for marker in STORE.glob("unpinned/*.complete"):
        installed = distributions(path=[str(marker.with_suffix(""))])
        pins = sorted(f"{canonicalize_name(each.name)}=={each.version}" for each in installed)
        lock.setdefault(marker.with_suffix(".request").read_text(), pins)
    header = LOCK_FILE.read_text().split("\n\n")[0].strip()
    blocks = ["\n    ".join([request, *pins]) for request, pins in sorted(lock.items())]
    LOCK_FILE.write_text("\n\n".join([header, *blocks]) + "\n")


def _skip_if_offline():
    if os.environ.get("CUDASNAP_TEST_OFFLINE"):
        pytest.skip("needs real wheels", allow_module_level=True)


def _unpinned_site(request, arguments):
    def install(target):
        _pip_install(target, *arguments)
        target.with_suffix(".request").write_text(request)

    directory = _once(STORE / "unpinned" / _short_digest(request), install)
    message = f"{request} is not in {LOCK_FILE.name}: run `python tests/support/wheels.py`"
    if os.environ.get("CUDASNAP_TEST_STRICT"):
        pytest.fail(message)
    warnings.warn(message, stacklevel=3)
    return directory


def _unpacked(pin, platform_options):
    def fetch(target):
        _pip_install(target, "--no-deps", pin, *platform_options)
        for path in target.rglob(NAME_ONLY):
            size = path.stat().st_size
            os.truncate(path, 0)
            os.truncate(path, size)
        # A new link changes a file's ctime, which would turn a running test's hit into a miss. So every
        # site gets its links now, before any test can use the wheel.
        for request, pins in read_lock().items():
            if pin in pins and _platform_options(request) == platform_options:
                _merge(target, _site_dir(request), os.link)

    name = pin.replace("==", "-").replace(".", "_")
    return _once(STORE / "unpacked" / f"{name}-{_short_digest(*platform_options)}", fetch)


def _site_dir(request):
    return STORE / "sites" / _short_digest(request, *read_lock()[request])


def _platform_options(request):
    """The options that decide which file of a release pip takes. They follow the requirements."""
    words = [word for word in request.split() if word != "--no-deps"]
    first = next((index for index, word in enumerate(words) if word.startswith("-")), len(words))
    return words[first:]


def _merge(wheel, directory, add_file):
    """Give `directory` each file of the wheel that it lacks."""
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.files.lock"):  # two wheels may both hold nvidia/__init__.py
        for source in wheel.rglob("*"):
            target = directory / source.relative_to(wheel)
            if source.is_file() and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                add_file(source, target)


def _pip_install(target, *arguments):
    shutil.rmtree(target, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts"]
    subprocess.run([*pip, "--target", target, *arguments], check=True)


def _short_digest(*words):
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:12]


def _once(target, fill):
    """Call `fill(target)` unless a call has already finished, in any process."""
    # Marked, not renamed into place: conda writes the prefix into its files.
    complete = target.with_suffix(".complete")
    if not complete.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not complete.exists():
                fill(target)
                complete.touch()
    return target


if __name__ == "__main__":
    pin_new_sites()
