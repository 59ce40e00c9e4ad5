"""What each CUDA release needs, and what it can do."""

from cudasnap._release import Release

# By CUDA major, the oldest Linux driver that runs it.
MINIMUM_DRIVER = {11: 450, 12: 525, 13: 580}
MAJORS = tuple(MINIMUM_DRIVER)

# The first release that has wheels, and the first that the `cuda-toolkit` wheel describes.
WHEELS_SINCE = Release((11, 7))
TOOLKIT_WHEEL_SINCE = Release((11, 8))

# The first NVRTC that carries headers inside its library.
BUNDLED_HEADERS_SINCE = Release((13, 3))

# Each `sm_` target, under the release to install for it. A major alone stands for its newest minor.
TARGETS = {
    Release((11,)): (35, 37),
    Release((12,)): (50, 52, 53, 60, 61, 62, 70, 72),
    Release((12, 9)): (100, 101, 103, 120, 121),
    Release((13,)): (75, 80, 86, 87, 88, 89, 90, 107, 110),
}


def release_for_target(target: int) -> Release | None:
    """A release that compiles for a target, such as 90 for sm_90. None if we know of none."""
    return next((release for release, targets in TARGETS.items() if target in targets), None)


def minimum_driver(major: int) -> int:
    """The oldest driver that runs a major. One that we do not know counts as the nearest that we do."""
    return MINIMUM_DRIVER[max(min(major, MAJORS[-1]), MAJORS[0])]
