"""A kernel's signature, from the best that its program knows."""

from contextlib import suppress
from typing import TYPE_CHECKING

from cudasnap._argument_errors import UnknownKernelError
from cudasnap._signature.decode import read_signature
from cudasnap._signature.demangle import has_only_builtins
from cudasnap._signature.parameters import Signature
from cudasnap._symbols import locate_kernel

if TYPE_CHECKING:
    from cudasnap import Program


def signature_of(program: "Program", name: str) -> Signature:
    """Raises LaunchError if too little is known to check the arguments."""
    program, (lowered, probe) = locate_kernel(program, name)
    sizes = program._entries.get(lowered)
    if probe or sizes is None:
        return read_signature(name, probe)
    from cudasnap._signature.spelled import from_declaration, from_mangled_name

    if lowered in program._declarations:
        return from_declaration(name, program._declarations[lowered], sizes)
    if sizes and not has_only_builtins(lowered):
        # The source has instantiated this template itself. If its arguments can be named, so can a probe.
        with suppress(UnknownKernelError):
            named = program._origin.with_kernel(name)
            if named and named.symbols(name).lowered == lowered and named.symbols(name).probe:
                return read_signature(name, named.symbols(name).probe)
    return from_mangled_name(name, lowered, sizes, program.source)
