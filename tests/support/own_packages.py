"""Hides the CUDA wheels and frameworks of the environment that runs the tests from a Machine's processes.

cudasnap searches every `sys.path` entry, so a contributor's `[cu13]` or torch would otherwise be part of each
test. A `sitecustomize` module swaps each such entry for a *view*: a directory of links to everything else in
it. It also keeps the frameworks importable, without putting them on `sys.path`.
"""

import os
import py_compile
import re
import site
import sys

FRAMEWORKS = ("torch", "cupy", "jax_plugins")
CUDA_WHEELS = ("nvidia", "cutensor", "cuquantum", "cutlass_library", "nvpl", "_rocm_sdk_core")
HIDDEN = frozenset(FRAMEWORKS + CUDA_WHEELS)
# `snapshot check` tries whatever has such a record.
RECORDS = re.compile(r"(torch|triton|cupy|jax|numba_cuda|tensorflow|onnxruntime|ctranslate2|nvidia).*-info")

SITECUSTOMIZE = """\
import sys

VIEWS = {views!a}
originals = [entry for entry in sys.path if entry in VIEWS]
sys.path[:] = [VIEWS.get(entry, entry) for entry in sys.path]


class FrameworkFinder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in {frameworks!r}:
            from importlib.machinery import PathFinder

            return PathFinder.find_spec(name, originals)


sys.meta_path.append(FrameworkFinder)
"""


def site_dirs():
    """The directories into which this environment installs packages."""
    candidates = [*site.getsitepackages(), site.getusersitepackages()]
    return [entry for entry in candidates if entry in sys.path and os.path.isdir(entry)]


def hide(directory):
    """Write the views and their `sitecustomize` into `directory`, which is to go on PYTHONPATH.

    Returns the view of each site directory that needs one. If none does, nothing is written.
    """
    views = {}
    for original in site_dirs():
        names = set(os.listdir(original))
        hidden = names & HIDDEN | set(filter(RECORDS.fullmatch, names))
        if hidden:
            view = directory / f"site-packages-{len(views)}"
            view.mkdir(parents=True)
            for name in names - hidden:
                (view / name).symlink_to(os.path.join(original, name))
            views[original] = str(view)
    if views:
        module = directory / "sitecustomize.py"
        module.write_text(SITECUSTOMIZE.format(views=views, frameworks=FRAMEWORKS))
        # Compiled for good, so that starting a process writes nothing, even after a test resets file times.
        py_compile.compile(str(module), invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    return views
