"""An entry names code to load, so only its user or root may be able to write it."""

import json
import os
import stat

import pytest
from sharing.subjects import STRANGER, Subject, chmod_all, needs_root, state_of

from support import wheels


def modes(directory):
    return {path: stat.S_IMODE(path.stat().st_mode) for path in (directory, *directory.rglob("*"))}


def test_nothing_that_is_created_is_writable_by_others(machine):
    kernel = Subject(machine, wheels.site(*wheels.CU13), "kernels")
    machine.cache = machine.env["CUDASNAP_CACHE_DIR"] = machine.base / "new/parents/cache"
    with kernel.paused_writer("os.umask(0); result = ask()"):
        created = modes(machine.base / "new")
    assert {path.suffix for path in created} >= {".entry", ".lock", ".tmp", ".tally"}
    assert [path for path, mode in created.items() if mode & 0o022] == []


def test_the_default_cache_is_private(subject):
    subject.prove_hit("os.umask(0)", CUDASNAP_CACHE_DIR=None)
    created = modes(subject.machine.base / "home/.cache")
    assert created[subject.machine.base / "home/.cache/cudasnap"] == 0o700
    assert [path for path, mode in created.items() if mode & 0o022] == []


def test_the_default_cache_is_private_in_a_directory_that_was_there(subject):
    root = subject.machine.base / "home/.cache/cudasnap"
    root.mkdir(parents=True)
    root.chmod(0o755)
    subject.prove_hit("os.umask(0)", CUDASNAP_CACHE_DIR=None)
    assert [modes(root)[child] for child in root.iterdir()] == [0o700]


@pytest.mark.parametrize("mode", [0o664, 0o646], ids=["group", "others"])
def test_an_entry_that_others_can_write_is_ignored_and_replaced(subject, mode):
    subject.prove_hit().entry().chmod(mode)
    subject.prove_hit()


def test_a_directory_that_others_can_write_is_not_used_and_info_says_so(subject):
    subject.prove_hit().directory.chmod(0o777)
    before = state_of(subject.directory)
    assert subject.ask() == subject.miss
    assert state_of(subject.directory) == before
    (problem,) = json.loads(subject.machine.command("cache", "info", "--json").stdout)["problems"]
    assert str(subject.directory) in problem["message"]


@needs_root
def test_what_another_user_wrote_is_ignored(subject):
    subject.machine.cache.mkdir()
    subject.machine.cache.chmod(0o1777)
    subject.prove_hit("become()")
    assert subject.entry().stat().st_uid == STRANGER
    assert subject.ask(f"become({STRANGER + 1})") == subject.miss
    assert subject.ask() == subject.miss

    os.chown(subject.directory, 0, 0)
    assert subject.ask() == subject.miss


@needs_root
def test_what_root_wrote_serves_every_user(subject):
    assert subject.ask() == subject.miss
    chmod_all(subject.machine.cache, "a-w")
    assert subject.ask("become()") == subject.hit
