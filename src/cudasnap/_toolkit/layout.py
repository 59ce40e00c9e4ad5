"""What a toolkit root holds, worked out from a snapshot's components."""

import os
import re
from collections.abc import Iterable
from typing import TypeAlias

from cudasnap._model.snapshot import Component
from cudasnap._store.reads import FileReads
from cudasnap._toolkit import stub
from cudasnap._toolkit.headers import merge_headers

# nvcc runs or reads these, and they are no components of their own.
COMPANIONS = ("cudafe++", "__nvcc_device_query", "tileiras", "crt")
CCCL_PACKAGES = ("cccl", "cub", "libcudacxx", "thrust")
PROFILE = "bin/nvcc.profile"
STUB = "lib/stubs/libcuda.so"

# A directory, a file's bytes, or the path that a link leads to.
Node: TypeAlias = "Tree | bytes | str"
Tree: TypeAlias = dict[str, Node]


class Layout:
    """What a tree is to hold.

    Attributes:
        files: By its path in the tree, a file's bytes or a link's target. The first under a name stays.
        libraries: The shared libraries that a built program may load.
        reads: The directories and files of the packages that this was worked out from.
    """

    def __init__(self) -> None:
        self.files: dict[str, str | bytes] = {}
        self.libraries: list[str] = []
        self.reads = FileReads()

    def listdir(self, directory: str) -> list[str]:
        return sorted(self.reads.listdir(directory))

    def add(self, destination: str, directory: str, pattern: str) -> None:
        """Link the entries of a directory that match a pattern into the tree's `destination`."""
        for name in self.listdir(directory):
            if re.fullmatch(pattern, name, re.IGNORECASE) and exists(os.path.join(directory, name)):
                self.files.setdefault(f"{destination}/{name}", os.path.join(directory, name))

    def tree(self) -> Tree:
        root: Tree = {}
        for path, item in sorted(self.files.items()):
            *parents, name = path.split("/")
            directory = root
            for parent in parents:
                child = directory.setdefault(parent, {})
                assert isinstance(child, dict)
                directory = child
            directory[name] = item
        return root


def exists(path: str) -> bool:
    """As `os.path.exists`, but a fault such as EIO raises, or a tree would lack the file for good.

    The path gets no stamp: that of its directory is enough, and keeps a hit short.
    """
    return FileReads().stat(path) is not None


def links_to_entries(directory: str, names: Iterable[str]) -> Tree:
    """What stands for a directory, entry by entry, where one link to all of it cannot."""
    paths = {name: os.path.join(directory, name) for name in sorted(names)}
    return {name: path for name, path in paths.items() if exists(path)}


def assemble(build: Iterable[Component], others: Iterable[Component], platform: str) -> Layout:
    """The layout for a build set, and for the other components of its major."""
    build, others, layout = list(build), list(others), Layout()
    windows = platform.startswith("windows")
    paths = {(c.kind, c.name): c.path for c in build}
    _add_programs(layout, [c for c in (*build, *others) if c.kind == "tool"], windows)
    layout.files["nvvm/libdevice/libdevice.10.bc"] = paths["bitcode", "device"]

    build_headers, other_headers = (
        {c.name: c.path for c in group if c.kind == "headers"} for group in (build, others)
    )
    # fatbinary's headers and nvvm.h come in the packages of nvcc and nvvm, not in the runtime's.
    nvcc_root, nvvm_root = (
        os.path.dirname(os.path.dirname(paths["tool", name])) for name in ("nvcc", "cicc")
    )
    layout.add("include", os.path.join(nvcc_root, "include"), r"fatbinary\w*\.h")
    for root in (nvvm_root, os.path.dirname(nvvm_root)):
        layout.add("include", os.path.join(root, "include"), r"nvvm\.h")
    for name, path in merge_headers(build_headers, other_headers, layout.listdir).items():
        layout.files.setdefault(f"include/{name}", path)
    if "include/nvvm.h" in layout.files:
        layout.files["nvvm/include/nvvm.h"] = layout.files["include/nvvm.h"]
    if "cccl" in build_headers:
        _add_cccl_packages(layout, build_headers["cccl"])

    libraries = [c for c in (*build, *others) if c.kind in ("library", "static-library")]
    if windows:
        _add_import_libraries(layout, libraries, build_headers["cudart"])
        return layout
    _add_libraries(layout, libraries)
    add_stub(layout, build_headers["cudart"], platform)
    layout.files[PROFILE] = _profile(layout, real_nvcc(paths["tool", "nvcc"]))
    layout.files["lib64"] = "lib"
    return layout


def add_rest_of_toolkit(layout: Layout, root: str, is_windows: bool) -> None:
    """Add what a whole toolkit has besides components, so that a build which suits it also suits the tree."""
    taken = {path.partition("/")[0] for path in layout.files}
    # CMake and nvcc would take the headers and libraries from `targets`, and miss the tree's.
    for name in set(layout.listdir(root)) - taken - {"targets", "lib", "lib64"}:
        if not name.startswith("."):
            layout.files[name] = os.path.join(root, name)
    programs = os.path.join(root, "bin")
    for name in layout.listdir(programs):
        path = os.path.join(programs, name)
        if os.path.isfile(path) and not name.lower().endswith(".dll") and not _is_script(path):
            layout.files.setdefault(f"bin/{name}", path)
    # No file of a library that the set takes from elsewhere is added: it would be of another release.
    stems = "|".join(re.escape(_stem(path)) for path in layout.libraries)
    if is_windows:
        layout.add("lib/x64", os.path.join(root, "lib", "x64"), r".*\.lib")
    else:
        layout.add("lib", os.path.join(root, "lib64"), rf"(?!({stems})([-_]\w+)?\.so).*\.(a|so[.\d]*)")
        layout.add("lib/stubs", os.path.join(root, "lib64", "stubs"), r"libnvidia-ml\.so")


def _stem(library: str) -> str:
    """Such as "libcudart", for any of its files."""
    return re.split(r"\.so|\.a$", os.path.basename(library))[0]


def add_stub(layout: Layout, include: str, platform: str) -> None:
    """Add a libcuda.so to link against, which exports what the headers in `include` declare."""
    machine = platform.partition("-")[2]
    if machine in stub.MACHINES:
        names = filter(stub.HEADERS.__contains__, layout.listdir(include))
        texts = [layout.reads.read(os.path.join(include, name)) for name in names]
        layout.files[STUB] = stub.stub_library(stub.driver_functions(texts), machine)


def real_nvcc(path: str) -> str:
    """The program behind Debian's nvcc, a script that would start it with Debian's profile. Else `path`."""
    debian = os.path.join(os.path.dirname(os.path.dirname(path)), "lib", "nvidia-cuda-toolkit", "bin", "nvcc")
    return debian if exists(debian) else path


def _add_programs(layout: Layout, tools: list[Component], windows: bool) -> None:
    paths = {tool.name: tool.path for tool in reversed(tools)}
    paths["nvcc"] = real_nvcc(paths["nvcc"])
    for name, path in paths.items():
        # A script finds its files from the path that it was called by, and would fail through a link.
        if name == "nvcc" or not _is_script(path):
            file = name + ".exe" if windows else name
            layout.files[f"nvvm/bin/{file}" if name == "cicc" else f"bin/{file}"] = path
    names = (*COMPANIONS, "nvcc.profile") if windows else COMPANIONS
    # Not the whole directory: conda's and Debian's also hold python, and `bin` goes first on PATH.
    for tool in ("nvcc", "fatbinary"):
        if tool in paths:
            layout.add("bin", os.path.dirname(paths[tool]), f"({'|'.join(map(re.escape, names))})(\\.exe)?")


def _is_script(path: str) -> bool:
    return FileReads().read(path, 2) == b"#!"


def _add_libraries(layout: Layout, components: list[Component]) -> None:
    stems = []
    for component in components:
        stem = _stem(component.path)
        # conda and Nix link to the directory that has the static libraries. An installer that links a
        # wheel's files links into its own cache, which is no place for a run path.
        real = component.path if component.source == "wheel" else os.path.realpath(component.path)
        path = real if os.path.basename(real).startswith(stem) else component.path
        stems.append((stem, os.path.dirname(path)))
        if component.kind == "library":
            layout.libraries.append(path)
            layout.files.setdefault(f"lib/{stem}.so", path)
        layout.files.setdefault(f"lib/{os.path.basename(path)}", path)
    # Then the sonames, and what ships with each: libcudart_static.a, libcudnn_ops.so.9.
    for stem, directory in stems:
        layout.add("lib", directory, rf"{re.escape(stem)}([-_]\w+)?\.(a|so[.\d]*)")
        if stem == "libcudart":
            layout.add("lib", directory, r"libculibos\.a")
    for name, item in list(layout.files.items()):
        if name.startswith("lib/libnvvm.so"):
            layout.files[name.replace("lib/", "nvvm/lib64/", 1)] = item


def _add_import_libraries(layout: Layout, components: list[Component], runtime_include: str) -> None:
    """On Windows a program links with `.lib` files, and finds the DLLs through PATH."""
    layout.add("lib/x64", os.path.join(os.path.dirname(runtime_include), "lib", "x64"), r"cuda\w*\.lib")
    for component in components:
        directory = os.path.dirname(component.path)
        if component.kind == "static-library":
            layout.files.setdefault(f"lib/x64/{os.path.basename(component.path)}", component.path)
            continue
        layout.libraries.append(component.path)
        root = re.sub(r"[\\/]bin([\\/](x64|x86_64))?$", "", directory)
        names = rf"{re.escape(component.name)}([-_]\w+)?\.lib"
        if component.name == "cudart":
            names += r"|cuda\.lib"  # the driver's import library ships with the runtime
        for parts in (("lib", "x64"), ("lib",)):
            layout.add("lib/x64", os.path.join(root, *parts), names)


def _add_cccl_packages(layout: Layout, include: str) -> None:
    """For find_package(CCCL). Linked file by file, since each finds the headers by a relative path."""
    root = os.path.dirname(include.removesuffix(os.sep + "cccl"))
    for base in (os.path.join(root, "cccl", "lib", "cmake"), os.path.join(root, "lib", "cmake")):
        for package in filter(CCCL_PACKAGES.__contains__, layout.listdir(base)):
            layout.add(f"lib/cmake/{package}", os.path.join(base, package), r".*\.cmake")


def _profile(layout: Layout, nvcc: str) -> bytes:
    """The nvcc.profile for the tree. The ones from conda and Debian describe their own layouts."""
    # Debian keeps wrappers for a host compiler that nvcc supports beside it.
    for compiler in ("gcc", "g++") if "nvidia-cuda-toolkit" in nvcc.split(os.sep) else ():
        layout.add("host", os.path.dirname(nvcc), re.escape(compiler))
    host = "$(TOP)/host:" if "host/gcc" in layout.files else ""
    lines = [
        "TOP = $(_HERE_)/..",
        "CICC_PATH = $(TOP)/nvvm/bin",
        "NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice",
        f"PATH += $(CICC_PATH):$(_HERE_):{host}",
        'INCLUDES += "-I$(TOP)/include" $(_SPACE_)',
        'LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib/stubs" "-L$(TOP)/lib"',
    ]
    if "include/cccl" in layout.files:
        lines.append('SYSTEM_INCLUDES += "-isystem" "$(TOP)/include/cccl" $(_SPACE_)')
    return "".join(line + "\n" for line in lines).encode()
