"""From a subject and the outcome of its trial to its verdict, and on to the causes."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from cudasnap._diagnosis.cause import Cause, Change, from_problem
from cudasnap._diagnosis.evidence.failure import is_excused, why_failed, why_lacking
from cudasnap._diagnosis.evidence.libraries import components_not_found
from cudasnap._diagnosis.evidence.requirements import unmet_requirements
from cudasnap._diagnosis.evidence.variables import foreign_files
from cudasnap._diagnosis.installed import is_cuda_wheel
from cudasnap._diagnosis.report import Severity, Status, Step, Verdict
from cudasnap._diagnosis.scene import Scene
from cudasnap._diagnosis.subjects import Subject
from cudasnap._diagnosis.trial import Outcome

_DIRECTORIES = re.compile(r"(?<= )/\S*/")
# The hints for a required subject whose trial found nothing to try.
_HINTS = {
    "driver": "check nvidia-smi and CUDA_VISIBLE_DEVICES",
    "builds": "install g++, or set NVCC_CCBIN",
}


class Judgement:
    """The `verdict` is quick to reach. The causes may take more trials, so they are found later."""

    def __init__(self, subject: Subject, outcome: Outcome | None, is_required: bool, scene: Scene) -> None:
        self._subject, self._outcome, self._scene = subject, outcome, scene
        self._is_required = is_required
        self._results = outcome.results if outcome else ()
        self._excused = (
            [each for each in outcome.failures if is_excused(each, outcome, scene)] if outcome else []
        )
        self._failures = [
            each for each in self._results if each.status == "failed" and each not in self._excused
        ]
        # The optional components that it did not find.
        self._lacking = [
            spec
            for failure in self._excused
            for spec in (components_not_found(failure, outcome.trace) if outcome else ())
            if spec.family != "driver"
        ]
        self._status, summary = self._weigh()
        status = "failed" if is_required and self._status != "ok" else self._status
        self.verdict = Verdict(subject.name, status, subject.version, summary)

    def _weigh(self) -> tuple[Status, str]:
        subject, results = self._subject, self._results
        if self._failures:
            first = self._failures[0]
            summary = _DIRECTORIES.sub("", first.summary) if subject.framework else first.summary
            return "failed", f"{first.action.name}: {summary}"
        if subject.problems:
            return "failed", subject.problems[0].message
        if not results:
            return "absent", subject.lack
        last = results[-1]
        if last.status == "skipped" and last.action.is_essential:
            return "absent", last.summary
        if subject.lack:
            return "partial", subject.lack
        if self._lacking:
            names = ", ".join(dict.fromkeys(spec.name for spec in self._lacking))
            works = subject.framework.consumer.when_lacking if subject.framework else "works"
            return "partial", f"{works}, but lacks {names}"
        if last.status == "ok" and last.action.needs_gpu:
            return "ok", "runs on the GPU"
        if last.status == "ok" and last.action.name == "launch":
            return "ok", f"compiles, and launches on {last.summary}"
        return "ok", subject.success or last.summary

    def steps(self) -> Iterator[Step]:
        for result in self._results:
            status = "skipped" if result in self._excused else result.status
            lines = [result.summary, result.log.rstrip(), f"hint: {result.hint}" if result.hint else ""]
            detail = "\n".join(filter(None, lines)) if status == "failed" else result.summary
            yield Step(result.action.name, status, detail, self._subject.name)

    def find_causes(self) -> list[Cause]:
        """The errors behind a failed verdict, and the notes on any other."""
        of_lack: Severity = "error" if self._is_required else "note"
        weighed = [
            *(replace(cause, severity="error") for cause in self._faults()),
            *(replace(cause, severity=of_lack) for cause in self._lacks()),
            *(replace(cause, severity="note") for cause in self._oddities()),
        ]
        return [replace(cause, consumers=(self._subject.name,)) for cause in weighed]

    def _faults(self) -> list[Cause]:
        subject = self._subject
        causes = [from_problem(problem, self._scene.installed) for problem in subject.problems]
        if self._outcome and self._failures:
            found = why_failed(self._outcome, subject.framework, subject.packages, self._scene)
            # A problem of the snapshot says more than an error's own text, and has the more exact cure.
            vague = ("trial-failed", "symbol-missing") if causes and subject.name != "driver" else ()
            causes += [cause for cause in found if cause.code not in vague]
        return causes

    def _lacks(self) -> Iterator[Cause]:
        subject = self._subject
        if self._outcome and subject.framework and self._lacking and not self._failures:
            yield from why_lacking(self._lacking, self._outcome, subject.framework, self._scene)
        elif subject.problems and not subject.actions:
            return
        elif subject.remedy:
            # The table has said what is absent, and most people want no more than what they installed.
            if self._is_required or self._status == "partial":
                yield subject.remedy
        elif self._status == "absent" and self._is_required:
            hint = _HINTS.get(subject.name, f"install {subject.name}'s build for CUDA")
            yield Cause("not-installed", f"{subject.name} is required, but {self.verdict.summary}", hint)

    def _oddities(self) -> Iterator[Cause]:
        """What would explain a failure, of a framework that works."""
        framework = self._subject.framework
        if framework and self._outcome and self._status in ("ok", "partial"):
            # Its own parts count too: JAX's plugin and pjrt first meet when there is a GPU to compile for.
            needs = [
                need
                for need in framework.needs
                if need.installed and (is_cuda_wheel(need.name) or need.installed in framework.distributions)
            ]
            for cause in unmet_requirements(needs):
                yield replace(cause, hint=None, change=Change(), package="")
            if self._scene.major_of(self._outcome) == self._scene.major:
                yield from foreign_files(self._outcome, self._scene.snapshot)
