"""Tests, keys and templates, in each way that users write them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import CoroutineType
from typing import Any

from flownb.engine.concurrency.workers import Workers
from flownb.errors import suggest
from flownb.expressions import compile_template, compile_test, has_expression

CALLS_USERS_CODE = True
PLAIN_KEYS = frozenset({int, str})  # keys of these types are looked up as they are


@dataclass(frozen=True)
class Reader:
    """A function of a message: a test, a key or a template.

    One that *needs_place* takes a second argument, which has ``item``, ``parent`` and ``meta``.
    """

    function: Callable[..., Any]
    needs_place: bool = False
    template: Any = None

    def __call__(self, message: Any, place: Any) -> Any:
        return self.function(message, place) if self.needs_place else self.function(message)

    def read(self, message: Any, place: Any, workers: Workers) -> Any:
        """The same, for a function that may be async. What a template gives is data."""
        value = self.function(message, place) if self.needs_place else self.function(message)
        if type(value) is CoroutineType and self.template is None:
            return workers.awaited(value)
        return value


def template_reader(template: Any) -> Reader:
    compiled = compile_template(template)
    return Reader(compiled.function, compiled.uses_place, compiled)


def function_or_template(value: Any) -> Reader:
    return Reader(value) if callable(value) else template_reader(value)


def reader_of_test(test: Any) -> Reader:
    if callable(test):
        return Reader(test)
    if not isinstance(test, str) or not has_expression(test):
        came = repr(test) if isinstance(test, str | bool) else f"a {type(test).__name__}"
        raise ValueError(
            "a test is a function, such as lambda row: row['delay'] > 15, or an expression, such "
            f'as "{{{{$.delay > 15}}}}", not {came}'
        )
    compiled = compile_test(test)
    return Reader(compiled.function, compiled.uses_place, compiled)


def key_reader(key: Any) -> Reader:
    if callable(key) or (isinstance(key, str) and has_expression(key)):
        return function_or_template(key)
    if not isinstance(key, str):
        raise ValueError(
            f'a key is a field name, a function or an "{{{{expression}}}}", not {key!r}'
        )

    def field(message: Any) -> Any:
        if type(message) is dict and key in message:
            return message[key]
        if key in (fields := _fields_of(message)):
            return fields[key]
        raise LookupError(
            f"the {type(message).__name__} that came has no field {key!r} to use as its key."
            + suggest(key, map(str, fields))
        )

    return Reader(field)


def _fields_of(message: Any) -> Mapping[str, Any]:
    if isinstance(message, Mapping):
        return message
    if hasattr(message, "_asdict"):
        return dict(message._asdict())
    slots = getattr(message, "__slots__", ())
    return getattr(message, "__dict__", None) or {name: getattr(message, name) for name in slots}
