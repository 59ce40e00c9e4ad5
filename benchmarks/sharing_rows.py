"""What sharing costs a hit: a full cache beside an empty one, and a pin beside discovery's entry."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Row, environ, fresh, interleaved, one_core

from support import wheels

SOURCE = 'extern "C" __global__ void put(int *out) { *out = 1; }'
COMPILE = f"import cudasnap; program = cudasnap.compile({SOURCE!r}, 'put', arch='sm_80')"
LOOKUP = "import cudasnap; cudasnap.find_library('nvrtc')"
# Real compiles would take minutes, so the others are the real kernel's entry under other keys.
FILL = """
from cudasnap._entry import Entry, Fingerprint
from cudasnap._store.publish import publish
for number in range({count} - 1):
    publish("kernels", Entry(b"%d" % number, Fingerprint(), {{}}, program.binary))
"""


def rows() -> Iterator[Row]:
    with one_core(), tempfile.TemporaryDirectory() as scratch:
        base = {"PYTHONPATH": wheels.site(*wheels.CU130)}
        few, many = (base | {"CUDASNAP_CACHE_DIR": os.path.join(scratch, name)} for name in ("few", "many"))
        for env, count in ((few, 10), (many, 10_000)):
            fresh(COMPILE + FILL.format(count=count), env)
        hits = (partial(fresh, COMPILE + "; assert program.from_cache", env) for env in (many, few))
        yield Row("Import and a cached kernel among 10,000", "the same among 10", *interleaved(*hits, 41))

        export = Path(scratch, "cuda.json")
        export.write_bytes(
            subprocess.check_output([sys.executable, "-m", "cudasnap", "export"], env=environ(few))
        )
        lookups = (partial(fresh, LOOKUP, env) for env in (few | {"CUDASNAP_SNAPSHOT": export}, few))
        yield Row("Import and a pinned lookup", "the same, not pinned", *interleaved(*lookups, 41))
