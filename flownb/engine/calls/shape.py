"""What a function's signature says about how it wants to be called."""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from flownb.engine.calls.context import Context
from flownb.engine.values.models import is_model


@dataclass(frozen=True)
class Shape:
    """How a callable wants to be called."""

    signature: inspect.Signature | None = None  # None for some of Python's own functions
    schema: Any = None  # what the message is validated into
    returns: Any = None  # the model it says that it returns
    context_parameter: str | None = None
    is_async: bool = False
    is_generator: bool = False


def shape_of(function: Any) -> Shape:
    if is_model(function):
        return Shape(schema=function, returns=function)
    layers = list(_layers(function))
    # A blocking wrapper may run the coroutine itself, so only what is called first counts.
    called = next(layer for layer in layers if inspect.isroutine(layer) or layer is layers[-1])
    is_async = inspect.iscoroutinefunction(called)
    is_async_generator = any(map(inspect.isasyncgenfunction, layers))
    is_generator = is_async_generator or any(map(inspect.isgeneratorfunction, layers))
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        signature = None
    names = getattr(layers[-1], "__globals__", {})
    parameters = signature.parameters if signature else {}
    hints = {name: _resolve(value.annotation, names) for name, value in parameters.items()}
    context_parameter = next((name for name, hint in hints.items() if _is_context(hint)), None)
    first = next((hint for name, hint in hints.items() if name != context_parameter), None)
    returns = _resolve(signature.return_annotation, names) if signature else None
    return Shape(
        signature,
        first if _holds_models(first) else None,
        returns if _holds_models(returns) else None,
        context_parameter,
        is_async or is_async_generator,
        is_generator,
    )


def element_of(schema: Any) -> Any:
    """What one of a batch's inputs, or results, is."""
    inner = [part for part in typing.get_args(schema) if part is not type(None)]
    if typing.get_origin(schema) is list:
        return inner[0]
    is_wrapped = typing.get_origin(schema) is typing.Annotated or len(inner) == 1
    return element_of(inner[0]) if is_wrapped else schema


def _layers(function: Any) -> Iterable[Any]:
    """*function* and all that it wraps, since a decorator or a partial hides ``async``."""
    while True:
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif callable(getattr(function, "__wrapped__", None)):
            function = function.__wrapped__
        elif inspect.isroutine(function) or isinstance(function, type):
            return
        else:
            yield type(function).__call__
            return


def _resolve(annotation: Any, names: dict[str, Any]) -> Any:
    if not isinstance(annotation, str):
        return annotation
    holder = types.SimpleNamespace(__annotations__={"hint": annotation})
    try:
        return typing.get_type_hints(holder, names, include_extras=True)["hint"]
    except Exception:  # a name that exists only for type checkers
        return Context if annotation.rpartition(".")[2] == "Context" else None


def _is_union(hint: Any) -> bool:
    return typing.get_origin(hint) in (typing.Union, types.UnionType)


def _is_context(hint: Any) -> bool:
    return hint is Context or (_is_union(hint) and Context in typing.get_args(hint))


def _holds_models(hint: Any) -> bool:
    inner = typing.get_args(hint)
    if typing.get_origin(hint) in (list, typing.Annotated):
        return bool(inner) and _holds_models(inner[0])
    if _is_union(hint):
        return all(part is type(None) or _holds_models(part) for part in inner)
    return is_model(hint)
