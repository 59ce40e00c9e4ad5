"""Asking another interpreter where its packages are, and recording what would change its answer."""

import os
import time
from typing import NamedTuple

import msgspec

from cudasnap._discovery.ask import ask
from cudasnap._entry import ABSENT, PRESENT, Fingerprint
from cudasnap._store.reads import FINE_TICK_SECONDS, FileReads

_QUESTION = """
import site
stdlib = os.path.dirname(os.__file__)
sites = list(getattr(site, "getsitepackages", list)())
sites += [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
hooks = [getattr(sys.modules.get(name), "__file__", None) for name in ("sitecustomize", "usercustomize")]
answer = {
    "executable": sys.executable,
    "prefix": sys.prefix,
    "version": sys.version,
    "path": [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str) and entry != stdlib],
    "sites": sites,
    "hooks": [path for path in hooks if path],
}
"""


class Facts(msgspec.Struct, frozen=True):
    """The first four fields are those of an `Interpreter`.

    Attributes:
        sites: The directories in which it looks for .pth files. Some may not exist.
        hooks: The sitecustomize and usercustomize modules that it ran.
    """

    executable: str
    prefix: str
    version: str
    path: list[str]
    sites: list[str]
    hooks: list[str]


class Answer(NamedTuple):
    """`fingerprint` covers the files that the facts came from."""

    facts: Facts
    fingerprint: Fingerprint
    why_not_storable: str | None


def ask_about_paths(executable: str) -> Answer:
    """Raises ValueError for a program that cannot answer, and OSError for a fault that may pass."""
    started = time.time()
    # Not msgspec.convert, which refuses a path that is not UTF-8.
    facts = Facts(**ask(executable, _QUESTION))  # type: ignore[arg-type]
    files = FileReads()
    pth_entries = _read_start_up_files(files, executable, facts)
    reason = _why_not_storable(files, executable, facts, started)
    # Only whether these exist decides if they are on sys.path. Their stamps change with each edit in them.
    presence = {path: ABSENT if FileReads().stat(path) is None else PRESENT for path in pth_entries}
    return Answer(facts, Fingerprint(presence | files.fingerprint.stamps, files.fingerprint.contents), reason)


def _read_start_up_files(files: FileReads, executable: str, facts: Facts) -> list[str]:
    """Record what the interpreter reads as it starts. Returns the directories that its .pth files name."""
    programs = os.path.dirname(executable)
    for path in (executable, *facts.hooks):
        files.stat(path)
    for directory in (programs, os.path.dirname(programs)):
        files.read(os.path.join(directory, "pyvenv.cfg"))
    entries = []
    for site in facts.sites:
        for name in files.listdir(site):
            if name.endswith(".pth"):
                lines = os.fsdecode(files.read(os.path.join(site, name))).splitlines()
                paths = (line for line in lines if line.strip() and not line.startswith(("#", "import")))
                entries += [os.path.join(site, line.rstrip()) for line in paths]
    return entries


def _why_not_storable(files: FileReads, executable: str, facts: Facts, started: float) -> str | None:
    asked, answered = files.stat(executable), files.stat(facts.executable)
    # A shim, such as pyenv's, picks an interpreter by the working directory and by files of its own.
    if asked is None or answered is None or not os.path.samestat(asked, answered):
        return f"{executable} is a wrapper, which may start another interpreter next time"
    # The files were read after the interpreter had read them, so one that changed in between is suspect.
    for path in files.fingerprint.stamps:
        status = files.stat(path)
        if status and started - FINE_TICK_SECONDS <= status.st_ctime <= time.time():
            return f"{path} changed meanwhile"
    changed = files.confirm()
    return changed and f"{changed} changed meanwhile"
