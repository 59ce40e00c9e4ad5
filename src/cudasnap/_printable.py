"""Showing text that came from outside, such as a path."""


def printable(text: str) -> str:
    """A path may hold a newline or an escape code, which must not break a line or drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
