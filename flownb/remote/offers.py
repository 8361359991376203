"""The steps that a worker's file offers, compiled by the engine as they would be in a flow."""

from __future__ import annotations

import copy
import inspect
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from flownb.engine import (
    ArgumentError,
    Call,
    Component,
    ComponentBinding,
    FunctionBinding,
    Structural,
    Tools,
    build_call,
    declaration_of,
    shape_of,
)
from flownb.errors import suggest
from flownb.files.reading.json_values import decode
from flownb.graph.model import CONTROL_PORT, SETTINGS_PORT, Step
from flownb.remote.errors import ModuleRefusal
from flownb.remote.wire import Hop, split_address

MAX_NODES = 4096  # the least lately made is forgotten, unless it has been sent settings
MAX_VARIANTS = 64
_FLOW_WIDE = (
    "cache",
    "once",
    "rate",
    "map",
    "into",
    "batch",
)  # these need more than one worker can see


@dataclass(frozen=True)
class Compiled:
    call: Call
    step: Step
    takes_context: bool


@dataclass
class _Node:
    """One step of one flow. For a component it is an instance, with its state."""

    binding: FunctionBinding | ComponentBinding
    changes: dict[str, Any] = field(default_factory=dict)  # laid over its arguments
    compiled: dict[tuple[Any, ...], Compiled] = field(default_factory=dict)


def _is_component(value: Any) -> bool:
    return (
        inspect.isclass(value)
        and issubclass(value, Component)
        and not issubclass(value, Structural)
        and not value.__module__.startswith("flownb.")
    )


class Offers:
    """The ``@step`` functions and the components among *names*. Nothing else can be called."""

    def __init__(self, module: str, names: Mapping[str, Any]) -> None:
        self.module = module
        self.steps: dict[str, Any] = {}
        for name, value in names.items():
            if _is_component(value):
                self.steps[value.name] = value
            elif callable(value) and declaration_of(value):
                self.steps[name] = value
        self._by_name = {**{n: v for n, v in names.items() if _is_component(v)}, **self.steps}
        self.awaiting = {
            name
            for name, value in self._by_name.items()
            if shape_of(value.handle if _is_component(value) else value).is_async
        }
        self.has_components = any(map(_is_component, self.steps.values()))
        self.tools = Tools.for_lone_calls()
        self._nodes: dict[tuple[str, bytes], _Node] = {}
        self._latest: dict[str, bytes] = {}  # the arguments of each node, for signals
        self._making = threading.RLock()

    def _offered_as(self, name: str) -> str:
        return name if name in self._by_name else name.rpartition("-")[0] or name

    def is_async(self, address: str) -> bool:
        _, name, port = split_address(address)
        return self._offered_as(name) in self.awaiting and not port.startswith("_")

    def compiled(self, hop: Hop) -> Compiled:
        """Raises ModuleRefusal if the module has no such step or port."""
        node = self._node(hop)
        variant = (hop.port, hop.is_signal, hop.applied, hop.timeout)
        if (compiled := node.compiled.get(variant)) is None:
            with self._making:
                if len(node.compiled) >= MAX_VARIANTS:
                    node.compiled.clear()
                compiled = node.compiled[variant] = self._compile(node, hop)
        return compiled

    def configure(self, hop: Hop) -> None:
        if not isinstance(hop.message, dict):
            raise TypeError(f"settings are a dict, not a {type(hop.message).__name__}")
        with self._making:
            node = self._node(hop, hop.message)
            if not isinstance(node.binding, ComponentBinding):
                raise self._no_port(hop, ["in"])
            node.binding.configure(hop.message)
            node.changes.update(hop.message)
            node.compiled.clear()

    def changed_settings(self) -> list[tuple[str, str, dict[str, Any]]]:
        """Each node's name, arguments and changes, for a replica that starts later."""
        return [
            (name, arguments.decode(), dict(node.changes))
            for (name, arguments), node in list(self._nodes.items())
            if node.changes
        ]

    def _node(self, hop: Hop, settings: Mapping[str, Any] | None = None) -> _Node:
        arguments = hop.arguments
        if hop.is_signal and not arguments:
            arguments = self._latest.get(hop.node, b"")
        key = (hop.node, arguments)
        if (node := self._nodes.get(key)) is None:
            with self._making:
                if (node := self._nodes.get(key)) is None:
                    self._make_room()
                    node = self._nodes[key] = _Node(self._bind(hop, arguments, settings))
        self._latest[hop.node] = arguments
        return node

    def _make_room(self) -> None:
        if len(self._nodes) < MAX_NODES:
            return
        oldest = next((key for key, node in self._nodes.items() if not node.changes), None)
        if oldest is None:
            raise ModuleRefusal(f"module {self.module} holds its limit of {MAX_NODES} instances")
        del self._nodes[oldest]
        self._latest.pop(oldest[0], None)

    def _bind(
        self, hop: Hop, arguments: bytes, settings: Mapping[str, Any] | None
    ) -> FunctionBinding | ComponentBinding:
        name = self._offered_as(hop.name)
        if (offered := self._by_name.get(name)) is None:
            hint = suggest(name, self.steps) or f" It offers: {', '.join(self.steps)}."
            raise ModuleRefusal(f"module {self.module} has no step {name!r}.{hint}")
        try:
            args, kwargs = decode(arguments) if arguments else ((), {})
            if not _is_component(offered):
                return FunctionBinding(lambda: offered, args, kwargs, {})
            # First settings from outside may be all that a component is ever given.
            return ComponentBinding(offered, args, kwargs if arguments else settings or {}, {})
        except (ArgumentError, TypeError, ValueError) as error:
            raise ModuleRefusal(f"module {self.module}: {error}") from None

    def _compile(self, node: _Node, hop: Hop) -> Compiled:
        binding = copy.copy(node.binding)
        binding.options = self._options(binding.options, hop)
        if isinstance(binding, ComponentBinding):
            ports, takes_context = binding.current_ports(), True
        else:
            ports, takes_context = binding.ports, binding.shape.context_parameter is not None
        name = hop.name.rpartition("-")[2]
        step = Step(name, name, ports=ports, binding=binding)
        inputs = [each.name for each in step.inputs if each.name != SETTINGS_PORT]
        port = hop.port or inputs[0]
        if port == "in" and port not in inputs and not hop.is_signal:
            port = inputs[0]  # a plain wire enters the first port, whose name the flow lacks
        if port not in inputs:
            raise self._no_port(hop, inputs)
        if port == CONTROL_PORT and isinstance(binding, ComponentBinding):
            component = binding.component
            return Compiled(lambda message, ctx: component.on_control(ctx, message), step, True)
        return Compiled(build_call(step, port).call, step, takes_context)

    def _options(self, declared: Mapping[str, Any], hop: Hop) -> dict[str, Any]:
        """The step's default options, but for those that the sender has put round the hop."""
        left_out = {
            "module",
            "keep",
            *hop.applied.split(","),
            *["once", "cache", "batch"] * hop.is_signal,
        }
        options = {name: value for name, value in declared.items() if name not in left_out}
        name = next((name for name in _FLOW_WIDE if name in options), None)
        if name and not hop.is_signal:
            raise ModuleRefusal(
                f"module {self.module}: {self._offered_as(hop.name)} declares {name}=, which only "
                f"the flow can apply. Write it there too, after module=."
            )
        return options if hop.timeout is None else {**options, "timeout": hop.timeout}

    def _no_port(self, hop: Hop, ports: list[str]) -> ModuleRefusal:
        hint = suggest(hop.port, ports) or f" It has: {', '.join(ports)}."
        return ModuleRefusal(f"module {self.module}: {hop.name} has no in-port {hop.port!r}.{hint}")
