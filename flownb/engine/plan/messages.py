"""What the graph alone says about the messages of a loop's items."""

from __future__ import annotations

from collections.abc import Set

from flownb.engine.calls.shape import shape_of
from flownb.engine.define.binding import FunctionBinding
from flownb.engine.define.collector import Sieve
from flownb.engine.define.component import Switch, Transform
from flownb.engine.record.results import output_scope
from flownb.graph.model import Graph, Step


def gets_one_message(graph: Graph, step: str) -> bool:
    """Whether an item sends the step one message at most, and no step before it waits for that."""
    loop, waiting, seen = graph.scopes[step], [step], {step}
    if loop is None or step in graph.downstream(step):
        return False
    while waiting:
        target = waiting.pop()
        for wire in (wire for wire in graph.wires if wire.target == target):
            source = wire.source
            if "retry" in wire.options or len(graph.wires_from(source, wire.source_port)) > 1:
                return False
            if graph.scope_of_port(source, wire.source_port) != loop:
                return False
            if graph.steps[source].role == "collect":
                source = graph.closes[source]
                if graph.wires_from(source, "done"):
                    return False
            elif source != loop and not _sends_one(graph.steps[source]):
                return False
            if source not in (loop, *seen):
                seen.add(source)
                waiting.append(source)
    return True


def _sends_one(step: Step) -> bool:
    binding, component = step.binding, getattr(step.binding, "component", None)
    if "batch" in binding.options or isinstance(component, Switch | Sieve):
        return True
    if isinstance(component, Transform):
        reader = component.reader
        shape = None if reader.template else shape_of(reader.function)
    elif isinstance(binding, FunctionBinding) and "module" not in binding.options:
        shape = binding.shape
    else:
        return False
    return shape is None or not (shape.is_generator or shape.context_parameter)


def only_adds_fields(graph: Graph, editing: Set[str]) -> bool:
    """Whether each result of the flow's loop is its item, with what ``into=`` has put in."""
    if (loop := output_scope(graph)) is None or graph.steps[loop].binding.component.wraps_items:
        return False
    body = [graph.steps[name] for name in graph.body(loop)]
    adding = {step.name for step in body if "into" in step.binding.options}
    return (
        editing <= adding  # each of those copies its message before its function sees that
        and all(step.name in adding or _only_passes_on(step) for step in body)
        and not any("map" in wire.options or wire.source_port == "error" for wire in graph.wires)
    )


def _only_passes_on(step: Step) -> bool:
    component = getattr(step.binding, "component", None)
    return isinstance(component, Switch | Sieve) and not step.binding.options
