"""What is known before anything is run."""

import msgspec

from cudasnap._diagnosis.environment import Environment
from cudasnap._diagnosis.frameworks import Framework
from cudasnap._diagnosis.installed import Installed
from cudasnap._diagnosis.trial import Outcome
from cudasnap._model.snapshot import Snapshot
from cudasnap._release import Release


class Scene(msgspec.Struct, frozen=True):
    """The CUDA set and the packages. `timeout` is the seconds that each trial may take."""

    snapshot: Snapshot
    installed: Installed
    frameworks: tuple[Framework, ...]
    timeout: float

    @property
    def environment(self) -> Environment:
        return self.installed.environment

    def framework(self, name: str) -> Framework | None:
        return next((each for each in self.frameworks if each.consumer.name == name), None)

    @property
    def major(self) -> int | None:
        release = Release.parse(self.snapshot.cuda or self.snapshot.advised)
        return release.major if release else None

    def major_of(self, outcome: Outcome) -> int | None:
        """The CUDA major that a consumer was built for, or else the set's."""
        if built := Release.parse(outcome.facts.cuda):
            return built.major
        framework = self.framework(outcome.trial.name)
        return (framework and framework.major) or self.major
