"""The arguments of a compile, checked and put in one spelling. This module runs on every hit."""

import os

import cudasnap
from cudasnap._entry import clean_path
from cudasnap._host import parse_cuda

MAX_SOURCE_SIZE = 64 << 20
OUTPUTS = ("binary", "ptx", "ltoir")
COMPILERS = ("nvrtc", "nvcc")

# Options that would put the target, the output or the headers out of the cache's sight. Each maps to the
# argument and value to pass instead, or else to the reason for leaving it out.
_REPLACED_OPTIONS = {
    **dict.fromkeys(("arch", "gpu-architecture", "offload-arch"), ("arch", "")),
    **dict.fromkeys(("gencode", "generate-code", "code", "gpu-code"), ("arch", "")),
    **dict.fromkeys(("dlto", "dlink-time-opt"), ("output", "ltoir")),
    **dict.fromkeys(("pch", "pch-dir", "create-pch", "use-pch"), ("auto_pch", "")),
}
_NEEDLESS_OPTIONS = {
    "no-source-include": "the working directory is not searched",
    "use-bundled-headers": "bundled headers are used when they are needed",
}
_GFX_CHARACTERS = "abcdefghijklmnopqrstuvwxyz0123456789:+-"


class Job:
    """The arguments of one compile, for `compile_many`. A job is frozen, hashable and picklable.

    `compile` explains each of `source`, `kernels`, `name`, `compiler`, `arch`, `output`, `options`,
    `include_dirs`, `headers`, `rtc_path`, `auto_pch`, `cuda` and `snapshot`. The attributes hold them in one
    spelling, with any `-I` moved from `options` to `include_dirs`. A file is read when its job is made:
    `source` is then its text, `name` is its name as it was given, and `path` is that name made absolute.
    """

    source: str
    kernels: "tuple[str, ...]"
    name: "str | None"
    path: "str | None"
    compiler: "str | None"
    arch: "str | None"
    output: str
    options: "tuple[str, ...]"
    include_dirs: "tuple[str, ...]"
    headers: "tuple[tuple[str, str], ...]"
    rtc_path: "str | None"
    auto_pch: bool
    cuda: "str | None"
    snapshot: "cudasnap.Snapshot | None"

    def __init__(
        self,
        source: "cudasnap._hints.StrPath",
        kernels: "str | cudasnap._hints.Iterable[str]" = (),
        *,
        name: "cudasnap._hints.StrPath | None" = None,
        compiler: "cudasnap._hints.Compiler | None" = None,
        arch: "cudasnap._hints.Arch | None" = None,
        output: "cudasnap._hints.Output" = "binary",
        options: "cudasnap._hints.Iterable[str]" = (),
        include_dirs: "cudasnap._hints.StrPaths" = (),
        headers: "cudasnap._hints.Mapping[str, str] | None" = None,
        rtc_path: "cudasnap._hints.StrPath | None" = None,
        auto_pch: bool = False,
        cuda: "str | None" = None,
        snapshot: "cudasnap.Snapshot | None" = None,
    ) -> None:
        if isinstance(source, os.PathLike):
            source, name = _read_source(check_path("source", source)), source if name is None else name
        file_name = None if name is None else check_path("name", name)
        if compiler not in (None, *COMPILERS):
            raise ValueError(f'compiler must be "nvrtc" or "nvcc", not {compiler!r}')
        if compiler == "nvcc" and rtc_path is not None:
            raise bad_value("rtc_path chooses a library, and nvcc does not use one", "pass only one of them")
        if snapshot is not None:
            check_snapshot(snapshot, rtc_path)
        if isinstance(include_dirs, str | os.PathLike):
            include_dirs = [include_dirs]
        lines = check_lines("options", options)
        flags, flag_dirs = _split_options(_join_values(lines) if compiler == "nvcc" else lines)
        directories = [check_path("include_dirs", path) for path in check_list("include_dirs", include_dirs)]
        names = check_lines("kernels", [kernels] if isinstance(kernels, str) else kernels)
        vars(self).update(
            source=_check_code("source", source),
            kernels=tuple(sorted(set(names))),
            name=file_name,
            compiler=compiler,
            path=file_name and _source_path(file_name),
            arch=None if arch is None else parse_arch(arch),
            output=parse_output(output),
            options=flags,
            include_dirs=tuple(_absolute(path) for path in directories + flag_dirs),
            headers=() if headers is None else _check_headers(headers),
            rtc_path=None if rtc_path is None else clean_path(check_path("rtc_path", rtc_path)),
            auto_pch=bool(auto_pch),
            cuda=None if cuda is None else parse_cuda(cuda),
            snapshot=snapshot,
        )

    def _as_given(self, log: str) -> str:
        """A compiler's log, with the source's name as the caller wrote it."""
        return log.replace(self.path, self.name) if self.path and self.name else log

    def _replace(self, **changes: object) -> "Job":
        """A copy with some attributes changed. The new values must be in the checked spelling already."""
        job = object.__new__(Job)
        vars(job).update(vars(self), **changes)
        return job

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Job is frozen")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("a Job is frozen")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"<Job {list(self.kernels)} for {self.arch or 'the default arch'}: {self.output}>"


def parse_arch(arch: object, name: str = "arch") -> str:
    """Any spelling of a target as "sm_90", "sm_90a" or "gfx90a"."""
    # A float is refused: 12.10 would arrive as 12.1.
    if isinstance(arch, bool) or not isinstance(arch, str | int | tuple | list):
        raise TypeError(f'{name} must be like "sm_90", 90 or (9, 0), not {arch!r}')
    text = ".".join(map(str, arch)) if isinstance(arch, tuple | list) else str(arch).strip().lower()
    if text.startswith("gfx") and text[3:4].isdigit() and not text.strip(_GFX_CHARACTERS):
        return text
    number = text.removeprefix("compute").removeprefix("sm").removeprefix("_")
    suffix = number[-1] if number.endswith(("a", "f")) else ""
    number = number.removesuffix(suffix)
    if number[-2:-1] == ".":
        number = number[:-2] + number[-1]
    if not (number.isascii() and number.isdigit() and len(number) in (2, 3) and number[0] != "0"):
        raise ValueError(f'{name} must be one target, such as "sm_90", "9.0" or "gfx90a", not {arch!r}')
    return f"sm_{number}{suffix}"


def parse_output(output: object) -> str:
    if output not in (*OUTPUTS, "cubin"):
        raise ValueError(f'output must be "binary", "ptx" or "ltoir", not {output!r}')
    return "binary" if output == "cubin" else str(output)


def option_name(option: str) -> str:
    """`--std=c++20` gives "std", since most options have a form with one dash too."""
    return option.partition("=")[0].partition(" ")[0].lstrip("-") if option.startswith("-") else ""


def bad_value(message: str, hint: str) -> ValueError:
    """The error for a wrong argument. A hit does not import the module that defines it."""
    from cudasnap._argument_errors import BadValueError

    return BadValueError(message, hint)


def _join_values(options: "list[str]") -> "list[str]":
    """Join each of nvcc's `-Xcompiler` and its kin to its value, which may look like an option of ours."""
    joined, rest = [], map(str.strip, options)
    for option in rest:
        flag, _, value = option.partition(" ")
        if (flag.startswith("-X") or flag.endswith("-options")) and "=" not in flag:
            option = f"{flag}={value.strip() or next(rest, '')}"
        joined.append(option)
    return joined


def _split_options(options: "list[str]") -> "tuple[tuple[str, ...], list[str]]":
    """The options without their include directories, and those directories."""
    flags, directories = [], []
    rest = map(str.strip, options)  # as NVRTC does, or it would obey an option that we did not recognise
    for option in rest:
        name = option_name(option)
        if name in _REPLACED_OPTIONS:
            from cudasnap._argument_errors import ArgumentHint

            hint = ArgumentHint("pass ", *_REPLACED_OPTIONS[name], " instead")
            raise bad_value(f"the option {option} is not accepted", hint)
        if name in _NEEDLESS_OPTIONS:
            raise bad_value(
                f"the option {option} is not accepted", f"leave it out; {_NEEDLESS_OPTIONS[name]}"
            )
        flag = next((flag for flag in ("-I", "--include-path") if option.startswith(flag)), None)
        if flag is None:
            flags.append(option)
        elif directory := option[len(flag) :].lstrip("= ") or next(rest, ""):
            directories.append(directory)
        else:
            raise ValueError(f"the option {option} needs a directory")
    return tuple(flags), directories


def check_list(name: str, values: object) -> "list[object]":
    # A string of options would arrive letter by letter, or as one macro if it were taken whole.
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        raise TypeError(f"{name} must be a list or a tuple, not {values!r}")
    return list(values)


def check_lines(name: str, values: object) -> "list[str]":
    lines = []
    for value in check_list(name, values):
        if not isinstance(value, str):
            raise TypeError(f"{name} must hold strings, not {value!r}")
        if not value.strip() or "\0" in value or "\n" in value:
            raise ValueError(f"{name} must hold one line of text each, not {value!r}")
        lines.append(value)
    return lines


def check_path(name: str, value: object) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str):
        raise TypeError(f"{name} takes paths, not {value!r}")
    if not path.strip() or "\0" in path:
        raise ValueError(f"{name} takes paths, not {value!r}")
    return path


def _absolute(path: str) -> str:
    # abspath drops `link/..`, and the compiler would then search another directory than the one meant.
    path = os.path.expanduser(path)
    return os.path.realpath(path) if ".." in path else os.path.abspath(path)


def _source_path(name: str) -> str:
    """The file itself may be a link: its includes are looked for beside the link, as nvcc does."""
    directory, base = os.path.split(name)
    if not base or "\n" in base:
        raise ValueError(f"name must be the name of a file, not {name!r}")
    return os.path.join(_absolute(directory or os.curdir), base)


def _read_source(path: str) -> str:
    try:
        with open(os.path.expanduser(path), encoding="utf-8", errors="surrogateescape") as file:
            return file.read(MAX_SOURCE_SIZE + 1)
    except OSError as error:
        raise _unreadable(path, error) from None


def read_binary(name: str, given: object) -> "tuple[bytes, str | None]":
    """The content of an argument that is bytes or a file's path, and that path made absolute."""
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given), None
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"{name} must be a path or bytes, not {type(given).__name__}")
    if isinstance(given, str) and "\n" in given:
        raise bad_value(
            f"{name} is a str, which is taken for a path", "if it is PTX, pass it as text.encode()"
        )
    path = check_path(name, given)
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return file.read(), _absolute(path)
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: str, error: OSError) -> ValueError:
    from cudasnap._argument_errors import UnreadableFileError

    return UnreadableFileError(
        f"cannot read {path}: {error.strerror}", "give the path of a file that you can read"
    )


def _check_code(name: str, text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be the code as a str, not {type(text).__name__}")
    if len(text) > MAX_SOURCE_SIZE:
        raise ValueError(f"{name} is over the limit of 64 MB")
    if "\0" in text:
        raise bad_value(f"{name} holds a NUL character", "if it is from a UTF-16 file, save it as UTF-8")
    return text.removeprefix("\ufeff")  # NVRTC takes a byte order mark for code


def _check_headers(headers: object) -> "tuple[tuple[str, str], ...]":
    if not hasattr(headers, "items"):
        raise TypeError(f"headers must map each name to its text, not be a {type(headers).__name__}")
    texts = dict(headers.items())
    for name in check_lines("the names in headers", texts):
        if '"' in name:
            raise ValueError(f"a header's name is written without quotes, not as {name}")
    return tuple(sorted((name, _check_code(f"the header {name}", text)) for name, text in texts.items()))


def check_snapshot(snapshot: object, rtc_path: object) -> None:
    if not isinstance(snapshot, cudasnap.Snapshot):
        raise TypeError(f"snapshot must be a cudasnap.Snapshot, not {type(snapshot).__name__}")
    if rtc_path is not None:
        raise bad_value("snapshot and rtc_path each choose the compiler", "pass only one of them")
