"""A kernel's signature, as plain data."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Parameter:
    """One parameter of a kernel. For a pointer, the attributes from `const` on describe what it points to.

    Attributes:
        name: The name in the source, or None where that is not certain.
        type: The C++ type.
        pointer: Whether it is a pointer.
        const: Whether the kernel promises not to write through the pointer.
        dtype: The type of its numbers, as numpy and torch name it. None for void and for a struct, except
            for CUDA's own number and vector types.
        lanes: How many numbers it holds: 4 for a float4, 2 for a complex number.
        size: Its size in bytes, or 0 for void and for an incomplete type.
        alignment: Its alignment in bytes.
        fields: The dtype of each innermost field in order, or None where they cannot be read. "pointer"
            stands for any pointer, and "char" for plain char, whose sign depends on the platform.
        is_opaque: Whether it points to a class of which only the name is known, so that no dtype can be
            checked against it. That happens only in a binary that has no probe for the kernel.
    """

    name: str | None
    type: str
    pointer: bool
    const: bool
    dtype: str | None
    lanes: int
    size: int
    alignment: int
    fields: tuple[str, ...] | None
    is_opaque: bool = False

    def __str__(self) -> str:
        if self.name is None:
            return self.type
        if "*)" in self.type:
            return self.type.replace("*)", f"*{self.name})", 1)
        return f"{self.type} {self.name}"


@dataclass(frozen=True, slots=True)
class Signature:
    """A kernel's name and parameters. `str()` gives its C++ declaration."""

    name: str
    parameters: tuple[Parameter, ...]

    def __str__(self) -> str:
        return f"void {self.name}({', '.join(map(str, self.parameters))})"

    def label(self, index: int) -> str:
        """How an error names the parameter at this index."""
        return f"argument {index + 1} ({self.parameters[index]})"

    def has_layout_of(self, other: "Signature") -> bool:
        """Whether `other` takes the same arguments, whatever its types are called.

        The names of types can depend on the target: cub puts the architecture in its namespace.
        """
        return self._without_names() == other._without_names()

    def _without_names(self) -> list[Parameter]:
        return [replace(parameter, name=None, type="") for parameter in self.parameters]
