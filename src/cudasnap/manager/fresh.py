"""Discover and select now."""

from cudasnap.cache import Entry
from cudasnap.discovery import search
from cudasnap.discovery.probe import Probe
from cudasnap.host import Host
from cudasnap.manager.head import snapshot_entry
from cudasnap.selection import select


def discover_entry(key: bytes, host: Host) -> Entry:
    probe = Probe(host)
    findings = search(probe)
    snapshot = select(findings, host.cuda, host.platform)
    partial = bool(findings.late) or not probe.repeatable
    return snapshot_entry(key, probe.facts.copy(), snapshot, host.cuda, partial=partial)
