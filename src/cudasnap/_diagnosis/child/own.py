"""The actions of the `driver` and `kernels` verdicts. Each returns a few words on what it did."""

from typing import Any

from cudasnap import _compile, _host
from cudasnap._diagnosis.child.tools import Absent, is_gpu_busy
from cudasnap._interpreter import Interpreter
from cudasnap._job import Job
from cudasnap._load import load_library
from cudasnap._lookup import find_library
from cudasnap.errors import LaunchError


def answer_for(interpreter_fields: list[Any]) -> None:
    """Make the actions in this process use another interpreter's set."""
    _host.examine(Interpreter(*interpreter_fields))


def start_driver() -> str:
    from cudasnap._runtime.driver_errors import DriverError
    from cudasnap._runtime.vendors import cuda_driver

    driver = cuda_driver()
    try:
        driver.initialise()
    except DriverError as error:
        if error.status == "CUDA_ERROR_NO_DEVICE":
            raise Absent("no GPU is visible") from None
        raise
    targets = ["sm_{}{}".format(*driver.capability(index)) for index in range(driver.device_count())]
    if not targets:
        raise Absent("no GPU is visible")
    return "runs CUDA {}.{} on {}".format(*driver.cuda_release(), ", ".join(targets))


def load_nvrtc(cuda: str | None) -> str:
    load_library("nvrtc", cuda=cuda)
    return find_library("nvrtc", cuda=cuda)


def compile_kernel(header: str, body: str, arch: str, cuda: str | None) -> str:
    from cudasnap._compiler.miss import compile_uncached

    include = f"#include <{header}>\n" if header else ""
    source = f'{include}extern "C" __global__ void check(float* out) {{ {body} }}\n'
    # A cached kernel would prove only that the set once worked.
    record = compile_uncached(Job(source, "check", arch=arch, cuda=cuda))
    return f"{len(record.binary)} bytes for {arch}"


def launch(cuda: str | None) -> str:
    from cudasnap._runtime import selftest

    try:
        start_driver()
    except LaunchError:
        raise Absent("the driver does not start") from None
    try:
        return selftest.run(_compile.compile(selftest.SOURCE, selftest.NAME, cuda=cuda)[selftest.NAME])
    except LaunchError as error:
        if is_gpu_busy(error):
            raise Absent("the GPU is busy") from None
        raise
