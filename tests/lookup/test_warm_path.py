"""The lookups, and what makes a cached answer a hit or a miss."""

import pickle

import pytest

import cudasnap
from cudasnap import _entry as cache
from cudasnap._host import parse_cuda
from support import skeletons


def nvrtc(machine, **options):
    found = machine.lookup(**options).snapshot.find("library", "nvrtc")
    return found.version, found.source


def prove_hit(machine):
    machine.lookup()
    assert machine.lookup().was_hit


def test_installing_upgrading_and_removing_a_wheel_are_noticed(machine):
    machine.add_toolkit("12.4")
    prove_hit(machine)
    machine.add_wheels("12.6")
    assert nvrtc(machine) == ("12.6.1", "wheel")
    prove_hit(machine)
    machine.add_wheels("12.9")
    assert nvrtc(machine) == ("12.9.1", "wheel")
    prove_hit(machine)
    skeletons.uninstall(machine.site, "nvidia_cuda_nvrtc_cu12")
    assert nvrtc(machine) == ("12.4.1", "system")


def test_overwriting_a_library_in_place_is_noticed(machine):
    library = machine.add_wheels("12.9") / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    prove_hit(machine)
    library.write_text("another build")
    assert machine.lookup().snapshot.find("library", "nvrtc").size == len("another build")


def test_repointing_the_default_toolkit_is_noticed(machine):
    old, new = machine.add_toolkit("12.9"), machine.add_toolkit("13.0")
    # Through Debian's alternatives, where nothing in /usr/local changes.
    machine.link("usr/local/cuda", machine.link("etc/alternatives/cuda", old))
    prove_hit(machine)
    machine.link("etc/alternatives/cuda", new)
    assert machine.lookup().snapshot.cuda == "13.0"


def test_changing_a_variable_is_noticed(machine):
    machine.add_toolkit("13.0")
    other = machine.add_toolkit("12.9", at=machine.base / "other")
    prove_hit(machine)
    assert nvrtc(machine, env={"CUDA_HOME": other}) == ("12.9.1", "env")
    assert nvrtc(machine, env={"PATH": other / "bin"}) == ("12.9.1", "path")
    assert nvrtc(machine, env={"LD_LIBRARY_PATH": other / "lib64"}) == ("12.9.1", "loader")
    assert machine.lookup().was_hit


def test_another_script_directory_or_unrelated_variable_is_a_hit(machine):
    machine.add_wheels("12.9")
    prove_hit(machine)
    assert machine.lookup(cwd=machine.base, env={"EDITOR": "ed", "CUDA_VISIBLE_DEVICES": "3"}).was_hit
    script = skeletons.write(machine.base / "project/main.py", "import cudasnap; cudasnap.get_snapshot()")
    assert machine.python(script, env={"CUDASNAP_DEBUG": 1}).stderr == "cudasnap: snapshot: hit\n"


def test_a_process_keeps_its_snapshot_until_it_refreshes(machine):
    machine.add_toolkit("12.4")
    newer = machine.add_wheels("12.9", into=machine.base / "later")
    code = f"""
        import sys
        result = [cudasnap.get_snapshot().cuda]
        sys.path.insert(0, {str(newer)!r})
        result += [cudasnap.get_snapshot().cuda, cudasnap.refresh().cuda, cudasnap.find_library("nvrtc")]
    """
    *releases, path = machine.run(code)
    assert releases == ["12.4", "12.4", "12.9"] and path.startswith(str(newer))


def test_installing_after_a_failed_lookup_works_without_a_restart(machine):
    staged = machine.add_wheels("12.9", into=machine.base / "staged")
    code = f"""
        import shutil
        try:
            cudasnap.find_library("nvrtc")
        except cudasnap.NotFoundError:
            shutil.copytree({str(staged)!r}, {str(machine.site)!r}, dirs_exist_ok=True)
            result = cudasnap.find_library("nvrtc")
    """
    assert machine.run(code).startswith(str(machine.site))


def test_a_lookup_never_returns_a_file_that_has_gone(machine):
    machine.add_wheels("12.9")
    machine.add_toolkit("12.9")
    code = "import os; os.unlink(cudasnap.find_library('nvrtc')); result = cudasnap.find_library('nvrtc')"
    assert machine.run(code).startswith(str(machine.root))


def test_with_nothing_installed_lookups_say_how_to_install(machine):
    code = """
        try:
            cudasnap.find_library("nvrtc")
        except cudasnap.NotFoundError as error:
            result = str(error), cudasnap.get_snapshot().components
    """
    assert machine.run(code) == [
        'library nvrtc was not found\nhint: pip install "nvidia-cuda-nvrtc==13.*"',
        [],
    ]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_async_forms_give_the_same_snapshot(machine, backend):
    machine.add_wheels("12.9")
    code = f"""
        import anyio
        async def main():
            return await cudasnap.aio.get_snapshot(), await cudasnap.aio.refresh(cuda="12")
        cached, fresh = anyio.run(main, backend={backend!r})
        result = cached == cudasnap.get_snapshot(), cached.cuda, fresh.id == cached.id
    """
    assert machine.run(code) == [True, "12.9", True]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (
            "find_library('nvtrc')",
            "ValueError: unknown library 'nvtrc'\nhint: the nearest known names are nvrtc",
        ),
        ("find_library('nvcc')", "known as: headers, tool"),
        ("find_tool('a\\0b')", "ValueError: unknown tool"),
        ("load_library('cubals')", "nearest known names are cublas"),
        ("find_bitcode('libdevice')", "nearest known names are device"),
        ("find_header_dir('cub')", "nearest known names are cccl"),
        ("find_library(None)", "TypeError"),
        ("find_library('nvrtc', cuda=12.1)", "TypeError: cuda must be a string"),
        ("get_snapshot(cuda='twelve')", "ValueError: cuda must be a major"),
        ("get_snapshot(cuda='11')", "NotFoundError: CUDA 11 was asked for and is not installed"),
        ("get_snapshot().find('lib', 'nvrtc')", "ValueError: unknown kind 'lib'"),
        ("find_libary", "AttributeError"),
    ],
)
def test_wrong_arguments_name_the_cause(machine, call, expected):
    machine.add_wheels("12.9")
    assert expected in machine.python("-c", f"import cudasnap; cudasnap.{call}").stderr


@pytest.mark.parametrize(
    ("typed", "clean"),
    [(12, "12"), (" 12.9 ", "12.9"), ("12.10", "12.10"), ("13.00", "13.0"), ("cu12", "12")],
)
def test_cuda_as_people_type_it(typed, clean):
    assert parse_cuda(typed) == clean


def test_a_snapshot_is_a_value(machine):
    machine.add_wheels("12.9")
    machine.add_toolkit("13.0")
    snapshot = machine.lookup().snapshot
    assert snapshot.rejected
    assert {snapshot} == {
        pickle.loads(pickle.dumps(snapshot)),
        cudasnap.Snapshot.from_json(snapshot.to_json()),
    }
    with pytest.raises(AttributeError):
        snapshot.cuda = "11"


def test_every_public_name_exists():
    assert all(getattr(cudasnap, name) for name in cudasnap.__all__)
    assert set(cudasnap.__all__) <= set(dir(cudasnap))


@pytest.mark.parametrize("xdg", [None, "", "/var/x", "/var/x/", "relative", " /var/x ", "~/x"])
@pytest.mark.parametrize("home", ["/home/a", "/home/a/", "/"])
def test_the_cache_directory_is_the_one_that_platformdirs_gives(monkeypatch, xdg, home):
    import platformdirs

    monkeypatch.delenv("CUDASNAP_CACHE_DIR", raising=False)
    monkeypatch.setenv("HOME", home)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    if xdg is not None:
        monkeypatch.setenv("XDG_CACHE_HOME", xdg)
    assert cache.cache_root() == platformdirs.user_cache_dir("cudasnap", appauthor=False)


@pytest.mark.parametrize("can_list", [True, False])
def test_wheels_are_found_among_hundreds_of_sys_path_entries(machine, can_list):
    site = machine.add_wheels("12.9", into=machine.base / "packages/150")
    for number in range(0, 300, 2):  # the odd ones do not exist
        skeletons.write(machine.base / f"packages/{number}/module.py", "")
    code = f"""
        import os, sys
        from cudasnap._lookup import Host
        sys.path += [{str(machine.base / "packages")!r} + f"/{{number}}" for number in range(300)]
        listdir = os.listdir
        if not {can_list}:
            os.listdir = lambda path: listdir(os.devnull)
        sites = Host().sites
        os.listdir = listdir
        result = sites, cudasnap.find_library("nvrtc")
    """
    assert machine.run(code) == [[str(site)], str(site / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")]


def test_a_name_cannot_reach_another_answer_through_the_entrys_index(machine):
    machine.add_wheels("12.9")
    code = """
        from cudasnap._lookup import current_entry
        index, _ = current_entry().records["answers"]
        two_lines = index[index.index("\\nlibrary nvrtc\\t") :].split("\\t")[:2]
        try:
            cudasnap.find_library("\\t".join(two_lines).removeprefix("\\nlibrary "))
        except ValueError as error:
            result = str(error)
    """
    assert machine.run(code).startswith("unknown library 'nvrtc\\t")
