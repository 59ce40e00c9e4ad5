"""A built copy of cudasnap reads only the entries that the same source wrote, whatever its version."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import skeletons, wheels

PROJECT = Path(__file__).parents[2]
BUILD_INPUTS = ("pyproject.toml", "hatch_build.py", "README.md", ".gitignore")
FIND = """
try:
    found = cudasnap.find_library("curand")
except (cudasnap.NotFoundError, ValueError):
    found = None
result = cudasnap.__file__, found
"""


def clone(directory):
    shutil.copytree(PROJECT / "src", directory / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in BUILD_INPUTS:
        if (PROJECT / name).exists():
            shutil.copy(PROJECT / name, directory)
    return directory


def rename_in_catalog(source, old, new):
    for path in (source / "src/cudasnap").glob("*catalog/*.py"):
        path.write_text(path.read_text().replace(old, new))


def install(source, route, target):
    """Install from a clone's directory, from its sdist or from its git URL, with no network."""
    env = {**os.environ, "PYTHONPATH": str(wheels.site("hatchling"))}

    def run(*command):
        subprocess.run(command, cwd=source, env=env, check=True)

    requirement = source
    if route == "sdist":
        run(sys.executable, "-m", "hatchling", "build", "--target", "sdist")
        (requirement,) = source.glob("dist/*.tar.gz")
    elif route == "git":
        run("git", "init", "--quiet")
        run("git", "add", ".")
        author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=0")
        run("git", *author, "commit", "--quiet", "--message", "Start")
        requirement = f"git+{source.as_uri()}"
    options = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile")
    run(sys.executable, "-m", "pip", "install", *options, "--target", target, requirement)
    return target


@pytest.mark.parametrize("route", ["directory", "sdist", "git"])
def test_builds_that_differ_by_a_catalog_row_keep_their_own_entries(machine, tmp_path, route):
    toolkit = machine.add_toolkit("12.9")
    skeletons.library(toolkit / "lib64", "curand", "10", "10.3.10.19")
    older = clone(tmp_path / "older")
    rename_in_catalog(older, "curand", "cudice")
    without_row = install(older, route, tmp_path / "without")
    with_row = install(clone(tmp_path / "newer"), route, tmp_path / "with")

    # Each takes the other's place, as a reinstall would do.
    place = tmp_path / "installed"
    machine.sites.append(place)
    for build in (without_row, with_row, without_row, with_row):
        build.rename(place)
        imported, found = machine.run(FIND)
        place.rename(build)
        assert Path(imported).is_relative_to(place)
        assert (found is not None) == (build == with_row)
    assert len(list(machine.cache.glob("*/snapshots/*.entry"))) == 2


def test_a_wheel_shares_entries_with_its_source_and_reads_none_of_it_on_a_hit(machine, tmp_path):
    machine.add_toolkit("12.9")
    source = clone(tmp_path / "clone")
    installed = install(source, "sdist", tmp_path / "installed")
    assert not machine.lookup(env={"PYTHONPATH": source / "src"}).was_hit
    # A copy that read its own source to tell itself apart would notice this.
    (installed / "cudasnap/unused.py").write_text("unused = 1\n")
    assert machine.lookup(env={"PYTHONPATH": installed}).was_hit
