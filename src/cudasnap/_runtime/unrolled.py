"""Straight-line code for launches like one that passed every check.

A loop over the parameters costs ten times the driver call, so the checks are written out for one set of
argument types. The code never raises an error of its own: whatever it doubts goes to `Launcher.launch`.
Nothing that the user wrote enters its text.
"""

import functools
import numbers
import struct
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from cudasnap._runtime import frame, streams
from cudasnap._runtime.device import devices
from cudasnap._runtime.driver import api, call
from cudasnap._runtime.frameworks import TORCH, Framework, owner_of
from cudasnap._runtime.launcher import Launcher, make_ready
from cudasnap._runtime.pointers import raw_address, read_foreign
from cudasnap._runtime.values import CODES, pack_value
from cudasnap._signature.parameters import Parameter

# `submit` is outside the `try`: if a signal handler raises as it returns, the kernel must not run twice.
_TEMPLATE = """
def launch({positional}*extra, {keywords}, **others):
    if {same_types} and not extra and not others:
        try:
            if not ({guards}):
                raise ValueError
            buffer, config, parameters = taken = take()
            pack(buffer, 0, {values})
        except Exception:
            status = 0
        else:
            status = submit(config, {function}, parameters, None)
            give(taken)
            if not status:
                return
        return check([{arguments}], {options}, status)
    given = [value for value in [{arguments}] if value is not absent]
    named = {{name: value for name, value in {options}.items() if value is not absent}}
    dispatch(*given, *extra, **named, **others)
"""
_ABSENT = object()


class _NotUnrolled(Exception):
    """This kind of call always takes the full checks."""


def unroll(
    launcher: Launcher, arguments: Sequence[Any], options: dict[str, Any], dispatch: Callable[..., None]
) -> Callable[..., None] | None:
    writer = _Writer(launcher)
    try:
        for index, parameter in enumerate(launcher.signature.parameters):
            writer.argument(f"a{index}", parameter, arguments[index])
        function = writer.placement(options)
        writer.readiness()
        writer.configuration(options)
    except _NotUnrolled:
        return None
    names = [f"a{index}" for index in range(len(arguments))]
    typed = {**dict(zip(names, arguments, strict=True)), **options}
    text = _TEMPLATE.format(
        positional="".join(f"{name}=absent, " for name in names) + ("/, " if names else ""),
        keywords=", ".join(f"{name}=absent" for name in options),
        same_types=" and ".join(f"type({name}) is {writer.bind(type(typed[name]))}" for name in typed),
        guards=" and ".join(writer.guards) or "True",
        values=", ".join(writer.values),
        function=function,
        arguments=", ".join(names),
        options="{" + ", ".join(f"{name!r}: {name}" for name in options) + "}",
    )
    scope = {
        **writer.scope,
        "absent": _ABSENT,
        "pack": struct.Struct("<" + writer.layout).pack_into,
        "take": launcher.frames.pop,
        "give": launcher.frames.append,
        "submit": frame.launch_function(),
        "check": launcher.launch,
        "dispatch": dispatch,
    }
    exec(_compiled(text), scope)
    launch: Callable[..., None] = scope["launch"]
    return launch


@functools.lru_cache(maxsize=256)
def _compiled(text: str) -> CodeType:
    return compile(text, "<cudasnap launch>", "exec")


class _Writer:
    """Collects the conditions to test, and the values to pack with their struct format."""

    def __init__(self, launcher: Launcher) -> None:
        self.functions = launcher.functions
        self.scope: dict[str, Any] = {}
        self.guards: list[str] = []
        self.values: list[str] = []
        self.layout = ""
        self.framework: Framework | None = None
        self.claims: list[str] = []  # expressions that must all give the device
        self.stream = ""
        self.foreign: dict[str, Parameter] = {}  # the arguments that come through a protocol

    def bind(self, value: object) -> str:
        name = f"c{len(self.scope)}"
        self.scope[name] = value
        return name

    def argument(self, name: str, parameter: Parameter, value: Any) -> None:
        if parameter.pointer:
            code, expression = "Q", self._pointer(name, parameter, value)
        elif _struct_agrees(parameter, value):
            code, expression = CODES[parameter.dtype or ""], name
        else:
            code, expression = "", f"{self.bind(functools.partial(pack_value, parameter))}({name})"
        self.layout += frame.slot(parameter, code)
        self.values.append(expression)

    def _pointer(self, name: str, parameter: Parameter, value: Any) -> str:
        if raw_address(value) is not None:
            return (
                name if type(value) is int else "0" if value is None else f"{self.bind(raw_address)}({name})"
            )
        framework = owner_of(value)
        if framework is None:
            self.foreign[name] = parameter
            self.guards.append(f"(of_{name} := {self.bind(read_foreign)}({name}))")
            self.claims.append(f"(on if of_{name}.device is None else of_{name}.device)")
            return f"of_{name}.address"
        if self.framework not in (None, framework):
            raise _NotUnrolled
        self.framework = framework
        self.claims.append(framework.device.format(name))
        self.guards += [framework.plain.format(name), f"(at_{name} := {framework.address.format(name)})"]
        if parameter.size:
            self.guards.append(f"{name}.dtype is {self.bind(value.dtype)}")
        if framework is TORCH and (value.is_complex() or not parameter.size):
            self.guards.append(f"not {name}.is_conj()")
        if parameter.size and parameter.dtype is None:
            self.guards.append(f"not {name}.nbytes % {parameter.size}")
        if parameter.alignment > 1:
            self.guards.append(f"not at_{name} & {parameter.alignment - 1}")
        return f"at_{name}"

    def placement(self, options: dict[str, Any]) -> str:
        """Write the choice of device and stream, and return the expression for the kernel's handle."""
        if options.get("cluster") is not None or not isinstance(options.get("device"), int | None):
            raise _NotUnrolled
        if "cooperative" in options:
            self.guards.append("not cooperative")
        # A producer works in the current context, so even with one device there must be the right one.
        placed = len(devices()) > 1 or bool(self.foreign)
        if options.get("stream") is not None:
            self.stream = "stream"
            if type(options["stream"]) is not int:
                self.guards.append(f"(read := {self.bind(streams.read_stream)}(stream))")
                self.stream = "read[0]"
                self.claims.append("(on if read[1] is None else read[1])")
            if placed:
                self.guards.append(f"{self.bind(_in_current_context)}({self.stream})")
        elif self.framework:
            self.stream = f"{self.bind(self.framework.current_stream())}({'on' if placed else 0})"
        if options.get("device") is not None:
            self.guards.append(f"device == {'on' if placed else 0}")
        alike = len({device.capability for device in devices()}) == 1
        if not placed or (alike and not self.claims and options.keys() == {"grid", "block"}):
            # Any context is on a device that runs this binary, and the driver reads the current one itself.
            function = next(iter(self.functions.values()))
            if "shared_mem" in options:
                self.guards.append(f"shared_mem <= {self.bind(function)}.max_dynamic_shared")
            return self.bind(frame.as_argument(function.handle))
        # With no context the driver gives no device, and the full checks choose one.
        self.guards.insert(0, f"(on := int({self.bind(api().cuCtxGetDevice)}()[1])) >= 0")
        self.guards += [f"{claim} == on" for claim in self.claims]
        if "shared_mem" in options:
            self.guards.append(f"shared_mem <= {self.bind(self.functions)}[on].max_dynamic_shared")
        functions = self.functions
        handle_on = functools.cache(lambda on: frame.as_argument(functions[on].handle))
        self.guards.append(f"(function := {self.bind(handle_on)}(on))")
        return "function"

    def readiness(self) -> None:
        """These come last, since a producer may be given only a stream of its own device."""
        for name, parameter in self.foreign.items():
            arguments = f"{self.bind(parameter)}, {name}, of_{name}, {self.stream or 0}"
            self.guards.append(f"(of_{name} := {self.bind(make_ready)}({arguments}))")

    def configuration(self, options: dict[str, Any]) -> None:
        """Put the CUlaunchConfig ahead of the arguments. What is left out is packed as zeros."""
        values = [*self._dims("grid", options["grid"]), *self._dims("block", options["block"])]
        layout = frame.DIMS
        shared = "shared_mem" if "shared_mem" in options else ""
        for code, value in ((frame.SHARED, shared), (frame.STREAM, self.stream), (frame.ATTRIBUTES, "")):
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
    """Whether struct packs every value of this type as `pack_value` does, or else refuses it."""
    if parameter.dtype not in CODES or parameter.lanes > 1:
        return False
    if parameter.dtype == "bool":
        return type(value) is bool
    if parameter.dtype.startswith("float"):
        return isinstance(value, numbers.Real)
    return isinstance(value, numbers.Integral)


def _in_current_context(stream: int) -> bool:
    return stream <= streams.LAST_DEFAULT or int(call("cuStreamGetCtx", stream)) == int(
        call("cuCtxGetCurrent")
    )
