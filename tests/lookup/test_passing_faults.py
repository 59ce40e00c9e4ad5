"""EIO and EMFILE say nothing of what is installed, so they give an error that names them, and no answer."""

import pytest

from support import skeletons

LOOKUP = """
    def lookup():
        try:
            return cudasnap.find_library("nvrtc")
        except Exception as error:
            return f"{type(error).__name__}: {error}"
"""
FAILING_STAT = """
    import errno, os
    real_stat, real_access = os.stat, os.access

    def stat(path, **options):
        if path == failing:
            raise OSError(errno.EIO, os.strerror(errno.EIO), path)
        return real_stat(path, **options)

    os.stat = stat
    os.access = lambda path, mode, **options: path != failing and real_access(path, mode, **options)
"""


def test_an_error_in_testing_a_sys_path_entry_does_not_pick_another_cuda(machine):
    machine.add_wheels("12.9")
    machine.add_toolkit("13.0")
    code = f"""
    failing = {str(machine.site / "nvidia")!r}
    result = [lookup()]
    failing = None
    result.append(lookup())
    """
    error, path = machine.run(LOOKUP + FAILING_STAT + code)
    assert error.startswith("CudaSnapError") and f"Input/output error at {machine.site}/nvidia" in error
    assert path.endswith("libnvrtc.so.12")


def test_an_error_in_checking_a_pin_is_not_taken_for_a_file_that_is_gone(machine):
    library = machine.add_wheels("12.9") / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    export = skeletons.write(machine.base / "cuda.json", machine.command("export").stdout)
    code = f"    failing = {str(library)!r}\n    result = lookup()"
    error = machine.run(LOOKUP + FAILING_STAT + code, env={"CUDASNAP_SNAPSHOT": export})
    assert f"Input/output error at {library}" in error


@pytest.mark.parametrize("is_pinned", [False, True])
def test_with_few_descriptors_free_a_lookup_is_right_or_says_so(machine, is_pinned):
    right = str(machine.add_wheels("12.9") / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    machine.add_toolkit("13.0")
    if is_pinned:
        export = skeletons.write(machine.base / "cuda.json", machine.command("export").stdout)
        machine.env["CUDASNAP_SNAPSHOT"] = export
    for free in range(7):
        code = f"""
    import os, resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    taken = []
    try:
        while True:
            taken.append(os.dup(0))
    except OSError:
        for descriptor in taken[:{free}]:
            os.close(descriptor)
    result = [lookup()]
    for descriptor in taken[{free}:]:
        os.close(descriptor)
    result.append(lookup())
        """
        first, second = machine.run(LOOKUP + code, env={"CUDASNAP_CACHE_DIR": machine.base / f"cache{free}"})
        assert first == right or "Too many open files" in first
        assert second == right


def test_after_one_failed_open_anywhere_in_a_miss_the_next_try_is_right(machine):
    right = str(machine.add_wheels("12.9") / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    machine.add_toolkit("13.0")
    code = """
    import errno, itertools, os, sys

    def tries_with_a_fault_at(point):
        opens = itertools.count()

        def fail(event, arguments):
            if event in ("open", "os.listdir") and next(opens) == point:
                raise OSError(errno.EIO, os.strerror(errno.EIO))

        os.environ["CUDASNAP_CACHE_DIR"] += f"/{point}"
        sys.addaudithook(fail)
        first, was_reached = lookup(), next(opens) > point
        point = -1
        return (first, lookup()) if was_reached else None

    result = []
    for point in itertools.count(step=17):
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.write(writer, repr(tries_with_a_fault_at(point)).encode())
            os._exit(0)
        os.wait()
        if (tries := eval(os.read(reader, 1 << 16))) is None:
            break
        result.append(tries)
        os.close(reader), os.close(writer)
    """
    tries = machine.run(LOOKUP + code)
    assert len(tries) > 10
    assert [first for first, _ in tries if first != right and "Input/output error" not in first] == []
    assert {second for _, second in tries} == {right}


def test_an_install_during_a_discovery_is_part_of_its_answer(machine):
    machine.add_wheels("12.9", "nvrtc")
    staged = machine.add_wheels("12.9", "cublas", into=machine.base / "staged")
    code = f"""
        import os, shutil, sys
        installs = [{str(staged)!r}]

        def install_once(event, arguments):
            if event == "os.listdir" and "cuda_nvrtc" in os.fsdecode(arguments[0]) and installs:
                shutil.copytree(installs.pop(), {str(machine.site)!r}, dirs_exist_ok=True)

        sys.addaudithook(install_once)
        result = [component.name for component in cudasnap.get_snapshot().components]
    """
    assert "cublas" in machine.run(code)
    assert machine.lookup().was_hit


def test_a_discovery_during_which_files_keep_changing_is_not_stored(machine):
    machine.add_wheels("12.9")
    code = f"""
        import os, sys

        def add_a_file(event, arguments):
            if event == "os.listdir" and "cuda_nvrtc" in os.fsdecode(arguments[0]):
                os.mkdir({str(machine.site)!r} + "/nvidia/" + os.urandom(8).hex())

        sys.addaudithook(add_a_file)
        result = cudasnap.get_snapshot().cuda
    """
    assert machine.run(code) == "12.9"
    assert list(machine.cache.rglob("*.entry")) == []
