"""Discover and select now."""

from cudasnap.cache import Entry
from cudasnap.discovery import search
from cudasnap.discovery.probe import Probe
from cudasnap.host import Host
from cudasnap.manager.head import snapshot_entry
from cudasnap.selection import select


def discover_entry(key: bytes, host: Host) -> tuple[Entry, bool]:
    """The entry, and whether it is complete enough to store."""
    probe = Probe(host)
    findings = search(probe)
    snapshot = select(findings, host.cuda, host.platform)
    entry = snapshot_entry(key, probe.facts.copy(), snapshot, host.cuda, pinned=False)
    return entry, probe.repeatable and not findings.late
