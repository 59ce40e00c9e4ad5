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


def rerun_in_place(modules: "list[tuple[ModuleType, ModuleSpec]]") -> None:
    """Have the next import of each of these run it again. They must be out of `sys.modules` already."""
    for module, spec in modules:
        _hook.modules[spec.name] = module, spec, spec.loader
    if _hook not in sys.meta_path:
        sys.meta_path.insert(0, _hook)
