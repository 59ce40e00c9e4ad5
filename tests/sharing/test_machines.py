"""One cache directory under several machines and odd paths, and the changes that it notices."""

import os

import pytest
from sharing.subjects import NVRTC, VALUE, Subject, copy_nvrtc, export, state_of

from support import skeletons, wheels


@pytest.mark.parametrize("told_by", ["loader cache", "host name"])
def test_two_machines_on_one_cache_each_keep_hitting_their_own_entry(subject, told_by):
    machine = subject.machine
    machine.root.rmdir()
    drivers = {"a": "550.54.15", "b": "580.65.06"}
    for node, driver in drivers.items():
        skeletons.library(machine.base / node / "usr/lib64", "cuda", "1", driver)
        if told_by == "loader cache":
            skeletons.write(machine.base / node / "etc/ld.so.cache", node)

    def ask_on(node):
        # Every path and variable is the same on both. Only what lies at the paths differs.
        machine.root.unlink(missing_ok=True)
        machine.root.symlink_to(node)
        rename = f"name = os.uname(); os.uname = lambda: type(name)((name[0], {node!r}, *name[2:]))"
        report = "result = ask()[0], discoveries(), cudasnap.get_snapshot().find('library', 'cuda').version"
        return subject.run(f"{rename if told_by == 'host name' else ''}\n{report}")

    assert [ask_on(node) for node in "ab"] == [[subject.hit[0], 1, drivers[node]] for node in "ab"]
    before = state_of(machine.cache)
    assert [ask_on(node) for node in "ab"] == [[subject.hit[0], 0, drivers[node]] for node in "ab"]
    assert state_of(machine.cache) == before


def test_two_compilers_on_one_cache_each_keep_their_own_kernel(kernel, nvrtc_site):
    sites = {"V12.9.86": nvrtc_site, "V12.4.127": wheels.site(*wheels.CU124)}
    for was_hit in (False, True):
        for version, site in sites.items():
            code = f"program = build(); result = b'{version}' in program.binary, program.from_cache"
            assert kernel.run(code, PYTHONPATH=site) == [True, was_hit]


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
@pytest.mark.parametrize("bucket", ["snapshots", "kernels"])
def test_odd_characters_in_every_path(machine, nvrtc_site, bucket, locale):
    odd = machine.base / os.fsdecode("a b'c\"$HOME`d`\\e\n\né=%s*".encode() + b"\xff\xfe.x")
    odd.mkdir()
    machine.base, machine.cache = odd, odd / "cache"
    machine.env |= {"CUDASNAP_CACHE_DIR": machine.cache, "LANG": locale}
    subject = Subject(machine, copy_nvrtc(odd / "site"), bucket).prove_hit()
    path = export(machine)
    assert path.read_bytes().isascii()
    assert machine.command("diff", path).returncode == 0
    machine.env["CUDASNAP_SNAPSHOT"], machine.sites = path, []
    assert subject.ask() == subject.ask() == subject.hit
    assert machine.command("find", "library", "nvrtc").stdout == f"{odd / 'site' / NVRTC}\n"
    assert [machine.command("cache", action).returncode for action in ("info", "clear")] == [0, 0]
    assert os.listdir(subject.directory) == []


def test_installing_upgrading_and_removing_a_package_are_noticed(machine):
    changes = {
        "12.8": lambda: machine.add_wheels("12.8", "nvrtc"),
        "12.9": lambda: machine.add_wheels("12.9", "nvrtc"),
        None: lambda: skeletons.uninstall(machine.site, "nvidia_cuda_nvrtc_cu12"),
    }
    machine.lookup()
    for release, change in changes.items():
        assert machine.lookup().was_hit
        change()
        assert machine.lookup().snapshot.cuda == release


def test_a_changed_variable_is_noticed(machine):
    old, _ = machine.add_toolkit("12.4"), machine.add_toolkit("12.9")
    machine.lookup()
    assert machine.lookup().was_hit
    assert machine.lookup(env={"CUDA_HOME": old}).snapshot.cuda == "12.4"


@pytest.mark.parametrize("growth", [0, 1])
def test_new_bytes_under_the_old_time_are_noticed(machine, growth):
    library = machine.add_wheels("12.9") / NVRTC
    machine.lookup()
    assert machine.lookup().was_hit
    status = library.stat()
    library.write_text("x" * (status.st_size + growth))
    os.utime(library, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not machine.lookup().was_hit


def test_an_edited_header_is_noticed_and_new_times_cost_no_compile(kernel):
    status = kernel.prove_hit().header.stat()
    kernel.header.write_text(kernel.header.read_text().replace(str(VALUE), "7777"))
    os.utime(kernel.header, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert kernel.ask() == [7777, False]
    os.utime(kernel.header, (0, 0))
    assert kernel.ask() == [7777, True]


def test_new_times_on_a_package_cost_one_discovery(machine):
    machine.add_wheels("12.9")
    snapshot = machine.lookup().snapshot
    for path in machine.site.rglob("*"):
        os.utime(path, (0, 0))
    assert [machine.lookup(), machine.lookup()] == [(snapshot, False), (snapshot, True)]


def test_a_new_driver_is_noticed(machine):
    machine.add_driver("550.54.15")
    machine.lookup()
    assert machine.lookup().was_hit
    machine.add_driver("580.65.06")
    assert machine.lookup().snapshot.find("library", "cuda").version == "580.65.06"


def test_a_running_process_keeps_its_answer_until_it_refreshes(machine):
    machine.add_toolkit("12.4")
    ready = machine.add_toolkit("12.9", at=machine.base / "ready")
    code = f"""
        import os
        result = [cudasnap.get_snapshot().cuda]
        os.rename({str(ready)!r}, {str(machine.root / "usr/local/cuda-12.9")!r})
        result += [cudasnap.get_snapshot().cuda, cudasnap.refresh().cuda]
    """
    assert machine.run(code) == ["12.4", "12.4", "12.9"]
