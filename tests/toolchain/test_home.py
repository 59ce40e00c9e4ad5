"""Which root `cuda_home()` returns, and that it is never stale, damaged or another user's."""

import json
import os
import shutil
import stat
import subprocess

import pytest
from toolchain.builds import build_report, copy_wheels, cuda_home, is_hit, report, warm_home

from support import wheels
from support.machine import UNBUILT_MODULES

REFUSE = """
import errno, os
def refuse(*arguments, **options):
    raise OSError(errno.EPERM, "not permitted")
"""


def nvcc_release(home):
    return subprocess.check_output([home / "bin/nvcc", "--version"], text=True).split("release ")[1][:4]


def upgrade(machine):
    shutil.rmtree(machine.site)
    copy_wheels(machine.site, wheels.NVCC13)


def test_a_hit_imports_exactly_these_modules(machine):
    machine.use(*wheels.NVCC130)
    assert not is_hit(machine)
    warm_home(machine)
    code = (
        "from sys import modules as m; a = set(m); import cudasnap; cudasnap.cuda_home(); print(*set(m) - a)"
    )
    imported = set(machine.python("-c", code).stdout.split())
    ours = {"cudasnap", "cudasnap._entry", "cudasnap._host", "cudasnap._lookup", "cudasnap._home"}
    assert imported == ours | UNBUILT_MODULES


def test_debugging_says_why_the_root_hit_missed_or_was_not_stored(machine):
    def verdicts(**env):
        lines = machine.command("env", env={"CUDASNAP_DEBUG": "1", **env}).stderr.splitlines()
        return [line.removeprefix("cudasnap: toolkit: ") for line in lines if "cudasnap: toolkit: " in line]

    root = copy_wheels(machine.site)
    assert verdicts() == ["miss: there is no entry"]
    assert verdicts() == ["hit"]
    (cuda_home(machine) / "bin/ptxas").unlink()
    assert verdicts()[0].endswith("/bin changed")
    assert verdicts(CUDASNAP_CACHE_DIR=root / "bin/nvcc")[1].startswith("not stored: ")


@pytest.mark.parametrize(("call", "suffix"), [("stat", "/bin/cudafe++"), ("listdir", "/nvidia/cu13/bin")])
def test_a_passing_read_error_leaves_no_tree_that_lacks_a_file(machine, call, suffix):
    copy_wheels(machine.site)
    machine.lookup()
    message = machine.run(f"""
        import errno, os
        real = os.{call}
        def fail(path, *arguments, **options):
            if os.fsdecode(path).endswith({suffix!r}):
                raise OSError(errno.EIO, "Input/output error", path)
            return real(path, *arguments, **options)
        cudasnap.get_snapshot()
        os.{call} = fail
        try:
            cudasnap.cuda_home()
        except cudasnap.CudaSnapError as error:
            result = str(error)
    """)
    assert (cuda_home(machine) / "bin/cudafe++").exists()
    assert "Input/output error" in message


def test_an_upgrade_gives_a_new_tree_and_leaves_the_old_one(machine):
    copy_wheels(machine.site)
    old = warm_home(machine)
    assert nvcc_release(old) == "13.0"
    upgrade(machine)
    new = cuda_home(machine)
    assert new != old
    assert nvcc_release(new) != "13.0"
    assert old.is_dir()
    assert [path for path in new.rglob("*") if not path.exists()] == []


def test_an_upgrade_during_a_process_is_noticed(machine):
    copy_wheels(machine.site)
    copy_wheels(machine.base / "newer", wheels.NVCC13)
    old, new = machine.run(f"""
        import os
        result = [cudasnap.cuda_home()]
        os.rename({str(machine.site)!r}, "older")
        os.rename({str(machine.base / "newer")!r}, {str(machine.site)!r})
        result.append(cudasnap.cuda_home())
    """)
    assert old != new == str(cuda_home(machine))


def test_a_header_from_a_package_that_is_no_component_is_noticed(machine):
    root = copy_wheels(machine.site)
    warm_home(machine)
    (root / "include/extra.h").touch()
    assert (cuda_home(machine) / "include/extra.h").exists()


def test_the_name_depends_on_the_content_alone(machine):
    copy_wheels(machine.site)
    first = cuda_home(machine)
    shutil.rmtree(machine.site)
    shutil.rmtree(machine.cache)
    copy_wheels(machine.site)
    assert cuda_home(machine, env={"LD_LIBRARY_PATH": "/elsewhere"}) == first


DAMAGE = {
    "link removed": lambda home: (home / "lib/libcudart.so").unlink(),
    "directory removed": lambda home: shutil.rmtree(home / "nvvm"),
    "profile emptied by a power cut": lambda home: (home / "bin/nvcc.profile").write_text(""),
    "tree removed": shutil.rmtree,
    "others can write a directory": lambda home: (home / "bin").chmod(0o777),
    "others can write a file": lambda home: (home / "bin/nvcc.profile").chmod(0o666),
}


def describe(home):
    return {
        path: (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes(),
        )
        for path in home.rglob("*")
    }


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_tree_is_rebuilt_where_it_was(machine, damage):
    machine.use(*wheels.NVCC130)
    home = warm_home(machine)
    before = describe(home)
    DAMAGE[damage](home)
    assert cuda_home(machine) == home
    assert describe(home) == before
    assert os.listdir(home.parent) == [home.name]


def test_a_tree_of_another_owner_is_rebuilt(machine):
    if os.geteuid() != 0:
        pytest.skip("only root can give a directory away")
    machine.use(*wheels.NVCC130)
    home = warm_home(machine)
    os.chown(home / "bin", 12345, -1)
    assert (cuda_home(machine) / "bin").stat().st_uid == 0


def test_nothing_is_writable_by_others_whatever_the_umask(machine):
    machine.use(*wheels.NVCC130)
    home = cuda_home(machine, umask=0)
    made = [path for path in (home, *home.rglob("*")) if not path.is_symlink()]
    assert home / "lib/stubs/libcuda.so" in made
    assert [path for path in made if path.stat().st_mode & 0o022] == []


def test_a_cache_that_others_can_write_is_left_for_a_private_directory(machine):
    machine.use(*wheels.NVCC130)
    warm_home(machine).parent.chmod(0o777)
    assert cuda_home(machine).is_relative_to(machine.base / "tmp")


def test_without_a_writable_cache_the_tree_is_private_and_keeps_its_path(machine):
    machine.use(*wheels.NVCC130)
    machine.cache.write_text("a file, so that nothing can be made below it")
    home = cuda_home(machine)
    assert home.parent.parent == machine.base / "tmp"
    assert stat.S_IMODE(home.parent.stat().st_mode) == 0o700
    assert nvcc_release(home) == "13.0"
    assert cuda_home(machine) == home


def test_with_nowhere_to_write_the_error_names_the_places_and_the_variable(machine):
    machine.use(*wheels.NVCC130)
    message = machine.run(f"""{REFUSE}
os.mkdir = refuse
try:
    cudasnap.cuda_home()
except cudasnap.CudaSnapError as error:
    result = str(error)
""")
    assert str(machine.cache) in message
    assert "hint: set CUDASNAP_CACHE_DIR" in message


def test_processes_that_start_together_get_one_whole_tree_even_without_locks(machine):
    machine.use(*wheels.NVCC130)
    code = """if True:
        import fcntl, os, cudasnap
        fcntl.flock = lambda *arguments: None
        home = cudasnap.cuda_home()
        print(home, os.stat(home).st_ino, os.path.exists(home + "/nvvm/bin/cicc"))
    """
    processes = [machine.popen("-c", code) for _ in range(6)]
    (answer,) = {process.communicate()[0] for process in processes}
    home, _, whole = answer.split()
    assert whole == "True"
    assert os.listdir(os.path.dirname(home)) == [os.path.basename(home)]


def test_a_writer_killed_halfway_leaves_no_tree_to_be_found(machine):
    machine.use(*wheels.NVCC130)
    code = """if True:
        import os, cudasnap
        link = os.symlink
        os.symlink = lambda target, path: os._exit(9) if "libcudart" in path else link(target, path)
        cudasnap.cuda_home()
    """
    assert machine.python("-c", code).returncode == 9
    assert [path.suffix for path in (machine.cache / "v1/toolkits").iterdir()] == [".tmp"]
    assert (cuda_home(machine) / "lib64/libcudart.so").exists()


@pytest.mark.parametrize("refused", ["os.symlink", "os.symlink = os.link"], ids=["hard links", "copies"])
def test_where_links_are_refused_the_tree_builds_and_follows_its_sources(builder, refused):
    root = copy_wheels(builder.site, link_large=False)
    code = f"{REFUSE}\n{refused} = refuse\nresult = cudasnap.cuda_home()"
    builder.run(code)
    home = warm_home(builder)
    assert [path for path in home.rglob("*") if path.is_symlink()] == []
    assert (home / "bin/nvcc").samefile(root / "bin/nvcc") == (refused == "os.symlink")
    assert report(build_report(builder)) == (13000, root / "lib/libcudart.so.13")

    header = root / "include/cccl/cub/version.cuh"
    header.unlink()
    header.write_text("// replaced")
    assert builder.run(code) == str(home)
    assert (home / "include/cccl/cub/version.cuh").read_text() == "// replaced"


def failure(machine, **options):
    """The error, which the function and both commands must agree on."""
    code = "try: cudasnap.cuda_home()\nexcept cudasnap.NotFoundError as error: result = str(error)"
    message = machine.run(code, **options)
    for command in (["env"], ["run", "--", "/bin/echo", "ran"]):
        done = machine.command(*command, **options)
        assert (done.returncode, done.stdout, done.stderr) == (1, "", f"error: {message}\n")
    assert not list(machine.cache.glob("v1/toolkits/*"))
    return message


def test_torchs_wheels_with_a_newer_nvcc_are_an_error_with_the_fix(machine):
    runtime = ("nvidia-cuda-runtime==13.0.96", "nvidia-cuda-nvrtc==13.0.88")
    machine.use(*runtime, "nvidia-cuda-nvcc==13.5.*", "nvidia-nvvm==13.5.*", "nvidia-cuda-crt==13.5.*")
    assert machine.run("result = cudasnap.find_library('nvrtc')").endswith("libnvrtc.so.13")
    cause, fix = failure(machine).split("hint:")
    assert "13.5" in cause
    assert "13.0" in cause
    assert "pip install" in fix
    assert "==13.0" in fix


def test_the_cuda_12_wheels_have_no_nvcc_and_the_error_says_where_to_get_one(machine):
    machine.use(*wheels.CU129)
    fix = failure(machine).split("hint:")[1]
    assert "conda" in fix
    assert 'cuda="13"' in fix


def test_nothing_installed_is_an_error_with_the_fix(machine):
    assert "pip install" in failure(machine)


@pytest.mark.parametrize(("cuda", "error"), [(13.0, "TypeError"), ("latest", "ValueError")])
def test_a_wrong_version_is_a_wrong_argument(machine, cuda, error):
    for function in ("cuda_home", "build_env"):
        done = machine.python("-c", f"import cudasnap; cudasnap.{function}(cuda={json.dumps(cuda)})")
        assert f"{error}: cuda must be" in done.stderr
