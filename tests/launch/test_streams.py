"""Which stream a launch goes to, seen by capturing that stream, and what it waits for."""

import pytest
from launch.rig import Exported, cu

ONE = {"grid": 1, "block": 1}
SLOW = """
extern "C" __global__ void slow(float* x) {
  for (long long start = clock64(); clock64() - start < 200000000;) {}
  *x = 5;
}
"""


def test_every_form_of_stream_is_recorded_by_capture(gpu):
    from cuda.bindings.driver import CUstream
    from cuda.core import Stream

    saxpy, x, y, stream = gpu.kernel(), gpu.array([1]), gpu.array([0]), gpu.stream()
    with gpu.capture(stream) as replay:
        for form in 2 * [int, CUstream, Stream.from_handle]:
            saxpy(1.0, x.address, y.address, 1, **ONE, stream=form(stream))
    assert y.get(stream) == [0]
    replay()
    replay()
    assert y.get(stream) == [12]


def test_the_stream_is_not_remembered(gpu):
    saxpy, x, y, stream = gpu.kernel(), gpu.array([1]), gpu.array([0]), gpu.stream()
    with gpu.capture(stream):
        for chosen in (stream, 0, stream, None, stream):
            saxpy(1.0, x.address, y.address, 1, **ONE, stream=chosen)
        saxpy(1.0, x.address, y.address, 1, **ONE)
    assert y.get() == [3]


def test_a_producers_stream_is_awaited(gpu):
    saxpy, slow, producer = gpu.kernel(), gpu.kernel(SLOW, "slow"), gpu.stream()
    for consumer in (0, gpu.stream(), 0):
        x, y = gpu.array([0], stream=producer), gpu.array([0])
        slow(x.address, **ONE, stream=producer)
        saxpy(1.0, x, y, 1, **ONE, stream=consumer)
        assert y.get(consumer) == [5]
    assert not gpu.kernels or gpu.counter("events").value == 0


def test_a_producers_later_work_waits_for_the_kernel(gpu):
    saxpy, slow, producer = gpu.kernel(), gpu.kernel(SLOW, "slow"), gpu.stream()
    for _ in range(3):  # the later launches could be unrolled
        x, y = gpu.array([0], stream=producer), gpu.array([0])
        slow(x, **ONE)
        saxpy(1.0, x.address, y.address, 1, **ONE, stream=producer)
        assert y.get(producer) == [5]


def test_a_capture_does_not_wait_for_work_outside_it(gpu):
    saxpy, stream = gpu.kernel(), gpu.stream()
    x, y = gpu.array([1], stream=1), gpu.array([0], stream=gpu.stream())
    with gpu.capture(stream) as replay:
        saxpy(3.0, x, y, 1, **ONE, stream=stream)
    replay()
    assert y.get(stream) == [3]


def test_the_default_stream_does_not_spoil_a_producers_capture(gpu):
    saxpy, stream = gpu.kernel(), gpu.stream()
    x, y = gpu.array([1], stream=stream), gpu.array([0])
    with gpu.capture(stream) as replay:
        with pytest.raises(ValueError, match=r"x\): its stream .* is capturing a graph.*\nhint:"):
            saxpy(3.0, x, y, 1, **ONE)
        saxpy(3.0, x, y, 1, **ONE, stream=stream)
    replay()
    assert y.get(stream) == [3]


def test_a_dlpack_producer_is_told_the_stream(gpu):
    saxpy, x, stream = gpu.kernel(), Exported(gpu.array([1])), gpu.stream()
    for _ in range(2):
        saxpy(1.0, x, None, 0, **ONE)
        saxpy(1.0, x, None, 0, **ONE, stream=stream)
    cu("cuCtxSynchronize")
    assert x.streams == 2 * [1, stream]


def test_what_is_not_a_stream_is_refused(gpu):
    for stream, error in (("default", TypeError), (True, TypeError), (-1, ValueError)):
        with pytest.raises(error, match="stream"):
            gpu.kernel()(1.0, None, None, 0, **ONE, stream=stream)


def test_the_per_thread_stream_is_not_the_legacy_one(gpu):
    saxpy, x, y, per_thread = gpu.kernel(), gpu.array([1]), gpu.array([0]), 2
    with gpu.capture(per_thread) as replay:
        for _ in range(2):
            saxpy(1.0, x.address, y.address, 1, **ONE, stream=per_thread)
    assert y.get() == [0]
    replay()
    assert y.get(per_thread) == [2]
