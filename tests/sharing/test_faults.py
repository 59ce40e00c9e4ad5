"""Crowds, killed writers, damaged entries and file systems that misbehave cost time and nothing else."""

import os
import shutil
from textwrap import dedent

import pytest
from sharing.subjects import chmod_all, state_of

SHORT_WAITS = """
import cudasnap._compiler.miss, cudasnap._snapshot.resolve
cudasnap._compiler.miss.LOCK_WAIT = cudasnap._snapshot.resolve.LOCK_WAIT = 0.3
"""
# So long that a process which waited it out would fail the test as hung, however slow the machine.
ENDLESS_WAITS = SHORT_WAITS.replace("0.3", "1e6")


def waiting(subject, setup=""):
    """A process that has found the lock busy."""
    return subject.until("waiting", f"{ENDLESS_WAITS}announce_wait()\n{setup}\nresult = ask()")


def test_64_processes_on_an_empty_cache_do_the_work_once(subject):
    answers = subject.at_once(64, ENDLESS_WAITS)
    assert sorted(answers) == [subject.miss] + [subject.hit] * 63
    assert os.listdir(subject.directory) == [subject.entry().name]


def test_a_writer_killed_at_any_system_call_leaves_the_next_process_the_right_answer(subject):
    code = """
        import ctypes, itertools, shutil
        preload()
        ctypes.CDLL(forked(lambda: cudasnap.find_library("nvrtc")))
        bucket = os.path.join(os.environ["CUDASNAP_CACHE_DIR"], "v1", os.environ["SUBJECT"])

        def die_at(point):
            calls = itertools.count()

            def count(frame, event, function):
                writing = frame.f_globals["__name__"] in ("cudasnap._store.publish", "cudasnap._store.lock")
                if event == "c_return" and writing and function.__module__ in ("posix", "io", "_io", None):
                    if function.__name__ not in ("join", "hex", "encode", "items") and next(calls) == point:
                        os.kill(os.getpid(), 9)

            sys.setprofile(count)
            return ask()

        result = {"answers": [], "left": []}
        for point in itertools.count():
            shutil.rmtree(bucket, ignore_errors=True)
            if forked(lambda: die_at(point)):
                break
            result["left"] += [name.rpartition(".")[2] for _, _, names in os.walk(bucket) for name in names]
            result["answers"].append([forked(ask)[0], forked(ask)])
    """
    result = subject.run(ENDLESS_WAITS + dedent(code))
    assert set(result["left"]) == {"lock", "tmp", "entry"}
    assert result["answers"] == [[subject.hit[0], subject.hit]] * len(result["answers"])


def test_a_waiter_takes_over_from_a_killed_writer(subject):
    with subject.paused_writer() as writer, waiting(subject) as waiter:
        writer.kill()
        assert subject.finish(waiter) == subject.miss
    assert subject.ask() == subject.hit


def _flip(path):
    data = bytearray(path.read_bytes())
    data[data.rindex(b"4242" if b"4242;" in data else b"libnvrtc.so")] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: os.truncate(path, path.stat().st_size - 1),
    "flipped byte": _flip,
    "zeros": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "directory": lambda path: (path.unlink(), path.mkdir()),
    "fifo": lambda path: (path.unlink(), os.mkfifo(path)),
    "link loop": lambda path: (path.unlink(), path.symlink_to(path.name)),
}


def test_a_damaged_entry_is_a_miss_and_is_repaired(subject):
    subject.prove_hit()
    for name, damage in DAMAGE.items():
        damage(subject.entry())
        assert subject.run("result = forked(ask), forked(ask)") == [subject.miss, subject.hit], name


def test_things_in_the_way_that_are_not_ours_are_left_there(subject):
    entry = subject.prove_hit().entry()
    entry.unlink()
    entry.mkdir()
    (entry / "notes.txt").write_text("mine")
    entry.with_suffix(".entry.lock").mkdir()
    assert subject.ask(ENDLESS_WAITS) == subject.miss
    assert (entry / "notes.txt").read_text() == "mine"

    shutil.rmtree(subject.machine.cache)
    subject.machine.cache.write_text("a file")
    assert subject.ask(ENDLESS_WAITS) == subject.miss
    assert subject.machine.cache.read_text() == "a file"


def test_a_read_only_cache_gives_the_right_answer(subject):
    subject.prove_hit().entry().unlink()
    chmod_all(subject.machine.cache, "a-w")
    before = state_of(subject.machine.cache)
    assert subject.ask("become()") == subject.miss
    assert state_of(subject.machine.cache) == before


def test_a_full_disk_gives_the_right_answer_and_keeps_no_part_of_an_entry(subject):
    subject.machine.cache.mkdir()
    code = """
        import ctypes, glob
        cache, libc = os.environ["CUDASNAP_CACHE_DIR"], ctypes.CDLL(None)
        new_user, new_mounts, private = 0x10000000, 0x20000, 0x44000
        uid, gid = os.getuid(), os.getgid()
        if libc.unshare(new_mounts | (new_user if uid else 0)) == 0:
            maps = {"setgroups": "deny", "uid_map": f"0 {uid} 1", "gid_map": f"0 {gid} 1"} if uid else {}
            try:
                for name, text in maps.items():
                    with open(f"/proc/self/{name}", "w") as file:
                        file.write(text)
            except OSError:
                pass
            if libc.mount(None, b"/", None, private, None) == 0:
                libc.mount(b"none", os.fsencode(cache), b"tmpfs", 0, b"size=4k,mode=755")
        if os.path.ismount(cache):
            with open(f"{cache}/filler", "wb") as file:
                file.write(bytes(4096))
            result = forked(ask), forked(ask), glob.glob(f"{cache}/v1/*/*")
    """
    result = subject.run(code)
    if result is None:
        pytest.skip("cannot mount a small file system here")
    assert result == [subject.miss, subject.miss, []]


def test_a_quota_that_cuts_the_write_short_gives_the_right_answer(subject):
    quota = """
        import resource
        sys.dont_write_bytecode = True  # or the quota would cut that short too
        resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))
    """
    assert subject.ask(quota) == subject.miss
    assert os.listdir(subject.directory) == []


def test_waiters_do_not_queue_one_by_one_behind_a_holder_that_stores_nothing(subject):
    # The last process could not finish if the paused waiter held the lock.
    with subject.paused_writer() as holder, waiting(subject, "pause_at_publish()") as waiter:
        next(subject.directory.glob("*.tmp")).unlink()
        assert subject.finish(holder) == subject.miss
        print(file=waiter.stdin, flush=True)
        assert waiter.stdout.readline() == "paused\n"
        assert subject.ask(ENDLESS_WAITS) == subject.miss
        assert subject.finish(waiter) == subject.miss


def test_no_home_and_a_uid_with_no_name(subject):
    # Without root there is no other uid to take, so the name service denies this one.
    setup = """
        import pwd
        become()
        if os.getuid() != STRANGER:
            pwd.getpwuid = {}.__getitem__
    """
    assert subject.ask(setup, HOME=None, CUDASNAP_CACHE_DIR=None) == subject.miss
    assert subject.ask(setup, HOME="/nonexistent", CUDASNAP_CACHE_DIR=None) == subject.miss
    assert os.listdir(subject.machine.cwd) == []


@pytest.mark.parametrize("error", ["ENOLCK", "EOPNOTSUPP", "EAGAIN"])
def test_flock_that_always_fails(subject, error):
    setup = f"""
import errno, fcntl
def flock(*arguments):
    raise OSError(errno.{error}, "no lock")
fcntl.flock = flock
"""
    subject.prove_hit(setup + (SHORT_WAITS if error == "EAGAIN" else ENDLESS_WAITS))


def test_flock_that_admits_everyone(subject):
    answers = subject.at_once(6, "import fcntl; fcntl.flock = lambda *arguments: None")
    assert [answer for answer, _ in answers] == [subject.hit[0]] * 6
    assert subject.ask() == subject.hit


def test_a_lock_held_for_ever_delays_one_miss_and_no_hit(subject):
    with subject.paused_writer():
        assert subject.ask(SHORT_WAITS) == subject.miss
        assert subject.ask(ENDLESS_WAITS) == subject.hit


def test_stale_file_handles_in_the_cache(subject):
    code = """
        import errno, shutil
        preload()
        cache = os.environ["CUDASNAP_CACHE_DIR"]

        def ask_with_stale(name):
            real = getattr(os, name)

            def call(target, *arguments, **options):
                path = os.readlink(f"/proc/self/fd/{target}") if isinstance(target, int) else target
                if os.fsdecode(path).startswith(cache):
                    raise OSError(errno.ESTALE, "Stale file handle")
                return real(target, *arguments, **options)

            setattr(os, name, call)
            return ask()[0]

        result = []
        for name in ("open", "read", "fstat", "stat"):
            forked(ask)
            result.append(forked(lambda: ask_with_stale(name)))
        for name in ("close", "write", "replace", "unlink", "scandir", "mkdir"):
            shutil.rmtree(cache)
            result.append(forked(lambda: ask_with_stale(name)))
    """
    assert subject.run(SHORT_WAITS + dedent(code)) == [subject.hit[0]] * 10


def test_an_answer_that_a_stale_handle_spoiled_is_not_stored(subject):
    code = """
        import errno

        def stale(name, path):
            if lists_wheels(name, path):
                raise OSError(errno.ESTALE, "Stale file handle")

        triggers.append(stale)
        try:
            cudasnap.get_snapshot()
        except cudasnap.CudaSnapError as error:
            result = error.message
    """
    assert "Stale file handle" in subject.run(code)
    subject.prove_hit()
