"""Everything in this process that steers discovery, and the cache key made from it.

Discovery learns about the process from a `Host` alone, and all of a `Host` is in its key, so the two cannot
drift apart. This module runs on every hit.
"""

import os
import sys

from cudasnap import __version__
from cudasnap._entry import clean_path, digest, encode, is_lasting, read_variable, stamp_of, unquote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from cudasnap._interpreter import Interpreter

# The variables that name one directory or file, and those that list directories.
PATH_VARIABLES = (
    *("CUDA_HOME", "CUDA_PATH", "CUDNN_PATH", "NCCL_HOME", "ROCM_PATH", "ROCM_HOME", "CONDA_PREFIX"),
    *("PROGRAMFILES", "SYSTEMROOT", "CUDASNAP_SNAPSHOT", "CUDASNAP_SYSROOT"),
)
SEARCH_VARIABLES = ("PATH", "LD_LIBRARY_PATH")
_NAMED_VARIABLES = frozenset(PATH_VARIABLES + SEARCH_VARIABLES)
OVERRIDE_PREFIXES = (
    *("CUDASNAP_LIBRARY_", "CUDASNAP_HEADERS_", "CUDASNAP_TOOL_"),
    *("CUDASNAP_STATIC_LIBRARY_", "CUDASNAP_BITCODE_"),
)
# A sys.path entry matters only if it holds one of these.
SITE_DIRS = (
    *("nvidia", "torch", "cupy", "jax_plugins"),
    *("cutensor", "cuquantum", "cutlass_library", "nvpl", "_rocm_sdk_core"),
)
_SITE_DIR_SET = frozenset(SITE_DIRS)
_LIST_ENTRIES_ABOVE = 32

# The interpreter that this whole process examines in place of its own. Only our own programs set it.
examined: "Interpreter | None" = None


def examine(interpreter: "Interpreter") -> None:
    """Answer every lookup for another interpreter, as `snapshot --python` does. Call it before the first."""
    global examined
    examined = interpreter


def component_id(kind: str, name: str) -> str:
    """How the catalog, `Problem.blocks` and the cache refer to a component: "library nvjitlink"."""
    return f"{kind} {name.lower()}"


class Host:
    """This process as discovery sees it, or another `interpreter` if that were started here.

    Making one raises OSError if `sys.path` cannot be examined.

    Attributes:
        cuda: The release that the caller asked for, as `parse_cuda` gives it.
        prefix: The interpreter's `sys.prefix`.
        platform: Such as "linux-x86_64".
        variables: The variables that steer discovery, with the caller's `overrides` laid over them.
        sites: The `sys.path` entries that hold CUDA wheels or a framework.
    """

    __slots__ = ("cuda", "platform", "prefix", "sites", "variables")

    def __init__(
        self,
        cuda: "str | None" = None,
        overrides: "dict[str, str] | None" = None,
        interpreter: "Interpreter | None" = None,
    ) -> None:
        python = interpreter or examined or sys  # an Interpreter has the attributes that are read here
        self.cuda = cuda
        self.prefix: str = python.prefix
        self.platform = _platform(python.version)
        self.variables = _variables()
        if overrides:
            self.variables.pop("CUDASNAP_SNAPSHOT", None)  # an argument outranks a variable
            self.variables |= overrides
        self.sites = _sites(python.path)

    def key(self) -> bytes:
        """The key for a snapshot that is discovered."""
        return self._key(sorted(self.variables), self.sites) + self._machine()

    def pinned_key(self, export: bytes) -> bytes:
        """The key for an exported snapshot. It holds nothing that an image layer or another node changes."""
        overrides = sorted(name for name in self.variables if name.startswith(OVERRIDE_PREFIXES))
        return self._key(overrides, []) + f"{len(export)} {digest(export)}".encode()

    def _key(self, names: "list[str]", sites: "list[str]") -> bytes:
        variables = [f"{name}={self.variables[name]}" for name in names]
        return encode(
            "\0".join([__version__, self.platform, self.prefix, self.cuda or "", *variables, *sites, ""])
        )

    def _machine(self) -> bytes:
        """Tells apart machines that share a home. Nodes that boot one image share an entry."""
        if sys.platform == "win32":
            return encode(os.environ.get("COMPUTERNAME", ""))
        status = _stat_or_none(self.variables.get("CUDASNAP_SYSROOT", "") + "/etc/ld.so.cache")
        return encode(os.uname().nodename) if status is None else stamp_of(status)


def parse_cuda(cuda: object) -> "str | None":
    """`cuda=` or its default, as "12" or "12.9"."""
    name = "cuda"
    if cuda is None:
        name, cuda = "CUDASNAP_CUDA", read_variable("CUDASNAP_CUDA")
        if not cuda:
            return None
    # A float is refused: 12.10 would arrive as 12.1.
    if isinstance(cuda, bool) or not isinstance(cuda, str | int):
        raise TypeError(f'cuda must be a string such as "12" or "12.9", not {cuda!r}')
    parts = str(cuda).strip().removeprefix("cu").split(".")
    if len(parts) > 2 or not all(part.isascii() and part.isdigit() and len(part) < 3 for part in parts):
        raise ValueError(f'{name} must be a major or a major and minor, such as "12" or "12.9", not {cuda!r}')
    return ".".join(str(int(part)) for part in parts)


def _platform(python_version: str) -> str:
    if sys.platform == "win32":
        return "windows-aarch64" if "ARM64" in python_version else "windows-x86_64"
    return f"{sys.platform}-{os.uname().machine}"


def _variables() -> "dict[str, str]":
    env = os.environ
    found = {}
    for name in env:
        if name not in _NAMED_VARIABLES and "CUDASNAP_" not in name:
            continue  # nearly all of them, so this test is a quick one
        if name in PATH_VARIABLES or name.startswith(OVERRIDE_PREFIXES):
            # `CUDA_HOME=$CUDA_HOME:/opt/cuda` gives no relative path, and must be reported as it was typed.
            found[name] = env[name] if env[name].startswith(os.pathsep) else clean_path(env[name])
        elif name in SEARCH_VARIABLES:
            found[name] = env[name].strip()
        elif name == "CUDASNAP_SOURCES":
            found[name] = unquote(env[name])
    return {name: value for name, value in found.items() if value}


def _sites(search_path: "list[str]") -> "list[str]":
    """The sys.path entries that matter, tested live so that the script's directory does not split the key."""
    stdlib = os.path.dirname(os.__file__)
    # Bazel, Nix and Spack give each package an entry. Listing so small a directory is quicker than trying
    # each name in it. The usual few entries are not listed, since one of them may hold a whole data set.
    lists_entries = len(search_path) > _LIST_ENTRIES_ABOVE
    sites = []
    for entry in dict.fromkeys(search_path):
        if not isinstance(entry, str) or entry.endswith((".zip", "lib-dynload")) or entry == stdlib:
            continue
        base = (entry or ".") + os.sep
        for name in _possible_site_dirs(base) if lists_entries and entry else SITE_DIRS:
            if _stat_or_none(base + name) is not None:
                sites.append(os.path.abspath(base))
                break
    return sites


def _possible_site_dirs(directory: str) -> "Iterable[str]":
    try:
        return _SITE_DIR_SET.intersection(map(str.lower, os.listdir(directory)))  # Windows ignores case
    except FileNotFoundError:
        return ()
    except (OSError, ValueError):
        return SITE_DIRS  # a directory that cannot be listed may still be searched


def _stat_or_none(path: str) -> "os.stat_result | None":
    """Not os.access or os.path.exists: they take an I/O error for absence, and another CUDA would win."""
    try:
        return os.stat(path)
    except (FileNotFoundError, ValueError):
        return None
    except OSError as error:
        if is_lasting(error):
            return None
        raise
