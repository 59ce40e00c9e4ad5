"""The targets that NVRTC and nvcc have."""

from cudasnap._argument_errors import ArgumentHint
from cudasnap._binary.formats import target_number
from cudasnap._compiler.backends.interface import Target
from cudasnap._compiler.workers.protocol import LibraryInfo
from cudasnap._compiler_facts import NVRTC
from cudasnap._request import Request
from cudasnap.errors import CompileError

_SUFFIXES = "the suffix a is for sm_90 and later, f for sm_100 on CUDA 12.9+"


def choose_target(request: Request, library: LibraryInfo) -> Target:
    """A GPU that is newer than the compiler gets PTX for an earlier one. Raises CompileError."""
    output, number = request.job.output, target_number(request.arch)
    if number in library.targets:
        return Target(request.arch, output)
    if not request.follows_device or number < library.targets[0]:
        raise unknown_target(request, library)
    earlier = max(target for target in library.targets if target < number)
    return Target(f"sm_{earlier}", "ptx" if output == "binary" else output)


def unknown_target(request: Request, library: LibraryInfo) -> CompileError:
    from cudasnap._catalog.advice import nvrtc_install_command
    from cudasnap._catalog.releases import release_for_target
    from cudasnap._model.messages import installer

    number = target_number(request.arch)
    hint: str
    if number in library.targets:
        hint = ArgumentHint("pass ", "arch", f"sm_{number}", f"; {_SUFFIXES}")
    elif release := release_for_target(number):
        step = "install its nvcc"
        if request.kind is NVRTC:
            snapshot = request.snapshot()
            step = nvrtc_install_command(release, installer(snapshot), snapshot.platform)
        hint = ArgumentHint(f"CUDA {release} has it: {step}, and pass ", "cuda", str(release))
    else:
        hint = "check the number; a newer GPU needs a newer CUDA, or PTX for one of these targets"
    major, minor = library.release
    return CompileError(
        f"{request.kind} {major}.{minor} ({request.compiler.path}) cannot compile for {request.arch}",
        hint,
        [f"  it has {', '.join(f'sm_{target}' for target in library.targets)}"],
    )
