"""The one parser of a CUDA release."""


class Release(tuple[int, ...]):
    """A CUDA release: a major such as 12, or a major and a minor such as 12.9. It compares as a tuple."""

    __slots__ = ()

    @staticmethod
    def parse(text: str | None) -> "Release | None":
        """The release that a version starts with, so "12.9.86" gives 12.9. None if it starts with none."""
        numbers: list[int] = []
        for part in (text or "").split(".")[:2]:
            if not (part.isascii() and part.isdigit()):
                break
            numbers.append(int(part))
        return Release(numbers) if numbers else None

    @property
    def major(self) -> int:
        return self[0]

    @property
    def minor(self) -> int | None:
        return self[1] if len(self) > 1 else None

    def includes(self, other: "Release | None") -> bool:
        """Whether `other` is this release. A major includes each of its minors."""
        return other is not None and other[: len(self)] == self

    def __str__(self) -> str:
        return ".".join(map(str, self))
