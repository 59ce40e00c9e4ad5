"""An entry is read only by the code that wrote it, however that code was installed."""

import compileall
import re
import shutil
from pathlib import Path

import pytest

import cudasnap

NEW_ROW_ORDER = "\nSPECS = type(SPECS)(reversed(SPECS))\n"


def install(directory, form, added_to_catalog):
    """A copy of the package, at the same version. Returns its entry for PYTHONPATH."""
    package = directory / "cudasnap"
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(Path(cudasnap.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (rows,) = package.glob("*catalog/rows.py")
    rows.write_text(rows.read_text() + added_to_catalog)
    for module in package.glob("_entry.py"):  # the tests may be running on a wheel, which carries its digest
        module.write_text(re.sub(r'(?m)^BUILT_FROM = ".*"', 'BUILT_FROM = ""', module.read_text()))
    if form.startswith("without"):
        compileall.compile_dir(package, legacy=True, quiet=2)
        for source in package.rglob("*.py"):
            if form == "without sources" or source.name != "__init__.py":
                source.unlink()
    return shutil.make_archive(directory, "zip", directory) if form == "zip" else directory


def discovers(machine):
    """Whether a new process's lookup writes an entry."""

    def entries():
        return {path: path.stat().st_mtime_ns for path in machine.cache.rglob("*.entry")}

    before = entries()
    assert machine.run("cudasnap.find_library('nvrtc'); result = cudasnap.__file__").startswith(
        str(machine.base)
    )
    return entries() != before


@pytest.mark.parametrize("form", ["directory", "zip", "without sources", "without most sources"])
def test_a_copy_with_another_catalog_does_not_read_the_old_entry(machine, form):
    machine.add_wheels("12.9")
    machine.sites.append(install(machine.base / "copy", form, ""))
    assert [discovers(machine), discovers(machine)] == [True, False]
    install(machine.base / "copy", form, NEW_ROW_ORDER)
    assert [discovers(machine), discovers(machine)] == [True, False]
