"""Use JAX's CUDA plugin as far as that goes without a GPU."""

import importlib
import logging.handlers
import os
import warnings
from importlib.metadata import entry_points

# JAX's own check of the libraries stops at the missing driver, so the rest of it is made below.
os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
warnings.filterwarnings("error", "JAX plugin .* not compatible")

import jax.numpy  # noqa: E402
from jax._src import xla_bridge  # noqa: E402

# JAX only logs a plugin that fails, and goes on with the CPU or with whichever plugin came first.
errors = logging.handlers.BufferingHandler(capacity=100)
errors.setLevel(logging.ERROR)
xla_bridge.logger.addHandler(errors)

assert jax.numpy.ones(2).sum() == 2
assert not errors.buffer, errors.format(errors.buffer[0])
assert "cuda" in xla_bridge._backend_factories, "the CUDA plugin is not registered"

for entry_point in entry_points(group="jax_plugins"):
    versions = importlib.import_module(entry_point.value).cuda_versions
    assert versions.cudnn_get_version() // 100 >= versions.cudnn_build_version() // 100, "cuDNN is too old"
    assert versions.cufft_get_version()
    assert versions.cublas_get_version()
    assert versions.cusparse_get_version()
    assert versions.cusolver_get_version()
