"""The commands that fix the problems which selection finds."""

import os
from collections.abc import Iterable

from cudasnap._catalog.advice import install_advice, installer_for, reinstall_advice
from cudasnap._catalog.index import BY_ID
from cudasnap._catalog.requirements import Advice
from cudasnap._release import Release
from cudasnap._selection.findings import Candidate


def install(
    components: Iterable[str],
    release: Release | None,
    platform: str,
    *,
    like: Candidate | None = None,
    force: bool = False,
) -> Advice:
    """How to get components of a release, with the installer that the candidate `like` came from."""
    installer = installer_for([like.source] if like else [])
    return install_advice([BY_ID[each] for each in components], release, installer, platform, force=force)


def upgrade(old: Candidate, release: Release | None, platform: str, *, like: Candidate) -> Advice:
    """How to get a newer copy of a component. Installing one is of no use while an override names the old."""
    if old.is_explicit:
        return Advice(f"unset {old.spec.variable}, or point it at a copy from CUDA {release} or later")
    return install([old.spec.id], release, platform, like=like)


def reinstall(damaged: Candidate) -> Advice:
    """How to restore a damaged file."""
    # The name of an installer's record starts with the package's: nvidia_nccl_cu12-2.21.5.dist-info.
    directory, record = os.path.split(damaged.record or "")
    package, separator, _ = record.rpartition(f"-{damaged.version}")
    if separator and damaged.version:
        if os.path.basename(directory) == "conda-meta":
            return reinstall_advice(package, damaged.version, "conda")
        if damaged.source == "wheel":
            return reinstall_advice(package.replace("_", "-"), damaged.version, "pip")
    return Advice(f"reinstall the package or toolkit that holds {damaged.path}")
