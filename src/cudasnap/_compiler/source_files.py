"""Files for code that was given in memory, so that a profiler can open what the binary names."""

import os
from contextlib import suppress

from cudasnap._compiler.options import code_bytes
from cudasnap._entry import HEADERS, digest, encode
from cudasnap._job import Job
from cudasnap._store.publish import writable_bucket

SOURCE_NAME = "kernel.cu"
HEADERS_DIR = "in-memory"


def stays_inside(name: str) -> bool:
    """Whether a header's name leads to a file inside the directory that it is joined to."""
    return (
        not os.path.isabs(name)
        and not os.path.splitdrive(name)[0]
        and ".." not in os.path.normpath(name).split(os.sep)
    )


def write_texts(directory: str, texts: dict[str, bytes]) -> None:
    for name, text in texts.items():
        os.makedirs(os.path.dirname(path := os.path.join(directory, name)), 0o755, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o644), "wb") as file:
            file.write(text)


def publish_sources(job: Job) -> tuple[str, list[str]] | None:
    """A directory in the cache that holds the job's text, and its files. None if the cache cannot hold it."""
    from cudasnap._store import trees

    texts = {f"{HEADERS_DIR}/{name}": code_bytes(text) for name, text in job.headers if stays_inside(name)}
    if job.path is None:
        texts[SOURCE_NAME] = code_bytes(job.source)
    if not texts or (bucket := writable_bucket(HEADERS)) is None:
        return None
    directory = os.path.join(bucket, digest(encode(repr(texts))))
    with suppress(OSError):
        if not trees.is_intact(directory):
            trees.publish_tree(directory, lambda new: write_texts(new, texts), trees.is_intact)
        return directory, [os.path.join(directory, name) for name in texts]
    return None
