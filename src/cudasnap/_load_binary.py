"""`load`: a program from a binary that is compiled already. It needs no CUDA and no cache."""

import cudasnap
from cudasnap._argument_errors import BadTypeError, BadValueError
from cudasnap._binary import formats
from cudasnap._binary.contents import Contents, DamagedError
from cudasnap._binary.fatbin import Image, read_fatbin
from cudasnap._binary.ptx import read_ptx_file
from cudasnap._entry import digest, encode
from cudasnap._job import read_binary
from cudasnap._origin import Origin
from cudasnap._program import Program
from cudasnap._symbols import Symbol, find_symbol
from cudasnap.errors import LaunchError

_LOADED = "miss: it was loaded, and not compiled"
_OUTPUTS = {formats.CUBIN: "binary", formats.PTX: "ptx"}


def load(
    binary: "cudasnap._hints.StrPath | bytes",
    *,
    signatures: "cudasnap._hints.Mapping[str, str] | None" = None,
) -> Program:
    """Read a cubin, PTX or fatbin, so that its kernels can be launched.

    Args:
        binary: The file's path, or its content.
        signatures: By kernel, its parameters as in C++, such as {"saxpy": "(float a, float* y, int n)"}. They
            are needed only for the `extern "C"` kernels of a binary that cudasnap did not compile.

    Raises:
        ValueError: The file is cut short or of another kind, or a signature does not fit its kernel.
    """
    data, path = read_binary("binary", binary)
    name, declared = path or "the binary", _check_signatures(signatures)
    identity = digest(encode(repr((path, digest(data), declared))))
    kind = formats.format_of(data)
    try:
        if kind in _OUTPUTS:
            programs = [_read_image(Image(kind, formats.target_of(data) or "", data), identity, declared)]
        elif kind == formats.FATBIN:
            images = [image for image in read_fatbin(data) if image.format in _OUTPUTS]
            programs = [_read_image(each, f"{identity} {at}", declared) for at, each in enumerate(images)]
        else:
            programs = []
    except DamagedError as error:
        raise BadValueError(f"{name} {error}", "copy or compile it again") from None
    if not programs:
        raise _not_loadable(name, kind, data)
    for kernel in declared:
        if not any(find_symbol(program, kernel) for program in programs):
            raise BadValueError(
                f"signatures has {kernel!r}, and {name} has no such kernel",
                f"it has {', '.join(programs[-1])}",
            )
    return _as_one_program(data, identity, programs) if kind == formats.FATBIN else programs[0]


def _check_signatures(signatures: object) -> dict[str, str]:
    declared = dict(signatures.items()) if hasattr(signatures, "items") else {}
    is_mapping = signatures is None or hasattr(signatures, "items")
    if not is_mapping or not all(isinstance(each, str) for each in (*declared, *declared.values())):
        raise BadTypeError(
            f"signatures must map each kernel's name to a str, not be {signatures!r}",
            'pass one such as {"saxpy": "(float a, float* y, int n)"}',
        )
    return declared


def _not_loadable(name: str, kind: str | None, data: bytes) -> BadValueError:
    if kind in (formats.LTOIR, formats.FATBIN, formats.LIBRARY):
        what = {formats.FATBIN: "a fatbin with no cubin or PTX", formats.LIBRARY: "a library"}.get(kind, kind)
        return BadValueError(f"{name} is {what}, which must be linked first", "pass it to cudasnap.link")
    if kind == formats.OBJECT:
        return BadValueError(
            f"{name} is not code for an NVIDIA GPU, but for another processor",
            "if nvcc made it, extract its cubins with `cuobjdump -xelf all`",
        )
    hint = "compile a source with cudasnap.compile"
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        hint = "if it is PTX in UTF-16, save it as UTF-8"
    return BadValueError(f"{name} is {'not a cubin, PTX or a fatbin' if data else 'empty'}", hint)


def _read_image(image: Image, identity: str, declared: dict[str, str]) -> Program:
    data = formats.plain_ptx(image.data) if image.format == formats.PTX else image.data
    contents = _read_contents(image.format, data)
    if not image.arch:
        raise DamagedError("is cut short, or names no target")
    program = Program(
        binary=data,
        output=_OUTPUTS[image.format],
        arch=image.arch,
        source="",
        log="",
        cache_status=_LOADED,
        identity=identity,
        symbols=contents.list_kernels(),
        entries=contents.entries,
    )
    for name, declaration in declared.items():
        if symbol := find_symbol(program, name):
            _declare(program, name, symbol, declaration)
    return program


def _read_contents(kind: str, data: bytes) -> Contents:
    if kind == formats.PTX:
        return read_ptx_file(data)
    from cudasnap._binary.elf import ElfFile

    return ElfFile(data).contents()


def _declare(program: Program, name: str, symbol: Symbol, declaration: str) -> None:
    """Check a signature now, against all that the binary says of the kernel, and keep it."""
    from cudasnap._runtime.signatures import signature_of
    from cudasnap._signature.spelled import contradicts, from_declaration

    declared = from_declaration(name, declaration, program._entries[symbol.lowered])
    try:
        known = signature_of(program, name)
    except LaunchError:
        known = declared
    if contradicts(declared, known):
        raise BadValueError(
            f"signatures has {declared}, and the binary has {known}", f"leave {name!r} out of signatures"
        )
    program._declarations[symbol.lowered] = declaration


def _as_one_program(data: bytes, identity: str, images: list[Program]) -> Program:
    return Program(
        binary=data,
        output="fatbin",
        arch=",".join(dict.fromkeys(image.arch for image in images)),
        source="",
        log="",
        cache_status=_LOADED,
        identity=identity,
        symbols={name: symbol for image in images for name, symbol in image._symbols.items()},
        entries={name: sizes for image in images for name, sizes in image._entries.items()},
        declarations={name: text for image in images for name, text in image._declarations.items()},
        origin=_Fatbin(images),
    )


class _Fatbin(Origin):
    """Gives each GPU the image that the driver would choose: the latest cubin that runs, else PTX."""

    def __init__(self, images: list[Program]) -> None:
        self.images = images

    def parts(self) -> list[Program]:
        return self.images

    def for_device(self, capability: tuple[int, int] | str) -> Program | None:
        if isinstance(capability, str):
            return None
        fitting = [
            each for each in self.images if formats.runs_on(each.arch, each.output == "ptx", capability)
        ]
        if not fitting:
            targets = ", ".join(f"{each.arch}{' (PTX)' * (each.output == 'ptx')}" for each in self.images)
            raise LaunchError(
                "the fatbin has no code for sm_{}{}: it has {}".format(*capability, targets),
                "compile it for that target too",
            )
        # Of one number, the target with the suffix "a" has the most features, and then the one with "f".
        return max(
            fitting,
            key=lambda each: (
                each.output != "ptx",
                formats.target_number(each.arch),
                {"a": 2, "f": 1}.get(each.arch[-1], 0),
            ),
        )
