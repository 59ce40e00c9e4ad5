"""Files that a user puts in `$CUDA_HOME` go on working there, and are never deleted."""

import os
import shutil
import subprocess

import pytest
from toolchain.builds import build, copy_wheels, cuda_home, is_hit, warm_home

from support import skeletons, wheels

MINE = "// the only copy\n"
WITHOUT_SYMLINKS = """
import errno, os
def refuse(*arguments, **options):
    raise OSError(errno.EPERM, "not permitted")
os.symlink = refuse
result = cudasnap.cuda_home()
"""


def put(path):
    """As `mv` does, this replaces a link and does not write through it."""
    path.unlink(missing_ok=True)
    return skeletons.write(path, MINE)


def copies_of_mine(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if path.stat().st_size == len(MINE) and path.read_text() == MINE]


def test_a_library_installed_into_the_root_builds_and_loads(builder):
    builder.use(*wheels.NVCC130)
    home = warm_home(builder)
    (home / "include/mine.h").write_text("int mine();")
    (builder.cwd / "mine.cpp").write_text("int mine() { return 42; }")
    subprocess.run(
        ["g++", "-shared", "-fPIC", "mine.cpp", "-o", home / "lib64/libmine.so"], cwd=builder.cwd, check=True
    )
    (home / "lib/libmine.so").chmod(0o775)  # as under umask 002
    (builder.cwd / "app.cpp").write_text("#include <mine.h>\nint main() { return mine(); }")

    assert build(builder, "nvcc", "app.cpp", "-o", "app", "-lmine") == ""
    assert subprocess.run([builder.cwd / "app"], env={}).returncode == 42
    assert is_hit(builder)


@pytest.mark.parametrize("name", ["include/cuda_fp16.h", "lib/libcudart.so", "bin/nvcc.profile"])
def test_a_replaced_file_stays_and_is_named_until_it_is_deleted(machine, name):
    machine.use(*wheels.NVCC130)
    home = warm_home(machine)
    original = (home / name).read_bytes()
    put(home / name)
    warning = machine.command("env").stderr
    assert (home / name).read_bytes() == MINE.encode()
    assert warning.startswith(f"warning: builds use your own {name} in {home}")
    (home / name).unlink()
    assert (cuda_home(machine) / name).read_bytes() == original


def test_damage_is_mended_around_the_users_files(machine):
    machine.use(*wheels.NVCC130)
    home = warm_home(machine)
    mine = [put(home / name) for name in ("notes.txt", "include/mine/deep/a.h", "bin/tool")]
    (home / "lib/libmine.so").symlink_to("/nowhere")
    (home / "bin/ptxas").unlink()
    assert cuda_home(machine) == home
    assert sorted(copies_of_mine(home)) == sorted(mine)
    assert os.readlink(home / "lib/libmine.so") == "/nowhere"
    assert (home / "bin/ptxas").exists()


def test_a_directory_that_tar_put_in_place_of_a_link_gets_both_sets_of_files(machine):
    machine.use(*wheels.NVCC130)
    home = warm_home(machine)
    for link in ("lib64", "include/crt"):
        (home / link).unlink()
    mine = [put(home / "lib64/libmine.so"), put(home / "include/crt/mine.h")]
    assert warm_home(machine) == home
    assert all(
        path.exists() for path in (*mine, home / "lib64/libcudart.so", home / "include/crt/host_config.h")
    )
    machine.command("cache", "clear", "--toolkits")
    assert sorted(path for path in home.rglob("*") if not path.is_dir()) == sorted(mine)


@pytest.mark.parametrize(
    ("name", "mode"), [("include", 0o777), ("include/mine.h", 0o666)], ids=["directory", "file"]
)
def test_what_others_could_have_written_is_moved_out_of_the_root_and_kept(machine, name, mode):
    machine.use(*wheels.NVCC130)
    home = warm_home(machine)
    put(home / "include/mine.h")
    (home / name).chmod(mode)
    warning = machine.command("env").stderr
    (kept,) = copies_of_mine(machine.cache)
    assert not kept.is_relative_to(home)
    assert str(kept.parents[1]) in warning
    assert list(kept.parents[1].rglob("*")) == [kept.parent, kept]


def test_a_file_in_the_place_of_the_tree_is_kept(machine):
    machine.use(*wheels.NVCC130)
    home = warm_home(machine)
    shutil.rmtree(home)
    put(home)
    assert (cuda_home(machine) / "bin/nvcc").exists()
    assert len(copies_of_mine(machine.cache)) == 1


def test_clearing_the_toolkits_leaves_the_users_files_where_they_work(machine):
    packages = copy_wheels(machine.site)
    home = warm_home(machine)
    mine = [put(home / name) for name in ("include/mine.h", "include/cuda_fp16.h", "bin/nvcc.profile")]
    put(home / "include/crt/mine.h")  # through a link, into the package
    cleared = machine.command("cache", "clear", "--toolkits")
    assert sorted(path for path in home.rglob("*") if not path.is_dir()) == sorted(mine)
    assert (packages / "include/crt/mine.h").read_text() == MINE
    assert f"note: left {home}," in cleared.stderr

    assert warm_home(machine) == home
    assert sorted(copies_of_mine(home)) == sorted(mine)
    assert (home / "bin/nvcc").exists()


def test_an_edit_that_keeps_a_files_size_and_time_is_the_users(machine):
    machine.use(*wheels.NVCC130)
    profile = warm_home(machine) / "bin/nvcc.profile"
    before, edited = profile.stat(), profile.read_text().replace("/include", "/headers")
    profile.write_text(edited)
    os.utime(profile, ns=(before.st_atime_ns, before.st_mtime_ns))
    machine.command("cache", "clear", "--toolkits")
    assert profile.read_text() == edited


def test_a_tree_in_the_temporary_directory_keeps_them_and_warns(machine):
    machine.use(*wheels.NVCC130)
    machine.cache.write_text("a file, so that nothing can be made below it")
    mine = put(cuda_home(machine) / "include/mine.h")
    warning = machine.command("env").stderr
    assert mine.read_text() == MINE
    assert "the system may clean" in warning


def test_a_tree_without_an_inventory_is_taken_over_with_the_users_files(machine):
    machine.use(*wheels.NVCC130)
    home = cuda_home(machine)
    (home / ".cudasnap-inventory").unlink(missing_ok=True)
    mine = put(home / "include/mine.h")
    machine.command("cache", "clear", "--toolkits")
    assert warm_home(machine) == home
    machine.command("cache", "clear", "--toolkits")
    assert sorted(home.rglob("*")) == [mine.parent, mine]


def test_a_tree_of_hard_links_follows_its_packages_and_keeps_the_users_files(machine):
    packages = copy_wheels(machine.site, link_large=False)
    machine.run(WITHOUT_SYMLINKS)
    home = cuda_home(machine)
    mine = [put(home / "include/cccl/cub/mine.cuh"), put(home / "include/cccl/cub/cub.cuh")]
    shutil.rmtree(packages / "include/cccl/thrust/mr")
    (packages / "include/cccl/cub/version.cuh").unlink()
    (packages / "include/cccl/cub/version.cuh").write_text("// patched")
    assert machine.run(WITHOUT_SYMLINKS) == str(home)
    assert sorted(copies_of_mine(home)) == sorted(mine)
    assert (home / "include/cccl/cub/version.cuh").read_text() == "// patched"
    assert not list(home.glob("include/cccl/thrust/mr/*"))
