"""The former home of `probe.py`."""

from cudasnap._signature.probe import PROBE_SOURCE, probe_expression

__all__ = ["PROBE_SOURCE", "probe_expression"]
