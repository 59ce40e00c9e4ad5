"""`FileReads` records what it read, so that any later change is noticed."""

import errno
import os
from types import SimpleNamespace

import pytest

from cudasnap._store import reads
from cudasnap._store.reads import FileReads


@pytest.fixture
def stopped_clock(monkeypatch):
    """Every stamp keeps its first value, as it does for writes within one tick of a file system's clock."""
    first_seen, real_stat = {}, os.stat
    monkeypatch.setattr(os, "stat", lambda path, **options: first_seen.setdefault(path, real_stat(path)))


def test_an_edit_a_new_file_and_a_new_name_are_each_noticed(tmp_path):
    header, absent, directory = (tmp_path / name for name in ("a.h", "b.h", "include"))
    header.write_text("one")
    directory.mkdir()
    for path, change in {
        directory: (directory / "c.h").touch,
        absent: absent.touch,
        header: header.unlink,
    }.items():
        files = FileReads()
        assert files.read(str(header)) == b"one"
        files.read(str(absent)), files.listdir(str(directory))
        assert (files.confirm(), files.fingerprint.first_change()) == (None, None)
        change()
        assert files.fingerprint.first_change() == str(path)


def test_an_edit_within_the_tick_of_the_read_fails_the_confirmation(tmp_path, stopped_clock):
    header, files = tmp_path / "a.h", FileReads()
    header.write_text("one")
    files.read(str(header))
    header.write_text("two")
    assert files.confirm() == str(header)


@pytest.mark.parametrize(("major", "age", "waits"), [(8, 60, False), (8, 1, True), (0, 60, True)])
def test_the_tick_is_waited_for_unless_a_disks_own_clock_shows_it_to_be_over(
    tmp_path, monkeypatch, major, age, waits
):
    header, files, pauses = tmp_path / "a.h", FileReads(), []
    header.write_text("one")
    monkeypatch.setattr(reads, "has_coarse_times", lambda status: False)
    monkeypatch.setattr(os, "major", lambda device: major)
    clock = SimpleNamespace(
        time=lambda: header.stat().st_ctime + age, monotonic=lambda: 1, sleep=pauses.append
    )
    monkeypatch.setattr(reads, "time", clock)
    files.read(str(header))
    assert (files.confirm(), bool(pauses)) == (None, waits)


def test_where_times_are_coarse_a_hit_compares_the_content(tmp_path, stopped_clock, monkeypatch):
    monkeypatch.setattr(reads, "has_coarse_times", lambda status: True)
    header, files = tmp_path / "a.h", FileReads()
    header.write_text("one")
    files.read(str(header))
    assert (files.confirm(), files.fingerprint.first_change()) == (None, None)
    header.write_text("two")
    assert files.fingerprint.first_change() == str(header)


def test_watching_what_has_no_content_still_gives_hits(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    files = FileReads()
    for name in ("fifo", "absent"):
        files.watch_content(str(tmp_path / name))
    assert (files.confirm(), files.fingerprint.first_change()) == (None, None)


@pytest.mark.parametrize("failing_call", [0, 1])
def test_an_io_error_never_makes_a_directory_look_empty(tmp_path, monkeypatch, failing_call):
    (tmp_path / "a.h").touch()
    calls, real_stat = [], os.stat

    def stat(path, **options):
        calls.append(path)
        if len(calls) == failing_call + 1:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return real_stat(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", stat)
        try:
            assert FileReads().listdir(str(tmp_path)) == {"a.h"}
        except OSError as error:
            assert (error.errno, error.filename) == (errno.EIO, str(tmp_path))
