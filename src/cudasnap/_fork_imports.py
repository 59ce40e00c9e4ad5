"""Finishing, in a forked child, the imports that other threads had begun. The package's fork handler uses it.

Any module may be half imported when this one is, so it imports none but `sys`.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class _InterruptedImports:
    """An import hook that runs each half-imported module again, in the module object that it already has.

    A new object would lack the submodules that had finished, and they would still refer to the old one.
    """

    def __init__(self) -> None:
        self.modules: dict[str, tuple[ModuleType, ModuleSpec, Any]] = {}  # each with its spec and loader

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in self.modules:
            return None
        _, spec, _ = self.modules[name]
        spec.loader = self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: "ModuleSpec") -> "ModuleType":
        module, _, spec.loader = self.modules.pop(spec.name)
        return module

    def exec_module(self, module: "ModuleType") -> None:
        """importlib requires this method, but calls the real loader's, which `create_module` puts back."""


_hook = _InterruptedImports()


def release(locks: "dict[str, Any]", abandoned: "list[str]") -> None:
    """Drop the import locks of these modules, and have the next import run each half-imported one again."""
    # Submodules come first, while their packages are still in sys.modules.
    for name in sorted(abandoned, reverse=True):
        locks.pop(name, None)
        module = sys.modules.get(name)
        spec = getattr(module, "__spec__", None)
        if module is None or spec is None:
            continue
        package, _, attribute = name.rpartition(".")
        if getattr(spec, "_initializing", False):
            del sys.modules[name]
            if hasattr(module, "__builtins__"):  # its Python code had started to run
                _hook.modules[spec.name] = module, spec, spec.loader
        elif package in sys.modules:
            vars(sys.modules[package]).setdefault(attribute, module)  # the last step of an import
    if _hook.modules and _hook not in sys.meta_path:
        sys.meta_path.insert(0, _hook)
    if sys.version_info < (3, 13):
        # When msgspec's extension starts a second time, it calls PyState_FindModule, which in these versions
        # can read one slot past the end of a list. Loading any other module of its kind lengthens that list.
        import _tracemalloc  # noqa: F401
