"""Skips tox's `newest` environment where it would repeat `oldest`, because only one Python is visible."""

from tox.plugin import impl
from tox.tox_env.errors import Skip

_sessions = []


@impl
def tox_add_core_config(state):
    _sessions.append(state)


@impl
def tox_on_install(tox_env):
    environments = _sessions[-1].envs
    if tox_env.name == "newest" and "oldest" in environments.iter():
        version = tox_env.base_python.version_dot
        if version == environments["oldest"].base_python.version_dot:
            raise Skip(f"oldest runs the tests on Python {version}")
