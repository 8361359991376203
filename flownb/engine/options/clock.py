"""Adds up the time that a step's own work takes."""

from __future__ import annotations

from time import perf_counter
from typing import Any

from flownb.engine.calls.context import Call, Context


def clocked(call: Call) -> Call:
    def on_the_clock(message: Any, ctx: Context) -> Any:
        tally, started = ctx.tools.tally, perf_counter() - ctx.downstream
        try:
            result = call(message, ctx)
        except BaseException:
            seconds = perf_counter() - ctx.downstream - started
            tally.wasted[ctx.step] += seconds
            raise
        seconds = perf_counter() - ctx.downstream - started
        tally.seconds[ctx.step] += seconds
        return result

    return on_the_clock
