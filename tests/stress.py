"""Many processes on one cache while everything goes wrong: `python tests/stress.py [--processes N]`.

Each process looks up a library and compiles a kernel with real NVRTC. Meanwhile writers are killed, entries
are damaged, the cache is pruned, a header is edited, and wheels come and go. The other processes also fork,
cancel, interrupt, kill their workers, and meet EIO and EMFILE. The seed fixes the faults, but not their
timing.

The machine's state is numbered. In an odd state NVRTC 12.4 and an NCCL whose version is that number stand in
front of NVRTC 12.9, and in every state the header holds the number. So each answer names the state that it
came from, and one from a state that had ended before the process asked is wrong.
"""

import argparse
import json
import os
import random
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import accumulate, cycle
from pathlib import Path

from compiler.samples import read_faults

from support import skeletons, wheels
from support.machine import Machine

WORKER = Path(__file__).with_name("sharing") / "stress_worker.py"
KERNELS = 16
PATIENCE = 600  # seconds, after which a process counts as hung
FAILURES = ("wrong answers", "hangs", "tracebacks", "leftover processes")
# If one thread imports `logging` just as another forks, CPython runs that module's handler for after a fork
# without the one for before it. The handler prints this, and nothing else comes of it.
FORK_MEETS_LOGGING = r"Exception ignored in: <function _releaseLock .*\nTraceback .*\n"
# The functions of sharing/mischief.py.
MISCHIEF = (
    *("forks", "cancellations", "interrupts"),
    *("killed_workers", "input_output_errors", "descriptor_shortages"),
)


class World:
    def __init__(self, base, seed):
        self.random, self.counts, self.state = random.Random(seed), Counter(dict.fromkeys(FAILURES, 0)), 0
        self.machine = machine = Machine(base)
        machine.use(*wheels.CU129)
        self.older = wheels.site(*wheels.CU124)
        (machine.site / "nvidia").mkdir()
        machine.env |= {"INCLUDE": base, "CUDASNAP_CACHE_MAX_SIZE": "200K"}
        machine.env |= read_faults(machine.base, machine.base / "value.h", "open")
        skeletons.write(machine.base / "shadowed/value.h", "#define VALUE 99999\n")
        self.mischief = cycle([*MISCHIEF, *["nothing"] * 3])
        self.replace("value.h", "#define VALUE 0\n")
        self.replace("state", "0 0")

    def replace(self, name, text):
        skeletons.write(self.machine.base / "new", text).replace(self.machine.base / name)

    def change_wheels(self):
        """The state file holds the last state that was reached, and the last that was begun."""
        site, new = self.machine.site, self.state + 1
        self.replace("state", f"{self.state} {new}")
        links = ["nvidia/cuda_nvrtc", *(path.name for path in self.older.glob("nvidia_cuda_nvrtc*"))]
        for link in links:
            (site / link).symlink_to(self.older / link) if new % 2 else (site / link).unlink()
        if new % 2:
            skeletons.wheels(site, f"12.{new}", ["nccl"])
        else:
            skeletons.uninstall(site, "nvidia_nccl_cu12")
        self.replace("value.h", f"#define VALUE {new}\n")
        self.replace("state", f"{new} {new}")
        self.state = new
        self.counts["wheel and header changes"] += 1

    def damage(self):
        entries = sorted(self.machine.cache.glob("v1/*/*.entry"))
        where, how, which = self.random.random(), self.random.randrange(3), self.random.random()
        with suppress(OSError, IndexError):  # pruned or damaged already
            path = entries[int(which * len(entries))]
            with path.open("r+b") as file:
                at = file.seek(int(where * path.stat().st_size))
                if how == 0:
                    file.truncate()
                elif how == 1:
                    os.pwrite(file.fileno(), bytes([file.read(1)[0] ^ 1]), at)
                else:
                    path.unlink()
                    path.mkdir(0o755)
            self.counts["entries damaged"] += 1

    def start(self, *arguments, **options):
        output = tempfile.TemporaryFile("w+")  # noqa: SIM115 (`collect` closes it)
        process = self.machine.popen(*arguments, stdout=output, stderr=output, **options)
        return process, output, time.monotonic()

    def start_workers(self, count, doomed):
        """They wait until all have started, or the first would be done before the last began."""
        gate, opener = os.pipe()
        deaths = [self.random.randrange(1, 7) if self.random.random() < doomed else 0 for _ in range(count)]
        plans = [(at, "nothing" if at or not doomed else next(self.mischief)) for at in deaths]
        workers = [self.start(WORKER, self.random.randrange(KERNELS), *plan, stdin=gate) for plan in plans]
        for process, output, started in workers:
            while not os.fstat(output.fileno()).st_size and process.poll() is None:
                if time.monotonic() > started + PATIENCE:
                    break
                time.sleep(0.01)
        os.close(gate)
        os.close(opener)
        return workers

    def start_pruning(self):
        self.counts["prune and clear commands"] += 1
        action = self.random.choice([["clear"], ["prune"], ["prune", "--max-size", "50K"]])
        return self.start("-m", "cudasnap", "cache", *action)

    def count_leftover_processes(self):
        """Those that have this world's variables, and are still there after a worker would have noticed."""
        mark, deadline = f"INCLUDE={self.machine.base}\0".encode(), time.monotonic() + 3
        while True:
            left = 0
            for variables in Path("/proc").glob("[0-9]*/environ"):
                with suppress(OSError):
                    left += mark in variables.read_bytes()
            if not left or time.monotonic() > deadline:
                self.counts["leftover processes"] = left
                return

    def collect(self, process, output, started):
        """Count a process's results. False if it is still running."""
        if process.poll() is None:
            if time.monotonic() < started + PATIENCE:
                return False
            process.kill()
            process.wait()
            self.counts["hangs"] += 1
        elif process.returncode == -9:
            self.counts["writers killed"] += 1
        with output:
            output.seek(0)
            text = output.read()
        if process.returncode not in (0, -9) or "Traceback" in re.sub(FORK_MEETS_LOGGING, "", text):
            self.counts["tracebacks"] += 1
            print(text, file=sys.stderr)
        for verdict, detail in (json.loads(line) for line in text.splitlines() if line.startswith('["')):
            self.counts[verdict] += 1
            if verdict in FAILURES:
                print(detail, file=sys.stderr)
        return True


def stress(base, processes, rounds, seed):
    """Run `rounds` waves of `processes` each. Returns the counts."""
    world, running, started, finished = World(base, seed), [], 0, 0
    # Bursts of changes, and lulls in which processes start and end in one state, where one answer is right.
    changes = accumulate(cycle([processes * 3 // 2, *[processes // 8 + 1] * 4]))
    next_change = next(changes)
    try:
        while running or started < processes * rounds:
            if not running:
                running = world.start_workers(processes, doomed=0.4)
                started += processes
                if started // processes % 2 == 0:
                    time.sleep(world.random.random() * 0.05)  # into the first one's discovery
                    world.change_wheels()
            time.sleep(0.01)
            for each in [each for each in running if world.collect(*each)]:
                running.remove(each)
                finished += 1
                if finished == next_change:
                    world.change_wheels()
                    next_change = next(changes)
                if world.random.random() < 0.3:
                    world.damage()
                if finished % 16 == 0:
                    running.append(world.start_pruning())
    finally:
        for process, *_ in running:
            process.kill()
    (last,) = world.start_workers(1, doomed=0)  # it meets whatever the faults left, on a quiet machine
    while not world.collect(*last):
        time.sleep(0.01)
    world.count_leftover_processes()
    world.machine.command("cache", "prune")
    leftovers = [path for path in world.machine.cache.rglob("*") if path.suffix in (".lock", ".tmp")]
    return {
        "processes": started,
        **dict(sorted(world.counts.items())),
        "leftovers after prune": len(leftovers),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--processes", type=int, default=256, help="how many run at once (default: 256)")
    parser.add_argument("--rounds", type=int, default=8, help="how many such waves (default: 8)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--directory", help="where to put the cache, such as a network mount")
    options = parser.parse_args()
    base = Path(tempfile.mkdtemp(prefix="cudasnap-stress-", dir=options.directory)).absolute()
    try:
        counts = stress(base, options.processes, options.rounds, options.seed)
    finally:
        shutil.rmtree(base)
    for name, count in counts.items():
        print(f"{count:7}  {name}")
    return int(any(counts[name] for name in (*FAILURES, "leftovers after prune")))


if __name__ == "__main__":
    sys.exit(main())
