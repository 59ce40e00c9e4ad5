"""Real torch and CuPy arrays over the stand-in's memory. On hardware, test_processes.py runs the examples."""

from types import SimpleNamespace

import numpy as np
import pytest
from launch import rig, standin

pytestmark = pytest.mark.torch
ONE = {"grid": 1, "block": 4}
FRAMEWORKS = {"torch": (rig.torch_on_stand_in, rig.tensor_at), "cupy": (rig.cupy_on_stand_in, rig.cupy_at)}
frameworks = pytest.mark.parametrize("name", ["torch", pytest.param("cupy", marks=pytest.mark.engines)])


def start(gpu, name):
    """The module, its current streams, and a function that gives its view of some memory."""
    if not gpu.kernels:
        pytest.skip("replaces the framework's current stream")
    pytest.importorskip(name)
    prepare, array_at = FRAMEWORKS[name]
    return *prepare(), lambda memory: array_at(memory.host, memory.address, memory.device)


@frameworks
def test_arrays_follow_the_current_stream(gpu, name):
    _, streams, view = start(gpu, name)
    saxpy = gpu.kernel()
    for device in range(len(gpu.contexts)):
        x, y = gpu.array([1] * 4, device=device), gpu.array([0] * 4, device=device)
        stream = gpu.stream(device)
        with gpu.capture(stream) as replay:
            for a, streams[device] in ((1.0, 0), (10.0, stream), (1.0, 0), (10.0, stream), (1.0, 0)):
                saxpy(a, view(x), view(y), 4, **ONE)
        assert y.get().tolist() == [3] * 4
        replay()
        assert y.get(stream).tolist() == [23] * 4


@frameworks
def test_arrays_are_checked_after_a_good_launch(gpu, name):
    _, _, view = start(gpu, name)
    saxpy, x = gpu.kernel(), view(gpu.array([1] * 4))
    saxpy(1.0, x, x, 4, **ONE)
    saxpy(1.0, x, view(gpu.array([])), 0, **ONE)
    for wrong, error, message in [
        (np.zeros(4), TypeError, "got float64"),
        (np.zeros((2, 2), "f4").T, ValueError, "not contiguous"),
    ]:
        with pytest.raises(error, match=rf"argument 3 \(float\* y\): .*{message}"):
            saxpy(1.0, x, view(gpu.array(wrong)), 4, **ONE)
    if len(gpu.contexts) > 1:
        with pytest.raises(ValueError, match="is on device 1"):
            saxpy(1.0, x, view(gpu.array([1] * 4, device=1)), 4, **ONE)


@pytest.mark.engines
def test_two_frameworks_must_agree_on_the_stream(gpu):
    (_, torch_streams, tensor), (_, cupy_streams, array) = start(gpu, "torch"), start(gpu, "cupy")
    saxpy, x, y, stream = gpu.kernel(), gpu.array([1] * 4), gpu.array([0] * 4), gpu.stream()
    for torch_streams[0], cupy_streams[0] in ((0, 0), (0, 1), (stream, stream)):
        saxpy(1.0, tensor(x), array(y), 4, **ONE)
    cupy_streams[0] = 0
    with pytest.raises(ValueError, match=rf"torch's is {stream:#x} and cupy's is 0x0\nhint: pass stream="):
        saxpy(1.0, tensor(x), array(y), 4, **ONE)
    saxpy(1.0, tensor(x), array(y), 4, **ONE, stream=rig.cupy_stream(stream))
    assert y.get().tolist() == [2] * 4
    assert y.get(stream).tolist() == [4] * 4


def test_a_dlpack_producer_is_given_the_frameworks_stream(gpu):
    _, streams, tensor = start(gpu, "torch")
    saxpy, x, stream = gpu.kernel(), rig.Exported(gpu.array([1])), gpu.stream()
    for streams[0] in (0, stream, 0):
        saxpy(1.0, x, tensor(gpu.array([0])), 0, **ONE)
    assert x.streams == [1, stream, 1]


def test_parameters_pass_and_tensors_without_plain_memory_do_not(gpu):
    torch, _, tensor = start(gpu, "torch")
    saxpy, y = gpu.kernel(), gpu.array([0] * 4)
    x = tensor(gpu.array([1] * 4))
    for good in 2 * [x, torch.nn.Parameter(x)]:
        saxpy(1.0, good, tensor(y), 4, **ONE)
    assert y.get().tolist() == [4] * 4
    for wrong, message in [
        (torch.zeros(4), "in host memory"),
        (torch.zeros(4, device="meta"), "in meta memory"),
        (torch.zeros(4).to_sparse(), "sparse"),
        (torch._neg_view(x), "negated"),
    ]:
        with pytest.raises(ValueError, match=rf"argument 2 .*{message}"):
            saxpy(1.0, wrong, tensor(y), 4, **ONE)
    with pytest.raises(ValueError, match=r"argument 2 .*no memory of its own"):
        torch.vmap(lambda row: saxpy(1.0, row, tensor(y), 1, **ONE))(x)


def test_a_stream_of_torch_accelerator(gpu):
    torch, _, _ = start(gpu, "torch")
    saxpy, x, y, handle = gpu.kernel(), gpu.array([1] * 4), gpu.array([0] * 4), gpu.stream()

    class Stream(torch.Stream):
        native_handle = handle  # which a CPU build cannot give

    stream = Stream(stream_id=3, device_index=0, device_type=1)
    for _ in range(2):
        saxpy(1.0, x.address, y.address, 4, **ONE, stream=stream)
    assert (y.get()[0], y.get(handle)[0]) == (0, 2)


@frameworks
def test_a_launch_with_only_addresses_follows_the_framework_in_use(gpu, name):
    _, streams, _ = start(gpu, name)
    saxpy = gpu.kernel()
    for device in range(len(gpu.contexts)):
        x, y, stream = gpu.array([1], device=device), gpu.array([0], device=device), gpu.stream(device)
        with gpu.on(device), gpu.capture(stream) as replay:
            for a, current in ((1.0, 0), (10.0, stream), (1.0, 0), (10.0, stream), (10.0, stream)):
                for each in rig.CURRENT_STREAMS.values():  # the other framework may have been imported too
                    each[device] = current
                saxpy(a, x.address, y.address, 1, **ONE)
        assert y.get() == [2]
        replay()
        assert y.get(stream) == [32]
        assert streams[device] == stream


@pytest.mark.engines
def test_with_no_arrays_the_frameworks_in_use_must_agree(gpu):
    (_, torch_streams, tensor), _ = start(gpu, "torch"), start(gpu, "cupy")
    saxpy, x = gpu.kernel(), gpu.array([1])
    for _ in range(2):
        saxpy(1.0, x.address, x.address, 0, **ONE)
    torch_streams[0] = gpu.stream()
    with pytest.raises(ValueError, match=r"torch's is 0x\w+ and cupy's is 0x0\nhint: pass stream="):
        saxpy(1.0, x.address, x.address, 0, **ONE)
    saxpy(1.0, tensor(x), x.address, 1, **ONE)
    assert x.get(torch_streams[0]) == [2]


def test_without_torchs_private_function_the_public_one_gives_the_stream(gpu, monkeypatch):
    torch, _, tensor = start(gpu, "torch")
    saxpy, x, y, stream = gpu.kernel(), gpu.array([1]), gpu.array([0]), gpu.stream()
    monkeypatch.delattr(torch._C, "_cuda_getCurrentRawStream")
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: SimpleNamespace(cuda_stream=stream))
    for _ in range(3):
        saxpy(1.0, tensor(x), tensor(y), 1, **ONE)
    assert (y.get(), y.get(stream)) == ([0], [3])


def test_a_slice_of_a_tensor_without_memory_is_refused(gpu):
    torch, _, tensor = start(gpu, "torch")

    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *arguments):
            raise NotImplementedError

    def wrapper(offset):
        return torch.Tensor._make_wrapper_subclass(Wrapper, (4,), (1,), offset, device="cuda:0")

    saxpy, x = gpu.kernel(), tensor(gpu.array([1] * 4))
    for _ in range(2):
        saxpy(1.0, x, None, 0, **ONE)
    # The last has the class of a plain tensor, so it meets the unrolled code.
    for wrong in (wrapper(4), wrapper(1 << 45), torch._to_functional_tensor(wrapper(4))):
        with pytest.raises(ValueError, match=r"argument 2 .*no memory of its own"):
            saxpy(1.0, wrong, None, 0, **ONE)


def test_the_unrolled_code_follows_a_framework_that_starts_later(gpu_machine):
    pytest.importorskip("torch")
    standin.build_kernels(gpu_machine.env["STANDIN_KERNELS"], rig.SAXPY, {"saxpy": "saxpy"})
    code = f"""
        import sys
        sys.path.append({str(standin.HERE.parents[1])!r})
        from launch import rig
        gpu = rig.Rig()
        saxpy = cudasnap.compile(rig.SAXPY, "saxpy")["saxpy"]
        x, y, stream = gpu.array([1]), gpu.array([0]), gpu.stream()
        def launch():
            for _ in range(3):
                saxpy(1.0, x.address, y.address, 1, grid=1, block=1)
        launch()
        import torch
        launch()
        rig.torch_on_stand_in()[1][0] = stream
        launch()
        result = y.get().item(), y.get(stream).item()
    """
    assert gpu_machine.run(code, env={"STANDIN_GPUS": "90,90"}) == [6, 9]
    assert gpu_machine.run(code) == [6, 9]


def test_on_like_gpus_a_launch_with_only_addresses_takes_the_current_devices_stream(gpu_machine):
    pytest.importorskip("torch")
    standin.build_kernels(gpu_machine.env["STANDIN_KERNELS"], rig.SAXPY, {"saxpy": "saxpy"})
    code = f"""
        import sys
        sys.path.append({str(standin.HERE.parents[1])!r})
        from launch import rig
        gpu, (_, streams) = rig.Rig(), rig.torch_on_stand_in()
        saxpy, result = cudasnap.compile(rig.SAXPY, "saxpy")["saxpy"], []
        for device in (0, 1, 0):
            x, y = gpu.array([1], device=device), gpu.array([0], device=device)
            streams[device] = gpu.stream(device)
            with gpu.on(device):
                for _ in range(3):
                    saxpy(1.0, x.address, y.address, 1, grid=1, block=1)
            result.append((y.get().item(), y.get(streams[device]).item()))
    """
    assert gpu_machine.run(code, env={"STANDIN_GPUS": "90,90"}) == 3 * [[0, 3]]
