"""The two kinds of row in the catalog: a component, and the package that ships it."""

from typing import Literal

import msgspec

from cudasnap._host import component_id
from cudasnap._once import ComputedOnce
from cudasnap._release import Release

Kind = Literal["library", "headers", "tool", "static-library", "bitcode"]
# Only the "cuda" family is bound to the snapshot's CUDA major.
Family = Literal["cuda", "rocm", "driver", "any"]


class Package(msgspec.Struct, frozen=True, eq=False, kw_only=True):
    """One product, under the name that each installer has for it.

    Attributes:
        wheel: Its name on PyPI, without a suffix such as `-cu12`. Empty if it has no wheel.
        wheel_before_13: The wheel that held it until CUDA 13, if that was another. Empty if none did.
        wheel_dir: Where in a site directory the wheel installs, unless that is a usual name in `nvidia/`.
        has_major_suffix: False for a wheel that serves every CUDA major under one name.
        toolkit_extra: For a part of the toolkit, its extra of the `cuda-toolkit` package. From CUDA 13, the
            wheels of those parts have no suffix.
        conda: Its conda packages. The first has the binaries, and the last has the headers.
        version_json_key: Its key in a toolkit's version.json.
        version_follows_cuda: Whether its version starts with the CUDA release.
        first_major: The first CUDA major that it can be installed for.
        last_major: The last one, if it has been discontinued.
        first_releases: For each major whose early wheels are missing or incomplete, the first good release.
    """

    wheel: str = ""
    wheel_before_13: str | None = None
    wheel_dir: str = ""
    has_major_suffix: bool = True
    toolkit_extra: str = ""
    conda: tuple[str, ...] = ()
    version_json_key: str = ""
    version_follows_cuda: bool = False
    first_major: int = 11
    last_major: int | None = None
    first_releases: tuple[Release, ...] = ()

    def wheel_for(self, major: int) -> str:
        """The full name of its wheel for a CUDA major. Empty if there is none."""
        name = self.wheel_before_13 if major < 13 and self.wheel_before_13 is not None else self.wheel
        has_suffix = self.has_major_suffix and not (self.toolkit_extra and major >= 13)
        return f"{name}-cu{major}" if name and has_suffix else name


class Spec(msgspec.Struct, frozen=True, eq=False, dict=True):
    """A component that can be looked up.

    Attributes:
        kind: Which `find_*` function finds it.
        name: Its name in lookups, which ignore the letter case.
        package: What installs it.
        files: The names that its file may have, without `lib`, a version or an extension. For headers, the
            one file that marks the set.
        family: The platform that it belongs to.
        needs: The names of the libraries to load before it, where they are installed.
        parts: For a library that opens its parts by name, those that every present release has. "ops"
            stands for libcudnn_ops beside libcudnn. They are in load order, and an older release's
            "ops_infer" takes the place of "ops".
        plugins: Shell patterns for the other libraries that it may open by name, which lie beside it.
        soname_majors: Which CUDA majors the number in its soname stands for. It is "same" if that number is
            the major, and None if the number says nothing.
        soname_has_minor: Whether its soname ends with the CUDA major and minor, as in `.so.12.9`.
        version_in_filename: Whether the file behind its soname is named for its version.
        deep_bind: Whether it must be loaded with RTLD_DEEPBIND.
        for_device_code: Whether these headers belong on the include list of a kernel.
        include_prefixes: How the #include names of these headers start.
        in_wheel_since: The first release whose wheel has it, if earlier wheels of its package do not.
        first_major: The first CUDA major that has it, if that is later than its package's.
    """

    kind: Kind
    name: str
    package: Package
    files: tuple[str, ...]
    family: Family = "cuda"
    needs: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    soname_majors: Literal["same"] | dict[int, tuple[int, ...]] | None = None
    soname_has_minor: bool = False
    version_in_filename: bool = True
    deep_bind: bool = False
    for_device_code: bool = False
    include_prefixes: tuple[str, ...] = ()
    in_wheel_since: Release | None = None
    first_major: int = 0

    @ComputedOnce  # a discovery asks for thousands
    def id(self) -> str:
        return component_id(self.kind, self.name)

    @property
    def variable(self) -> str:
        """The environment variable that overrides it."""
        return f"CUDASNAP_{self.kind}_{self.name}".upper().replace("-", "_")
