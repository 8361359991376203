"""What a step's result depends on: its function, its arguments, and parts of its context."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from flownb.engine.calls.shape import shape_of
from flownb.engine.define.binding import Binding, ComponentBinding, FunctionBinding
from flownb.engine.define.component import Component, Transform
from flownb.identity.arguments import PATIENCE
from flownb.identity.functions import Describer, Description
from flownb.identity.parameters import Use, use_of
from flownb.identity.values import is_ours

PLACE = ("index", "total", "item", "parent", "source")
_IN_META = {"index", "total"}


Describe = Callable[[], Description]  # the step, which most need not be


class Reads(NamedTuple):
    fields: tuple[str, ...] | None  # of a dict; None for all of it
    place: tuple[str, ...]  # of the context
    uses_answers: bool  # of ctx.emit, which come from the steps after it
    fields_of_item: tuple[str, ...] | None = None  # likewise, if it reads `ctx.item`


def describe_step(binding: Binding, describer: Describer, **more: Any) -> Description:
    """*more* are further values that count, by their names."""
    if isinstance(binding, FunctionBinding):
        core = {} if binding.core is None else {"core": binding.core}
        return describer.describe(binding.function, arguments_of(binding) | core | more)
    if not isinstance(binding, ComponentBinding):
        module = {"module=": binding.options["module"]}
        return describer.describe(binding.offered_as, arguments_of(binding) | module | more)  # type: ignore[attr-defined]
    component = binding.component
    if not is_ours(type(component)):
        return describer.describe(component.handle, more)
    if (function := _function_of(component)) is not None:
        return describer.describe(function, more)
    description = describer.describe(component.name, _settings_of(component) | more)
    description.watched.attributes(component, "settings")
    return description


def arguments_of(binding: Any) -> dict[str, Any]:
    names = parameter_names(binding)[1:]
    by_place = {
        names[place] if place < len(names) else f"argument {place + 1}": value
        for place, value in enumerate(binding.args)
    }
    return by_place | binding.kwargs  # type: ignore[no-any-return]


def parameter_names(binding: Binding) -> list[str]:
    """Those that can be given by position, from the message's on."""
    return _positional(binding.shape) if isinstance(binding, FunctionBinding) else []


def _positional(shape: Any) -> list[str]:
    parameters = shape.signature.parameters.values() if shape.signature else ()
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    return [at.name for at in parameters if at.kind in kinds and at.name != shape.context_parameter]


def _settings_of(component: Component) -> dict[str, Any]:
    """Only those that were given, so that a release may add one and change no key."""
    settings = component.settings
    given = settings.model_fields_set - set(PATIENCE)
    return {name: value for name, value in settings if name in given}


def _function_of(component: Component) -> Any:
    """That of ``map(function)``."""
    function = getattr(component.settings, "function", None)
    return function if isinstance(component, Transform) and callable(function) else None


def code_of(binding: Binding) -> Any:
    """Its function, or else what stands for that."""
    if isinstance(binding, FunctionBinding):
        return binding.function if binding.core is None else (binding.function, binding.core)
    if not isinstance(binding, ComponentBinding):
        return None
    return (
        _settings_of(binding.component)
        if is_ours(type(binding.component))
        else type(binding.component)
    )


def reads_of(binding: Binding, describe: Describe) -> Reads:
    if "batch" in binding.options:  # its function gets a list, and the context of no one item
        return Reads(None, (), False)
    if isinstance(binding, FunctionBinding):
        return _of_function(binding.function, binding.shape, binding.core, describe)
    if not isinstance(binding, ComponentBinding):
        return Reads(None, (), False)
    component = binding.component
    if not is_ours(type(component)):
        context, _, message = [*inspect.signature(component.handle).parameters, "", "", ""][:3]
        fields = use_of(component.handle, message).fields
        return Reads(fields, *_of_context(use_of(component.handle, context), describe))
    if (function := _function_of(component)) is not None:
        return _of_function(function, shape_of(function), None, describe)
    return Reads(None, place_in(component.templates()), False)


def place_in(templates: Iterable[Any]) -> tuple[str, ...]:
    """What they read of the context."""
    text = " ".join(repr(each.source) for each in templates if each.uses_place)
    words = {"index": "$meta", "total": "$meta", "item": "$item", "parent": "$parent"}
    read = [name for name, word in words.items() if word in text]
    if "totalChunks" not in text and text.count("$meta") == text.count("$meta."):
        read = [name for name in read if name != "total"]
    return tuple(read)


def _of_function(function: Any, shape: Any, core: Any, describe: Describe) -> Reads:
    first, its_shape = (function, shape) if core is None else (core, shape_of(core))
    fields = use_of(first, next(iter(_positional(its_shape)), None)).fields
    if shape.context_parameter is None:
        return Reads(fields, (), False)
    return Reads(fields, *_of_context(use_of(function, shape.context_parameter), describe))


def _of_context(use: Use, describe: Describe) -> tuple[tuple[str, ...], bool, Any]:
    # A context that is handed on may be read by any of the code that the function reaches.
    read = set(describe().facts.names if use.attributes is None else use.attributes)
    if use.attributes is None and not read.isdisjoint(("getattr", "format", "attrgetter")):
        read |= {name for name in PLACE if any(name in text for text in describe().facts.strings)}
    read |= _IN_META if "meta" in read else set()
    uses_answers = "emit" in read and "emit" in describe().facts.results_used
    return tuple(name for name in PLACE if name in read), uses_answers, use.fields_of_item
