"""A graph as JSON: enough to tell whether a flow has changed, and to show a stored run."""

from __future__ import annotations

import json
from typing import Any

from flownb.engine import Binding, ComponentBinding
from flownb.graph.model import Graph, Port, Step, Wire
from flownb.steps import registry


def pack_graph(graph: Graph) -> bytes:
    steps = [
        {
            "name": step.name,
            "callee": step.callee,
            "role": step.role,
            "ports": [(port.name, port.direction, port.side) for port in step.ports],
            "arguments": step.arguments,
            "options": dict(step.option_texts),
            "keep": bool(step.binding.options.get("keep")),
            "loop": _loop_of(step),
        }
        for step in graph.steps.values()
    ]
    wires = [
        (wire.source, wire.source_port, wire.target, wire.target_port, dict(wire.option_texts))
        for wire in graph.wires
    ]
    whole = {"heads": graph.heads, "scopes": dict(graph.scopes), "closes": dict(graph.closes)}
    return json.dumps({"steps": steps, "wires": wires, **whole}).encode()


def _loop_of(step: Step) -> tuple[str, bool] | None:
    if step.role != "loop":
        return None
    return step.binding.component.name, step.binding.component.stops


def unpack_graph(data: bytes) -> Graph:
    """Its steps cannot be run."""
    shape = json.loads(data)
    steps = {
        step["name"]: Step(
            step["name"],
            step["callee"],
            step["role"],
            tuple(Port(name, direction, side=side) for name, direction, side in step["ports"]),
            step["arguments"],
            step["options"],
            binding=_binding_of(step),
        )
        for step in shape["steps"]
    }
    wires = tuple(Wire(*wire) for wire in shape["wires"])
    return Graph(steps, wires, tuple(shape["heads"]), shape["scopes"], shape["closes"])


def _binding_of(step: dict[str, Any]) -> Binding:
    options = {"keep": True} if step["keep"] else {}
    if step["loop"] and (kind := registry.find(step["loop"][0])):  # it makes the done message
        on_error = "stop" if step["loop"][1] else "continue"
        return ComponentBinding(kind, (), {"on_error": on_error}, options)
    binding = Binding()
    binding.options = options
    return binding
