"""The table of `snapshot check`, which keeps its order while the verdicts come in any."""

import sys
from typing import TYPE_CHECKING

from cudasnap._cli.output import GREEN, RED, YELLOW, print_styled
from cudasnap._diagnosis.report import Verdict
from cudasnap._printable import printable

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

_STYLES = {"ok": GREEN, "partial": YELLOW, "absent": YELLOW, "failed": RED}
_SUMMARY_WIDTH = 160


class VerdictTable:
    """A terminal shows all rows and fills each in. A pipe gets a row once those above it are known."""

    def __init__(self) -> None:
        self._unprinted: dict[str, Verdict | None] = {}
        self._live: Live | None = None

    def start(self, names: tuple[str, ...]) -> None:
        self._unprinted = dict.fromkeys(names)
        if sys.stdout.isatty():
            from rich.live import Live

            self._live = Live(self._draft(), auto_refresh=False, transient=True)
            self._live.start(refresh=True)

    def add(self, verdict: Verdict) -> None:
        self._unprinted[verdict.name] = verdict
        if self._live:
            self._live.update(self._draft(), refresh=True)
        else:
            self._print_known()

    def close(self) -> None:
        """Replace the draft, whose rows are cut to the terminal's width, with whole rows."""
        if self._live:
            self._live.stop()
            self._print_known()

    def _print_known(self) -> None:
        for name, verdict in list(self._unprinted.items()):
            if verdict is None:
                break
            del self._unprinted[name]
            print(f"{name:<13}", end="")
            print_styled(f"{verdict.status:<8}", _details(verdict), _STYLES[verdict.status])
        sys.stdout.flush()

    def _draft(self) -> "Text":
        from rich.text import Text

        draft = Text(no_wrap=True, overflow="ellipsis")
        for name, verdict in self._unprinted.items():
            draft.append(("\n" if draft else "") + f"{name:<13}")
            if verdict:
                draft.append(f"{verdict.status:<8}", _STYLES[verdict.status])
            draft.append(printable(_details(verdict)) if verdict else "...")
        return draft


def _details(verdict: Verdict) -> str:
    summary = verdict.summary
    if len(summary) > _SUMMARY_WIDTH:
        summary = summary[:_SUMMARY_WIDTH] + "..."
    return f" {verdict.version or '-':<13} {summary}"
