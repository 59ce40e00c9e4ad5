"""A program's `__device__` and `__constant__` variables: reading one, writing one, and passing one."""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar, overload

import cudasnap
from cudasnap._argument_errors import BadValueError
from cudasnap._runtime import streams
from cudasnap._runtime.arguments import host_data
from cudasnap._runtime.arguments.arrays import Array, OnEachDevice
from cudasnap._runtime.arguments.fields import VOID
from cudasnap._runtime.arguments.frameworks import owner_of
from cudasnap._runtime.arguments.objects import labelled
from cudasnap._runtime.arguments.pointers import read_pointer
from cudasnap._runtime.arguments.values import STRUCT_CODES
from cudasnap._runtime.contexts import CurrentContext, Device, ready_driver
from cudasnap._runtime.declarations import Declaration, find_declaration, find_lowered_name
from cudasnap._runtime.driver_errors import DriverError
from cudasnap._runtime.module import loaded_program, runnable
from cudasnap._runtime.placement import place
from cudasnap._runtime.readiness import make_ready
from cudasnap._runtime.shape import whole_number
from cudasnap._runtime.vendors import vendor_of
from cudasnap.errors import LaunchError

T = TypeVar("T")


class Variable(OnEachDevice):
    """A `__device__`, `__constant__` or `__managed__` variable. `program.variable(name)` gives one.

    Each device has its own copy, unless it is managed. It can be passed to a kernel for a pointer.

    Attributes:
        program: The program that defines it.
        name: Its C++ name.
        type: Its C++ type, such as "float[4][8]", or None if the program has no source to tell it.
        dtype: The type of its numbers, as numpy and torch name it. None for a struct or an unknown type.
        shape: The extents of its array, or () if it is none.
    """

    def __init__(self, program: "cudasnap.Program", name: str) -> None:
        self.program = program
        self.name = name
        self._declaration = declaration = find_declaration(program, name)
        self.type, self.dtype, self.shape = declaration.type, declaration.element.dtype, declaration.shape
        self._loaded = loaded_program(program)
        self._modules: dict[
            int, tuple[cudasnap.Program, str]
        ] = {}  # by device: the binary, and the name in it

    def __repr__(self) -> str:
        return f"<Variable {self.name}: {self.type or 'of unknown type'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Variable, (self.program, self.name)

    def write(
        self, values: object, *, start: int | None = None, device: object = None, stream: object = None
    ) -> None:
        """Set the variable, in order with the other work on the stream.

        A write from the host returns once it is done. A write from a GPU array returns once it is queued.

        Args:
            values: An array of the variable's type on the host or a GPU, Python numbers, or bytes.
            start: To write only a part: the index of its first element, counted as if the array were flat.
            device: The device whose copy to set. The default is as for a launch.
            stream: The stream. The default is as for a launch.
        """
        element = self._declaration.element
        if element.const:
            raise BadValueError(
                f"{self.name} is const, so its value may be compiled into the kernels", "remove the const"
            )
        offset = 0 if start is None else whole_number("start", start, least=0) * element.size

        def copy(address: int, size: int, target: Device, handle: int) -> None:
            destination, capacity = self._locate(target)
            self._check_size(size, capacity, None if start is None else offset)
            if size:
                target.driver.copy(destination + offset, address, size, handle)

        if not host_data.is_on_gpu(values):
            content = labelled(self.name, host_data.to_bytes, element, values)
            buffer = ctypes.create_string_buffer(content, len(content))
            self._copy_and_wait(lambda *to: copy(ctypes.addressof(buffer), len(content), *to), device, stream)
            return
        driver = ready_driver(vendor_of(self.program.arch))
        found = labelled(self.name, read_pointer, values, driver)

        def copy_array(target: Device, handle: int) -> None:
            as_source = replace(element, pointer=True, const=True, alignment=1)
            array = labelled(self.name, make_ready, as_source, values, found, target, handle)
            copy(array.address, array.nbytes, target, handle)

        self._on_device(copy_array, device, stream, values, found)

    @overload
    def read(self, out: None = None, *, device: object = None, stream: object = None) -> memoryview: ...
    @overload
    def read(self, out: T, *, device: object = None, stream: object = None) -> T: ...

    def read(self, out: object = None, *, device: object = None, stream: object = None) -> object:
        """The variable's value, once the earlier work on the stream is done.

        Args:
            out: A host array of the variable's type and size to fill and return. The default is a new
                memoryview. That has the variable's type and shape if Python has the type, and else its bytes.
            device: The device whose copy to read. The default is as for a launch.
            stream: The stream. The default is as for a launch.
        """
        given = (
            None if out is None else labelled(self.name, host_data.as_output, self._declaration.element, out)
        )
        content = bytearray()

        def copy(target: Device, handle: int) -> None:
            source, size = self._locate(target)
            if given is None:
                content.extend(bytes(size))
                destination = ctypes.addressof(ctypes.c_char.from_buffer(content))
            else:
                self._check_size(given.nbytes, size, None)
                destination = given.address
            target.driver.copy(destination, source, size, handle)

        self._copy_and_wait(copy, device, stream)
        return _typed_view(content, self._declaration) if out is None else out

    def address(self, *, device: object = None) -> int:
        """The variable's address on a device, which by default is the current one."""
        return self._on_device(lambda target, _: self._locate(target)[0], device, stream=0)

    def array_on(self, device: Device) -> Array:
        if device.driver.vendor != vendor_of(self.program.arch):
            raise BadValueError(f"{self.name} is compiled for {self.program.arch}, and not for {device}")
        element = self._declaration.element
        address, size = self._loaded.in_use(self.name, lambda: self._locate(device))
        dtype = None if self.type is None else element.dtype or VOID
        fields = None if element.dtype else element.fields
        itemsize = element.size // element.lanes
        return Array(address, device.index, dtype, itemsize, size, writable=not element.const, fields=fields)

    def _check_size(self, size: int, capacity: int, offset: int | None) -> None:
        """`offset` is None unless a part of the variable will do."""
        unit = self._declaration.element.size
        if size == capacity if offset is None else offset + size <= capacity and not size % unit:
            return
        raise BadValueError(
            f"{self.name} has {capacity // unit} elements of {unit} bytes, and got {size / unit:g}"
            + (f" from element {offset // unit} on" if offset else ""),
            "pass the whole of it, or give write() start= and whole elements that fit",
        )

    def _copy_and_wait(self, copy: Callable[[Device, int], None], device: object, stream: object) -> None:
        """Run a copy from or to the host, whose memory is the caller's again when this returns."""

        def run(target: Device, handle: int) -> None:
            if target.driver.is_capturing(handle):
                raise LaunchError(
                    f"{self.name} cannot be copied from or to the host while its stream captures a graph",
                    "do that outside the capture, or write it from a GPU array",
                )
            copy(target, handle)
            target.driver.synchronise_stream(handle)

        self._on_device(run, device, stream)

    def _on_device(
        self,
        action: Callable[[Device, int], T],
        device: object,
        stream: object,
        source: object = None,
        source_array: Array | None = None,
    ) -> T:
        """Choose the device and the stream as a launch does, and run `action` in that device's context."""

        def run() -> T:
            driver = ready_driver(vendor_of(self.program.arch))
            arrays = {0: source_array} if source_array else {}
            placement = place(driver, self.name, stream, device, arrays, lambda _: "the array")
            with CurrentContext(driver, placement.context):
                handle = placement.stream
                if handle is None:
                    handle = streams.current_stream(driver, placement.device.index, filter(None, owners))
                return action(placement.device, handle or driver.default_stream)

        owners = [owner_of(source)]
        try:
            return self._loaded.in_use(self.name, run)
        except DriverError as error:
            raise LaunchError(f"{self.name} could not be reached: {error.message}", error.hint) from None

    def _locate(self, device: Device) -> tuple[int, int]:
        """The address and size in the current context. Neither is kept: a device's reset would move it."""
        if device.index not in self._modules:
            self._modules[device.index] = self._find_binary(device)
        program, lowered = self._modules[device.index]
        with self._loaded.module_for(program, self.name, device) as module:
            return device.driver.get_variable(module, lowered)

    def _find_binary(self, device: Device) -> "tuple[cudasnap.Program, str]":
        program = self.program.for_device(device.capability)
        if program is not self.program:
            other = find_declaration(program, self.name)
            if not other.has_layout_of(self._declaration):
                raise LaunchError(
                    f"{self.name} has another layout on {device}: it is {other.type}, and was {self.type}",
                    f'compile it separately for that device, with arch="{program.arch}"',
                )
        program = runnable(program, self.name, device)
        return program, find_lowered_name(program, self.name)


def _typed_view(content: bytearray, declaration: Declaration) -> memoryview:
    element, view = declaration.element, memoryview(content)
    # Before Python 3.12 a memoryview has no float16, and the result should not depend on the version.
    if element.dtype not in STRUCT_CODES or element.dtype == "float16":
        return view
    code: Any = STRUCT_CODES[element.dtype]
    typed: memoryview = view.cast(code, [*declaration.shape, *[element.lanes] * (element.lanes > 1)])
    return typed
