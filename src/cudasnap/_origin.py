"""What a program was made from. The compiler, the linker and `load` each have a subclass."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._job import Job
    from cudasnap._program import Program


class Origin:
    """What a program was made from, and the other programs that can be made from the same.

    Attributes:
        job: The compile, if there was one. Its choice of CUDA holds for a later link too.
        follows_device: Whether a GPU chose the target, so that another GPU gets its own.
        owner: The program that this one is a part of, and is unloaded with.
    """

    job: "Job | None" = None
    follows_device = False
    owner: "Program | None" = None

    def for_device(self, capability: "tuple[int, int] | str") -> "Program | None":
        """The same code for another kind of GPU. None if the program itself is what that GPU gets."""
        return None

    def with_kernel(self, name: str, definition: str = "") -> "Program | None":
        """The same code and then `definition`, with this one kernel named. None if there is no source."""
        return None

    def parts(self) -> "list[Program]":
        """The programs that were linked or packed into this one."""
        return []
