"""`snapshot export -o`, which leaves its file whole or unchanged."""

import json
import os
import resource
import stat

import pytest


@pytest.fixture
def pin(machine):
    """A pin of CUDA 12.4, on a machine that has since been upgraded."""
    machine.add_wheels("12.4")
    path = machine.cwd / "cuda.json"
    path.write_text(machine.command("export").stdout)
    machine.add_wheels("12.9")
    machine.env["CUDASNAP_SNAPSHOT"] = path
    return path


def test_the_file_gets_what_stdout_would(machine):
    machine.add_wheels("12.9")
    done = machine.command("export", "--out", "new/cuda.json", umask=0o027)
    path = machine.cwd / "new/cuda.json"
    assert (done.returncode, done.stdout) == (0, "")
    assert path.read_text() == machine.command("export").stdout
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_pin_is_renewed_through_its_link_while_a_reader_keeps_the_old_one(machine, pin):
    pin.chmod(0o604)
    (link := machine.cwd / "current.json").symlink_to(pin.name)
    with pin.open() as reader:
        assert machine.command("export", "-o", link).returncode == 0
        assert json.load(reader)["cuda"] == "12.4"
    assert machine.lookup().snapshot.cuda == "12.9"
    assert (link.is_symlink(), stat.S_IMODE(pin.stat().st_mode)) == (True, 0o604)


def test_the_variables_own_spelling_names_the_pin_even_if_it_is_absent(machine):
    machine.add_wheels("12.9")
    machine.env["CUDASNAP_SNAPSHOT"] = "~/cuda.json"
    assert machine.command("export", "-o", "~/cuda.json").returncode == 0
    assert machine.lookup().snapshot.cuda == "12.9"
    assert os.listdir(machine.cwd) == []


def test_a_failed_renewal_leaves_the_pin(machine, pin):
    before = pin.read_bytes()
    assert machine.command("export", "-o", pin, "--cuda", "13").returncode == 1
    cut_short = machine.command(
        "export", "-o", pin, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    )
    assert cut_short.returncode == 2
    assert cut_short.stderr.startswith(f"error: cannot write {pin}: File too large\nhint: ")
    assert pin.read_bytes() == before
    assert os.listdir(machine.cwd) == [pin.name]


def test_redirecting_to_the_pin_renews_it_and_a_failure_names_the_safe_way(machine, pin):
    with pin.open("w") as file:
        assert "snapshot export -o" in machine.command("export", "--cuda", "13", stdout=file).stderr
        assert machine.command("export", stdout=file).returncode == 0
    assert machine.lookup().snapshot.cuda == "12.9"


def test_dev_stdout_is_written_where_the_shell_opened_it(machine):
    machine.add_wheels("12.9")
    expected, log = machine.command("export").stdout, machine.cwd / "log"
    assert machine.command("export", "-o", "/dev/stdout").stdout == expected
    log.write_text("earlier\n")
    with log.open("a") as file:
        machine.command("export", "-o", "/dev/stdout", stdout=file)
    assert log.read_text() == "earlier\n" + expected


def test_a_named_pipe_is_written_to_and_not_replaced(machine):
    machine.add_wheels("12.9")
    os.mkfifo(pipe := machine.cwd / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert machine.command("export", "-o", pipe).returncode == 0
        assert json.load(reader)["cuda"] == "12.9"
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("out", "cause"), [("", "-o is empty"), (".", "a directory"), ("new/", "a directory")]
)
def test_a_name_that_is_no_file_is_refused(machine, out, cause):
    done = machine.command("export", "-o", out)
    assert (done.returncode, os.listdir(machine.cwd)) == (2, [])
    assert cause in done.stderr
