import json
from pathlib import Path

import pytest
from sharing.subjects import VALUE

TRAVEL = Path(__file__).with_name("travel.py")
TORCHRUN = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1")
LOOPBACK = ("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0")


@pytest.mark.parametrize(
    "engine",
    [
        "spawn",
        "fork",
        pytest.param("torchrun", marks=pytest.mark.torch),
        pytest.param("dask", marks=pytest.mark.engines),
    ],
)
def test_snapshots_programs_and_kernels_travel(kernel, engine):
    launcher = (*TORCHRUN, *LOOPBACK) if engine == "torchrun" else ()
    done = kernel.machine.python(*launcher, TRAVEL, engine, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert done.returncode == 0, done.stderr
    *results, signature, was_hit, same_binary = json.loads(done.stdout)
    assert results == [True, True, "put", VALUE]
    assert "put(int*" in signature.replace(" *", "*")
    assert was_hit and same_binary
