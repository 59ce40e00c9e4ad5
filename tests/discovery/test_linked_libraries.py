"""Libraries that link against nvJitLink, or open their parts by name. They are small, and real."""

import subprocess

import pytest

from cudasnap import Snapshot
from support.skeletons import write

LOAD = """
    try:
        cudasnap.load_library({!r})
    except cudasnap.LoadError as error:
        result = {{"message": error.message, "hint": error.hint}}
"""
CUDNN_PARTS = ("graph", "ops", "cnn", "adv", "heuristic", "engines_precompiled", "engines_runtime_compiled")
# As in cuDNN, the front opens a part by name, and LD_LIBRARY_PATH comes ahead of its run path.
CUDNN_FRONT = """
#include <dlfcn.h>
int release_of(const char* part) { return *(int*)dlsym(dlopen(part, RTLD_NOW), "release"); }
"""
RELEASES_OF_PARTS = f"""
    cudnn = cudasnap.load_library("cudnn")
    result = [cudnn.release_of(f"libcudnn_{{part}}.so.9".encode()) for part in {CUDNN_PARTS}]
"""


def build(path, source, *needed, soname=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    flags = f"-Wl,-soname,{soname or path.name},--enable-new-dtags,-rpath,$ORIGIN,--no-as-needed"
    command = ["gcc", "-shared", "-fPIC", flags, "-o", path, "-xc", "-", "-xnone", *needed]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def record(site, wheel, files):
    rows = "".join(f"{file.relative_to(site)},sha256=,{file.stat().st_size}\n" for file in files)
    write(site / f"{wheel}.dist-info/RECORD", rows)


def nvjitlink(directory, minor):
    source = "".join(f"void __nvJitLinkCreate_12_{each}(void) {{}}\n" for each in range(minor + 1))
    source += f"void nvJitLinkVersion(int* major, int* minor) {{ *major = 12; *minor = {minor}; }}"
    return build(directory / "libnvJitLink.so.12", source)


def add_nvjitlink(site, minor):
    record(site, f"nvidia_nvjitlink_cu12-12.{minor}.1", [nvjitlink(site / "nvidia/nvjitlink/lib", minor)])


def add_cusparse(machine, minor, site=None):
    site, symbol = site or machine.site, f"__nvJitLinkCreate_12_{minor}"
    source = f"void {symbol}(void); void use(void) {{ {symbol}(); }}"
    linked_with = nvjitlink(machine.base / "built-with", minor)
    library = build(site / "nvidia/cusparse/lib/libcusparse.so.12", source, linked_with)
    record(site, f"nvidia_cusparse_cu12-12.5.{minor}", [library])


def cudnn(directory, release, suffix="9", extra=()):
    """Each part needs the first, and is padded so that its size tells its release."""
    files = []
    for part in (*CUDNN_PARTS, *extra):
        source = f"int release = {release}; char padding[{release}00] = {{1}};"
        name = f"libcudnn_{part}.so"
        files.append(build(directory / f"{name}.{suffix}", source, *files[:1], soname=f"{name}.9"))
    front = CUDNN_FRONT + f"char padding[{release}00] = {{1}};"
    return [build(directory / f"libcudnn.so.{suffix}", front, soname="libcudnn.so.9"), *files]


def add_cudnn(site, release, major=12, **options):
    files = cudnn(site / "nvidia/cudnn/lib", release, **options)
    record(site, f"nvidia_cudnn_cu{major}-9.{release}.0", files)
    return files


def test_an_nvjitlink_that_is_too_old_for_cusparse_is_named_by_show_and_by_the_load(machine):
    add_nvjitlink(machine.site, 4)
    add_cusparse(machine, 9)
    upgrade = 'pip install "nvidia-nvjitlink-cu12==12.9.*"'
    error = machine.run(LOAD.format("cusparse"))
    assert "undefined symbol: __nvJitLinkCreate_12_9" in error["message"] and error["hint"] == upgrade
    shown = machine.command("show").stderr
    assert "error: cusparse 12.5.9 needs nvJitLink 12.9 or newer" in shown and upgrade in shown


def test_the_load_of_a_cusparse_that_has_no_nvjitlink_says_which_to_install(machine):
    add_cusparse(machine, 9)
    assert machine.run(LOAD.format("cusparse"))["hint"] == 'pip install "nvidia-nvjitlink-cu12==12.9.*"'


def test_an_nvjitlink_that_is_newer_than_cusparse_is_no_problem(machine):
    add_nvjitlink(machine.site, 9)
    add_cusparse(machine, 4)
    assert machine.run(LOAD.format("cusparse")) is None
    assert machine.lookup().snapshot.problems == ()


@pytest.mark.parametrize("elsewhere", ["nvjitlink", "cusparse"])
def test_a_worse_ranked_copy_wins_if_it_makes_the_pair_load(machine, elsewhere):
    add_nvjitlink(machine.site, 4)
    add_cusparse(machine, 9)
    machine.sites.append(other := machine.base / "other")
    if elsewhere == "nvjitlink":
        add_nvjitlink(other, 9)
    else:
        add_cusparse(machine, 4, other)
    assert machine.run(LOAD.format("cusparse")) is None
    snapshot = machine.lookup().snapshot
    assert snapshot.find("library", elsewhere).path.startswith(str(other))
    assert [(each.code, each.severity) for each in snapshot.problems] == [("nvjitlink-too-old", "note")]


def test_a_loaded_nvjitlink_that_is_too_old_for_cusparse_does_not_stand_in(machine):
    add_nvjitlink(machine.site, 9)
    add_cusparse(machine, 9)
    old = nvjitlink(machine.base / "old", 4)
    error = machine.run(f"\n    import ctypes; ctypes.CDLL({str(old)!r})" + LOAD.format("cusparse"))
    assert error["message"].startswith(f"{old} is loaded already")


def test_a_cusparse_that_left_torchs_pin_is_sent_back_to_it(machine):
    add_nvjitlink(machine.site, 4)
    add_cusparse(machine, 9)
    write(machine.site / "torch/version.py", "cuda = '12.4'\n")
    pins = "Requires-Dist: nvidia-cusparse-cu12==12.5.4\nRequires-Dist: nvidia-nvjitlink-cu12==12.4.1\n"
    write(machine.site / "torch-2.5.1.dist-info/METADATA", f"Name: torch\n{pins}")
    assert machine.run(LOAD.format("cusparse"))["hint"] == "pip install nvidia-cusparse-cu12==12.5.4"


@pytest.mark.parametrize("is_pinned", [False, True])
def test_cudnn_is_loaded_whole_though_another_release_is_on_the_loaders_path(machine, is_pinned):
    add_cudnn(machine.site, 1)
    env = {"LD_LIBRARY_PATH": cudnn(machine.base / "system", 5)[0].parent}
    if is_pinned:
        env["CUDASNAP_SNAPSHOT"] = write(machine.base / "pin.json", machine.command("export").stdout)
    assert machine.run(RELEASES_OF_PARTS, env=env) == [1] * len(CUDNN_PARTS)


def test_each_part_of_cudnn_can_be_opened_by_name(machine):
    add_cudnn(machine.site, 1, extra=["later"])
    code = f"""
        import ctypes
        cudasnap.load_library("cudnn")
        result = [ctypes.CDLL(f"libcudnn_{{part}}.so.9")._name for part in {(*CUDNN_PARTS, "later")}]
    """
    assert len(machine.run(code)) == len(CUDNN_PARTS) + 1


def test_of_two_releases_in_one_directory_the_fronts_own_parts_are_loaded(machine):
    directory = machine.base / "cudnn/lib"
    cudnn(directory, 1, "9.1.0")
    for part in cudnn(directory, 5, "9.5.0")[1:]:
        part.with_name(part.name.removesuffix(".5.0")).symlink_to(part.name)
    (directory / "libcudnn.so.9").symlink_to("libcudnn.so.9.1.0")
    assert machine.run(RELEASES_OF_PARTS, env={"CUDNN_PATH": directory.parent}) == [1] * len(CUDNN_PARTS)


def test_a_part_of_another_release_that_is_loaded_already_is_refused(machine):
    add_cudnn(machine.site, 1)
    graph = cudnn(machine.base / "system", 5)[1]
    error = machine.run(f"\n    import ctypes; ctypes.CDLL({str(graph)!r})" + LOAD.format("cudnn"))
    assert error["message"].startswith(f"{graph} is loaded already")


def test_a_cudnn_that_is_loaded_already_gets_its_own_parts(machine):
    ours = add_cudnn(machine.site, 1)[0]
    front = cudnn(machine.base / "other", 5)[0]
    code = f"\n    import ctypes; ctypes.CDLL({str(front)!r})" + RELEASES_OF_PARTS
    assert machine.run(code, env={"LD_LIBRARY_PATH": ours.parent}) == [5] * len(CUDNN_PARTS)


def test_the_parts_that_an_overwritten_wheel_left_are_not_taken(machine):
    add_cudnn(machine.site, 24, major=13, extra=["ext"])
    _, *parts = add_cudnn(machine.site, 1)
    exported = Snapshot.from_json(machine.command("export").stdout)
    assert exported.find("library", "cudnn").parts == tuple(map(str, parts))


def test_a_part_that_is_gone_is_a_note_with_the_reinstall(machine):
    files = add_cudnn(machine.site, 1)
    assert machine.lookup().snapshot.problems == () and machine.lookup().was_hit
    files[1].unlink()
    [problem] = machine.lookup().snapshot.problems
    assert problem.severity == "note" and problem.message.endswith("its libcudnn_graph.so.9 is gone")
    assert problem.repair.pip == ("nvidia-cudnn-cu12==9.1.0",) and problem.repair.force
    assert machine.run(LOAD.format("cudnn"))["hint"] == problem.fix


def test_the_record_that_an_earlier_version_left_behind_is_no_problem(machine):
    add_cudnn(machine.site, 1)
    write(
        machine.site / "nvidia_cudnn_cu12-8.9.2.dist-info/RECORD",
        "nvidia/cudnn/lib/libcudnn.so.8,sha256=,1\n",
    )
    assert machine.lookup().snapshot.problems == ()
