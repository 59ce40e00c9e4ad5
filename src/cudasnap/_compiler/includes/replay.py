"""Telling by content whether a cached kernel still holds, after its headers were touched or moved."""

import os

from cudasnap._compiler.includes.resolver import MISSING, IncludeResolver, SearchPath, unpack_searches
from cudasnap._compiler.source_files import SOURCE_NAME
from cudasnap._entry import ABSENT
from cudasnap._job import Job
from cudasnap._request import KernelRecord
from cudasnap._store.reads import FileReads

# Code with one of these may compute with its file's path, which leaves no text to find in the binary.
_READS_ITS_PATH = ("__FILE__", "__FILE_NAME__", "__BASE_FILE__", "__builtin_FILE", "source_location")
# A lowered name with one of these has the source's name in it, and may have a hash of its path.
_NAMED_AFTER_THE_SOURCE = (b"_INTERNAL_", b"_GLOBAL__N", b"__nv_static_")


def replay_searches(
    record: KernelRecord, files: FileReads, path: SearchPath, job: Job
) -> IncludeResolver | str:
    """Repeat the recorded searches. Returns their resolver if each came out as before, else what changed."""

    def was_absent(header: str | None) -> bool:
        return record.fingerprint.stamps.get(header or "") == ABSENT

    resolver = IncludeResolver(files, path)
    for before in unpack_searches(record.searches):
        now = resolver.add_search(before.start, before.name, before.skip, read=before.was_read)
        if now.outcome != before.outcome:
            if now.outcome == MISSING:
                return f"the header {before.name} is gone"
            header = resolver.find(before.start, before.name, before.skip)
            return f"{header} {'is new' if before.outcome == MISSING or was_absent(header) else 'changed'}"
    if moved := _moved_dir_that_it_names(record, resolver, job):
        return f"the headers have moved from {moved}, and the kernel holds their paths"
    if record.source_path != job.path and _names_its_source(record, resolver, job):
        return f"the entry is for {record.source_path or 'text with no name'}, and the kernel holds that name"
    return resolver


def _moved_dir_that_it_names(record: KernelRecord, resolver: IncludeResolver, job: Job) -> str | None:
    """`__FILE__` and `assert` put a header's path in the binary, and a warning puts it in the log."""
    moved = [each for each in record.include_dirs if each not in resolver.path.dirs]
    if not moved or not resolver.headers:
        return None
    if any(map(resolver.path.is_users, resolver.headers)) and _may_hide_a_path(record, resolver, job):
        return moved[0]
    return next((directory for directory in moved if _holds(record, directory)), None)


def _names_its_source(record: KernelRecord, resolver: IncludeResolver, job: Job) -> bool:
    """Whether the result would differ for a source of another name, or in another directory."""
    old_dir, old_name = os.path.split(record.source_path or SOURCE_NAME)
    if record.log or record.output == "ltoir" or _may_hide_a_path(record, resolver, job):
        return True
    if any(part in record.binary for part in _NAMED_AFTER_THE_SOURCE):
        return True
    return _holds(record, old_name) or (bool(old_dir) and _holds(record, old_dir))


def _may_hide_a_path(record: KernelRecord, resolver: IncludeResolver, job: Job) -> bool:
    headers = (resolver.files.read(each) for each in resolver.headers if resolver.path.is_users(each))
    texts = [job.source, *job.options, *(text for _, text in job.headers), *map(os.fsdecode, headers)]
    # LTO IR is compressed, so even a plain string cannot be found in it.
    telltales = (*_READS_ITS_PATH, "assert(") if record.output == "ltoir" else _READS_ITS_PATH
    return any(word in text for word in telltales for text in texts)


def _holds(record: KernelRecord, text: str) -> bool:
    spelled = os.fsencode(text)
    as_ptx_array = ", ".join(map(str, spelled)).encode()
    return text in record.log or spelled in record.binary or as_ptx_array in record.binary
