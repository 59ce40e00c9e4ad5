"""Real torch tensors over the stand-in's memory. On hardware, test_processes.py runs the torch example."""

import numpy as np
import pytest
from launch.rig import tensor_at, torch_on_stand_in

pytestmark = pytest.mark.engines
ONE = {"grid": 1, "block": 4}


def tensor(memory):
    return tensor_at(memory.host, memory.address, memory.device)


def test_tensors_are_checked_and_follow_the_current_stream(gpu):
    if not gpu.kernels:
        pytest.skip("sets the current stream of a CPU build of torch")
    torch, streams = torch_on_stand_in()
    saxpy = gpu.kernel()
    for device in range(len(gpu.contexts)):
        x, y = gpu.array([1] * 4, device=device), gpu.array([0] * 4, device=device)
        stream = gpu.stream(device)
        with gpu.capture(stream) as replay:
            for a, streams[device] in ((1.0, 0), (10.0, stream), (1.0, 0), (10.0, stream), (1.0, 0)):
                saxpy(a, tensor(x), tensor(y), 4, **ONE)
        assert y.get().tolist() == [3] * 4
        replay()
        assert y.get(stream).tolist() == [23] * 4
    for wrong, error, message in [
        (tensor(gpu.array(np.zeros(4))), TypeError, "got float64"),
        (tensor(gpu.array(np.zeros((2, 2), "f4").T)), ValueError, "not contiguous"),
        (torch.zeros(4), ValueError, "in host memory"),
    ]:
        with pytest.raises(error, match=rf"argument 3 \(float\* y\): .*{message}"):
            saxpy(1.0, tensor(gpu.array([1] * 4)), wrong, 4, **ONE)
    if device:
        with pytest.raises(ValueError, match="is on device 1"):
            saxpy(1.0, tensor(gpu.array([1] * 4)), tensor(y), 4, **ONE)
