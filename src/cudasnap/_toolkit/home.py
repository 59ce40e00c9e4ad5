"""Choosing a real toolkit as the root, or assembling a tree that stands for one.

The *build set* is nvcc with the nvvm, ptxas, crt, cudart and CCCL of its own minor.
"""

import json
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from cudasnap._catalog.index import get_spec
from cudasnap._catalog.sets import BUILD_ONLY
from cudasnap._discovery.places import MANIFEST
from cudasnap._entry import Fingerprint
from cudasnap._model.snapshot import Component, Snapshot
from cudasnap._toolkit.install import InstalledTree, NoDirectoryError, install
from cudasnap._toolkit.layout import STUB, Layout, add_rest_of_toolkit, add_stub, assemble, exists, real_nvcc
from cudasnap._toolkit.loadable import plan_library_path
from cudasnap._toolkit.paths import is_in_cache, is_shell_safe
from cudasnap._toolkit.runpath import response_file, run_path
from cudasnap._toolkit.variables import BuildPaths
from cudasnap.errors import CudaSnapError

RESPONSE_FILE = "run-path.rsp"


class Home(NamedTuple):
    """A toolkit root that is ready for use.

    Attributes:
        root: What CUDA_HOME is set to. Empty in a home that is only for loading libraries.
        paths: The directories for the other build variables.
        tree: What cudasnap assembled: the root, or a driver stub for a real toolkit, or nothing.
        fingerprint: The state of the files that all this rests on.
        why_not_storable: Set if a later process must not rely on this answer.
    """

    root: str
    paths: BuildPaths
    tree: str | None
    fingerprint: Fingerprint
    why_not_storable: str | None


def make_home(snapshot: Snapshot) -> Home:
    """The toolkit root for a snapshot that has a build set."""
    others = [c for c in _of_cuda(snapshot) if c.id not in BUILD_ONLY and c.kind != "bitcode"]
    with _explaining_read_errors():
        toolkit = _whole_toolkit(snapshot.build)
        # Builds find a distribution's libraries in /usr by themselves, and tools on PATH.
        needed = [c for c in others if c.kind != "tool" and c.source != "debian"]
        if toolkit is not None and _holds_all(toolkit, needed):
            return _use_toolkit(toolkit, snapshot.platform)
        return _use_tree(snapshot, others, toolkit)


def make_library_home(snapshot: Snapshot) -> Home:
    """A home whose `paths.run` are the directories for the loader to find the set's libraries in."""
    libraries = [c for c in _of_cuda(snapshot) if c.kind == "library"]
    with _explaining_read_errors():
        directories, layout = plan_library_path(libraries, sys.platform == "win32")
        tree = None
        if layout.files:
            layout.files[MANIFEST] = _manifest(libraries)
            tree = install(layout.tree())
            directories.append(os.path.join(tree.root, "lib"))
        return _confirmed("", BuildPaths([], [], directories, []), layout, tree)


def _of_cuda(snapshot: Snapshot) -> list[Component]:
    """Its components other than the driver's, ROCm's and those that serve any release."""
    return [c for c in snapshot.components if get_spec(c.kind, c.name).family == "cuda"]


@contextmanager
def _explaining_read_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CudaSnapError(
            f"cannot read {error.filename}: {error.strerror}", hint="run this again once it can be read"
        ) from None


def _whole_toolkit(build: tuple[Component, ...]) -> str | None:
    """The root of the build set, if it is a toolkit that tools can use as it lies."""
    nvcc = next(c for c in build if c.id == "tool nvcc")
    root = os.path.dirname(os.path.dirname(nvcc.path))
    if nvcc.source == "wheel" or real_nvcc(nvcc.path) != nvcc.path or not is_shell_safe(root):
        return None
    needed = (
        os.path.join(_toolkit_lib(root), "cudart.lib" if sys.platform == "win32" else "libcudart.so"),
        os.path.join(root, "bin", "nvcc.profile"),
        os.path.join(root, "include", "cuda_runtime.h"),
        os.path.join(root, "nvvm", "libdevice"),
    )
    return root if _holds_all(root, list(build)) and all(map(exists, needed)) else None


def _holds_all(root: str, components: list[Component]) -> bool:
    inside = (os.path.join(root, ""), os.path.join(os.path.realpath(root), ""))
    return all(c.path.startswith(inside) or os.path.realpath(c.path).startswith(inside) for c in components)


def _toolkit_lib(root: str) -> str:
    return os.path.join(root, "lib", "x64") if sys.platform == "win32" else os.path.join(root, "lib64")


def _use_toolkit(root: str, platform: str) -> Home:
    layout, programs, lib = Layout(), os.path.join(root, "bin"), _toolkit_lib(root)
    for directory in (root, programs, lib):
        layout.reads.stat(directory)
    if sys.platform == "win32":
        dlls = filter(layout.reads.is_dir, [os.path.join(programs, "x64")])
        return _confirmed(root, BuildPaths([programs, *dlls], [lib], [], []), layout, None)

    stubs, stub_tree, failure = os.path.join(lib, "stubs"), None, None
    if "libcuda.so" not in layout.listdir(stubs):
        add_stub(layout, os.path.join(root, "include"), platform)
        try:
            stub_tree = install(layout.tree())
            stubs = os.path.join(stub_tree.root, os.path.dirname(STUB))
        except NoDirectoryError:  # the toolkit builds everything else without the stub
            failure = "there is no directory for the driver's stub"
    # Resolved, so that repointing /usr/local/cuda does not change what a built program loads.
    run = [next(filter(is_shell_safe, (os.path.realpath(lib), lib)))]
    home = _confirmed(root, BuildPaths([programs], [lib, stubs], run, _rpaths(run)), layout, stub_tree)
    return home._replace(why_not_storable=failure) if failure else home


def _use_tree(snapshot: Snapshot, others: list[Component], toolkit: str | None) -> Home:
    """`toolkit` is the root of the build set, if that is a whole toolkit which lacks some of the `others`."""
    layout = assemble(snapshot.build, others, snapshot.platform)
    if toolkit is not None:
        add_rest_of_toolkit(layout, toolkit, sys.platform == "win32")
    layout.files[MANIFEST] = _manifest([*snapshot.build, *others])
    tree, paths = _install_for_windows(layout) if sys.platform == "win32" else _install_for_linux(layout)
    if toolkit is not None:
        paths.programs.append(os.path.join(toolkit, "bin"))  # for its scripts, which cannot be linked to
    _warn_of_users_files(tree)
    return _confirmed(tree.root, paths, layout, tree)


def _manifest(components: list[Component]) -> bytes:
    """The file that tells discovery which directories a tree came from.

    It holds the versions too. An upgrade keeps the paths, and would otherwise keep the tree's name.
    """
    directories = (c.path if c.kind == "headers" else os.path.dirname(c.path) for c in components)
    content = {
        "origins": list(dict.fromkeys(directories)),
        "versions": {f"{c.kind} {c.name}": [c.version, c.size] for c in components},
    }
    return json.dumps(content, indent=1).encode()


def _install_for_windows(layout: Layout) -> tuple[InstalledTree, BuildPaths]:
    tree = install(layout.tree())
    programs = [os.path.join(tree.root, "bin"), *dict.fromkeys(map(os.path.dirname, layout.libraries))]
    return tree, BuildPaths(programs, [_toolkit_lib(tree.root)], [], [])


def _install_for_linux(layout: Layout) -> tuple[InstalledTree, BuildPaths]:
    run, loads_each_library = run_path(layout.libraries)
    needs_response_file = not all(map(is_shell_safe, run))
    if needs_response_file:
        layout.files[RESPONSE_FILE] = response_file(run)
    tree = install(layout.tree())
    lib = os.path.join(tree.root, "lib")

    # The linker finds the libraries that the user put in the tree, so the loader has to find them too.
    users_libraries = (path for path in (*tree.added, *tree.replaced) if ".so" in os.path.basename(path))
    users_directories = {os.path.dirname(path) for path in users_libraries}
    names = ["lib"] if not loads_each_library or "lib" in users_directories else []
    if "lib64" in users_directories:  # tar replaces that link with a directory
        names.insert(0, "lib64")
    # Never a temporary directory: once that is cleaned, another user could put libraries at its path.
    first = [os.path.join(tree.root, name) for name in names] if is_in_cache(tree.root) else []

    rest = ["@" + os.path.join(tree.root, RESPONSE_FILE)] if needs_response_file else _rpaths(run)
    link = [lib, os.path.join(lib, "stubs")]
    if "lib64" in users_directories:
        link.insert(0, os.path.join(tree.root, "lib64"))
    return tree, BuildPaths([os.path.join(tree.root, "bin")], link, first + run, _rpaths(first) + rest)


def _rpaths(directories: list[str]) -> list[str]:
    return [f"-rpath,{directory}" for directory in directories]


def _warn_of_users_files(tree: InstalledTree) -> None:
    if tree.replaced:
        names = ", ".join(tree.replaced)
        message = f"builds use your own {names} in {tree.root}; delete one to get the package's file back"
        warnings.warn(message, UserWarning, stacklevel=1)
    if (tree.added or tree.replaced) and not is_in_cache(tree.root):
        message = f"{tree.root} holds files of yours, and the system may clean that temporary directory"
        warnings.warn(message, UserWarning, stacklevel=1)


def _confirmed(root: str, paths: BuildPaths, layout: Layout, tree: InstalledTree | None) -> Home:
    """The home, with one fingerprint for the packages that were read and for the tree."""
    fingerprint, why_not_storable = Fingerprint(), tree.passing_fault if tree else None
    for reads in (tree.reads, layout.reads) if tree else (layout.reads,):
        if changed := reads.confirm():
            why_not_storable = f"{changed} changed meanwhile"
        fingerprint.stamps |= reads.fingerprint.stamps
        fingerprint.contents |= reads.fingerprint.contents
    return Home(root, paths, tree.root if tree else None, fingerprint, why_not_storable)
