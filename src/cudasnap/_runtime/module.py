"""What the driver holds of each program: its modules, from their first use until `unload`."""

import ctypes
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

import cudasnap
from cudasnap._binary.formats import needs_linking, runs_on
from cudasnap._runtime.contexts import Device
from cudasnap._runtime.driver import Driver
from cudasnap._runtime.driver_errors import DriverError
from cudasnap._runtime.frame import AttributeList, FramePool, LaunchAttributes
from cudasnap._runtime.load_errors import explain_load_failure
from cudasnap._runtime.signatures import signature_of
from cudasnap._signature.parameters import Signature
from cudasnap._symbols import locate_kernel
from cudasnap.errors import CompileError, LaunchError, NotFoundError

if TYPE_CHECKING:
    from cudasnap import Program

T = TypeVar("T")

# How long `unload` waits for calls in other threads. A call that a signal handler interrupted never ends.
_PATIENCE_SECONDS = 10


@dataclass(slots=True, eq=False, repr=False)
class LoadedKernel:
    """A kernel as loaded for one device."""

    handle: int
    c_handle: object  # the handle, ready to be passed through ctypes
    device: Device
    max_threads: int
    static_shared: int
    max_dynamic_shared: int  # raised by opting in
    # Those that have passed the checks. The fast path launches with no others.
    attribute_lists: dict[LaunchAttributes, AttributeList] = field(default_factory=dict)

    def get_attribute(self, name: str) -> int:
        return self.device.driver.kernel_attribute(self.handle, self.device.index, name)

    def set_attribute(self, name: str, value: int) -> None:
        self.device.driver.set_kernel_attribute(self.handle, self.device.index, name, value)


@dataclass(slots=True, eq=False, repr=False)
class _Module:
    driver: Driver
    handle: object
    # There are two if one program's binary for another GPU is a program that the caller compiled too.
    owners: set["LoadedProgram"]


# Both are by a program's identity. Two programs never share a module and its variables, even if their
# binaries are equal, while a loop that repeats one compile loads it once. Only `unload` removes an entry,
# since a queued launch or a captured graph may outlive its Program.
_modules: dict[str, _Module] = {}
_programs: dict[str, "LoadedProgram"] = {}
# By process, so that a fork does not inherit a held lock.
_locks: dict[int, threading.RLock] = {}


def _lock() -> threading.RLock:
    return _locks.setdefault(os.getpid(), threading.RLock())


class LoadedProgram:
    """Owns the modules of a program, of its binaries for other GPUs and of its kernels compiled on demand.

    The driver would crash on a handle of an unloaded module. So each call that uses one runs under `in_use`,
    or else holds a frame of one of its kernels, and `unload` waits for both.
    """

    def __init__(self, identity: str) -> None:
        self.is_unloaded = False
        self._frame_pools: weakref.WeakSet[FramePool] = weakref.WeakSet()
        self._identity = identity
        self._owned: set[str] = set()  # keys of `_modules`
        self._to_free: list[_Module] = []
        self._calls: set[object] = set()

    def add_frame_pool(self, name: str, pool: FramePool) -> None:
        with _lock():
            self._refuse_if_unloaded(name)
            self._frame_pools.add(pool)

    def _refuse_if_unloaded(self, name: str) -> None:
        if self.is_unloaded:
            raise LaunchError(
                f"{name} cannot be used, since its program was unloaded",
                "call compile, link or load again, and use the program that it returns",
            )

    def in_use(self, name: str, action: Callable[[], T]) -> T:
        """Run something that uses the kernel or variable `name`."""
        call = object()
        try:
            self._calls.add(call)
            self._refuse_if_unloaded(name)
            return action()
        finally:
            self._calls.discard(call)

    @contextmanager
    def module_for(self, program: "Program", name: str, device: Device) -> Iterator[object]:
        """The module of a `runnable` program. An error from the block is explained as a failure to load."""
        try:
            with _lock():
                if program.identity not in _modules:
                    handle = device.driver.load_module(program.binary)
                    _modules[program.identity] = _Module(device.driver, handle, set())
                module = _modules[program.identity]
                module.owners.add(self)
                self._owned.add(program.identity)
            yield module.handle
        except DriverError as error:
            raise explain_load_failure(name, program, device, error) from None

    def unload(self) -> None:
        """If this fails, the program stays unusable, and another call frees what is left."""
        with _lock():
            self.is_unloaded = True
            if _programs.get(self._identity) is self:
                del _programs[self._identity]
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._calls or not all(pool.take_all() for pool in self._frame_pools):
            if time.monotonic() > deadline:
                raise LaunchError("the program is still in use by another call", "call unload() again later")
            time.sleep(0.001)
        with _lock():
            while self._owned:
                identity = self._owned.pop()
                _modules[identity].owners.remove(self)
                if not _modules[identity].owners:
                    self._to_free.append(_modules.pop(identity))
            modules, self._to_free = self._to_free, []
        # Without the lock, since this waits for the GPU and other programs must still load meanwhile.
        for index, module in enumerate(modules):
            try:
                module.driver.unload_module(module.handle)
            except DriverError:
                self._to_free += modules[index:]
                raise


def loaded_program(program: "Program") -> LoadedProgram:
    """It does not touch the driver."""
    owner = program._origin.owner or program
    if not owner._loaded:
        with _lock():
            owner._loaded[:] = [_programs.setdefault(owner.identity, LoadedProgram(owner.identity))]
    return owner._loaded[0]


def load_kernel(original: "Program", expression: str, signature: Signature, device: Device) -> LoadedKernel:
    """Load the kernel that `expression` names into the current context, which is on `device`."""
    driver = device.driver
    program, symbol = locate_kernel(original.for_device(device.capability), expression)
    if program is not original:
        # __CUDA_ARCH__ can change a parameter's type, and the arguments are packed by the original's.
        other = signature_of(program, expression)
        if not other.has_layout_of(signature):
            raise LaunchError(
                f"{signature.name} has other parameters on {device}: {other}, not {signature}"
                + (" (a struct's layout differs)" if str(other) == str(signature) else ""),
                f'compile it separately for that device, with arch="{program.arch}"',
            )
    program = runnable(program, signature.name, device)
    with loaded_program(original).module_for(program, signature.name, device) as module:
        handle = driver.get_kernel(module, symbol.lowered)
    return LoadedKernel(
        handle=handle,
        c_handle=ctypes.c_void_p.from_param(handle),
        device=device,
        max_threads=driver.kernel_attribute(handle, device.index, "MAX_THREADS_PER_BLOCK"),
        static_shared=driver.kernel_attribute(handle, device.index, "SHARED_SIZE_BYTES"),
        max_dynamic_shared=driver.kernel_attribute(handle, device.index, "MAX_DYNAMIC_SHARED_SIZE_BYTES"),
    )


def runnable(program: "Program", name: str, device: Device) -> "Program":
    """The program itself, or what it links to on its own if it is relocatable."""
    capability = device.capability
    if isinstance(capability, str) or not needs_linking(program.binary):
        return program
    # PTX is for any later GPU too, and a cubin that is made from it would not be.
    is_for_later_gpus = program.output == "ptx" and runs_on(program.arch, True, capability)
    arch = capability if is_for_later_gpus and program.arch[-1].isdigit() else program.arch
    try:
        return cudasnap.link([program], arch=arch)
    except (CompileError, NotFoundError) as error:
        raise LaunchError(
            f"{name} is relocatable, and cannot be linked on its own: {error.message}",
            error.hint,
            error.details,
        ) from None
