"""Discover and select now."""

from cudasnap._discovery.probe import Probe
from cudasnap._discovery.search import search
from cudasnap._entry import Entry
from cudasnap._host import Host
from cudasnap._selection.select import select
from cudasnap._snapshot.answers import snapshot_entry


def discover_entry(key: bytes, host: Host) -> Entry:
    probe = Probe(host)
    findings = search(probe)
    snapshot = select(findings, host.cuda, host.platform)
    partial = bool(findings.late) or not probe.repeatable
    return snapshot_entry(key, probe.facts.copy(), snapshot, host.cuda, partial=partial)
