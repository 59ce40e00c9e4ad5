"""The names under which wheels, frameworks and the driver install their files."""

import msgspec

from cudasnap._catalog.rows import SPECS


class FrameworkSpec(msgspec.Struct, frozen=True, kw_only=True):
    """A Python package that is built for one CUDA major.

    Attributes:
        name: Its name in messages.
        directory: What it installs in a site directory.
        wheel_pattern: A regular expression for its wheel's name, as a dist-info directory spells it. Unless
            there is a `version_file`, its group "major" is that major.
        version_file: The file in its directory that gives the major.
        major_pattern: A regular expression for that file, whose first group is the major.
        cuda_extras: The extras of its wheel that install NVIDIA's wheels.
        marks_site: Whether `cudasnap._host.SITE_DIRS` lists its directory, which costs every hit a little.
            If not, it is seen only in a site directory that has NVIDIA's wheels or another framework.
    """

    name: str
    directory: str
    wheel_pattern: str
    version_file: str = ""
    major_pattern: str = ""
    cuda_extras: tuple[str, ...] = ()
    marks_site: bool = True


# Where several are installed, the first has the say.
FRAMEWORKS = (
    FrameworkSpec(
        name="torch",
        directory="torch",
        wheel_pattern="torch",
        version_file="version.py",
        major_pattern=r"""(?m)^cuda\b[^=\n]*=\s*['"]([0-9]{1,2})\.""",
    ),
    FrameworkSpec(name="CuPy", directory="cupy", wheel_pattern="cupy_cuda(?P<major>[0-9]{2})[0-9x]"),
    FrameworkSpec(
        name="JAX",
        directory="jax_plugins",
        wheel_pattern="jax_cuda(?P<major>[0-9]{2})_(?:plugin|pjrt)",
        cuda_extras=("with-cuda", "with_cuda"),
    ),
    FrameworkSpec(
        name="TensorFlow",
        directory="tensorflow",
        wheel_pattern="tensorflow",
        version_file="python/platform/build_info.py",
        major_pattern=r"""['"]cuda_version['"][,:] ['"]([0-9]{2})\.""",
        cuda_extras=("and-cuda",),
        marks_site=False,
    ),
    FrameworkSpec(
        name="ONNX Runtime",
        directory="onnxruntime",
        wheel_pattern="onnxruntime_gpu",
        version_file="capi/build_and_package_info.py",
        major_pattern=r"""(?m)^cuda_version = ['"]([0-9]{2})\.""",
        cuda_extras=("cuda", "cudnn"),
        marks_site=False,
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

# A regular expression for how the names of CUDA's shared libraries start, be they in the catalog or not. It
# leaves out the driver's (libnvidia-*, libcudadebugger, libnvcuvid), and libcurl, libcups and libnvme.
CUDA_LIBRARY_NAME = r"(?:lib)?(?:cu(?!rl|ps|rses|dadebugger)|nv(?!idia|cuvid|optix|me))"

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
