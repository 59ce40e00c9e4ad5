"""Keeping the user's headers as they were, for a program that may be compiled again for another GPU.

That compile happens at a launch, which may be long after a header was edited or its directory removed.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from cudasnap._compiler.includes import scan
from cudasnap._compiler.includes.graph import IncludeGraph, Match
from cudasnap._compiler.includes.resolver import IN_WORKING_DIR, SearchPath
from cudasnap._compiler.options import with_pre_includes, working_dir
from cudasnap._job import Job
from cudasnap._request import HeaderCopies
from cudasnap._store.reads import FileReads


def take_copies(job: Job, files: FileReads, path: SearchPath, known: Iterable[str]) -> HeaderCopies:
    """Copy each of the user's headers that any branch can reach, and those among `known`."""
    graph = IncludeGraph(job, files, path, path.is_users)
    resolver = graph.resolver
    for header in filter(path.is_users, known):
        graph.include(IN_WORKING_DIR, header)
    scanned = -1
    while scanned < len(graph.texts):
        scanned = len(graph.texts)
        graph.scan_new_headers()
        tests: list[tuple[int, Match]] = []
        with suppress(scan.UntrackableError):
            tests += graph.header_tests()
        for _, match in tests:
            graph.include(match.start, match.name, is_next=match.skip > 0)
        # Which name a macro gives may depend on the target, so each that a `#define` holds counts.
        if graph.macro_includers:
            names = {name for text in graph.texts.values() for name in scan.find_names_in_macros(text)}
            for start in graph.macro_includers:
                for name in sorted(names):
                    graph.include(start, name)
        graph.scan_new_headers()
    graph.record_not_followed()
    has_relative_path = not all(map(os.path.isabs, resolver.fingerprint().stamps))
    directory = working_dir() if has_relative_path else ""
    texts = {os.path.join(directory, header): files.read(header) for header in resolver.headers}
    return HeaderCopies(texts, directory, resolver.fingerprint())


def are_current(copies: HeaderCopies, job: Job, path: SearchPath) -> bool:
    """Whether a compile now would see the same headers of the user's."""
    if copies.working_dir not in ("", working_dir()):
        return False
    if copies.fingerprint.first_change() is None:
        return True
    with suppress(OSError):
        return take_copies(job, FileReads(), path, copies.texts).texts == copies.texts
    return False


def write_copies(copies: HeaderCopies, job: Job, root: str) -> Job:
    """Lay the copies out under `root` as the originals lay. Returns the job that reads them there."""

    def moved(path: str) -> str:
        drive, rest = os.path.splitdrive(path)
        return os.path.join(root, drive.strip("\\:") + rest.rstrip("\\/") if drive else rest.lstrip("/"))

    def with_moved_names(text: bytes) -> bytes:
        """An include by absolute path would still lead to the original."""
        for name in {each.name for each in scan.find_includes(text)} & copies.texts.keys():
            for form in (b'"%s"', b"<%s>"):
                text = text.replace(form % os.fsencode(name or ""), form % os.fsencode(moved(name or "")))
        return text

    def in_code(code: str) -> str:
        text = with_moved_names(code.encode(errors="surrogateescape"))
        return text.decode(errors="surrogateescape")

    def pre_included(name: str) -> str:
        path = os.path.join(copies.working_dir, name)
        return moved(path) if path in copies.texts else name

    if job.path:  # an include that starts with `..` passes through it
        os.makedirs(moved(os.path.dirname(job.path)), exist_ok=True)
    written: dict[bytes, str] = {}  # by the original's stamp, so that links stay one file to `#pragma once`
    stamps = {
        os.path.join(copies.working_dir, path): seen for path, seen in copies.fingerprint.stamps.items()
    }
    for original, text in copies.texts.items():
        copy = moved(original)
        if not os.path.normpath(copy).startswith(os.path.join(root, "")):
            continue  # it has more `..` than directories, and the compiler will say that it is missing
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        if os.path.exists(copy):
            continue
        if stamps[original] in written:
            os.link(written[stamps[original]], copy)
        else:
            with open(copy, "xb") as file:
                file.write(with_moved_names(text))
            written[stamps[original]] = copy
    return job._replace(
        source=in_code(job.source),
        path=job.path and moved(job.path),
        headers=tuple((name, in_code(text)) for name, text in job.headers),
        options=with_pre_includes(job.options, pre_included),
        include_dirs=tuple(map(moved, job.include_dirs)),
    )
