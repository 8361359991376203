"""``timeout=``. The time that a step's messages spend downstream is not its own."""

from __future__ import annotations

from time import monotonic
from typing import Any

from flownb.engine.calls.context import Call, Context
from flownb.engine.concurrency.fibers import await_in_fiber, in_fiber
from flownb.engine.concurrency.waiting import Cancelled


def timed_out(step: str, seconds: float) -> TimeoutError:
    return TimeoutError(f"{step} timed out after {seconds:g} s")


def with_timeout(call: Call, seconds: float, step: str, *, sees_context: bool) -> Call:
    """Python cannot end a blocking call, so it runs in a thread that may be left behind."""

    def timed(message: Any, ctx: Context) -> Any:
        promise = ctx.tools.workers.in_thread(call, message, ctx)
        if not ctx.tools.stop.wait(promise, seconds, patient=True):
            raise timed_out(step, seconds)
        return promise.result()

    def timed_and_told(message: Any, ctx: Context) -> Any:
        deadline = monotonic() + seconds
        sending = False

        def send(port: str, value: Any) -> Any:
            nonlocal deadline, sending
            sending = True
            left = deadline - monotonic()
            try:
                if left <= 0:
                    raise Cancelled
                return ctx.send(port, value)
            finally:
                deadline = monotonic() + left
                sending = False

        one_try, stop = ctx.through(send), ctx.tools.stop
        promise = ctx.tools.workers.in_thread(call, message, one_try)
        while sending or deadline > monotonic():
            left = min(seconds, 0.05) if sending else deadline - monotonic()
            if stop.wait(promise, left, patient=True):
                if stop.requested or not isinstance(promise.error, Cancelled):
                    return promise.result()
                break
        one_try.expired = True
        raise timed_out(step, seconds)

    return timed_and_told if sees_context else timed


def with_async_timeout(call: Call, seconds: float, step: str, *, sees_context: bool) -> Call:
    """An async call is cancelled, and needs no thread."""
    import asyncio

    async def within_limit(message: Any, ctx: Context) -> Any:
        clock = asyncio.get_running_loop().time
        limit = asyncio.timeout(seconds)

        def left() -> float:
            return (limit.when() or 0.0) - clock()

        def send(port: str, value: Any) -> Any:
            if (remaining := left()) <= 0:
                raise TimeoutError
            limit.reschedule(None)
            try:
                return ctx.send(port, value)
            finally:
                limit.reschedule(clock() + remaining)

        try:
            async with limit:
                result = call(message, ctx.through(send) if sees_context else ctx)
        except TimeoutError:
            if not limit.expired() and left() > 0:
                raise
        else:
            if left() > 0:  # else it blocked the loop, or swallowed the cancellation
                return result
        raise timed_out(step, seconds)

    def timed(message: Any, ctx: Context) -> Any:
        if in_fiber():
            return await_in_fiber(within_limit(message, ctx))
        workers = ctx.tools.workers
        return workers.finish(workers.in_fiber(timed, message, ctx))

    return timed
