"""A hit checks only the stamps that could change its answer, and still answers as a fresh discovery does."""

import os
import random
import shutil
import subprocess

import pytest

from cudasnap._entry import ALL, ASK_CATALOG, Answer, field_values
from cudasnap._get_snapshot import snapshot_of
from cudasnap._host import Host
from cudasnap._load_step import LoadStep
from cudasnap._snapshot.fresh import discover_entry
from support import skeletons, wheels
from support.machine import Machine, lookup_was_hit

PARTS = ["nvrtc", "runtime", "cccl", "crt", "nvcc", "nvvm", "nvjitlink", "nccl", "cublas"]
RELEASES = ["12.4", "12.9", "13.0"]


def paths_touched(machine, call):
    """What a hit of this call gives to `os.stat`."""
    code = f"""
        import os
        result, stat = [], os.stat
        os.stat = lambda path, **options: (result.append(os.fsdecode(path)), stat(path, **options))[1]
        cudasnap.{call}
    """
    machine.lookup()
    assert machine.lookup().was_hit
    return machine.run(code)


@pytest.mark.parametrize("has_torch", [False, True])
def test_a_lookup_that_the_wheels_answer_does_not_touch_path_or_the_systems_toolkit(machine, has_torch):
    machine.add_wheels("13.0", *PARTS)
    toolkit = machine.add_toolkit("12.9")
    machine.env["PATH"] = mount = str(machine.base / "mount/bin")
    if has_torch:
        skeletons.torch(machine.site, "13.0")
    assert mount in paths_touched(machine, "get_snapshot()")
    for call in (
        "find_library('nvrtc')",
        "find_header_dir('cccl')",
        "find_tool('nvcc')",
        "find_bitcode('device')",
    ):
        touched = paths_touched(machine, call)
        assert not [path for path in touched if path.startswith((mount, str(toolkit)))], call
        # With no framework to name the major, any library could.
        assert any("libcublas" in path for path in touched) != has_torch


def test_a_cached_kernel_looks_for_other_headers_only_if_it_read_some(machine):
    machine.use(*wheels.CU130)
    machine.env["PATH"] = mount = str(machine.base / "mount/bin")
    for body, reads_headers in (("int x;", False), ("int64_t x;", True)):
        call = f"compile('__global__ void k() {{ {body} }}', arch=80)"
        machine.run(f"cudasnap.{call}")
        assert (mount in paths_touched(machine, call)) == reads_headers


def test_a_load_looks_at_the_losing_copies_only_if_the_process_has_another_one(machine):
    def shared_object(path):
        soname = f"-Wl,-soname,{path.name}"
        subprocess.run(["gcc", "-shared", soname, "-o", path, "-xc", os.devnull], check=True)
        return path

    def load(first=""):
        code = f"import ctypes, cudasnap; {first}print(cudasnap.load_library('nvrtc')._name)"
        return machine.python("-c", code, env={"CUDASNAP_DEBUG": 1})

    directory = machine.add_wheels("12.9") / "nvidia/cuda_nvrtc/lib"
    own, _ = (shared_object(directory / name) for name in ("libnvrtc.so.12", "libnvrtc-builtins.so.12.9"))
    skeletons.torch(machine.site, "12.9")
    machine.lookup()
    other = shared_object(next(machine.add_toolkit("12.4").rglob("libnvrtc.so.12")))
    alone = load()
    assert (alone.stdout.strip(), alone.stderr) == (str(own), "cudasnap: snapshot: hit\n")
    assert "snapshot: miss: " in load(f"ctypes.CDLL({str(other)!r}); ").stderr


def test_a_later_question_checks_the_rest(machine):
    machine.add_wheels("12.9")
    toolkit = machine.add_toolkit("12.9")
    machine.lookup()
    better = machine.add_toolkit("12.9", at=machine.root / "usr/local/cuda")
    code = "import cudasnap; print(cudasnap.find_library('nvrtc'))"
    assert lookup_was_hit(machine.python("-c", code, env={"CUDASNAP_DEBUG": 1}).stderr)
    cublas = machine.run("cudasnap.find_library('nvrtc'); result = cudasnap.find_library('cublas')")
    assert cublas.startswith(f"{better}/") and not cublas.startswith(str(toolkit))


def test_a_process_does_not_mix_two_sets_when_packages_change_under_it(machine):
    machine.add_wheels("12.9", "nvrtc", "cublas")
    skeletons.torch(machine.site, "12.9")
    staged = machine.add_wheels("13.0", "nvrtc", "cublas", into=machine.base / "staged")
    skeletons.torch(staged, "13.0")
    machine.lookup()
    code = f"""
        import os, shutil
        nvrtc = cudasnap.find_library("nvrtc")
        shutil.copytree({str(staged)!r}, {str(machine.site)!r}, dirs_exist_ok=True)
        os.utime({str(machine.site / "nvidia/cublas/lib/libcublasLt.so.12")!r}, (0, 0))
        result = nvrtc, cudasnap.get_snapshot().cuda, cudasnap.find_library("cublas")
    """
    nvrtc, release, cublas = machine.run(code)
    assert (nvrtc[-3:], release, cublas[-3:]) == (".12", "12.9", ".12")


def test_a_link_notices_a_change_to_the_device_runtime_that_it_takes_with_nvjitlink(machine):
    machine.add_wheels("13.0", *PARTS)
    skeletons.torch(machine.site, "13.0")
    archive = machine.site / "nvidia/cu13/lib/libcudadevrt.a"
    skeletons.write(archive, "")  # as a copy that ran out of space leaves it
    code = """
        from cudasnap._entry import Answer
        from cudasnap._lookup import get_entry_for
        entry = get_entry_for("load", "nvJitLink", None)
        result = Answer.read(entry, "static-library cudadevrt").path
    """
    machine.lookup()
    assert machine.lookup().was_hit
    assert machine.run(code) is None
    archive.write_text("mended")
    assert machine.run(code) == str(archive)


class Changes:
    """Installs that appear, change and vanish, at every rank."""

    def __init__(self, base, seed):
        self.random, self.machine = random.Random(seed), Machine(base)
        machine, root = self.machine, self.machine.root
        machine.sites.append(machine.base / "second")
        machine.env |= {
            "CONDA_PREFIX": root / "conda",
            "CUDA_HOME": root / "home",
            "PATH": root / "on-path/bin",
            "LD_LIBRARY_PATH": root / "loader/lib64",
        }
        self.roots = [
            root / path for path in ("conda", "home", "on-path", "loader", "usr/local/cuda", "opt/cuda")
        ]
        self.cuda = self.random.choice([None, None, None, "12", "13", "12.9"])
        self.home_release = self.random.choice(RELEASES)

    def release(self):
        """Mostly the same one, as on real machines."""
        return self.random.choice([self.home_release, self.random.choice(RELEASES)])

    def any_of(self, *patterns):
        tops = (self.machine.root, *self.machine.sites)
        paths = sorted(path for top in tops for each in patterns for path in top.rglob(each))
        return self.random.sample(paths, min(len(paths), 1))

    def install_wheels(self):
        parts = self.random.sample(PARTS, self.random.choice([1, 2, 7, len(PARTS)]))
        self.machine.add_wheels(self.release(), *parts, into=self.random.choice(self.machine.sites))

    def uninstall_a_wheel(self):
        for record in self.any_of("*.dist-info"):
            skeletons.uninstall(record.parent, record.name.partition("-")[0])

    def replace_a_toolkit(self):
        root = self.random.choice(self.roots)
        shutil.rmtree(root, ignore_errors=True)
        if self.random.random() < 0.8:
            self.machine.add_toolkit(self.release(), at=root, nvrtc=self.random.random() < 0.8)
            if root.name == "conda":
                (root / "conda-meta").mkdir()

    def overwrite_a_file(self):
        """In place, so that no directory's stamp changes."""
        for path in self.any_of("lib*.so.*", "*_api.h", "*.bc", "host_config.h", "ptxas", "cicc", "nvcc"):
            path.write_text(self.random.choice(["", "mended", skeletons.cudart_version("12.6")]))

    def delete_a_file(self):
        for path in self.any_of("lib*.so.*", "version", "host_config.h", "cuda_runtime.h", "cicc"):
            path.unlink()

    def install_a_driver(self):
        self.machine.add_driver(self.random.choice(["550.1.1", "580.1.1"]))

    def install_torch(self):
        skeletons.torch(self.machine.site, self.release())

    def make_one(self):
        often = [self.install_wheels, self.replace_a_toolkit, self.overwrite_a_file] * 3
        rarely = [self.uninstall_a_wheel, self.delete_a_file, self.install_a_driver, self.install_torch]
        self.random.choice(often + rarely)()

    def discover(self):
        with self.machine.in_this_process():
            host = Host(self.cuda)
            entry, why_not_storable = discover_entry(host.key(), host)
        assert why_not_storable is None
        return entry


def answer(entry, question):
    """All that a caller is told for a question."""
    told = Answer.read(entry, question)
    told.stamps = ALL
    if question.startswith("load "):
        steps = [LoadStep(*values) for values in told.record]
        told.record = [(step.path, step.deep_bind, step.is_explicit, step.parts) for step in steps]
    return field_values(told)


def stamps_by_question(entry):
    index, _ = entry.records["answers"]
    questions = (line.partition("\t")[0] for line in index.split("\n")[1:])
    return {
        question: Answer.read(entry, question).stamps for question in questions if question != ASK_CATALOG
    }


@pytest.mark.parametrize("seed", range(int(os.environ.get("CUDASNAP_TEST_SEEDS", 12))))
def test_after_any_changes_each_cached_answer_is_a_fresh_discoverys(tmp_path, seed):
    changes, earlier, compared = Changes(tmp_path, seed), [], 0
    changes.machine.add_wheels(changes.home_release, *PARTS)
    while len(earlier) < 15 or (not compared and len(earlier) < 100):
        fresh = changes.discover()
        assert fresh.is_current()
        for entry in (each for each in earlier if each.key == fresh.key):
            if entry.is_current():
                assert snapshot_of(entry) == snapshot_of(fresh)
            for question, stamps in stamps_by_question(entry).items():
                if stamps != ALL and entry.fingerprint.part(stamps).first_change() is None:
                    assert answer(entry, question) == answer(fresh, question), question
                    compared += 1
        earlier.append(fresh)
        changes.make_one()
    assert compared
