"""The whole `snapshot check` beside importing the CUDA build of torch that is installed."""

import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial

from harness import Row, environ, interleaved


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environ(), capture_output=True, check=True)
    return time.perf_counter() - start


def rows() -> Iterator[Row]:
    ours, theirs = partial(seconds, "-m", "cudasnap", "check"), partial(seconds, "-c", "import torch")
    yield Row("`snapshot check` beside CUDA torch", "importing torch", *interleaved(ours, theirs, 7), 0.5)
