"""`cudasnap.aio`'s lookups: a hit needs no thread, and a miss can be cancelled."""

import pytest

from support.wheels import CU130

BACKENDS = pytest.mark.parametrize("backend", ["asyncio", "trio"])
# Each listing of a directory waits until `proceed` is set.
SLOW_DISK = """
        import anyio, os, threading
        import cudasnap._snapshot.fresh, filelock
        proceed, listed, listdir = threading.Event(), [], os.listdir
        def wait_and_list(path):
            if threading.current_thread() is not threading.main_thread():
                listed.append(path)
                proceed.wait()
            return listdir(path)
        os.listdir = wait_and_list
        async def until_several_tasks_wait():
            while len(listed) < 2:
                await anyio.sleep(0.01)
"""


def test_a_plain_miss_does_not_import_anyio_even_on_a_slow_disk(machine):
    machine.add_wheels("12.9")
    code = """
        import os, sys, time
        listdir = os.listdir
        os.listdir = lambda path: (time.sleep(0.02), listdir(path))[1]
        result = cudasnap.get_snapshot().cuda, "anyio" in sys.modules
    """
    assert machine.run(code) == ["12.9", False]


def test_a_hit_starts_no_thread_and_imports_no_anyio(machine):
    machine.use(*CU130)
    code = """
        import asyncio, sys, threading
        async def main():
            program = await cudasnap.aio.compile("__global__ void k() {}", arch="sm_80")
            snapshot = await cudasnap.aio.get_snapshot()
            sources = "__global__ void a() {}", "__global__ void b() {}"
            jobs = [cudasnap.Job(source, arch=80, output="ltoir") for source in sources]
            parts = await cudasnap.aio.compile_many(jobs)
            linked = await cudasnap.aio.link(parts)
            assert list(map(list, parts)) == [["a"], ["b"]] and sorted(linked) == ["a", "b"]
            from_cache = all(each.from_cache for each in (program, *parts, linked))
            return snapshot.cuda, from_cache, threading.active_count() > 1, "anyio" in sys.modules
        result = asyncio.run(main())
    """
    assert machine.run(code) == ["13.0", False, True, True]
    assert machine.run(code) == ["13.0", True, False, False]


@BACKENDS
def test_cancelling_ends_the_search_and_stores_nothing(machine, backend):
    machine.add_wheels("12.9")
    machine.add_toolkit("12.9")
    code = f"""{SLOW_DISK}
        async def main():
            async with anyio.create_task_group() as group:
                group.start_soon(cudasnap.aio.get_snapshot)
                await until_several_tasks_wait()
                await anyio.sleep(0.2)
                group.cancel_scope.cancel()
            before = len(listed)
            proceed.set()
            while any(name.endswith(".lock") for name in listdir({str(machine.cache / "v1/snapshots")!r})):
                await anyio.sleep(0.01)
            return len(listed) - before
        result = anyio.run(main, backend={backend!r})
    """
    assert machine.run(code) == 0
    assert not machine.lookup().was_hit


@BACKENDS
def test_a_plain_call_on_the_loop_does_not_wait_for_a_search_that_needs_the_loop(machine, backend):
    machine.add_wheels("12.9")
    machine.add_toolkit("12.9")
    code = f"""{SLOW_DISK}
        import cudasnap._snapshot.resolve
        cudasnap._snapshot.resolve.LOCK_WAIT = 1e9
        async def main():
            async with anyio.create_task_group() as group:
                group.start_soon(cudasnap.aio.refresh)
                await until_several_tasks_wait()
                proceed.set()
                return cudasnap.get_snapshot().cuda
        result = anyio.run(main, backend={backend!r})
    """
    assert machine.run(code, timeout=60) == "12.9"
