"""`snapshot cache`, and the pruning that writers do."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
from sharing.subjects import VALUE, Subject, chmod_all, state_of

from cudasnap import _entry as cache
from cudasnap._cli.main import main
from cudasnap._store import prune, trees, usage
from cudasnap._store import publish as store
from support import skeletons, wheels

NAME, HOUR, DAY = "0123456789abcdef", 3600, 86_400


@pytest.fixture
def root(machine, monkeypatch):
    """The machine's cache, made this process's too."""
    monkeypatch.setenv("CUDASNAP_CACHE_DIR", str(machine.cache))
    monkeypatch.delenv("CUDASNAP_CACHE_MAX_SIZE", raising=False)
    return machine.cache / "v1"


@pytest.fixture
def run(root, capsys):
    def run(*arguments):
        assert main(["cache", *arguments, "--json", "--cuda", "12"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def publish(number, size=1000):
    """An entry of exactly this size."""
    key = b"%d" % number
    overhead = len(cache.Entry(key, cache.Fingerprint(), {}, b"xx").to_bytes()) - 2
    store.publish("kernels", cache.Entry(key, cache.Fingerprint(), {}, bytes(size - overhead)))
    return Path(cache.bucket_dir("kernels"), cache.entry_name(key))


def aged(path, seconds):
    for each in (path, *path.rglob("*")):
        os.utime(each, (time.time() - seconds,) * 2, follow_symlinks=False)
    return path


def tree(path):
    """A tree that cudasnap published."""
    path.parent.mkdir(parents=True, exist_ok=True)
    trees.publish_tree(str(path), lambda new: skeletons.write(Path(new, "include/a.h")), trees.is_intact)
    return path


def test_info_counts_each_kind_and_creates_nothing(root, run, capsys):
    assert (
        run("info")["entries"] == run("prune")["left"]["entries"] == run("clear")["removed"]["entries"] == 0
    )
    assert not root.parent.exists()
    size = sum(publish(number).stat().st_size for number in range(3))
    headers = sum(path.stat().st_size for path in tree(root / "headers" / NAME).rglob("*.*"))
    info = run("info")
    assert (info["path"], info["size"], info["max_size"]) == (str(root.parent), size + headers, 2 << 30)
    assert info["buckets"]["kernels"] == {"entries": 3, "size": size}
    assert info["buckets"]["headers"] == {"entries": 1, "size": headers}
    assert main(["cache", "info"]) == 0
    assert "kernels 3 2.9 KiB" in " ".join(capsys.readouterr().out.split())


def test_prune_removes_the_least_recently_used_down_to_the_limit(run):
    paths = [aged(publish(number), (10 - number) * DAY) for number in range(10)]
    os.utime(paths[0], (time.time(), paths[0].stat().st_mtime))  # as a hit does, where access times are kept
    assert run("prune")["removed"]["entries"] == 0
    assert run("prune", "--max-size", "3000")["removed"]["entries"] == 7
    assert [path for path in paths if path.exists()] == [paths[0], *paths[8:]]


def test_writers_keep_the_cache_within_its_size(root, monkeypatch):
    monkeypatch.setenv("CUDASNAP_CACHE_MAX_SIZE", "20K")
    for number in range(100):
        assert publish(number).exists()
        assert min(number, 15) * 1000 <= sum(item.size for item in prune.survey()) <= 20 << 10


def test_writers_keep_the_cache_within_its_count(root, monkeypatch):
    monkeypatch.setattr(usage, "MAX_ENTRIES", 30)
    for number in range(100):
        assert publish(number).exists()
        assert min(number, 24) <= len(prune.survey()) <= 30


@pytest.mark.parametrize("limit", ["0", "1K"])
def test_an_entry_over_the_limit_stays_until_the_next_write(root, monkeypatch, limit):
    monkeypatch.setenv("CUDASNAP_CACHE_MAX_SIZE", limit)
    assert [path.exists() for path in (publish(1, 5000), publish(2, 5000))] == [False, True]


def test_real_compiles_prune(kernel):
    code = """
        programs = [build(options=[f"-DN={number}"]) for number in (*range(20), 19)]
        result = [value_in(program) for program in programs[:20]], programs[20].from_cache
    """
    assert kernel.run(code, CUDASNAP_CACHE_MAX_SIZE="8K") == [[VALUE] * 20, True]
    assert sum(path.stat().st_size for path in kernel.machine.cache.rglob("*.entry")) <= 8 << 10


@pytest.mark.parametrize("damage", ["junk", "old", "fifo", "link", "hard link"])
def test_a_bad_tally_makes_the_next_writer_count_again(root, machine, damage):
    publish(0)
    leftover = aged(skeletons.write(root / f"kernels/{NAME}.entry.0123456789ab.tmp"), DAY)
    publish(1)
    assert leftover.exists()
    tally, mine = root / usage.TALLY, skeletons.write(machine.base / "mine", "mine")
    tally.unlink()
    {
        "junk": lambda: skeletons.write(tally, "\0junk"),
        "old": lambda: skeletons.write(tally, f"0 0 {int(time.time()) - 2 * DAY}\n"),
        "fifo": lambda: os.mkfifo(tally),
        "link": lambda: tally.symlink_to(mine),
        "hard link": lambda: tally.hardlink_to(mine),
    }[damage]()
    publish(2)
    assert not leftover.exists()
    assert mine.read_text() == "mine"


def test_a_hit_and_a_write_do_the_same_work_with_10_and_10000_kernels(kernel, root):
    hit = "events.clear(); result = ask(), [event for event in events if 'cache/v1' in event[1]]"
    kernel.prove_hit()
    for number in range(9):
        publish(number)
    with_10 = kernel.run(hit)
    listings = 0
    with pytest.MonkeyPatch.context() as patch:
        survey = prune.survey

        def counted(buckets):
            nonlocal listings
            listings += 1
            return survey(buckets)

        patch.setattr(prune, "survey", counted)
        for number in range(9, 9_999):
            publish(number)
    assert len(os.listdir(kernel.directory)) == 10_000
    assert 1 <= listings <= 10
    assert kernel.run(hit) == with_10
    assert with_10[0] == kernel.hit
    assert {name for name, _ in with_10[1]} == {"open"}


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("4096", 4096),
        ("500M", 500 << 20),
        ("2g", 2 << 30),
        (" 1.5 GiB ", 3 << 29),
        ("10KB", 10240),
        ("", 2 << 30),
    ],
)
def test_the_ways_to_write_a_size(monkeypatch, text, size):
    monkeypatch.setenv("CUDASNAP_CACHE_MAX_SIZE", text)
    assert usage.max_size() == size


@pytest.mark.parametrize("text", ["lots", "-1G", "G", "1,5G", "2GG", "nan", "1e9", "9" * 400], ids=range(8))
def test_a_bad_size_stops_the_command_and_only_warns_a_writer(root, monkeypatch, capsys, text):
    monkeypatch.setenv("CUDASNAP_CACHE_MAX_SIZE", text)
    with pytest.warns(UserWarning, match="CUDASNAP_CACHE_MAX_SIZE"):
        path = publish(1)
    assert main(["cache", "prune"]) == 2
    assert f"CUDASNAP_CACHE_MAX_SIZE is {text!r}" in capsys.readouterr().err
    assert path.exists()


def test_prune_removes_what_a_killed_writer_left(subject, run):
    with subject.paused_writer():
        assert sorted(path.suffix for path in subject.directory.iterdir()) == [".lock", ".tmp"]
    assert run("info")["buckets"]["unfinished"]["entries"] == 2
    run("prune")
    assert os.listdir(subject.directory) == []


def test_clear_leaves_a_running_writer_its_lock_and_its_file(subject, run):
    with subject.paused_writer() as writer:
        aged(next(subject.directory.glob("*.lock")), 30 * DAY)
        before = state_of(subject.directory)
        run("clear")
        assert state_of(subject.directory) == before
        assert subject.finish(writer) == subject.miss
    assert subject.ask() == subject.hit


def test_a_process_keeps_working_after_clear(subject):
    code = """
        import subprocess
        first = ask()
        subprocess.run([sys.executable, "-m", "cudasnap", "cache", "clear"], check=True)
        result = first[0], ask()[0]
    """
    assert subject.run(code) == [subject.hit[0]] * 2


def test_an_unfinished_tree_is_removed_only_when_it_is_old(root, run):
    unfinished = [root / bucket / f"{NAME}.0123456789ab.tmp" for bucket in ("headers", "toolkits")]
    for path in unfinished:
        skeletons.write(path / trees.UNFINISHED / "a.h")
    run("clear")
    assert all(path.exists() for path in unfinished)
    for path in unfinished:
        aged(path, 2 * HOUR)
    run("prune")
    assert not any(path.exists() for path in unfinished)


def test_prune_finishes_removing_a_tree_and_keeps_the_users_file(root, run):
    displaced = tree(root / "toolkits" / f"{NAME}.kept-0123456789ab")
    mine = skeletons.write(displaced / "include/mine.h")
    aged(displaced, 2 * HOUR)
    run("prune")
    assert [path for path in displaced.rglob("*") if path.is_file()] == [mine]


@pytest.mark.parametrize("bucket", ["headers", "toolkits"])
@pytest.mark.parametrize("name", [NAME, f"{NAME}.0123456789ab.tmp", f"{NAME}.kept-0123456789ab"])
def test_a_directory_that_only_has_a_name_like_ours_is_left_and_named(root, machine, bucket, name):
    mine = skeletons.write(root / bucket / name / "results.csv", "the only copy")
    aged(mine.parent, 400 * DAY)
    machine.add_wheels("12.9")
    machine.lookup(env={"CUDASNAP_CACHE_MAX_SIZE": "0"})  # a writer prunes too
    machine.command("cache", "prune", "--max-size", "0")
    cleared = machine.command("cache", "clear", "--toolkits")
    assert mine.read_text() == "the only copy"
    assert f"note: left {mine.parent}," in cleared.stderr


def test_where_locks_fail_their_files_go_when_they_are_old(root, run, monkeypatch):
    def flock(*arguments):
        raise OSError("no locks here")

    monkeypatch.setattr("fcntl.flock", flock)
    young, old = (skeletons.write(root / bucket / f"{NAME}.entry.lock") for bucket in ("kernels", "homes"))
    aged(old, 2 * HOUR)
    run("prune")
    assert (young.exists(), old.exists()) == (True, False)


def test_only_our_files_are_removed(root, run, machine):
    outside = tree(machine.base / "outside")
    names = [
        *("../notes.txt", f"../{NAME}.entry", f"../v2/kernels/{NAME}.entry", f"models/{NAME}.entry"),
        *("kernels/notes.entry", "kernels/a.tmp", "kernels/b.lock", f"kernels/{NAME}", f"headers/{NAME}"),
        *(f"kernels/{NAME}.entry.bak", f"kernels/{NAME}.entry.mine.tmp", f"homes/{NAME}.entry/inside"),
        *("headers/mine/a.h", f"toolkits/{NAME}.old/a.h", f"toolkits/{NAME}0/a.h"),
    ]
    foreign = [aged(skeletons.write(root / name), 30 * DAY) for name in names]
    links = [root / "toolkits" / NAME, root / f"kernels/{NAME}.entry"]
    for link in links:
        link.symlink_to(outside)
    ours = root / "toolkits" / NAME[::-1]
    trees.publish_tree(str(ours), lambda new: os.symlink(outside, f"{new}/lib"), trees.is_intact)
    chmod_all(root, "go-w")
    entry = publish(1)
    assert run("clear", "--toolkits")["removed"]["entries"] == 2
    assert not (entry.exists() or ours.exists())
    assert all(path.exists() for path in (*foreign, *links, outside / "include/a.h"))


def test_a_toolkit_stays_until_it_is_asked_for_by_name(machine, run, monkeypatch):
    machine.use(*wheels.NVCC130)
    home = aged(Path(machine.run("result = cudasnap.cuda_home()")), 400 * DAY)
    monkeypatch.setenv("CUDASNAP_CACHE_MAX_SIZE", "0")
    usage.forget()
    publish(1)
    run("prune")
    assert "--toolkits" in machine.command("cache", "clear").stderr
    nvcc = (home / "bin/nvcc").resolve(strict=True)
    assert run("clear", "--toolkits")["left"]["entries"] == 0
    assert (home.exists(), nvcc.exists()) == (False, True)
    assert machine.run("result = cudasnap.cuda_home()") == str(home)


@pytest.fixture
def bundled(machine):
    """A kernel on the headers that a lone NVRTC carries."""
    source = wheels.site(*wheels.CU13)
    (info,) = source.glob("nvidia_cuda_nvrtc-*")
    shutil.copytree(info, machine.site / info.name)
    (machine.site / "nvidia/cu13").mkdir(parents=True)
    (machine.site / "nvidia/cu13/lib").symlink_to(source / "nvidia/cu13/lib")
    kernel = Subject(machine, machine.site, "kernels")
    kernel.header.write_text(f"#include <cuda_fp16.h>\n#define VALUE {VALUE}\n")
    return kernel


def test_unpacked_headers_stay_while_a_compile_runs(bundled, root, run):
    with bundled.paused_writer() as writer:
        run("clear")
        assert len(os.listdir(root / "headers")) == 1
        assert bundled.finish(writer) == bundled.miss
    assert bundled.ask() == bundled.hit
    run("clear")
    assert os.listdir(root / "headers") == []


@pytest.mark.parametrize("remover", ["clear", "compile"])
def test_the_users_files_among_the_unpacked_headers_are_never_deleted(bundled, root, remover):
    assert bundled.ask() == bundled.miss
    (headers,) = (root / "headers").iterdir()
    (headers / "mine.h").write_text("// added")
    (headers / "cuda_fp8.h").write_text("// edited")
    if remover == "clear":
        bundled.machine.command("cache", "clear")
    else:
        code = """
            import warnings
            with warnings.catch_warnings(record=True, action="always") as caught:
                build(options=["-DANOTHER"])
            result = [str(warning.message) for warning in caught]
        """
        warnings = bundled.run(code)
        assert [f"{headers}.kept-" in warning for warning in warnings] == [True]
    texts = {path.read_bytes() for name in ("mine.h", "cuda_fp8.h") for path in root.rglob(name)}
    assert texts >= {b"// added", b"// edited"}


def test_a_compile_whose_headers_are_pruned_under_it_runs_again(bundled):
    code = """
        from cudasnap._compiler import bundled
        from cudasnap._store import prune
        real, removed = bundled.unpack_if_needed, []

        def unpack_and_prune(*arguments):
            include_dirs = real(*arguments)
            if not removed:
                prune.IDLE_AFTER = 0
                removed.extend(item.bucket for item in prune.prune(0)[0])
            return include_dirs

        bundled.unpack_if_needed = unpack_and_prune
        result = ask(), "headers" in removed
    """
    assert bundled.run(code) == [bundled.miss, True]


def test_a_cache_that_cannot_be_changed_is_reported(kernel):
    kernel.prove_hit()
    chmod_all(kernel.machine.cache, "a-w")
    code = """
        import contextlib, io, cudasnap._cli.main as command, gettext, locale
        become()
        with contextlib.redirect_stderr(errors := io.StringIO()):
            result = [command.main(["cache", action]) for action in ("info", "clear")], errors.getvalue()
    """
    statuses, errors = kernel.run(code)
    assert statuses == [0, 1]
    assert "cannot be written" in errors
    assert f"cannot remove {kernel.machine.cache}" in errors
