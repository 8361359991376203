"""``once=``."""

from __future__ import annotations

from typing import Any

from flownb.engine.calls.context import Call, Context
from flownb.engine.calls.readers import Reader, hashable_key
from flownb.engine.calls.signals import Emit
from flownb.engine.concurrency.waiting import Promise
from flownb.engine.values import private_copy


def with_once(call: Call, key_of: Reader, step: str, *, emits: bool) -> Call:
    """``tools.once[step]`` has, for each key, what the step emitted and what it returned."""

    def keys_in_hand() -> dict[Any, tuple[Promise, Any]]:
        return {}

    def once(message: Any, ctx: Context) -> Any:
        tools = ctx.tools
        key = hashable_key(key_of.read(message, ctx, tools.workers))
        if key is None:
            raise ValueError(f"{step} has once=, but this message's key is empty")
        results, running = tools.once[step], tools.own(keys_in_hand)
        while (earlier := results.get(key)) is None:
            mine, at = Promise(), ctx.at if emits else None
            first, doing_it = running.setdefault(key, (mine, at))
            if first is not mine:
                if at is not None and at is doing_it:
                    raise RecursionError(f"a cycle brought {step} a key that it is working on")
                tools.stop.wait(first, patient=True)
                continue
            try:
                if key not in results:
                    sent: list[Emit] = []
                    result = call(message, ctx.noting(sent, private_copy) if emits else ctx)
                    results[key] = (sent or (), private_copy(result))
                    return result
            finally:
                del running[key]
                mine.keep()
        if tools.listener is not None:
            tools.tell("duplicate", ctx.step, ctx.at, key=key)
        # Each gets its own copy, so that no item sees another's edits.
        for entry in earlier[0]:
            ctx.send(entry.port, private_copy(entry.value))
        return private_copy(earlier[1])

    return once
