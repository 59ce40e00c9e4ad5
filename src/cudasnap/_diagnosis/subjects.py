"""What a check judges: each installed framework, the driver, kernels, builds and the other libraries."""

from collections.abc import Iterator

import msgspec

from cudasnap._catalog.advice import install_advice
from cudasnap._catalog.consumers import Action
from cudasnap._catalog.index import BY_ID, load_order
from cudasnap._catalog.sets import NVCC_SET, NVRTC_SET
from cudasnap._diagnosis.cause import Cause, advised, from_problem
from cudasnap._diagnosis.frameworks import Framework
from cudasnap._diagnosis.installed import Package
from cudasnap._diagnosis.scene import Scene
from cudasnap._model.messages import blocker, installer
from cudasnap._model.problems import ALL_CUDA, BUILD, INCLUDES, Problem
from cudasnap._model.snapshot import Component
from cudasnap._release import Release

OWN_NAMES = ("driver", "kernels", "builds", "libraries")

# By header, a statement that uses it. Each needs another part of the set to match, unlike cuda_fp16.h.
_KERNEL_BODIES = {
    "cuda_fp8.h": "*out = float(__nv_fp8_e4m3(*out));",
    "cuda/std/type_traits": "*out = cuda::std::is_same<int, float>::value;",
    "cooperative_groups.h": "*out = cooperative_groups::this_thread_block().thread_rank();",
    "mma.h": "nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> f; *out = f.num_elements;",
}
_FP8_SINCE = Release((11, 8))
_ARCH = "sm_80"  # every NVRTC from 11.0 on has it
_HIP_ARCH = "gfx90a"
# The problems that say only that something is not installed.
_ABSENCE_CODES = ("no-cuda", "nvrtc-without-headers")


class Subject(msgspec.Struct, frozen=True, kw_only=True):
    """One row of the table, before its trial.

    Attributes:
        name: The verdict's name.
        version: The version to show.
        actions: What its trial does. With none, there is no trial.
        success: What the table says if they all work.
        lack: What it lacks, in a few words. It is "absent" if it has no actions, and else "partial".
        remedy: The cause that stands for that lack.
        problems: The snapshot's errors that fail it whatever its trial gives.
        packages: The wheels that it is made of.
        framework: The framework, if it is one.
    """

    name: str
    version: str | None = None
    actions: tuple[Action, ...] = ()
    success: str = ""
    lack: str = ""
    remedy: Cause | None = None
    problems: tuple[Problem, ...] = ()
    packages: tuple[Package, ...] = ()
    framework: Framework | None = None


def list_subjects(scene: Scene) -> list[Subject]:
    """In the order of the table. The frameworks are the slowest to try, so they come last."""
    frameworks = [
        Subject(
            name=each.consumer.name,
            version=each.version,
            actions=each.consumer.actions,
            success="imports and loads its libraries",
            packages=tuple(each.packages),
            framework=each,
        )
        for each in scene.frameworks
    ]
    own = [_driver(scene), _kernels(scene), _builds(scene), _libraries(scene)]
    return [*(each for each in own if each.actions or each.lack or each.problems), *frameworks]


def is_accounted_for(problem: Problem) -> bool:
    """Whether the subjects already say all that there is to say of a problem."""
    return problem.severity == "error" or problem.code in (*_ABSENCE_CODES, "framework-requirement-unmet")


def _errors_of(name: str, scene: Scene) -> tuple[Problem, ...]:
    def owner(problem: Problem) -> str:
        if problem.code == "driver-too-old":
            return "driver"
        if BUILD in problem.blocks or problem.code.startswith("nvcc-"):
            return "builds"
        is_for_kernels = not {ALL_CUDA, INCLUDES, *NVRTC_SET, "library nvrtc-builtins"}.isdisjoint(
            problem.blocks
        )
        return "kernels" if is_for_kernels else "libraries"

    errors = (each for each in scene.snapshot.problems if each.severity == "error")
    return tuple(each for each in errors if each.code not in _ABSENCE_CODES and owner(each) == name)


def _component(component_id: str, scene: Scene) -> Component | None:
    return next((each for each in scene.snapshot.components if each.id == component_id), None)


def _wheels_of(components: list[Component | None], scene: Scene) -> tuple[Package, ...]:
    records = {component.record for component in components if component}
    return tuple(package for package in scene.installed.cuda_wheels if package.record in records)


def _remedy(lookup: str, wanted: tuple[str, ...], message: str, scene: Scene) -> Cause:
    snapshot = scene.snapshot
    if problem := blocker(snapshot, lookup):
        return from_problem(problem, scene.installed)
    release = Release.parse(snapshot.cuda or snapshot.advised)
    advice = install_advice([BY_ID[each] for each in wanted], release, installer(snapshot), snapshot.platform)
    return advised("not-installed", message, advice)


def _own(name: str, call: str, *, is_essential: bool = False) -> Action:
    return Action(
        name, f"from cudasnap._diagnosis.child import own\nresult = own.{call}", is_essential=is_essential
    )


def _driver(scene: Scene) -> Subject:
    problems = _errors_of("driver", scene)
    if driver := _component("library cuda", scene):
        actions = (_own("start the driver", "start_driver()", is_essential=True),)
        return Subject(name="driver", version=driver.version, actions=actions, problems=problems)
    remedy = _remedy("library cuda", ("library cuda",), "there is no NVIDIA driver", scene)
    return Subject(name="driver", lack="there is no NVIDIA driver", remedy=remedy, problems=problems)


def _kernels(scene: Scene) -> Subject:
    nvrtc, hiprtc = _component("library nvrtc", scene), _component("library hiprtc", scene)
    actions = [_compile(f"for {_HIP_ARCH}", "", "*out = 1;", _HIP_ARCH)] if hiprtc else []
    lack, remedy = "", None
    if nvrtc:
        actions.append(_own("load NVRTC", "load_nvrtc(cuda)", is_essential=True))
        problems = scene.snapshot.problems
        if problem := next((each for each in problems if each.code == "nvrtc-without-headers"), None):
            lack, remedy = "compiles, but lacks headers", from_problem(problem, scene.installed)
            actions.append(_compile("without headers", "", "*out = 1;", _ARCH))
        else:
            actions += _header_actions(Release.parse(scene.snapshot.cuda))
        has_driver = _component("library cuda", scene)
        actions.append(_own("launch", "launch(cuda)") if has_driver else _NO_LAUNCH)
    elif scene.snapshot.cuda or not hiprtc:
        lack = "there is no NVRTC" if scene.snapshot.cuda else "no CUDA installation was found"
        remedy = _remedy("library nvrtc", NVRTC_SET, lack, scene)
    compiler = nvrtc or hiprtc
    return Subject(
        name="kernels",
        version=compiler.version if compiler else None,
        actions=tuple(actions),
        success="compiles",
        lack=lack,
        remedy=remedy,
        problems=_errors_of("kernels", scene),
        packages=_wheels_of([_component(each, scene) for each in NVRTC_SET], scene),
    )


_NO_LAUNCH = Action("launch", "raise Absent('there is no NVIDIA driver')")


def _compile(what: str, header: str, body: str, arch: str) -> Action:
    return _own(f"compile {what}", f"compile_kernel({header!r}, {body!r}, {arch!r}, cuda)")


def _header_actions(release: Release | None) -> Iterator[Action]:
    lacks_fp8 = release is not None and release.minor is not None and release < _FP8_SINCE
    for header, body in _KERNEL_BODIES.items():
        if not (header == "cuda_fp8.h" and lacks_fp8):
            yield _compile(header, header, body, _ARCH)


def _builds(scene: Scene) -> Subject:
    build, problems = scene.snapshot.build, _errors_of("builds", scene)
    nvcc = build[0] if build else _component("tool nvcc", scene)
    version = nvcc.version if nvcc else None
    # JAX requires the nvcc wheel for its ptxas alone, and pip is free to pair it with other minors.
    required = {package for framework in scene.frameworks for package in framework.packages}
    if problems and required.intersection(_wheels_of([nvcc], scene)):
        lack = "the nvcc that came with a framework cannot build"
        return Subject(
            name="builds", version=version, lack=lack, remedy=from_problem(problems[0], scene.installed)
        )
    if not build:
        remedy = _remedy(BUILD, NVCC_SET, "there is no nvcc", scene)
        return Subject(
            name="builds", version=version, lack="there is no nvcc", remedy=remedy, problems=problems
        )
    code = "from cudasnap._diagnosis.child.nvcc import build_program\nresult = build_program(cuda)"
    return Subject(
        name="builds",
        version=version,
        actions=(Action("build with nvcc", code, is_essential=True),),
        problems=problems,
        packages=_wheels_of(list(build), scene),
    )


def _libraries(scene: Scene) -> Subject:
    """The libraries in the environment that no other trial loads."""
    covered = {package.record for framework in scene.frameworks for package in framework.packages}
    for_kernels = load_order(BY_ID["library nvrtc"])
    components = [
        each
        for each in scene.snapshot.components
        if each.kind == "library"
        and each.source in ("wheel", "conda")
        and each.record not in covered
        and BY_ID[each.id].family == "cuda"
        and BY_ID[each.id] not in for_kernels
    ]
    more = len(components[3:])
    load = "import cudasnap\ncudasnap.load_library({!r}, cuda=cuda)"
    return Subject(
        name="libraries",
        actions=tuple(Action(f"load {each.name}", load.format(each.name)) for each in components),
        success="loads "
        + ", ".join(each.name for each in components[:3])
        + (f" and {more} more" if more else ""),
        problems=_errors_of("libraries", scene),
        packages=_wheels_of(list(components), scene),
    )
