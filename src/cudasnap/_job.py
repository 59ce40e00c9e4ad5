"""The arguments of a compile, checked and put in one spelling. This module runs on every hit."""

import os

from cudasnap._entry import clean_path
from cudasnap._host import parse_cuda

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Literal

    from cudasnap._model.snapshot import Snapshot

    Arch = str | int | tuple[int, int]
    Output = Literal["binary", "ptx", "ltoir"]
    StrPath = str | os.PathLike[str]

MAX_SOURCE_SIZE = 64 << 20
OUTPUTS = ("binary", "ptx", "ltoir")

# Options that would put the target, the output or the headers out of the cache's sight.
RESERVED_OPTIONS = {
    "pass arch= instead": "arch gpu-architecture offload-arch",
    'pass output="ltoir" instead': "dlto dlink-time-opt",
    "pass auto_pch=True instead": "pch pch-dir create-pch use-pch",
    "leave it out; the working directory is not searched": "no-source-include",
    "leave it out; bundled headers are used when they are needed": "use-bundled-headers",
}


class Job:
    """The arguments of `compile`, for `compile_many`. Frozen, hashable and picklable."""

    source: str
    kernels: tuple[str, ...]
    arch: str | None
    output: str
    options: tuple[str, ...]
    include_dirs: tuple[str, ...]
    headers: tuple[tuple[str, str], ...]
    rtc_path: str | None
    auto_pch: bool
    cuda: str | None
    snapshot: "Snapshot | None"

    def __init__(
        self,
        source: str,
        kernels: "str | Iterable[str]" = (),
        *,
        arch: "Arch | None" = None,
        output: "Output" = "binary",
        options: "Iterable[str]" = (),
        include_dirs: "StrPath | Iterable[StrPath]" = (),
        headers: "Mapping[str, str] | None" = None,
        rtc_path: "StrPath | None" = None,
        auto_pch: bool = False,
        cuda: str | None = None,
        snapshot: "Snapshot | None" = None,
    ) -> None:
        if output not in OUTPUTS:
            raise ValueError(f'output must be "binary", "ptx" or "ltoir", not {output!r}')
        if snapshot is not None:
            _check_snapshot(snapshot, rtc_path)
        if isinstance(include_dirs, str | os.PathLike):
            include_dirs = [include_dirs]
        flags, flag_dirs = _split_options(_lines("options", options))
        directories = [_path("include_dirs", path) for path in _items("include_dirs", include_dirs)]
        names = _lines("kernels", [kernels] if isinstance(kernels, str) else kernels)
        vars(self).update(
            source=_text("source", source),
            kernels=tuple(sorted(set(names))),
            arch=None if arch is None else parse_arch(arch),
            output=output,
            options=flags,
            include_dirs=tuple(_absolute(path) for path in directories + flag_dirs),
            headers=() if headers is None else _headers(headers),
            rtc_path=None if rtc_path is None else clean_path(_path("rtc_path", rtc_path)),
            auto_pch=bool(auto_pch),
            cuda=None if cuda is None else parse_cuda(cuda),
            snapshot=snapshot,
        )

    def __setattr__(self, name: str, value: object) -> None:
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


_GFX_CHARACTERS = "abcdefghijklmnopqrstuvwxyz0123456789:+-"


def option_name(option: str) -> str:
    """`--std=c++20` gives "std", since most options have a form with one dash too."""
    return option.partition("=")[0].partition(" ")[0].lstrip("-") if option.startswith("-") else ""


def _split_options(options: list[str]) -> tuple[tuple[str, ...], list[str]]:
    """The options without their include directories, and those directories."""
    flags, directories = [], []
    rest = map(str.strip, options)  # as NVRTC does, or it would obey an option that we did not recognise
    for option in rest:
        for advice, names in RESERVED_OPTIONS.items():
            if option_name(option) in names.split():
                raise ValueError(f"the option {option} is not accepted\nhint: {advice}")
        flag = next((flag for flag in ("-I", "--include-path") if option.startswith(flag)), None)
        if flag is None:
            flags.append(option)
        elif directory := option[len(flag) :].lstrip("= ") or next(rest, ""):
            directories.append(directory)
        else:
            raise ValueError(f"the option {option} needs a directory")
    return tuple(flags), directories


def _items(name: str, values: object) -> list[object]:
    # A string of options would arrive letter by letter, or as one macro if it were taken whole.
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        raise TypeError(f"{name} must be a list or a tuple, not {values!r}")
    return list(values)


def _lines(name: str, values: object) -> list[str]:
    lines = []
    for value in _items(name, values):
        if not isinstance(value, str):
            raise TypeError(f"{name} must hold strings, not {value!r}")
        if not value.strip() or "\0" in value or "\n" in value:
            raise ValueError(f"{name} must hold one line of text each, not {value!r}")
        lines.append(value)
    return lines


def _path(name: str, value: object) -> str:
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


def _text(name: str, text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be the code as a str, not {type(text).__name__}")
    if len(text) > MAX_SOURCE_SIZE:
        raise ValueError(f"{name} is over the limit of 64 MB")
    if "\0" in text:
        raise ValueError(f"{name} holds a NUL character\nhint: if it is from a UTF-16 file, save it as UTF-8")
    return text.removeprefix("\ufeff")  # NVRTC takes a byte order mark for code


def _headers(headers: object) -> tuple[tuple[str, str], ...]:
    if not hasattr(headers, "items"):
        raise TypeError(f"headers must map each name to its text, not be a {type(headers).__name__}")
    texts = dict(headers.items())
    for name in _lines("the names in headers", texts):
        if '"' in name:
            raise ValueError(f"a header's name is written without quotes, not as {name}")
    return tuple(sorted((name, _text(f"the header {name}", text)) for name, text in texts.items()))


def _check_snapshot(snapshot: object, rtc_path: object) -> None:
    from cudasnap._model.snapshot import Snapshot

    if not isinstance(snapshot, Snapshot):
        raise TypeError(f"snapshot must be a cudasnap.Snapshot, not {type(snapshot).__name__}")
    if rtc_path is not None:
        raise ValueError("snapshot and rtc_path each choose the compiler\nhint: pass only one of them")
