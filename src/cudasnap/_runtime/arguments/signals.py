"""Telling an array's own exception from one that a signal handler raised while the array's code ran."""

from collections.abc import Callable


def raise_if_interruption(error: Exception, repeat: Callable[[], object]) -> None:
    """Call this before swallowing or rewording `error`. `repeat` does again what raised it.

    A handler can raise any type, so the type does not tell. But an array refuses the same request in the same
    way each time, and a signal does not come again.
    """
    if error.__traceback__ is not None and error.__traceback__.tb_next is None:
        return  # no Python function was running, so no handler was
    second = _error_from(repeat)
    if second is None:
        raise error
    if type(second) is not type(error):
        # One of the two is a signal's. A third attempt agrees with the other.
        raise error if type(_error_from(repeat)) is type(second) else second


def _error_from(action: Callable[[], object]) -> Exception | None:
    try:
        action()
    except Exception as error:
        return error
    return None
