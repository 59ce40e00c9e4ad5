"""A job bound to a compiler and a target, and its place in the kernel cache. This runs on every hit.

The key holds no path, so an entry survives a move. The entry's records are:

    program   arch, output, log, then each kernel's lowered name and its probe's
    dirs      the include directories for which the entry's facts (the stamps) were taken
    lookups   what each `#include` found, by content: see `cudasnap._compiler.search`
"""

import os

from cudasnap import __version__, _lookup
from cudasnap._entry import Entry, bucket_dir, encode, entry_name, read_entry
from cudasnap._job import Job, option_name, parse_arch

BUCKET = "kernels"
HEADERS_BUCKET = "headers"
# With these the binary names its headers by path, for a debugger or profiler to open.
DEBUG_OPTIONS = ("G", "g", "device-debug", "lineinfo", "generate-line-info", "gline-tables-only")
# HIPRTC is clang, which reads these.
HIP_PATH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
HIP_VARIABLES = (
    *(*HIP_PATH_VARIABLES, "HIP_PATH", "ROCM_PATH"),
    *("HIPRTC_COMPILE_OPTIONS_APPEND", "HIPRTC_LINK_OPTIONS_APPEND"),
)


class Request:
    """`device` is the compute capability that chose the target, or None if `arch` did."""

    def __init__(self, job: Job, device: tuple[int, int] | None = None) -> None:
        self.job = job
        self.compiler = "hiprtc" if "hip" in os.path.basename(job.rtc_path or "").lower() else "nvrtc"
        arch = None if device else job.arch or _default_arch()
        self.device = None if arch else device or _current_device(self.compiler)
        self.arch = arch or parse_arch(self.device)
        if self.arch.startswith("gfx"):
            self.compiler = "hiprtc"
        record = f"compiler {self.compiler}"
        if self.compiler == "hiprtc":
            _check_hip(job, self.arch)
        if job.snapshot is None:
            found = _lookup.ask(record, job.cuda, self._overrides())
        else:
            found = _lookup.answer(self.snapshot_entry(), record)
        self.library, self.version, self.identity, self.builtins, headers, *self.toolkit_dirs = found
        self.library_fact = b""
        self.wants_bundle = self.compiler == "nvrtc" and headers != "own"
        if job.auto_pch:
            _check_pch(self.version, self.library)
        self.dirs = self.dirs_with(self.bundle_dir())
        self.key = self._key()

    def _overrides(self) -> dict[str, str] | None:
        path = self.job.rtc_path
        return {f"CUDASNAP_LIBRARY_{self.compiler.upper()}": path} if path else None

    def snapshot_entry(self) -> Entry:
        if self.job.snapshot is None:
            return _lookup.current_entry(self.job.cuda, self._overrides())
        from cudasnap._snapshot.resolve import entry_for

        return entry_for(self.job.snapshot, self.job.cuda)

    def sealed(self) -> "Request":
        """Note which file the identity was read from, since an upgrade may replace it before it is loaded."""
        self.library_fact = self.snapshot_entry().fingerprint.stamps.get(self.library, b"")
        return self

    def bundle_dir(self) -> str | None:
        """Where the cache keeps this NVRTC's bundled headers, if they are wanted."""
        directory = bucket_dir(HEADERS_BUCKET) if self.wants_bundle else None
        return directory and directory + os.sep + entry_name(encode(self.identity)).removesuffix(".entry")

    def dirs_with(self, bundle: str | None) -> list[str]:
        """The include directories, in order."""
        bundled = [bundle, bundle + os.sep + "cccl"] if bundle else []
        dirs = [*self.job.include_dirs, *bundled, *self.toolkit_dirs]
        return list(dict.fromkeys(dirs))

    def _key(self) -> bytes:
        job = self.job
        groups = [job.kernels, job.options, [field for header in job.headers for field in header]]
        if self.compiler == "hiprtc":
            groups.append([os.environ.get(name, "") for name in HIP_VARIABLES])
        if any(option_name(option) in DEBUG_OPTIONS for option in job.options):
            groups.append(self.dirs)
        fields = [__version__, self.compiler, self.identity, self.arch, job.output, job.source]
        for group in groups:
            fields += [str(len(group)), *group]
        return encode("\0".join(fields))

    def private_key(self) -> bytes:
        """The key where the shared one is taken for other directories, so that neither evicts the other."""
        return self.key + encode("\0".join(["", "dirs", *self.dirs]))

    def stored(self) -> tuple[bytes, list[Entry]]:
        """The key to publish under, and the entries that may answer, best first."""
        shared = _read(BUCKET, self.key)
        if shared is None or shared.get("dirs") == self.dirs:
            return self.key, [shared] if shared else []
        key = self.private_key()
        private = _read(BUCKET, key)
        return key, [private, shared] if private else [shared]

    def look(self) -> Entry | None:
        """The cached result, if a compile now would read the same headers."""
        key, entries = self.stored()
        for entry in entries:
            # PTX that stood in for a GPU newer than NVRTC is no answer to a chosen arch.
            if self.device is None and (entry.get("program") or [""])[0] != self.arch:
                continue
            if entry.get("lookups") == [] or (entry.get("dirs") == self.dirs and entry.is_current()):
                return entry
            from cudasnap._compiler.search import revalidate

            if revalidate(entry, self, key):
                return entry
        return None


def _read(bucket: str, key: bytes) -> Entry | None:
    entry = read_entry(bucket, key)
    return entry if isinstance(entry, Entry) else None


def _default_arch() -> str | None:
    arch = os.environ.get("CUDASNAP_ARCH", "").strip()
    return parse_arch(arch, "CUDASNAP_ARCH") if arch else None


def _current_device(compiler: str) -> tuple[int, int]:
    from cudasnap.errors import CompileError, LaunchError

    if compiler == "hiprtc":
        raise CompileError(
            'HIPRTC needs a target\nhint: pass one such as arch="gfx90a", or set CUDASNAP_ARCH'
        )
    from cudasnap._runtime.device import current_capability

    try:
        return current_capability()
    except LaunchError as error:
        cause = str(error).partition("\n")[0]
        raise CompileError(
            f"no arch was given, and there is no GPU to take it from: {cause}\n"
            'hint: pass one such as arch="sm_90", or set CUDASNAP_ARCH'
        ) from None


def _check_hip(job: Job, arch: str) -> None:
    if not arch.startswith("gfx"):
        raise ValueError(
            f'{job.rtc_path} is HIPRTC, which cannot compile for {arch}\nhint: pass arch="gfx90a"'
        )
    if job.output != "binary":
        raise ValueError(f'HIPRTC has no "{job.output}" output\nhint: leave output as "binary" for {arch}')
    if job.auto_pch:
        raise ValueError(f"HIPRTC has no precompiled headers\nhint: leave out auto_pch for {arch}")


def _check_pch(version: str, library: str) -> None:
    """Made before the lookup, so that a cached kernel does not hide the mistake."""
    release = [int(part) for part in version.split(".")[:2] if part.isdigit()]
    if len(release) == 2 and release < [12, 8]:
        from cudasnap._compiler.diagnose import too_old_for_pch

        raise too_old_for_pch(version, library)
