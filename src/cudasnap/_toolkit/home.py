"""The cold path: choose a real toolkit or assemble a tree, and store the entry that names it."""

import json
import os
import sys
from contextlib import suppress

from cudasnap import _lookup
from cudasnap._catalog.index import get_spec
from cudasnap._discovery.places import MANIFEST
from cudasnap._entry import Entry
from cudasnap._home import BUCKET, home_key, is_safe_parent, read_home
from cudasnap._model.snapshot import Component, Snapshot
from cudasnap._store import publish as store
from cudasnap._store.stamps import settled_stamp
from cudasnap._toolkit import tree
from cudasnap._toolkit.layout import STUB, Layout, add_stub, assemble, real_nvcc
from cudasnap._toolkit.paths import is_cached, is_plain, tree_directories
from cudasnap._toolkit.runpath import response_file, run_path
from cudasnap.errors import CudaSnapError

RESPONSE_FILE = "run-path.rsp"
# These must be of nvcc's minor, so one that the build set lacks is left out.
BUILD_ONLY = (
    *("nvcc", "ptxas", "cicc", "nvlink", "fatbinary", "bin2c", "nvvm"),
    *("crt", "cccl", "cudart", "cudart_static", "cudadevrt"),
)
LOCK_WAIT = 60

Head = dict[str, list[str]]


def prepare(cuda: str | None) -> Entry:
    if not _lookup.current_entry(cuda).is_current():
        # Packages changed under this process, and a tree of their files would not be the set that was chosen.
        _lookup.refresh(cuda=cuda)
        _lookup.ask("build", cuda)
    source = _lookup.current_entry(cuda)
    key = home_key(source)

    def build() -> Entry:
        facts, head = _make_home(_lookup.snapshot_of(source))
        entry = store.make_entry(key, facts, head, b"")
        store.publish(BUCKET, entry)
        return entry

    return store.produce(BUCKET, key, lambda: read_home(key), build, wait=LOCK_WAIT)


def _make_home(snapshot: Snapshot) -> tuple[tree.Facts, Head]:
    build = list(snapshot.build)
    if toolkit := _toolkit(build):
        return _use_toolkit(*toolkit, snapshot.platform)

    rest = (c for c in snapshot.components if c.name not in BUILD_ONLY and c.kind != "bitcode")
    others = [c for c in rest if get_spec(c.kind, c.name).family == "cuda"]
    layout = assemble(build, others, snapshot.platform)
    layout.files[MANIFEST] = _manifest([*build, *others])
    return _use_tree(layout)


def _manifest(components: list[Component]) -> bytes:
    """Discovery follows the origins. The versions make an upgrade, which keeps the paths, rename the tree."""
    directories = (c.path if c.kind == "headers" else os.path.dirname(c.path) for c in components)
    content = {
        "origins": list(dict.fromkeys(directories)),
        "versions": {f"{c.kind} {c.name}": [c.version, c.size] for c in components},
    }
    return json.dumps(content, indent=1).encode()


def _use_tree(layout: Layout) -> tuple[tree.Facts, Head]:
    if sys.platform == "win32":
        home = _install(layout)
        head = _head(home, os.path.join(home, "lib", "x64"))
        head["programs"] += dict.fromkeys(map(os.path.dirname, layout.libraries))
    else:
        run, exact = run_path(layout.libraries)
        if not all(map(is_plain, run)):
            layout.files[RESPONSE_FILE] = response_file(run)
        home = _install(layout)
        lib = os.path.join(home, "lib")
        # Not a temporary directory: once that is cleaned, another user could put libraries at its path.
        first = [lib] if not exact and is_cached(home) else []
        head = _head(home, lib, os.path.join(lib, "stubs"))
        head["run"] = first + run
        if RESPONSE_FILE in layout.files:
            head["options"] = [*_rpaths(first), "@" + os.path.join(home, RESPONSE_FILE)]
        else:
            head["options"] = _rpaths(first + run)
    return layout.facts, {**head, "parents": [os.path.dirname(home)]}


def _use_toolkit(root: str, lib: str, platform: str) -> tuple[tree.Facts, Head]:
    layout, head, stubs = Layout(), _head(root, lib), os.path.join(lib, "stubs")
    layout.facts.update({path: settled_stamp(path) for path in (root, lib, os.path.join(root, "bin"))})
    if sys.platform == "win32":
        head["programs"] += filter(os.path.isdir, [os.path.join(root, "bin", "x64")])
        return layout.facts, head
    # Resolved, so that repointing /usr/local/cuda does not change what a built program loads.
    head["run"] = [next(filter(is_plain, (os.path.realpath(lib), lib)))]
    head["options"] = _rpaths(head["run"])
    if "libcuda.so" not in layout.listdir(stubs):
        add_stub(layout, os.path.join(root, "include"), platform)
        with suppress(CudaSnapError):  # the toolkit builds everything else without it
            own = _install(layout)
            stubs, head["parents"] = os.path.join(own, os.path.dirname(STUB)), [os.path.dirname(own)]
    head["link"].append(stubs)
    return layout.facts, head


def _head(home: str, *link: str) -> Head:
    """`make_variables` says what the records mean."""
    return {"home": [home], "programs": [os.path.join(home, "bin")], "link": list(link)}


def _rpaths(directories: list[str]) -> list[str]:
    return [f"-rpath,{directory}" for directory in directories]


def _toolkit(build: list[Component]) -> tuple[str, str] | None:
    """The root and its library directory, if the build set is a toolkit that tools can use as it lies."""
    nvcc = next(c for c in build if (c.kind, c.name) == ("tool", "nvcc"))
    root = os.path.dirname(os.path.dirname(nvcc.path))
    if nvcc.source == "wheel" or real_nvcc(nvcc.path) != nvcc.path or not is_plain(root):
        return None
    windows = sys.platform == "win32"
    lib = os.path.join(root, "lib", "x64") if windows else os.path.join(root, "lib64")
    needed = (
        os.path.join(lib, "cudart.lib" if windows else "libcudart.so"),
        os.path.join(root, "bin", "nvcc.profile"),
        os.path.join(root, "include", "cuda_runtime.h"),
        os.path.join(root, "nvvm", "libdevice"),
    )
    inside = (os.path.join(root, ""), os.path.join(os.path.realpath(root), ""))
    whole = all(c.path.startswith(inside) or os.path.realpath(c.path).startswith(inside) for c in build)
    return (root, lib) if whole and all(map(os.path.exists, needed)) else None


def _install(layout: Layout) -> str:
    """The path of a whole, trusted tree with this layout. Its stamps are added to the layout's facts."""
    content = layout.tree()
    name, failures = tree.digest(content), []
    for directory in tree_directories():
        root = os.path.join(directory, name)
        if not is_safe_parent(directory):
            failures.append(f"  {directory}: it cannot be created, or another user can write to it\n")
            continue
        try:
            facts = tree.verify(root, content) or tree.publish(root, content)
        except OSError as error:
            failures.append(f"  {directory}: {error.strerror or error}\n")
            continue
        if facts is not None:
            layout.facts.update(facts)
            return root
        failures.append(f"  {directory}: it does not keep files or their permissions as written\n")
    raise CudaSnapError(
        f"there is no directory to assemble a CUDA toolkit in\n{''.join(failures)}"
        "hint: set CUDASNAP_CACHE_DIR to a directory of your own, with a name of letters and digits"
    )
