"""The compiler's own list of the headers that it read."""


class Trace:
    """The headers of one compile, with their paths as the compiler spelled them.

    Attributes:
        files: Each header, in the order in which they were first read.
        included_by: The headers that each one includes, under None for the text in memory. The whole
            attribute is None if the compiler does not say.
    """

    def __init__(self, files: list[str], included_by: dict[str | None, set[str]] | None) -> None:
        self.files = list(dict.fromkeys(files))
        self.included_by = included_by

    def with_precompiled(self, precompiled: "Trace") -> "Trace":
        """This trace, with the headers that it omits because they came from a precompiled file."""
        files, earlier, later = precompiled.files + self.files, precompiled.included_by, self.included_by
        if earlier is None or later is None:
            return Trace(files, None)
        return Trace(files, {key: earlier.get(key, set()) | later.get(key, set()) for key in earlier | later})
