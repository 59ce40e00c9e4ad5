"""The ways in which a compile is stopped: by another thread, or by a signal handler that raises."""

try:
    import _signal  # type: ignore[import-not-found]  # `signal` imports enum, which would delay the worker
except ImportError:
    import signal as _signal

# How long any wait in a compile lasts before it looks for a cancellation, or lets a signal handler run.
POLL_SECONDS = 0.05


class Cancelled(BaseException):
    """Unwinds the thread of a cancelled compile. Nobody waits for that thread, so no user sees this."""


class Cancellation:
    """A flag that one thread sets and others check. It also counts as set once its `parent` is."""

    def __init__(self, parent: "Cancellation | None" = None) -> None:
        self._parent = parent
        self._is_set = False

    def cancel(self) -> None:
        self._is_set = True

    def raise_if_cancelled(self) -> None:
        if self._is_set:
            raise Cancelled
        if self._parent is not None:
            self._parent.raise_if_cancelled()


def runs_signal_handlers() -> bool:
    """Whether a signal handler of the application's may run in this thread, and so raise at any line."""
    handlers = map(_signal.getsignal, range(1, _signal.NSIG))
    if not any(callable(each) and each is not _signal.default_int_handler for each in handlers):
        return False
    import threading

    return threading.current_thread() is threading.main_thread()
