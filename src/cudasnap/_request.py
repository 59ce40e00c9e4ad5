"""A job bound to a compiler and a target, and its entry in the kernel cache. This module runs on every hit.

The key holds a path only if the binary may name one, so an entry survives a move of the environment or of the
user's headers.
"""

import os
import sys

from cudasnap import _host
from cudasnap._compiler_facts import HIPRTC, NVRTC, CompilerKind, CompilerRecord, kind_of_file, kind_of_target
from cudasnap._entry import (
    HEADERS,
    KERNELS,
    Answer,
    Entry,
    Fingerprint,
    bucket_dir,
    debug,
    digest,
    encode,
    is_debugging,
    question_for,
    read_entry,
)
from cudasnap._host import component_id
from cudasnap._job import Job, bad_value, option_name
from cudasnap._lookup import (
    entries_of_passed_snapshots,
    get_answer,
    get_entry_for,
    renew_entry,
    require_found,
    require_known,
)
from cudasnap._program import Program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from cudasnap._model.snapshot import Snapshot
    from cudasnap._origin import Origin
    from cudasnap._release import Release

# With these the binary names its headers by path, for a debugger or profiler to open.
_DEBUG_OPTIONS = ("G", "g", "device-debug", "lineinfo", "generate-line-info", "gline-tables-only")
_CUPY_HEADERS = os.sep.join(["cupy", "_core", "include"])
_STANDARD_HEADERS = os.sep.join([os.path.dirname(__file__), "_compiler", "standard_headers", "include"])
_SUBSTITUTE_HEADERS = _STANDARD_HEADERS.removesuffix("include") + "substitutes"


def cupy_include_dirs(job: Job) -> "list[str]":
    """The headers of the CuPy that `import` would give, if there is one and the job includes anything."""
    if "include" not in job.source and not job.options:
        return []
    for entry in (_host.examined or sys).path:
        if isinstance(entry, str) and os.access(path := os.path.join(entry, _CUPY_HEADERS), os.F_OK):
            return [os.path.abspath(path)]
    return []


class HeaderCopies:
    """The user's headers as a compile saw them, so that the same code can be compiled for another GPU later.

    Attributes:
        texts: By absolute path, each header that the source could reach for any target.
        working_dir: Where a relative `--pre-include` was looked for, or "" if there is none.
        fingerprint: What the files must look like for these to be the copies that a new compile would take.
    """

    __slots__ = ("fingerprint", "texts", "working_dir")

    def __init__(self, texts: "dict[str, bytes]", working_dir: str, fingerprint: Fingerprint) -> None:
        self.texts = texts
        self.working_dir = working_dir
        self.fingerprint = fingerprint

    def to_values(self) -> "tuple[Any, ...]":
        return self.texts, self.working_dir, self.fingerprint.stamps, self.fingerprint.contents

    @staticmethod
    def from_values(values: "tuple[Any, ...]") -> "HeaderCopies":
        texts, working_dir, stamps, contents = values
        return HeaderCopies(texts, working_dir, Fingerprint(stamps, contents))


class KernelRecord:
    """The result of a compile, as the kernel cache holds it.

    Attributes:
        binary: The compiler's output.
        arch: Its target. For a GPU newer than the compiler, this is an earlier one than was asked for.
        output: Its format.
        log: The compiler's warnings.
        symbols: By C++ name, each kernel's lowered name and the name that spells out its signature.
        entries: By lowered name, the parameter sizes of each kernel in the binary, named or not.
        variables: By lowered name, the variables that each named kernel uses, if any.
        identity: A digest of the key, the headers that were read and the binary.
        source_path: The source's `Job.path`, for which the fingerprint was taken.
        include_dirs: The directories for which the fingerprint was taken.
        implicit_dirs: Those that the compiler searched after them without being told.
        searches: What each `#include` found, from `includes.resolver.pack_searches`. Empty if there was none.
        other_files: By path, the identity of each file besides the headers that the result rests on.
        fingerprint: The state of those files, and of the ones that decided the searches.
        copies: None if they were not needed, because the target was chosen.
    """

    __slots__ = (
        *("binary", "arch", "output", "log", "symbols", "entries", "variables", "identity", "source_path"),
        *("include_dirs", "implicit_dirs", "searches", "other_files", "fingerprint", "copies"),
    )

    def __init__(
        self,
        *,
        binary: bytes,
        arch: str,
        output: str,
        log: str,
        symbols: "dict[str, tuple[str, str]]",
        entries: "dict[str, tuple[int, ...]]",
        variables: "dict[str, tuple[str, ...]]",
        identity: str,
        source_path: "str | None",
        include_dirs: "list[str]",
        implicit_dirs: "list[str]",
        searches: bytes,
        other_files: "dict[str, str]",
        fingerprint: Fingerprint,
        copies: "HeaderCopies | None",
    ) -> None:
        self.binary = binary
        self.arch = arch
        self.output = output
        self.log = log
        self.symbols = symbols
        self.entries = entries
        self.variables = variables
        self.identity = identity
        self.source_path = source_path
        self.include_dirs = include_dirs
        self.implicit_dirs = implicit_dirs
        self.searches = searches
        self.other_files = other_files
        self.fingerprint = fingerprint
        self.copies = copies

    def to_entry(self, key: bytes) -> Entry:
        records = {name: getattr(self, name) for name in self.__slots__}
        del records["binary"], records["fingerprint"]
        records["copies"] = self.copies and self.copies.to_values()
        return Entry(key, self.fingerprint, records, self.binary)

    @staticmethod
    def from_entry(entry: Entry) -> "KernelRecord":
        copies = entry.records["copies"]
        fields: dict[str, Any] = {**entry.records, "copies": copies and HeaderCopies.from_values(copies)}
        return KernelRecord(binary=entry.body, fingerprint=entry.fingerprint, **fields)


class CacheLookup:
    """What the kernel cache holds for a request.

    Attributes:
        current: The result, if the fingerprint shows that a compile now would read the same headers.
        outdated: Results whose headers have been touched or moved, and may still be the same. Best first.
        reason: Why there is no current result.
        key: The key under which to store a new one.
    """

    __slots__ = ("current", "key", "outdated", "reason")

    def __init__(self, key: bytes, reason: str = "") -> None:
        self.key = key
        self.reason = reason
        self.current: KernelRecord | None = None
        self.outdated: list[KernelRecord] = []


class Request:
    """A job, with the compiler and the target that it gets in this process.

    Attributes:
        job: What the caller asked for.
        arch: The target, such as "sm_90".
        follows_device: Whether a GPU chose the target, and not the caller.
        is_on_demand: Whether a program was asked for the job's one kernel, which it did not have.
        checks_lto_ir: Whether it must be compiled to PTX too, to see which variables that kernel uses.
        has_debug_info: Whether the binary names the files that it came from.
        kind: NVRTC or HIPRTC. nvcc and nvJitLink each have a subclass.
        compiler: The library to compile with, and the toolkit's include directories.
        supplement_dirs: The include directories that NVRTC gets only if the source needs them.
        include_dirs: Every include directory, in order.
        key: Everything but the headers that decides the result.
    """

    def __init__(
        self,
        job: Job,
        arch: str,
        *,
        follows_device: bool,
        is_on_demand: bool = False,
        may_defer_header_check: bool = False,
    ) -> None:
        """`may_defer_header_check` promises that `find_cached` is the first thing to be called."""
        self.job = job
        self.arch = arch
        self.follows_device = follows_device
        self.is_on_demand = is_on_demand
        self.checks_lto_ir = is_on_demand and job.output == "ltoir"
        self.has_debug_info = any(option_name(option) in _DEBUG_OPTIONS for option in job.options)
        self.kind = self._choose_kind()
        self._check_kind()
        # A cached kernel that read no header is right whichever headers are installed, and they lie in more
        # places than the compiler does. So for a source that names none, they are checked only on a miss.
        self._defers_header_check = (
            may_defer_header_check and self.kind is NVRTC and "include" not in job.source
        )
        self._bind_to_compiler()

    def _bind_to_compiler(self) -> None:
        job = self.job
        self.compiler = self._find_compiler()
        # Checked before the cache is read, so that a cached kernel does not hide the mistake.
        if job.auto_pch:
            from cudasnap._release import Release

            if (release := Release.parse(self.compiler.version)) and release.minor is not None:
                self.check_has_pch(release)
        supplement_dirs = []
        if self.kind is NVRTC:
            supplement_dirs = [_SUBSTITUTE_HEADERS, *cupy_include_dirs(job), _STANDARD_HEADERS]
        self.supplement_dirs = [each for each in supplement_dirs if each not in job.include_dirs]
        self.include_dirs = self.include_dirs_with(self.bundle_dir())
        self.key = self._make_key()

    def __str__(self) -> str:
        return f"kernel {', '.join(self.job.kernels) or digest(self.key)} for {self.arch}"

    def report(self, cache_status: str) -> None:
        if is_debugging():  # so that no other call pays for the text
            debug(str(self), cache_status)

    def make_program(
        self, record: KernelRecord, cache_status: str, origin: "Origin | Callable[[], Origin]"
    ) -> Program:
        job = self.job
        return Program(
            binary=record.binary,
            output=record.output,
            arch=record.arch,
            source=job.source,
            log=job._as_given(record.log),
            cache_status=cache_status,
            symbols=record.symbols,
            entries=record.entries,
            variables=record.variables,
            identity=f"{record.identity} {job.path}" if job.path else record.identity,
            origin=origin,
        )

    def check_has_pch(self, release: "Release") -> None:
        if self.kind.pch_since is not None and release < self.kind.pch_since:
            from cudasnap.errors import CompileError

            major, minor = self.kind.pch_since
            needed = f"{self.kind} {major}.{minor} or later"
            raise CompileError(
                f"auto_pch needs {needed}, and {self.compiler.path} is {release}",
                f"leave out auto_pch, or upgrade {self.kind}",
            )

    def snapshot(self) -> "Snapshot":
        """The snapshot that the compiler came from."""
        from cudasnap._get_snapshot import current_snapshot, entry_of_passed_snapshot, snapshot_of

        if self.job.snapshot is None:
            return current_snapshot(self.job.cuda, self._overrides())
        return snapshot_of(entry_of_passed_snapshot(self.job.snapshot, self.job.cuda))

    def bundle_dir(self) -> "str | None":
        """Where the cache keeps the headers that this compiler carries, if the installed ones will not do."""
        directory = None if self.compiler.has_own_headers else bucket_dir(HEADERS)
        return directory and directory + os.sep + digest(encode(self.compiler.identity))

    def include_dirs_with(self, bundle: "str | None") -> "list[str]":
        bundled = [bundle, bundle + os.sep + "cccl"] if bundle else []
        toolkit_dirs = [*bundled, *self.compiler.include_dirs]
        # The substitutes stand for headers of the toolkit, so they go ahead of it. The other supplements go
        # last, unless the toolkit is Debian's: its directory has glibc's headers, which NVRTC cannot read.
        has_glibc = any(directory.endswith("/usr/include") for directory in toolkit_dirs)
        ahead = self.supplement_dirs if has_glibc else self.supplement_dirs[:1]
        return list(dict.fromkeys([*self.job.include_dirs, *ahead, *toolkit_dirs, *self.supplement_dirs]))

    def key_with_dirs(self) -> bytes:
        """A second key that includes the source's path and the include directories.

        It is used when the main entry was made for other directories, so that two projects with the same
        source do not overwrite each other.
        """
        return self.key + encode("\0".join(["", "dirs", self.job.path or "", *self.include_dirs]))

    def find_cached(self) -> CacheLookup:
        found = self._read_cache()
        # A miss, or a result that read headers, needs the stamps of the headers' places after all.
        if self._defers_header_check and (found.current is None or found.current.searches):
            self._defers_header_check = False
            self._bind_to_compiler()
            return self._read_cache()
        return found

    def _read_cache(self) -> CacheLookup:
        main = read_entry(KERNELS, self.key)
        if not isinstance(main, Entry):
            return CacheLookup(self.key, main)
        records, found = [KernelRecord.from_entry(main)], CacheLookup(self.key)
        if self._has_moved(records[0]):
            found.key = self.key_with_dirs()
            if isinstance(own := read_entry(KERNELS, found.key), Entry):
                records.insert(0, KernelRecord.from_entry(own))
        for record in records:
            # PTX that stood in for a GPU newer than the compiler is no answer to a chosen arch.
            if record.arch != self.arch and not self.follows_device:
                found.reason = f"the entry is for {record.arch}"
            elif self._is_current(record):
                found.current = record
                break
            else:
                found.outdated.append(record)
        return found

    def _choose_kind(self) -> CompilerKind:
        return kind_of_target(self.arch)

    def _overrides(self) -> "dict[str, str] | None":
        return (
            {f"CUDASNAP_LIBRARY_{kind_of_target(self.arch)}": self.job.rtc_path}
            if self.job.rtc_path
            else None
        )

    def _find_compiler(self) -> CompilerRecord:
        """Raises NotFoundError."""
        compiler = self._read_compiler()
        if compiler.has_its_mark():
            return compiler
        # Another build of the same size has replaced a pinned compiler, and must not get its kernels.
        if self.job.snapshot is None:
            renew_entry(self.job.cuda, self._overrides(), f"{compiler.path} is another build")
        else:
            entries_of_passed_snapshots.clear()
        return self._read_compiler()

    def _read_compiler(self) -> CompilerRecord:
        question = question_for("compile", component_id("library", self.kind.name))
        return CompilerRecord.read(Answer.read(self._get_entry("compile"), question))

    def _get_entry(self, action: str) -> Entry:
        """The snapshot's entry, if it has all that is needed to "compile" with the library or "load" it."""
        job, library = self.job, component_id("library", self.kind.name)
        if job.snapshot is None and self._defers_header_check:
            return get_answer(library, job.cuda, self._overrides())[0]
        if job.snapshot is None:
            return get_entry_for(action, self.kind.name, job.cuda, self._overrides())
        from cudasnap._get_snapshot import entry_of_passed_snapshot

        entry = entry_of_passed_snapshot(job.snapshot, job.cuda)
        require_found(entry, library)
        require_known(entry, action, library)
        return entry

    def _has_moved(self, record: KernelRecord) -> bool:
        """Whether a result was made for another path, or with other directories that its source can reach."""
        if record.source_path != self.job.path:
            return True
        if record.include_dirs == self.include_dirs:
            return False
        return bool(record.searches or record.copies is None or record.copies.fingerprint.stamps)

    def _is_current(self, record: KernelRecord) -> bool:
        if self._has_moved(record) or record.fingerprint.first_change() is not None:
            return False
        if self.follows_device:
            return record.copies is not None and record.copies.fingerprint.first_change() is None
        return True

    def _check_kind(self) -> None:
        job, kind = self.job, self.kind
        if not self.arch.startswith(kind.target_prefix) or (job.compiler and kind is HIPRTC):
            raise bad_value(
                f"{job.compiler or kind} is not for {self.arch}", "choose an sm_ target, or HIPRTC"
            )
        if job.rtc_path and (named := kind_of_file(job.rtc_path)) and named is not kind_of_target(self.arch):
            from cudasnap._argument_errors import ArgumentHint

            raise bad_value(
                f"{job.rtc_path} is {named}, which cannot compile for {self.arch}",
                ArgumentHint("pass ", "arch", named.example_target),
            )
        if job.output not in kind.outputs:
            raise bad_value(
                f'{kind} has no "{job.output}" output', f'leave output as "binary" for {self.arch}'
            )
        if job.auto_pch and kind.pch_since is None:
            raise bad_value(f"{kind} has no precompiled headers", f"leave out auto_pch for {self.arch}")

    def _make_key(self) -> bytes:
        job = self.job
        groups = (
            job.kernels,
            job.options,
            ["checked"] if self.checks_lto_ir else [],
            [field for header in job.headers for field in header],
            [os.environ.get(name, "") for name in self.kind.variables],
            [bucket_dir(HEADERS) or "", *self.include_dirs] if self.has_debug_info else [],
            # Only in NVRTC's results can it be seen whether the source's name has had any effect.
            [job.path] if job.path and (self.has_debug_info or self.kind is not NVRTC) else [],
        )
        fields = [self.kind.name, self.compiler.identity, self.arch, job.output, job.source]
        for group in groups:
            fields += [str(len(group)), *group]  # the count keeps one group's items out of the next
        return encode("\0".join(fields))
