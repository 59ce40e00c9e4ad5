"""The names under which wheels, frameworks and the driver install their files."""

import msgspec

from cudasnap._catalog.rows import SPECS


class Framework(msgspec.Struct, frozen=True, kw_only=True):
    """A Python package that is built for one CUDA major.

    Attributes:
        name: Its name in messages.
        directory: What it installs in a site directory.
        major_pattern: A regular expression whose first group is that major.
        version_file: The file of its directory in which to search for the pattern. Without one, the pattern
            matches the name of a dist-info directory.
    """

    name: str
    directory: str
    major_pattern: str
    version_file: str = ""


# Where several are installed, the first has the say.
FRAMEWORKS = (
    Framework(
        name="torch",
        directory="torch",
        version_file="version.py",
        major_pattern=r"""(?m)^cuda\b[^=\n]*=\s*['"]([0-9]{1,2})\.""",
    ),
    Framework(name="CuPy", directory="cupy", major_pattern=r"cupy_cuda([0-9]{2})[0-9x]-.*\.dist-info"),
    Framework(
        name="JAX",
        directory="jax_plugins",
        major_pattern=r"jax_cuda([0-9]{2})_(?:plugin|pjrt)-.*\.dist-info",
    ),
)

_WHEEL_DIRS = dict.fromkeys(spec.package.wheel_dir for spec in SPECS if spec.package.wheel_dir)
# The directories that wheels install beside `nvidia/`. `cudasnap._host.SITE_DIRS` must list them too.
WHEEL_DIRS_OUTSIDE_NVIDIA = tuple(path for path in _WHEEL_DIRS if not path.startswith("nvidia/"))
# A regular expression for the directories that wheels install in `nvidia/`. It must not match those of other
# installers, as in ~/nvidia/cuda-13.0, /opt/nvidia/cuda and /usr/lib/nvidia/current.
NVIDIA_WHEEL_DIR = "|".join(
    [
        *("cu[0-9]{2}", "(?:cuda|nsight)_[a-z_]+", r"(?!cuda\b|current\b)cu[a-z]+", "nv[a-z_]+"),
        *(path.removeprefix("nvidia/") for path in _WHEEL_DIRS if path.startswith("nvidia/")),
    ]
)

# By component id, the file names under which programs ask for the parts of the driver.
LINUX_DRIVER_FILES = {
    "library cuda": "libcuda.so.1",
    "library nvml": "libnvidia-ml.so.1",
    "library nvcudla": "libnvcudla.so",
    "tool nvidia-smi": "nvidia-smi",
}
WINDOWS_DRIVER_FILES = {
    "library cuda": "nvcuda.dll",
    "library nvml": "nvml.dll",
    "tool nvidia-smi": "nvidia-smi.exe",
}
