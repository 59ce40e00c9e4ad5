"""The fast path: straight-line code for launches like one that passed every check.

A loop over the parameters costs ten times the driver call, so the checks are written out for one set of
argument types. They are "guards": expressions that are true only if the full checks would pass. A launch that
fails a guard goes to `Launcher.launch`, which explains it or launches it. For a valid launch, a guard may be
false but must never raise. Nothing that the user wrote enters the generated text.
"""

import functools
import numbers
import struct
import sys
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from cudasnap._runtime import frame, streams
from cudasnap._runtime.arguments.frameworks import FRAMEWORKS, Framework, owner_of
from cudasnap._runtime.arguments.pointers import raw_address, read_through_protocol
from cudasnap._runtime.arguments.values import STRUCT_CODES, pack_value
from cudasnap._runtime.contexts import devices, ready_driver
from cudasnap._runtime.driver import PER_THREAD_STREAM
from cudasnap._runtime.launcher import Launcher, make_ready
from cudasnap._signature.parameters import Parameter
from cudasnap.errors import ExplainedError

# `submit` is outside the `try`: if a signal handler raises as it returns, the kernel must not run twice.
_TEMPLATE = """
def launch({positional}*extra, {keywords}, **others):
    if {same_types} and not extra and not others:
        try:
            if not ({guards}):
                raise GuardFailed
            buffer, config, parameters = taken = take_frame()
            pack(buffer, 0, {values})
        except GuardFailed:
            status = 0
        except Exception as error:
            raise_cause(error, [{arguments}], {options})
            status = 0
        else:
            status = submit(config, {kernel}, parameters, None)
            return_frame(taken)
            if not status:
                return
        return launch_with_checks([{arguments}], {options}, status)
    given = [value for value in [{arguments}] if value is not absent]
    named = {{name: value for name, value in {options}.items() if value is not absent}}
    dispatch(*given, *extra, **named, **others)
"""
_ABSENT = object()


class _GuardFailed(Exception):
    """This launch needs the full checks."""


class _NotUnrolled(Exception):
    """This kind of call always takes the full checks."""


def unroll(
    launcher: Launcher, arguments: Sequence[Any], options: dict[str, Any], dispatch: Callable[..., None]
) -> Callable[..., None] | None:
    """A function that launches calls with these types, and hands any other call to `dispatch`."""
    writer = _Writer(launcher)
    names = [f"a{index}" for index in range(len(arguments))]
    try:
        for name, parameter, value in zip(names, launcher.signature.parameters, arguments, strict=True):
            writer.add_argument(name, parameter, value)
        kernel = writer.add_placement(options)
        writer.add_exports()
        writer.add_configuration(options)
    except _NotUnrolled:
        return None
    by_name = {**dict(zip(names, arguments, strict=True)), **options}
    text = _TEMPLATE.format(
        positional="".join(f"{name}=absent, " for name in names) + ("/, " if names else ""),
        keywords=", ".join(f"{name}=absent" for name in options),
        same_types=" and ".join(f"type({name}) is {writer.bind(type(by_name[name]))}" for name in by_name),
        guards=" and ".join(writer.guards) or "True",
        values=", ".join(writer.values),
        kernel=kernel,
        arguments=", ".join(names),
        options="{" + ", ".join(f"{name!r}: {name}" for name in options) + "}",
    )
    scope = {
        **writer.scope,
        "absent": _ABSENT,
        "GuardFailed": _GuardFailed,
        "pack": _packer(writer.layout).pack_into,
        "take_frame": launcher.spare_frames.pop,
        "return_frame": launcher.spare_frames.append,
        "submit": launcher.submit,
        "launch_with_checks": launcher.launch,
        "raise_cause": functools.partial(_raise_cause, launcher),
        "dispatch": dispatch,
    }
    exec(_compiled(text), scope)
    launch: Callable[..., None] = scope["launch"]
    return launch


def _raise_cause(launcher: Launcher, error: Exception, arguments: list[Any], options: dict[str, Any]) -> None:
    """Deal with an exception from the unrolled code. It returns only if the launch should go ahead."""
    raised_by_a_builtin = error.__traceback__ is not None and error.__traceback__.tb_next is None
    if type(error) is IndexError and raised_by_a_builtin:
        return  # other threads hold every frame
    try:
        launcher.check(arguments, options)
    except ExplainedError as explained:
        raise explained from explained.__cause__
    # The launch is valid, so the exception is not about it. A signal handler raised it, as a timeout does.
    raise error


def _packer(layout: str) -> struct.Struct:
    """In native mode struct packs addresses faster, but does not refuse a number too large for a float."""
    return struct.Struct("<" + layout if "f" in layout else "@" + layout.replace("Q", "N"))


@functools.lru_cache(maxsize=256)
def _compiled(text: str) -> CodeType:
    return compile(text, "<cudasnap launch>", "exec")


class _Writer:
    """Collects the guards, and the values to pack with their struct format.

    In the generated code, `here` is the current device. For an argument `a0`, `at_a0` is its address and
    `array_a0` is the Array that was read from it.
    """

    def __init__(self, launcher: Launcher) -> None:
        self.scope: dict[str, Any] = {}
        self.guards: list[str] = []
        self.values: list[str] = []
        self.layout = ""
        self._kernels = launcher.kernels
        self._framework: Framework | None = None
        self._device_claims: list[str] = []  # expressions that must all equal `here`
        self._stream = ""
        self._by_protocol: dict[str, Parameter] = {}  # the arrays that are not a framework's

    def bind(self, value: object) -> str:
        """A name by which the generated code can use a value."""
        name = f"c{len(self.scope)}"
        self.scope[name] = value
        return name

    def add_argument(self, name: str, parameter: Parameter, value: Any) -> None:
        if parameter.pointer:
            code, expression = "Q", self._address(name, parameter, value)
        elif _struct_agrees(parameter, value):
            code, expression = STRUCT_CODES[parameter.dtype or ""], name
        else:
            code, expression = "", f"{self.bind(functools.partial(pack_value, parameter))}({name})"
        self.layout += frame.slot_format(parameter, code)
        self.values.append(expression)

    def _address(self, name: str, parameter: Parameter, value: Any) -> str:
        if type(value) is int:
            return name
        if value is None:
            return "0"
        if raw_address(value) is not None:
            return f"{self.bind(raw_address)}({name})"
        framework = owner_of(value)
        if framework is None:
            self._by_protocol[name] = parameter
            self.guards.append(f"(array_{name} := {self.bind(read_through_protocol)}({name}))")
            self._device_claims.append(f"(here if array_{name}.device is None else array_{name}.device)")
            return f"array_{name}.address"
        if self._framework not in (None, framework):
            raise _NotUnrolled
        self._framework = framework
        self._device_claims.append(framework.device_expression.format(array=name))
        is_typed = bool(parameter.size) or parameter.is_opaque
        for guard in framework.guards(value, is_typed=is_typed):
            self.guards.append(guard.format(array=name, address=f"at_{name}"))
        if is_typed:
            self.guards.append(f"{name}.dtype is {self.bind(value.dtype)}")
        if parameter.size and parameter.dtype is None:
            self.guards.append(f"not {name}.nbytes % {parameter.size}")
        if parameter.alignment > 1:
            self.guards.append(f"not at_{name} % {parameter.alignment}")
        return f"at_{name}"

    def add_placement(self, options: dict[str, Any]) -> str:
        """Write the choice of device and stream, and return the expression for the kernel's handle."""
        if options.get("cluster") is not None or not isinstance(options.get("device"), int | None):
            raise _NotUnrolled
        if "cooperative" in options:
            self.guards.append("not cooperative")
        # A producer works in the current context, so even with one device there must be the right one.
        if len(devices()) == 1 and not self._by_protocol:
            return self._launch_on_any_device(options, device="0")
        all_alike = len({device.capability for device in devices()}) == 1
        # A framework has a current stream for each device, so with one in use the device must be known.
        needs_device = self._device_claims or any(framework.is_in_use() for framework in FRAMEWORKS)
        if all_alike and not needs_device and options.keys() == {"grid", "block"}:
            return self._launch_on_any_device(options, device=None)
        return self._launch_on_current_device(options)

    def _launch_on_any_device(self, options: dict[str, Any], device: str | None) -> str:
        """Any context can run this kernel, and the driver reads the current one itself."""
        kernel = next(iter(self._kernels.values()))
        self._choose_stream(options, device)
        if options.get("device") is not None:
            self.guards.append("device == 0")
        if "shared_mem" in options:
            self.guards.append(f"shared_mem <= {self.bind(kernel)}.max_dynamic_shared")
        return self.bind(kernel.c_handle)

    def _launch_on_current_device(self, options: dict[str, Any]) -> str:
        """The launch is fast only if everything in it is on the current device."""
        # With no context the driver gives no device, and the full checks choose one.
        ask = self.bind(ready_driver().current_device_function())
        self.guards[:0] = [
            f"not (asked := {ask}())[0]",
            f"(kernel := {self.bind(self._kernels.get)}(here := int(asked[1])))",
        ]
        self._choose_stream(options, "here")
        if options.get("stream") is not None:
            self.guards.append(f"{self.bind(_is_in_current_context)}({self._stream})")
        if options.get("device") is not None:
            self._device_claims.append("device")
        self.guards += [f"{claim} == here" for claim in self._device_claims]
        if "shared_mem" in options:
            self.guards.append("shared_mem <= kernel.max_dynamic_shared")
        return "kernel.c_handle"

    def _choose_stream(self, options: dict[str, Any], device: str | None) -> None:
        """`device` is an expression for the launch's device, or None if the code does not know it."""
        if type(options.get("stream")) is int:
            self._stream = "stream"
        elif options.get("stream") is not None:
            self.guards.append(f"(read := {self.bind(streams.read_stream)}(stream))")
            self._device_claims.append("(here if read[1] is None else read[1])")
            self._stream = "read[0]"
        elif self._framework:
            self._stream = f"{self.bind(self._framework.stream_getter())}({device})"
        else:
            self._stream = self._stream_of_process(device)

    def _stream_of_process(self, device: str | None) -> str:
        """`streams.current_stream` with no arrays, with a shortcut for as long as no framework is added."""
        if device is None:
            general, in_use = f"{self.bind(_stream_of_current_device)}()", None
        else:
            general = f"{self.bind(streams.current_stream)}({device})"
            in_use = next((framework for framework in FRAMEWORKS if framework.is_in_use()), None)
        shortcut = f"{self.bind(in_use.stream_getter())}({device})" if in_use else "0"
        modules = self.bind(sys.modules)
        has_added = " or ".join(
            f"{each.module!r} in {modules} and {self.bind(each.is_in_use)}()"
            for each in FRAMEWORKS
            if each is not in_use
        )
        return f"({general} if {has_added} else {shortcut})"

    def add_exports(self) -> None:
        """These guards come last, since a producer may be given only a stream of its own device."""
        if self._by_protocol:
            self.guards.append(f"(handle := {self._stream}) >= 0")
            self._stream = "handle"
        for name, parameter in self._by_protocol.items():
            arguments = f"{self.bind(parameter)}, {name}, array_{name}, handle"
            self.guards.append(f"(array_{name} := {self.bind(make_ready)}({arguments}))")

    def add_configuration(self, options: dict[str, Any]) -> None:
        """Put the CUlaunchConfig ahead of the arguments. What is left out is packed as zeros."""
        values = [*self._dims("grid", options["grid"]), *self._dims("block", options["block"])]
        layout = frame.DIMS
        shared = "shared_mem" if "shared_mem" in options else ""
        for code, value in ((frame.SHARED, shared), (frame.STREAM, self._stream), (frame.ATTRIBUTES, "")):
            layout += code if value else f"{struct.calcsize('<' + code)}x"
            values += [value] if value else []
        self.layout = layout + self.layout
        self.values[:0] = values

    def _dims(self, name: str, value: Any) -> list[str]:
        if not isinstance(value, tuple | list):
            return [name, "1", "1"]
        sizes = [f"{name}[{axis}]" for axis in range(len(value))]
        self.guards += [f"len({name}) == {len(value)}", *(f"type({size}) is int" for size in sizes)]
        return [*sizes, "1", "1"][:3]


def _struct_agrees(parameter: Parameter, value: object) -> bool:
    """Whether struct packs each value of this type as `pack_value` does, and refuses the same ones."""
    if parameter.dtype not in STRUCT_CODES or parameter.lanes > 1:
        return False
    if parameter.dtype == "bool":
        return type(value) is bool
    if parameter.dtype.startswith("float"):
        return isinstance(value, numbers.Real)
    return isinstance(value, numbers.Integral) and hasattr(value, "__index__")


def _is_in_current_context(stream: int) -> bool:
    driver = ready_driver()
    return stream <= PER_THREAD_STREAM or driver.stream_context(stream) == driver.current_context()


def _stream_of_current_device() -> int:
    device = ready_driver().current_device()
    if device is None:
        raise _GuardFailed
    return streams.current_stream(device)
