"""The exceptions. A message gives the fact and the value, then the next step on a `hint:` line."""


class CudaSnapError(Exception):
    """Base of every error that is not a wrong argument."""


class NotFoundError(CudaSnapError):
    """A component is not installed, or none that is installed fits the rest of the set."""


class LoadError(CudaSnapError):
    """A library was found and could not be loaded."""


class CompileError(CudaSnapError):
    """The compiler refused the source, a kernel name, the options or the target."""


class LaunchError(CudaSnapError):
    """The driver is missing, or refused to load or launch a kernel."""
