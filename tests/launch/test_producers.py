"""Arrays of other libraries. Each class here answers the protocols as the library in its name does."""

import ctypes
import signal

import numpy as np
import pytest
from launch.rig import Exported, cu

ONE = {"grid": 1, "block": 4}
TYPED = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
struct Pair { float x, y; };
extern "C" __global__ void typed(const Pair* pairs, __nv_bfloat16* brain, __half* half, float* out) {
  *out = pairs ? pairs[1].y : float(*brain);
}
"""


def host_view(address, dtype="f4"):
    return np.frombuffer((ctypes.c_char * 16).from_address(int(address)), dtype)


class NumbaArray(np.ndarray):
    """A managed or mapped array. It inherits numpy's DLPack, which says that it is host memory."""

    @property
    def __cuda_array_interface__(self):
        return self.__array_interface__


class WarpStructs(Exported):
    def __init__(self, memory):
        super().__init__(memory)
        self.__cuda_array_interface__ = {
            **memory.__cuda_array_interface__,
            "typestr": "|V8",
            "descr": {"names": []},
        }

    def __dlpack__(self, stream=None):
        raise RuntimeError("no DLPack type for a struct")


class TensorFlowTensor(Exported):
    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if stream is not None or copy is not None:
            raise RuntimeError("no stream and no copy can be given")
        return super().__dlpack__(stream=stream)


class JaxBfloat16(Exported):
    """Its capsule has no flags, and only its interface could say that it is immutable."""

    def __dlpack__(self, *, stream, **options):
        return super().__dlpack__(stream=stream)

    @property
    def __cuda_array_interface__(self):
        raise AttributeError("not for this dtype")


@pytest.mark.parametrize("kind", [np.ndarray, NumbaArray])
def test_host_arrays_in_pinned_or_managed_memory_suit_every_device(gpu, kind):
    saxpy = gpu.kernel()
    for address in (cu("cuMemAllocHost", 16), cu("cuMemAllocManaged", 16, 1)):
        x = host_view(address).view(kind)
        x[:] = 1, 2, 3, 4
        for device in 2 * list(range(len(gpu.contexts))):
            y = gpu.array([0] * 4, device=device)
            saxpy(1.0, x, y, 4, **ONE)
            assert y.get().tolist() == [1, 2, 3, 4]
    with pytest.raises(ValueError, match=r"argument 2 .* in host"):
        saxpy(1.0, np.zeros(4, "f4").view(kind), y, 4, **ONE)


def test_structs_that_dlpack_cannot_describe_come_through_the_interface(gpu):
    typed, out = gpu.kernel(TYPED, "typed"), gpu.array([0])
    pinned = host_view(cu("cuMemAllocHost", 16), "f4,f4")
    pinned[1] = 0, 7
    for pairs in 2 * [WarpStructs(gpu.array(np.array([(0, 0), (0, 7)], "f4,f4"))), pinned]:
        typed(pairs, None, None, out, **ONE)
        assert out.get() == [7]


def test_a_producer_that_takes_no_stream_is_awaited_on_the_default_stream(gpu):
    saxpy, one, stream = gpu.kernel(), gpu.array([1]), gpu.stream()
    for _ in range(2):
        x, y = gpu.array([0]), gpu.array([0])
        saxpy(5.0, one.address, x.address, 1, **ONE, stream=0)
        saxpy(1.0, TensorFlowTensor(x), y, 1, **ONE, stream=stream)
        assert y.get(stream) == [5]


def test_bfloat16_may_be_called_void(gpu):
    typed, out = gpu.kernel(TYPED, "typed"), gpu.array([0])
    two = gpu.array([0x4000], "u2", typestr="<V2", descr=[("", "<V2")])
    typed(None, two, None, out, **ONE)
    assert out.get() == [2]
    with pytest.raises(TypeError, match=r"argument 3 .* expected an array of float16"):
        typed(None, two, two, out, **ONE)


def test_an_array_that_withholds_whether_it_is_writable_is_read_only(gpu):
    saxpy, x, y = gpu.kernel(), JaxBfloat16(gpu.array([1] * 4)), gpu.array([0] * 4)
    saxpy(1.0, x, y, 4, **ONE)
    assert y.get().tolist() == [1] * 4
    with pytest.raises(ValueError, match=r"argument 3 .* read-only"):
        saxpy(1.0, y, x, 4, **ONE)


@pytest.mark.parametrize("protocol", ["__dlpack__", "__dlpack_device__", "__cuda_array_interface__"])
def test_whatever_a_producer_raises_names_the_parameter(gpu, protocol):
    def refuse(*arguments, **options):
        raise LookupError("it was deleted")

    if protocol == "__cuda_array_interface__":
        broken = type("Broken", (), {protocol: property(refuse)})()
    else:
        broken = type("Broken", (Exported,), {protocol: refuse})(gpu.array([1]))
    with pytest.raises(ValueError, match=r"argument 2 \(const float\* x\): .*LookupError: it was deleted"):
        gpu.kernel()(1.0, broken, None, 0, **ONE)


class Timeout(Exception):
    pass


@pytest.mark.parametrize("raised", [Timeout, ValueError, TypeError, RuntimeError, IndexError])
@pytest.mark.parametrize("earlier_launches", [0, 2], ids=["checked", "unrolled"])
@pytest.mark.parametrize("protocol", ["__dlpack__", "__dlpack_device__"])
def test_an_exception_from_a_signal_handler_reaches_the_caller(gpu, protocol, earlier_launches, raised):
    error, pending = raised("from the handler"), []

    def handler(*_):
        raise error

    def interrupted(self, **options):
        if pending:
            signal.raise_signal(pending.pop())
        return getattr(Exported, protocol)(self, **options)

    saxpy, y = gpu.kernel(), gpu.array([0])
    x = type("Interrupted", (Exported,), {protocol: interrupted})(gpu.array([1]))
    for _ in range(earlier_launches):
        saxpy(1.0, x, y, 1, **ONE)
    pending.append(signal.SIGUSR1)
    usual = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(raised) as caught:
            saxpy(1.0, x, y, 1, **ONE)
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert caught.value is error
    assert y.get() == [earlier_launches]
