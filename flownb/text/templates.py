"""Checks each template against the schemas on its two sides, where they are known."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Union

from flownb.engine import Switch
from flownb.errors import DefinitionError
from flownb.expressions import TemplateSyntaxError, check_template
from flownb.graph.model import Step, Wire
from flownb.graph.scopes import Scopes
from flownb.text.source import Source
from flownb.text.syntax import Argument, Outline, WireLine


def template_error(
    source: Source, error: TemplateSyntaxError, written: Sequence[Argument], fallback: int
) -> DefinitionError:
    """*error* with its caret inside the string, or at *fallback* if that is written elsewhere."""
    for item in written:
        if error.text and (found := item.text.find(error.text)) >= 0:
            return source.error(error.reason, item.value_start + found + error.offset)
    return source.error(str(error), fallback)


class TemplateCheck:
    def __init__(self, outline: Outline, scopes: Scopes) -> None:
        self._outline = outline
        self._scopes = scopes
        self._steps = scopes.steps
        self._taken: dict[str, Any] = {}  # the type that each step's own work gets
        self._json_schemas: dict[tuple[int, bool], tuple[Any, dict[str, Any]]] = {}

    def run(self, wire_lines: Mapping[WireLine, Wire]) -> None:
        for name in self._scopes.order:
            self._check_step(self._steps[name])
        for line, wire in wire_lines.items():
            if template := _map_template(wire.options):
                sent, wanted = self._sent(wire), self._wanted(wire)
                self._check(template, sent, wanted, line.options.items, line.start)
        for wires in self._scopes.feeders.values():
            for wire in wires:
                self._check_built_message(wire)

    def _check_step(self, step: Step) -> None:
        line, options = self._outline.steps[step.name], step.binding.options
        arriving = _either(
            None if "map" in wire.options else self._sent(wire)
            for wire in self._scopes.feeders[step.name]
        )
        accepted = _accepted(step, step.inputs[0].name) if step.inputs else None
        if template := _map_template(options):
            self._check(template, arriving, accepted, line.options.items, line.start)
        taken = accepted if accepted is not None or "map" in options else arriving
        self._taken[step.name] = taken
        for template in step.binding.templates():
            self._check(template, taken, None, line.arguments.items, line.start)

    def _check_built_message(self, wire: Wire) -> None:
        """A ``map`` step's template must build what the next step takes."""
        binding, line = self._steps[wire.source].binding, self._outline.steps[wire.source]
        is_map = getattr(getattr(binding, "component", None), "name", None) == "map"
        as_built = "into" not in binding.options and "map" not in wire.options
        if is_map and as_built and wire.source_port == "out":
            for template in binding.templates():
                self._check(template, None, self._wanted(wire), line.arguments.items, line.start)

    def _sent(self, wire: Wire) -> Any:
        step = self._steps[wire.source]
        port = next(port for port in step.outputs if port.name == wire.source_port)
        if "into" in step.binding.options:
            return None
        passes_on = port.flows_on and isinstance(getattr(step.binding, "component", None), Switch)
        return self._taken.get(step.name) if passes_on else port.schema

    def _wanted(self, wire: Wire) -> Any:
        step = self._steps[wire.target]
        if "map" in step.binding.options or wire.target_port.startswith("_"):
            return None
        return _accepted(step, wire.target_port)

    def _check(
        self, template: Any, given: Any, wanted: Any, written: Sequence[Argument], start: int
    ) -> None:
        try:
            check_template(
                template, self._json(given, is_read=True), self._json(wanted, is_read=False)
            )
        except TemplateSyntaxError as error:
            fallback = written[0].start if written else start
            raise template_error(self._outline.source, error, written, fallback) from None

    def _json(self, schema: Any, *, is_read: bool) -> dict[str, Any] | None:
        if schema is None:
            return None
        # By identity, as a type need not be hashable; the entry keeps it alive.
        key = id(schema), is_read
        if key not in self._json_schemas:
            from flownb.text.json_schemas import json_schema_of

            self._json_schemas[key] = schema, json_schema_of(schema, is_read=is_read)
        return self._json_schemas[key][1]


def _map_template(options: Mapping[str, Any]) -> Any:
    return options["map"].template if "map" in options else None


def _accepted(step: Step, port_name: str) -> Any:
    if "schema" in step.binding.options:
        return step.binding.options["schema"].schema
    return next(port.schema for port in step.inputs if port.name == port_name)


def _either(schemas: Iterable[Any]) -> Any:
    """The type that covers all *schemas*; None if there are none, or one is unknown."""
    known = list(schemas)
    if not known or any(schema is None for schema in known):
        return None
    return functools.reduce(lambda left, right: Union[left, right], known)  # noqa: UP007
