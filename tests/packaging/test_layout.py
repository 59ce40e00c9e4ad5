"""The shape of the source tree. import-linter holds the layers and the absence of cycles."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "src/cudasnap"
SUBPACKAGES = sorted(str(path.parent.relative_to(PACKAGE)) for path in PACKAGE.glob("*/**/__init__.py"))


@pytest.mark.parametrize("subpackage", SUBPACKAGES)
def test_a_subpackages_init_holds_only_its_docstring(subpackage):
    module = ast.parse((PACKAGE / subpackage / "__init__.py").read_text())
    assert ast.get_docstring(module)
    assert [ast.unparse(statement) for statement in module.body[1:]] == []


def test_every_directory_of_modules_is_a_package():
    """import-linter does not see the modules of a directory that lacks an __init__.py."""
    directories = {path.parent for path in PACKAGE.rglob("*.py")}
    assert [directory for directory in directories if not (directory / "__init__.py").exists()] == []
