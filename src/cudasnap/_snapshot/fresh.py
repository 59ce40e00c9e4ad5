"""Discover and select now."""

from cudasnap._discovery.probe import Probe
from cudasnap._discovery.search import search
from cudasnap._entry import Entry, Fingerprint
from cudasnap._host import Host
from cudasnap._selection.select import select
from cudasnap._snapshot.answers import snapshot_entry, work_out_answers


def discover_entry(key: bytes, host: Host) -> Entry:
    probe = Probe(host)
    findings = search(probe)
    snapshot = select(findings, host.cuda, host.platform)
    partial = bool(findings.late) or not probe.repeatable
    answers = work_out_answers(snapshot, host.cuda, is_partial=partial)
    return snapshot_entry(key, Fingerprint(probe.facts.copy()), snapshot, answers)
