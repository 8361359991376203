"""``map=``, ``schema=`` and ``into=``: what goes into a step, and how its result comes out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

from flownb.engine.calls.context import Call, Context
from flownb.engine.calls.readers import Reader
from flownb.engine.calls.signals import DROP, NOTHING, Emit

CALLS_USERS_CODE = True


def with_map(call: Call, reader: Reader) -> Call:
    return lambda message, ctx: call(reader.read(message, ctx, ctx.tools.workers), ctx)


def with_schema(call: Call, check: Callable[[Any], Any]) -> Call:
    return lambda message, ctx: call(check(message), ctx)


def with_into(call: Call, field: str, *, emits: bool) -> Call:
    def beside(message: Any, ctx: Context) -> Any:
        row = row_for(field, message)
        if not emits:
            return put_into(row, field, call(message, ctx))

        def send(port: str, value: Any) -> Any:
            return ctx.send(port, value if port == "_control" else {**row, field: value})

        return put_into(row, field, call(message, ctx.through(send)))

    return beside


def row_for(field: str, message: Any) -> dict[Any, Any]:
    """A copy of *message*, for the result to go into."""
    if not isinstance(message, dict | Mapping | BaseModel):
        raise TypeError(
            f"into={field!r} adds a field to a dict, but a {type(message).__name__} arrived"
        )
    return dict(message)


def put_into(row: dict[Any, Any], field: str, result: Any) -> Any:
    if type(result) is not Emit:
        row[field] = result
        return row
    if result is DROP or result is NOTHING:
        return result
    return Emit(result.port, {**row, field: result.value})
