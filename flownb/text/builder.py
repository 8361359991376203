"""An outline to a checked graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from flownb.errors import DefinitionError, suggest
from flownb.graph.checks import check_steps, flowing_outputs, message_inputs, pair_merges
from flownb.graph.model import SIDE_PORTS, Graph, Port, Step, Wire
from flownb.graph.scopes import GraphFault, Scopes
from flownb.text.binder import Binder, BoundStep, BoundWire
from flownb.text.exits import Exits
from flownb.text.namespace import Namespace
from flownb.text.parser import MAX_BRANCHES, parse_outline
from flownb.text.slips import check_collects
from flownb.text.syntax import Endpoint, Outline, StepLine, WireLine
from flownb.text.templates import TemplateCheck
from flownb.text.values import Evaluator
from flownb.text.wiring import Wiring


@dataclass(frozen=True)
class Version:
    """One text of a flow, with all that was made from it."""

    text: str
    outline: Outline
    graph: Graph
    bound_steps: Mapping[str, BoundStep]
    bound_wires: Mapping[str, BoundWire]  # by the text of their options
    wire_lines: Mapping[WireLine, Wire]


def build(
    text: str,
    names: Mapping[str, Any],
    flow_name: str,
    earlier: Version | None = None,
    old_names: Mapping[str, str] | None = None,
) -> Version:
    """Parse and check *text*. Steps that read as they did in *earlier* keep their bindings.

    *old_names* has what each renamed step was called there.
    """
    outline, namespace = parse_outline(text), Namespace(names)
    evaluator = Evaluator(outline.source, namespace, flow_name)
    builder = Builder(outline, Binder(outline.source, namespace, evaluator))
    if earlier:
        builder.inherit(earlier, old_names or {})
    for line in outline.steps.values():
        builder.add_step(line)
    for wire_line in outline.wires:
        builder.add_wire(wire_line)
    graph = builder.joined()
    return Version(
        text, outline, graph, builder.bound_steps, builder.bound_wires, builder.wire_lines
    )


class Builder:
    """Takes each step, then each wire line, and then joins them up."""

    def __init__(self, outline: Outline, binder: Binder) -> None:
        self.outline = outline
        self._source = outline.source
        self._binder = binder
        self._steps: dict[str, Step] = {}
        self.bound_steps: dict[str, BoundStep] = {}
        self.bound_wires: dict[str, BoundWire] = {}
        self.wire_lines: dict[WireLine, Wire] = {}

    def inherit(self, earlier: Version, old_names: Mapping[str, str]) -> None:
        for name, line in self.outline.steps.items():
            old = earlier.outline.steps.get(old_names.get(name, name))
            if old and _call_of(old) == _call_of(line):
                self.bound_steps[name] = earlier.bound_steps[old.name]
        for wire in self.outline.wires:
            if (key := repr(wire.options.texts)) in earlier.bound_wires:
                self.bound_wires[key] = earlier.bound_wires[key]

    def joined(self) -> Graph:
        try:
            wiring = Wiring(self.outline, self._steps, list(self.wire_lines.values()))
            scopes = Scopes(self._steps, wiring.wires, wiring.heads, wiring.closes, wiring.homes)
            wires = self._distinct([*wiring.wires, *Exits(wiring, scopes).wires()])
            for wire in wires:
                if wire.target in scopes.closes and wire.line is None:
                    scopes.feeders[wire.target].append(wire)
            check_steps(scopes, wiring.heads)
            check_collects(self.outline, self._steps, wires)
            closes = {**scopes.closes, **pair_merges(scopes)}
            in_text_order = {name: scopes.of[name] for name in self._steps}
            graph = Graph(self._steps, wires, wiring.heads, in_text_order, closes)
        except GraphFault as fault:
            raise self._located(fault) from None
        TemplateCheck(self.outline, scopes).run(self.wire_lines)
        return graph

    def add_step(self, line: StepLine) -> None:
        name = line.name
        if name not in self.bound_steps:
            self.bound_steps[name] = self._binder.bind_step(line)
        bound = self.bound_steps[name]
        brackets = self._source.text[line.arguments.start : line.arguments.end]
        self._steps[name] = Step(
            name,
            line.callee,
            bound.binding.role,
            bound.ports,
            brackets.partition("(")[2][:-1].strip(),
            line.options.texts,
            self._source.line_of(line.start),
            bound.description,
            bound.binding.splits,
            bound.binding,
        )
        for block in line.blocks:
            if block.port:
                self._require_port(name, block.port, "out", block.start + 1)
            elif bound.binding.role != "loop" and not bound.is_guess:
                ports = [port.name for port in self._steps[name].outputs if not port.is_system]
                raise self._source.error(
                    f"only a loop has a body. Line this up with {name}, or put it in the block "
                    f"of a port, such as .{ports[-1] if ports else 'left'}:",
                    block.start,
                )

    def _require_port(
        self, name: str, port: str, direction: Literal["in", "out"], offset: int
    ) -> None:
        """Check that a step has the port, or add it where the text is what gives it ports."""
        if (port, direction) == ("out", "out") and self.bound_steps[name].takes_any_port:
            self._require_port(name, "other", "out", offset)  # for the ports only its worker knows
        step = self._steps[name]
        known = [each.name for each in step.ports if each.direction == direction]
        if port in known:
            return
        is_branch = step.role == "fork" and direction == "out"
        if is_branch and (port in SIDE_PORTS or port.startswith("_")):
            raise self._source.error(f"a fork's branch cannot be called {port}", offset)
        if is_branch or self.bound_steps[name].takes_any_port:
            if sum(not each.startswith("_") for each in known) == MAX_BRANCHES:
                raise self._source.error(f"a step is given at most {MAX_BRANCHES} ports", offset)
            added = Port.output(port) if direction == "out" else Port.input(port)
            ports = sorted((*step.ports, added), key=lambda each: each.is_system)
            self._steps[name] = replace(step, ports=tuple(ports))
            return
        plain = ", ".join(each for each in known if not each.startswith("_")) or "none"
        hint = suggest(port, known) or f" It has: {plain}."
        if step.role == "loop" and port == "error":
            hint = ' Put .error: under a step of its body, or give it on_error="continue".'
        elif self.bound_steps[name].kind is None and direction == "out":
            hint += f' Declare a port with @flownb.step(ports=["{port}"]).'
        raise self._source.error(f"{name} has no {direction}-port {port!r}.{hint}", offset)

    def add_wire(self, line: WireLine) -> None:
        source_port = self._port(line.source, "out")
        target_port = self._port(line.target, "in")
        texts = line.options.texts
        if (key := repr(texts)) not in self.bound_wires:
            self.bound_wires[key] = self._binder.bind_wire(line)
        ends = line.source.step, source_port, line.target.step, target_port
        options, number = self.bound_wires[key].options, self._source.line_of(line.start)
        self.wire_lines[line] = Wire(*ends, texts, options, number)

    def _port(self, end: Endpoint, direction: Literal["in", "out"]) -> str:
        step = self._steps.get(end.step)
        if step is None:
            reason = f"no step is named {end.step}.{suggest(end.step, self._steps)}"
            raise self._source.error(reason, end.start)
        port = end.port or default_port(step, direction)
        if port is None and direction == "out" and (flowing_outputs(step) or step.role == "fork"):
            example = [*flowing_outputs(step), "left"][0]
            reason = (
                f"say which port of {end.step} the wire leaves by, such as {end.step}.{example}"
            )
            raise self._source.error(reason, end.start)
        self._require_port(end.step, port or direction, direction, end.port_start)
        return port or direction

    def _distinct(self, wires: list[Wire]) -> tuple[Wire, ...]:
        """Each wire once. A wire line stands in the place of the same implied wire."""
        distinct: dict[str, Wire] = {}
        for wire in wires:
            first = distinct.setdefault(wire.id, wire)
            if first.option_texts and wire.option_texts and first != wire:
                raise GraphFault(f"line {first.line} gives this wire other options", wire)
            if wire.line and (first.line is None or wire.option_texts):
                distinct[wire.id] = wire
        return tuple(distinct.values())

    def _located(self, fault: GraphFault) -> DefinitionError:
        at = fault.at
        if isinstance(at, Wire) and at.line:
            offset = next(line.start for line, wire in self.wire_lines.items() if wire is at)
        else:
            name = at if isinstance(at, str) else at.target or at.source
            offset = self.outline.steps[name].callee_start
        return self._source.error(str(fault), offset)


def default_port(step: Step, direction: Literal["in", "out"]) -> str | None:
    """The port that a wire line means when it names none."""
    if direction == "in":
        return next(iter(message_inputs(step)), None)
    flowing = [] if step.role == "fork" else flowing_outputs(step)
    return "out" if "out" in flowing else flowing[0] if len(flowing) == 1 else None


def _call_of(line: StepLine) -> tuple[Any, ...]:
    arguments = [(item.keyword, item.stars, item.text) for item in line.arguments.items]
    return line.callee, arguments, line.options.texts
