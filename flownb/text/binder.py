"""Finds what each step calls, and binds its arguments and options to that."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from flownb.engine import (
    ArgumentError,
    Binding,
    Component,
    ComponentBinding,
    FunctionBinding,
    RemoteBinding,
    Structural,
    Switch,
    Transform,
    check_options,
)
from flownb.errors import DefinitionError, suggest
from flownb.expressions import TemplateSyntaxError
from flownb.graph.model import Port
from flownb.masking import fit_to_print
from flownb.steps import registry
from flownb.text.mending import of_refused_value
from flownb.text.namespace import Namespace, undefined
from flownb.text.slips import bare_path, misplaced, passed_message
from flownb.text.source import Source
from flownb.text.syntax import Argument, StepLine, WireLine
from flownb.text.templates import template_error
from flownb.text.values import Evaluator, Listing


@dataclass(frozen=True)
class BoundStep:
    binding: Binding
    ports: tuple[Port, ...]
    description: str
    takes_any_port: bool
    kind: type[Component] | None
    listing: Listing  # keeps the text of its lambdas quotable
    is_guess: bool = False  # while a text is typed: nothing is known of the step


@dataclass(frozen=True)
class BoundWire:
    options: Mapping[str, Any]
    listing: Listing


def component_named(callee: str, namespace: Namespace) -> type[Component] | None:
    """The component that a step's dotted name stands for, if it is one."""
    module, _, stem = callee.rpartition(".")
    is_ours = module in ("", "flownb") or namespace.names.get(module) is sys.modules["flownb"]
    if is_ours and (kind := registry.find(stem)):
        return kind
    try:
        value = namespace.look_up(callee)
    except (NameError, AttributeError):
        return None
    return value if isinstance(value, type) and issubclass(value, Component) else None


def setting_names(kind: type[Component]) -> list[str]:
    """In the order that positional arguments fill them."""
    return [field.alias or name for name, field in kind.Settings.model_fields.items()]


class Binder:
    def __init__(self, source: Source, namespace: Namespace, evaluator: Evaluator) -> None:
        self._source = source
        self._namespace = namespace
        self._evaluator = evaluator

    def bind_step(self, line: StepLine) -> BoundStep:
        try:
            return self._bind(line)
        except DefinitionError:
            raise
        except ArgumentError as error:
            written = (*line.arguments.items, *line.options.items)
            self._refuse_misplaced(line, [each for each in written if each.keyword], error)
            self._refuse_strings(line, error)
            raise self._located(error, written, line.callee_start) from _users_cause(error)
        except Exception as error:
            reason = f"{line.callee} cannot be a step. {type(error).__name__}: {error}"
            raise self._source.error(reason, line.callee_start) from fit_to_print(error)

    def _refuse_misplaced(
        self, line: StepLine, named: list[Argument], error: ArgumentError
    ) -> None:
        kind = component_named(line.callee, self._namespace)
        settings = setting_names(kind) if kind else []
        for item in named:
            if item.keyword == error.argument and (reason := misplaced(line, item, settings)):
                raise self._source.error(reason, item.start) from None

    def _refuse_strings(self, line: StepLine, error: ArgumentError) -> None:
        has_tests = line.callee.removeprefix("flownb.") in ("where", "route")
        for item in (*line.arguments.items, *line.options.items):
            is_test = has_tests and error.argument is None and item in line.arguments.items
            is_at_fault = is_test or (item.keyword and item.keyword == error.argument)
            if is_at_fault and (mend := of_refused_value(item, is_test=is_test)):
                raise self._source.slip(
                    mend.reason, item.value_start, item.end, mend.meant
                ) from None

    def bind_wire(self, line: WireLine) -> BoundWire:
        try:
            options = check_options(self._options(line), on_wire=True)
        except ArgumentError as error:
            raise self._located(error, line.options.items, line.start) from None
        return BoundWire(options, self._evaluator.listing)

    def _options(self, line: StepLine | WireLine) -> dict[str, Any]:
        # The names first, so that a misspelt option is not hidden by a fault in its value.
        check_options(dict.fromkeys(line.options.texts), on_wire=isinstance(line, WireLine))
        values = {str(item.keyword): self._evaluator.value(item) for item in line.options.items}
        self._refuse_bare_paths(item for item in line.options.items if item.keyword == "map")
        return values

    def _refuse_bare_paths(self, templates: Iterable[Argument]) -> None:
        for item in templates:
            if path := bare_path(item):
                raise self._source.error(
                    "an expression goes in braces: {{" + path + "}}. "
                    "For the text itself, write {{" + repr(path) + "}}",
                    item.value_start + max(0, item.text.find(path)),
                )

    def _bind(self, line: StepLine) -> BoundStep:
        kind = component_named(line.callee, self._namespace)
        options = self._options(line)
        is_remote = options.get("module") is not None
        binding: Binding
        if kind is not None:
            self._refuse_rival(line, kind)
            args, kwargs = self._arguments(line, kind)
            if kind.name in ("map", "http_request"):
                self._refuse_bare_paths(line.arguments.items)
            if is_remote and not issubclass(kind, Structural):
                local: Binding = ComponentBinding(kind, args, kwargs, {})
                binding = RemoteBinding(kind.name, args, kwargs, options)
            else:
                local = binding = own = ComponentBinding(kind, args, kwargs, options)
                if issubclass(kind, Switch | Transform):
                    own.follow(self._functions_by_name(line, kind))
        elif is_remote and not self._is_users_function(line.callee):
            local = binding = RemoteBinding(line.stem, *self._arguments(line, None), options)
        else:
            self._check_function(line)
            self._refuse_passed_message(line)
            look_up = functools.partial(self._namespace.look_up, line.callee)
            local = binding = FunctionBinding(look_up, *self._arguments(line, None), options)
        listing = self._evaluator.listing
        ports = tuple(local.ports)
        return BoundStep(binding, ports, local.description, local.takes_any_port, kind, listing)

    def _arguments(
        self, line: StepLine, kind: type[Component] | None
    ) -> tuple[list[Any], dict[str, Any]]:
        lazy = kind.lazy_arguments if kind else ()
        positions = dict(enumerate(setting_names(kind))) if kind and lazy else {}
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        for item in line.arguments.items:
            is_lazy = not item.stars and (item.keyword or positions.get(len(args))) in lazy
            value = self._evaluator.value(item, lazy=is_lazy)
            if not item.keyword and item.stars != "**":
                args += value if item.stars else [value]
                continue
            named = {item.keyword: value} if item.keyword else value
            for keyword in named.keys() & kwargs.keys():
                raise self._source.error(f"{keyword} is given twice", item.start)
            kwargs.update(named)
        return args, kwargs

    def _functions_by_name(self, line: StepLine, kind: type[Component]) -> dict[str, Any]:
        names, positions = self._namespace.names, iter(setting_names(kind))
        given = {
            item.keyword or next(positions, ""): item.text.strip()
            for item in line.arguments.items
            if not item.stars
        }
        return {
            setting: functools.partial(names.get, text)
            for setting, text in given.items()
            if text in names and callable(names[text])
        }

    def _is_users_function(self, callee: str) -> bool:
        try:
            is_theirs = callee.partition(".")[0] in self._namespace.names
            return is_theirs and callable(self._namespace.look_up(callee))
        except AttributeError:
            return False

    def _refuse_rival(self, line: StepLine, kind: type[Component]) -> None:
        name = line.callee
        rival = self._namespace.names.get(name)
        is_function = inspect.isroutine(rival) or isinstance(rival, functools.partial)
        if is_function and not (getattr(rival, "__module__", "") or "").startswith("flownb."):
            wrapper = "flownb.map" if callable(self._namespace.names.get("map")) else "map"
            raise self._source.error(
                f"{name} is both a built-in step and a function of yours. "
                f"For yours write: {wrapper}({name}). For the built-in write: flownb.{kind.name}",
                line.callee_start,
            )

    def _check_function(self, line: StepLine) -> None:
        namespace, callee = self._namespace, line.callee
        reason = None
        try:
            function = namespace.look_up(callee)
        except NameError as error:
            known = list(namespace.known())
            if "." not in callee:
                known = [name for name in known if callable(namespace[name])] + registry.names()
            reason = undefined(error.name or "", known)
            if callee in ("error", "done", "default") and line.colon is not None:
                reason = f"a port's block starts with a dot. Write: .{callee}:"
        except AttributeError as error:
            known = registry.names() if error.obj is sys.modules["flownb"] else dir(error.obj)
            reason = f"{error}.{suggest(error.name or '', known)}"
        else:
            if function is filter:
                reason = "a flow filters with where. Write: where(test)"
            elif isinstance(function, Component):
                reason = f"a step names a component's class. Write: {type(function).__name__}"
            elif not callable(function):
                reason = f"a step needs a function, but {callee} is a {type(function).__name__}."
                if hasattr(function, "__iter__"):
                    reason += f" To loop over it, write: each({callee}):"
        if reason:
            raise self._source.error(reason, line.callee_start)

    def _refuse_passed_message(self, line: StepLine) -> None:
        if item := passed_message(line, self._namespace):
            name, rest = item.text, "(...)" * (len(line.arguments.items) > 1)
            raise self._source.error(
                f"{name} is not defined.{suggest(name, self._namespace.known())} "
                f"If it stands for the message, leave it out, as each step gets that by itself: "
                f"{line.callee}{rest}",
                item.start,
            )

    def _located(
        self, error: ArgumentError, written: tuple[Argument, ...], fallback: int
    ) -> DefinitionError:
        at_fault = [
            item
            for position, item in enumerate(written)
            if error.argument == (item.keyword or position)
        ]
        offset = at_fault[0].start if at_fault else fallback
        if isinstance(error.__cause__, TemplateSyntaxError):
            return template_error(self._source, error.__cause__, at_fault or written, offset)
        name = str(error.argument)
        if at_fault and (near := re.search(rf"{name!r}\. Did you mean '(\w+)'\?", str(error))):
            return self._source.slip(str(error), offset, offset + len(name), near[1])
        return self._source.error(str(error), offset)


def _users_cause(error: ArgumentError) -> BaseException | None:
    """What a component's own code raised. The cause of a refused value only repeats the message."""
    cause = error.__cause__
    return None if error.argument is not None or isinstance(cause, TemplateSyntaxError) else cause
