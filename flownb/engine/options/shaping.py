"""``map=``, ``schema=`` and ``into=``: what goes into a step, and how its result comes out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from flownb.engine.calls.context import Call, Context, Tools
from flownb.engine.calls.readers import Reader
from flownb.engine.calls.signals import DROP, NOTHING, Emit
from flownb.engine.values.tables import fields_in

CALLS_USERS_CODE = True
EACH_FIELD = "*"


def map_of(step: str) -> str:
    """The name that the samples of a step's ``map=`` go by."""
    return f"{step} map"


def with_map(call: Call, reader: Reader, step: str) -> Call:
    name = map_of(step)
    return lambda message, ctx: call(read_sampled(reader, message, ctx, ctx.tools, name), ctx)


def read_sampled(reader: Reader, message: Any, place: Any, tools: Tools, name: str) -> Any:
    if tools.sampled is None:
        return reader.read(message, place, tools.workers)
    return tools.sampled(name, lambda own: reader.read(own, place, tools.workers), message)


def with_schema(call: Call, check: Callable[[Any], Any]) -> Call:
    return lambda message, ctx: call(check(message), ctx)


def without_hidden_fields(call: Call) -> Call:
    def unaware(message: Any, ctx: Context) -> Any:
        if (hidden := ctx.tools.hidden.get(ctx.step)) and type(message) is dict:
            message = {name: value for name, value in message.items() if name not in hidden}
        return call(message, ctx)

    return unaware


def with_into(call: Call, field: str, *, emits: bool) -> Call:
    def beside(message: Any, ctx: Context) -> Any:
        row, put = row_for(field, message), ctx.tools.tally.fields_put
        if not emits:
            return put_into(row, field, call(message, ctx), put)

        def send(port: str, value: Any) -> Any:
            sent = value if port == "_control" else _with_result({**row}, field, value, put)
            return ctx.send(port, sent)

        return put_into(row, field, call(message, ctx.through(send)), put)

    return beside


def row_for(field: str, message: Any) -> dict[Any, Any]:
    """A copy of *message*, for the result to go into."""
    if type(message) is dict:
        return message.copy()
    if (fields := fields_in(message)) is None:
        raise TypeError(
            f"into={field!r} adds a field to a dict, but a {type(message).__name__} arrived"
        )
    return dict(fields)


def put_into(row: dict[Any, Any], field: str, result: Any, put: dict[Any, Any]) -> Any:
    """*put* gains the names of the fields that it sets."""
    if type(result) is not Emit:
        return _with_result(row, field, result, put)
    if result is DROP or result is NOTHING:
        return result
    return Emit(result.port, _with_result({**row}, field, result.value, put))


def _with_result(row: dict[Any, Any], field: str, result: Any, put: dict[Any, Any]) -> Any:
    if field != EACH_FIELD:
        row[field], put[field] = result, None
        return row
    if (fields := result if type(result) is dict else fields_in(result)) is None:
        came = "None" if result is None else f"a {type(result).__name__}"
        raise TypeError(
            f'into="*" takes the fields of a dict or a model, but the step gave {came}. Return '
            'one of those, or name a field for it, as in into="label"'
        )
    row.update(fields)
    if not put.keys() >= fields.keys():
        put.update(dict.fromkeys(fields))
    return row
