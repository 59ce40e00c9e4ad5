"""Sends a snapshot, a program and a kernel to other processes and back: `travel.py ENGINE`."""

import json
import os
import sys

from child import build, value_in


def cargo():
    import cudasnap

    program = build()
    str(program["put"].signature)  # what is worked out on first use must travel too
    return cudasnap.get_snapshot(), program, program["put"]


def inspect(things):
    snapshot, program, kernel = things
    again = build(snapshot=snapshot)
    report = [
        value_in(program),
        str(kernel.signature),
        again.from_cache,
        again.binary == kernel.program.binary,
    ]
    return os.getpid(), report, things


def by_multiprocessing(method):
    import multiprocessing

    things = cargo()
    with multiprocessing.get_context(method).Pool(1) as pool:
        return things, pool.apply(inspect, [things])


def by_dask():
    from distributed import Client, LocalCluster

    things = cargo()
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        return things, client.submit(inspect, things).result()


def by_torchrun():
    import torch.distributed as dist

    dist.init_process_group("gloo")
    sent, back = [cargo() if dist.get_rank() == 0 else None], [None, None]
    dist.broadcast_object_list(sent)
    dist.all_gather_object(back, inspect(sent[0]))
    dist.destroy_process_group()
    if os.environ["RANK"] != "0":
        sys.exit()
    return sent[0], back[1]


if __name__ == "__main__":
    engine = {"dask": by_dask, "torchrun": by_torchrun}.get(sys.argv[1])
    sent, (pid, report, back) = engine() if engine else by_multiprocessing(sys.argv[1])
    same = [back[0] == sent[0], hash(back[0]) == hash(sent[0]), back[1].binary == sent[1].binary]
    print(json.dumps([pid != os.getpid(), all(same), back[2].name, *report]))
