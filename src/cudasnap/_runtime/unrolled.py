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
from cudasnap._runtime.arguments.arrays import Strided
from cudasnap._runtime.arguments.frameworks import FRAMEWORKS, Framework, frameworks_in_use, owner_of
from cudasnap._runtime.arguments.objects import has_class
from cudasnap._runtime.arguments.pointers import dlpack_device_reader, raw_address, read_through_protocol
from cudasnap._runtime.arguments.values import STRUCT_CODES, pack_value
from cudasnap._runtime.contexts import devices
from cudasnap._runtime.driver import LEGACY_STREAM, PER_THREAD_STREAM, Driver
from cudasnap._runtime.launcher import Launcher
from cudasnap._runtime.placement import device_index, device_of_addresses
from cudasnap._runtime.readiness import dlpack_borrower, make_ready
from cudasnap._signature.parameters import Parameter
from cudasnap.errors import ExplainedError

# `submit` is in the `else`: if a signal handler raises as it returns, the kernel must not run twice.
_TEMPLATE = """
def launch({positional}*extra, {keywords}, **others):
    if {same_types} and not extra and not others:
        taken = {previous}None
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
            if not status:
                return
        finally:
            try:
                {switch_back}
            finally:
                if taken is not None:
                    return_frame(taken)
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
    launcher: Launcher,
    arguments: Sequence[Any],
    options: dict[str, Any],
    dispatch: Callable[..., None],
    fall_back: Callable[[Sequence[Any], dict[str, Any], int], None],
    trusts_context: bool,
) -> Callable[..., None] | None:
    """A function that launches calls with these types, and hands any other call to `dispatch`.

    A launch that fails a guard, or that the driver refuses, goes to `fall_back` with the driver's status.
    With `trusts_context`, the code does not ask which context is current where any would do.
    """
    writer = _Writer(launcher)
    names = [f"a{index}" for index in range(len(arguments))]
    try:
        for name, parameter, value in zip(names, launcher.signature.parameters, arguments, strict=True):
            writer.add_argument(name, parameter, value)
        kernel = writer.add_placement(options, trusts_context)
        writer.add_exports()
        writer.add_configuration(options, kernel)
    except _NotUnrolled:
        return None
    by_name = {**dict(zip(names, arguments, strict=True)), **options}
    text = _TEMPLATE.format(
        positional="".join(f"{name}=absent, " for name in names) + ("/, " if names else ""),
        keywords=", ".join(f"{name}=absent" for name in options),
        same_types=" and ".join(f"type({name}) is {writer.bind(type(by_name[name]))}" for name in by_name),
        guards=" and ".join(writer.guards) or "True",
        values=", ".join(writer.values),
        kernel=writer.handle,
        previous="previous = " if writer.may_switch_context else "",
        switch_back="if previous is not None: set_context(previous)" if writer.may_switch_context else "pass",
        arguments=", ".join(names),
        options="{" + ", ".join(f"{name!r}: {name}" for name in options) + "}",
    )
    scope = {
        **writer.scope,
        "absent": _ABSENT,
        "GuardFailed": _GuardFailed,
        "pack": _packer(writer.layout).pack_into,
        "submit": launcher.submit,
        "set_context": launcher.driver.set_context_function(),
        "launch_with_checks": fall_back,
        "raise_cause": functools.partial(_raise_cause, launcher),
        "dispatch": dispatch,
    }
    launcher.frames.lend_to(scope)
    exec(_compiled(text), scope)
    launch: Callable[..., None] = scope["launch"]
    return launch


def _raise_cause(launcher: Launcher, error: Exception, arguments: list[Any], options: dict[str, Any]) -> None:
    """Deal with an exception from the unrolled code. It returns only if the launch should go ahead."""
    raised_by_a_builtin = error.__traceback__ is not None and error.__traceback__.tb_next is None
    if type(error) is IndexError and raised_by_a_builtin:
        return  # other threads hold every frame, or `unload` does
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

    In the generated code, `current` is the current device or None, and `here` is the launch's device. For an
    argument `a0`, `at_a0` is its address and `array_a0` is the Array that was read from it.
    """

    def __init__(self, launcher: Launcher) -> None:
        self.scope: dict[str, Any] = {}
        self.guards: list[str] = []
        self.values: list[str] = []
        self.layout = ""
        self.handle = "kernel.c_handle"
        self.may_switch_context = False
        self._kernels = launcher.kernels
        self._driver = launcher.driver
        self._framework: Framework | None = None
        # Expressions for a device, which must all equal `here`. An optional claim may be None instead.
        self._device_claims: list[str] = []
        self._optional_claims: list[str] = []
        self._raw_addresses: list[str] = []
        self._stream = ""
        self._exports: list[str] = []  # guards for the arrays that are not a framework's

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

    def _address(self, name: str, parameter: Parameter, given: Any) -> str:
        value, whole = given, name
        if isinstance(given, Strided):
            value, name = given.array, f"inside_{name}"
            self.guards.append(f"type({name} := {whole}.array) is {self.bind(type(value))}")
        if value is None:
            return "0"
        if raw_address(value) is not None:
            self._raw_addresses.append(name if type(value) is int else f"{self.bind(raw_address)}({name})")
            return self._raw_addresses[-1]
        framework = owner_of(value)
        if framework is None:
            return self._exported_address(name, whole, parameter, value)
        return self._frameworks_address(framework, name, parameter, value, is_strided=value is not given)

    def _exported_address(self, name: str, whole: str, parameter: Parameter, value: Any) -> str:
        """`whole` is the argument, and `name` is the array in it. They differ for a strided one."""
        array, rest = f"array_{name}", f"{whole}, array_{name}, kernel.device, handle"
        self._optional_claims.append(f"{array}.device")
        if name == whole and hasattr(value, "__dlpack__") and not has_class(value, "cuda.core", "Buffer"):
            self.guards.append(f"({array} := {self.bind(dlpack_device_reader(self._driver))}({name}))")
            borrow = dlpack_borrower(parameter, self._driver.default_stream)
            self._exports.append(f"(borrowed_{name} := {self.bind(borrow)}({rest}))")
            return f"borrowed_{name}[0]"
        self.guards.append(
            f"({array} := {self.bind(read_through_protocol)}({name}, {self.bind(self._driver)}))"
        )
        # An array with another stream needs work after the launch, which only the full checks do.
        self._exports.append(f"{array}.producer_stream in (None, handle or {LEGACY_STREAM})")
        self._exports.append(f"({array} := {self.bind(make_ready)}({self.bind(parameter)}, {rest}))")
        return f"{array}.address"

    def _frameworks_address(
        self, framework: Framework, name: str, parameter: Parameter, value: Any, is_strided: bool
    ) -> str:
        if self._framework not in (None, framework):
            raise _NotUnrolled
        self._framework = framework
        self._device_claims.append(framework.device_expression.format(array=name))
        is_typed = bool(parameter.size) or parameter.is_opaque
        for guard in framework.guards(value, is_typed=is_typed):
            self.guards.append(guard.format(array=name, address=f"at_{name}"))
        if not is_strided:
            self.guards.append(framework.is_contiguous_expression.format(array=name))
        if is_typed:
            self.guards.append(f"{name}.dtype is {self.bind(value.dtype)}")
        if parameter.size and parameter.dtype is None:
            self.guards.append(f"not {name}.nbytes % {parameter.size}")
        if parameter.alignment > 1:
            self.guards.append(f"not at_{name} % {parameter.alignment}")
        return f"at_{name}"

    def add_placement(self, options: dict[str, Any], trusts_context: bool) -> str:
        """Write the choice of device and stream, and return the expression for the LoadedKernel."""
        gpus = devices(self._driver)
        if options.get("device") is not None:
            is_index = type(options["device"]) is int
            read_index = f"{self.bind(device_index)}({self.bind(self._driver)}, device)"
            self._device_claims.insert(0, "device" if is_index else read_index)
        # A producer works in the current context, so even with one device there must be the right one.
        if trusts_context and not self._exports:
            if len(gpus) == 1:
                if options.get("device") is not None:
                    self.guards.append(f"{self._device_claims[0]} == 0")
                return self._launch_in_any_context(options, device="0")
            all_alike = self._driver.kernels_suit_any_device and len({gpu.capability for gpu in gpus}) == 1
            # A framework has a current stream for each device, so with one in use the device must be known.
            needs_device = self._device_claims or frameworks_in_use(self._driver.vendor)
            if all_alike and not needs_device and options.keys() == {"grid", "block"}:
                return self._launch_in_any_context(options, device=None)
        self._launch_in_chosen_context(options)
        return "kernel"

    def _launch_in_any_context(self, options: dict[str, Any], device: str | None) -> str:
        """Any context can run this kernel, and the driver reads the current one itself."""
        self._stream = self._given_stream(options) or self._current_stream(device)
        kernel = next(iter(self._kernels.values()))
        self.handle = self.bind(kernel.c_handle)
        return self.bind(kernel)

    def _launch_in_chosen_context(self, options: dict[str, Any]) -> None:
        """Choose the device as `place` does, and switch to its primary context unless it is current."""
        driver = self._driver
        ask = self.bind(driver.current_device_function())
        self.guards.append(f"(current := None if (asked := {ask}())[0] else int(asked[1])) != -1")
        if stream := self._given_stream(options):
            of_stream = f"{self.bind(_device_of_stream)}({self.bind(driver)}, {stream}, current)"
            self.guards.append(f"(of_stream := {of_stream}) != -1")
            self._optional_claims.append("of_stream")
        if self._device_claims:
            self.guards.append(f"(here := {self._device_claims.pop(0)}) >= 0")
        else:
            addresses = f"{self.bind(driver)}, [{', '.join(self._raw_addresses)}]"
            last = "0" if len(devices(driver)) == 1 else f"{self.bind(device_of_addresses)}({addresses})"
            choices = (f"(here := {each}) is not None" for each in (*self._optional_claims, "current", last))
            self.guards.append(f"({' or '.join(choices)})")
        self.guards += [f"{claim} == here" for claim in self._device_claims]
        self.guards += [f"({claim} == here or {claim} is None)" for claim in self._optional_claims]
        self.guards.append(f"(kernel := {self.bind(self._kernels.get)}(here))")
        self.may_switch_context = True
        # Setting `previous` makes the code switch back, whatever happens next.
        self.guards.append(
            f"(current == here or (context := {self.bind(driver.primary_contexts.get)}(here))"
            f" and (previous := int({self.bind(driver.current_context_function())}()[1])) >= 0"
            " and not set_context(context))"
        )
        self._stream = stream or self._current_stream("here")

    def _given_stream(self, options: dict[str, Any]) -> str | None:
        """The expression for the handle of the caller's `stream=`, if there is one."""
        if options.get("stream") is None:
            return None
        if type(options["stream"]) is int:
            return "stream"
        self.guards.append(f"(read := {self.bind(streams.read_stream)}(stream))")
        self._optional_claims.append("read[1]")
        return "read[0]"

    def _current_stream(self, device: str | None) -> str:
        """`device` is an expression for the launch's device, or None if the code does not know it."""
        if self._framework:
            return f"{self.bind(self._framework.stream_getter())}({device})"
        # `streams.current_stream` with no arrays, with a shortcut for as long as no framework is added.
        driver = self.bind(self._driver)
        if device is None:
            general, in_use = f"{self.bind(_stream_of_current_device)}({driver})", None
        else:
            general = f"{self.bind(streams.current_stream)}({driver}, {device})"
            in_use = next(iter(frameworks_in_use(self._driver.vendor)), None)
        shortcut = f"{self.bind(in_use.stream_getter())}({device})" if in_use else "0"
        modules = self.bind(sys.modules)
        has_added = " or ".join(
            f"{each.module!r} in {modules} and {self.bind(each.is_in_use)}()"
            for each in FRAMEWORKS
            if each is not in_use
        )
        return f"({general} if {has_added} else {shortcut})"

    def add_exports(self) -> None:
        """These guards come late, since a producer may be given only a stream of its own device."""
        if self._exports:
            self.guards += [f"(handle := {self._stream}) >= 0", *self._exports]
            self._stream = "handle"

    def add_configuration(self, options: dict[str, Any], kernel: str) -> None:
        """Put the CUlaunchConfig ahead of the arguments. What is left out is packed as zeros."""
        values = [*self._dims("grid", options["grid"]), *self._dims("block", options["block"])]
        layout = frame.DIMS
        shared = "shared_mem" if "shared_mem" in options else ""
        if shared:
            self.guards.append(f"shared_mem <= {kernel}.max_dynamic_shared")
        attributes = self._attributes(options, kernel)
        for code, value in (
            (frame.SHARED, shared),
            (frame.STREAM, self._stream),
            (frame.ATTRIBUTES, attributes),
        ):
            layout += code if value else f"{struct.calcsize('<' + code)}x"
            values += [value] if value else []
        self.layout = layout + self.layout
        self.values[:0] = values

    def _attributes(self, options: dict[str, Any], kernel: str) -> str:
        """The address and the length of a list of attributes with which the kernel has been launched."""
        defaults = frame.LaunchAttributes._field_defaults
        if not options.keys() & defaults.keys():
            return ""
        key = {name: name if name in options else repr(default) for name, default in defaults.items()}
        if options.get("cluster") is not None:
            key["cluster"] = f"({', '.join(self._dims('cluster', options['cluster']))})"
        self.guards.append(f"(attributes := {kernel}.attribute_lists.get(({', '.join(key.values())})))")
        return "attributes.address, attributes.count"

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


def _device_of_stream(driver: Driver, stream: int, current: int | None) -> int | None:
    """None for a default stream. -1 unless the unrolled code would choose the stream's own context."""
    if stream <= PER_THREAD_STREAM:
        return None
    context = driver.stream_context(stream)
    if context == driver.current_context():
        return current
    primaries = driver.primary_contexts.copy().items()
    return next((device for device, primary in primaries if primary == context and device != current), -1)


def _stream_of_current_device(driver: Driver) -> int:
    device = driver.current_device()
    if device is None:
        raise _GuardFailed
    return streams.current_stream(driver, device)
