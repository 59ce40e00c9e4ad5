"""Whether a framework really works, found by using it with no help from cudasnap."""

from pathlib import Path

# By consumer, the packages that show it to be installed.
PACKAGES = {
    "torch": {"torch"},
    "triton": {"triton"},
    "jax": {"jax"},
    "cupy": {"cupy-cuda12x", "cupy-cuda13x"},
    "numba-cuda": {"numba-cuda"},
    "onnxruntime": {"onnxruntime-gpu"},
    "tensorflow": {"tensorflow"},
    "ctranslate2": {"ctranslate2"},
}


def use_frameworks(environment):
    """By installed consumer, the finished process that tried to use it."""
    present = environment.versions().keys()
    scripts = Path(__file__).with_name("uses")
    return {
        name: environment.run(environment.python, scripts / f"use_{name.replace('-', '_')}.py")
        for name, packages in PACKAGES.items()
        if packages & present
    }
