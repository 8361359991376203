"""Adds up a step's own calls: their number, their time, and what they count."""

from __future__ import annotations

from time import perf_counter
from types import FrameType
from typing import Any

from flownb.engine.calls.context import Call, Context
from flownb.engine.calls.counting import COUNTED, Counted

CALLS_USERS_CODE = True


def clocked(call: Call) -> Call:
    def on_the_clock(message: Any, ctx: Context) -> Any:
        tally, started = ctx.tools.tally, perf_counter() - ctx.downstream
        try:
            result = call(message, ctx)
        except BaseException:
            seconds = perf_counter() - ctx.downstream - started
            tally.wasted[ctx.step] += seconds
            tally.calls[ctx.step] += 1
            raise
        seconds = perf_counter() - ctx.downstream - started
        tally.seconds[ctx.step] += seconds
        tally.calls[ctx.step] += 1
        return result

    return on_the_clock


def counted_from_afar(call: Call) -> Call:
    """For work that goes on in other threads or tasks, whose stacks do not show its step."""

    def telling(message: Any, ctx: Context) -> Any:
        token = COUNTED.set(ctx.counted)
        try:
            return call(message, ctx)
        finally:
            COUNTED.reset(token)

    return telling


def counts_in(frame: FrameType) -> Counted | None:
    ctx: Context | None = frame.f_locals.get("ctx")
    return None if ctx is None else ctx.counted
