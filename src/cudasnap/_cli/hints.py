"""Aiming the install commands in a hint at the environment that is examined."""

from functools import cache

from cudasnap import _host


def aimed(hint: str) -> str:
    """A snapshot's hints assume that its environment is active, which another interpreter's may not be."""
    if _host.examined is None or " install " not in hint:
        return hint
    from cudasnap._catalog.advice import with_installers

    return with_installers(hint, **_installers())


@cache
def _installers() -> dict[str, str]:
    from cudasnap._diagnosis.environment import environment_of
    from cudasnap._diagnosis.installed import Installed
    from cudasnap._diagnosis.repair import installers

    environment = environment_of(_host.examined)
    wheels = installers.WheelInstaller(Installed(environment), ())
    pip = " && ".join(map(installers.shell_line, [*wheels.preparation, wheels.install(())]))
    conda = installers.UNAIMED_CONDA_INSTALL
    if prefix := environment.conda_prefix:
        conda = installers.shell_line(installers.CondaInstaller(environment, prefix).command("install"))
    return {"pip": pip, "conda": conda}
