"""Telling the source's own errors from those of the probes that follow it, in a log of NVRTC's."""

import re

_PLACE = r"(.*)\((\d+)\): "
_ERROR = rf"{_PLACE}(?:catastrophic )?error"
_PROBE_NAME = r"__cs_|__cudasnap_(?:signature|kernel)_"
_COUNT = r"(?m)^\d+ errors?(?= detected in the compilation)"
_LINE_DIRECTIVE = r"#\s*(?:line|\d)"


def keep_own_errors(log: str, source: str, source_name: str) -> str | None:
    """The log without what it says of the probes. None unless the source is sure to fail without them.

    It is sure to if an error comes ahead of the first word about a probe, since the probes are read last.
    """
    if re.search(_LINE_DIRECTIVE, source):
        return None  # a line's number no longer says whose it is
    line_count = len(source.encode(errors="surrogateescape").splitlines())

    def is_about_probes(report: str) -> bool:
        place = re.match(_PLACE, report)
        is_past_the_end = place is not None and place[1] == source_name and int(place[2]) > line_count
        return is_past_the_end or report.startswith("__nv_name_map") or bool(re.search(_PROBE_NAME, report))

    kept, error_count = [], 0
    for report in log.split("\n\n"):
        if not is_about_probes(report):
            kept.append(re.sub(r"at line \d+ of __nv_name_map", "", report))
            error_count += bool(re.match(_ERROR, report))
        elif not error_count:
            return None
    count = f"{error_count} error{'' if error_count == 1 else 's'}"
    return re.sub(_COUNT, count, "\n\n".join(kept)) if error_count else None
