"""Telling by content whether a cached kernel still holds, after its headers were touched or moved."""

import os

from cudasnap._compiler.includes.resolver import MISSING, HeaderSearch, IncludeResolver, SearchPath
from cudasnap._entry import ABSENT
from cudasnap._request import KernelRecord
from cudasnap._store.reads import FileReads


def replay_searches(
    record: KernelRecord, files: FileReads, path: SearchPath, source: str
) -> IncludeResolver | str:
    """Repeat the recorded searches. Returns their resolver if each came out as before, else what changed."""

    def was_absent(header: str | None) -> bool:
        return record.fingerprint.stamps.get(header or "") == ABSENT

    resolver = IncludeResolver(files, path)
    for values in record.searches:
        before = HeaderSearch(*values)
        now = resolver.add_search(before.start, before.name, before.skip, read=before.was_read)
        if now.outcome != before.outcome:
            if now.outcome == MISSING:
                return f"the header {before.name} is gone"
            header = resolver.find(before.start, before.name, before.skip)
            return f"{header} {'is new' if before.outcome == MISSING or was_absent(header) else 'changed'}"
    if moved := _moved_dir_that_it_names(record, resolver, source):
        return f"the headers have moved from {moved}, and the kernel holds their paths"
    return resolver


def _moved_dir_that_it_names(record: KernelRecord, resolver: IncludeResolver, source: str) -> str | None:
    """`__FILE__` and `assert` put a header's path in the binary, and a warning puts it in the log."""
    moved = [each for each in record.include_dirs if each not in resolver.path.dirs]
    if not moved or not resolver.headers:
        return None
    users_texts = [resolver.files.read(each) for each in resolver.headers if resolver.path.is_users(each)]
    # A path that is only computed with leaves no text to find, and LTO IR is compressed.
    telltales = (b"__FILE__", b"assert(") if record.output == "ltoir" else (b"__FILE__",)
    if users_texts and (
        "__FILE__" in source or any(word in text for word in telltales for text in users_texts)
    ):
        return moved[0]
    for directory in moved:
        spelled = os.fsencode(directory)
        as_ptx_array = ", ".join(map(str, spelled)).encode()
        if directory in record.log or spelled in record.binary or as_ptx_array in record.binary:
            return directory
    return None
