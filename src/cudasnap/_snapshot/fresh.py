"""Discover and select now."""

from msgspec.structs import replace

from cudasnap._catalog.index import overridden
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.search import Footprints, search
from cudasnap._entry import Entry, Fingerprint
from cudasnap._host import Host
from cudasnap._selection.select import select
from cudasnap._snapshot.answers import snapshot_entry, work_out_answers
from cudasnap._snapshot.stamps import stamps_by_question

# Files that change during this many discoveries in a row, as during a long install, are not waited for.
ATTEMPTS = 3


def discover_entry(key: bytes, host: Host) -> tuple[Entry, str | None]:
    """The entry for this machine, and the reason not to store it if there is one."""
    for _ in range(ATTEMPTS):
        probe, footprints = Probe(host), Footprints()
        findings = search(probe, footprints)
        snapshot, reasoning = select(findings, host.cuda, host.platform)
        snapshot = replace(snapshot, prefix=host.prefix)
        answers = work_out_answers(snapshot, host.cuda)
        if findings.gaps:
            # Confirming would wait for the same hung mount.
            reason_not_to_store = findings.gaps[0].problem.message
            break
        changed = probe.reads.confirm()
        if changed is None:
            fingerprint = probe.reads.fingerprint
            # An override's files are not in any footprint, even where it names nothing that can be used.
            if not overridden(host.variables):
                found = [component.id for component in snapshot.components]
                for question, stamps in stamps_by_question(found, reasoning, footprints, fingerprint).items():
                    answers[question].stamps = stamps
            return snapshot_entry(key, fingerprint, snapshot, answers), None
        reason_not_to_store = f"{changed} kept changing"
    # A copy, since a thread that overran the deadline may still add to the original.
    fingerprint = Fingerprint(probe.reads.fingerprint.stamps.copy())
    return snapshot_entry(key, fingerprint, snapshot, answers, is_partial=True), reason_not_to_store
