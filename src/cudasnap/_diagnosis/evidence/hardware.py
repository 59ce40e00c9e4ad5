"""The driver and the GPU against what a framework was built for."""

import re
from collections.abc import Iterator

from cudasnap._catalog.releases import minimum_driver, release_for_target
from cudasnap._diagnosis.cause import Cause
from cudasnap._diagnosis.trial import Facts
from cudasnap._release import Release


def unfit_hardware(name: str, facts: Facts) -> Iterator[Cause]:
    built = Release.parse(facts.cuda)
    if built and facts.driver_cuda and facts.driver_cuda < built.major:
        yield Cause(
            "driver-too-old",
            f"{name} was built for CUDA {built.major}, and the driver runs only CUDA {facts.driver_cuda}",
            f"upgrade the driver to {minimum_driver(built.major)} or newer, "
            f"or install {name}'s build for CUDA {facts.driver_cuda}",
        )
    if facts.capability is None:
        return
    suitable = release_for_target(facts.capability)
    if facts.architectures:
        if any(_runs_on(target, facts.capability) for target in facts.architectures):
            return
        targets = ", ".join(facts.architectures)
    elif built and suitable and suitable.minor is None and suitable.major < built.major:
        targets = f"CUDA {built.major}, which dropped older GPUs"
    else:
        return
    yield Cause(
        "gpu-not-supported",
        f"the GPU is sm_{facts.capability}, and {name} was built for {targets}",
        f"install a build of {name} that has sm_{facts.capability}"
        + (f", such as one for CUDA {suitable}" if suitable else ""),
    )


def _runs_on(target: str, capability: int) -> bool:
    """Machine code runs on later minors of its major, and PTX on any later GPU. An `a` target does not."""
    match = re.fullmatch(r"(sm|compute)_([0-9]+)([af]?)", target)
    if match is None:
        return True
    kind, number, suffix = match[1], int(match[2]), match[3]
    if suffix == "a":
        return number == capability
    return number <= capability and (number // 10 == capability // 10 or (kind, suffix) == ("compute", ""))
