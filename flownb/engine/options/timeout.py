"""``timeout=``. The time that a step's messages spend downstream is not its own."""

from __future__ import annotations

from time import monotonic
from typing import Any

from flownb.engine.calls.context import Call, Context, Tools
from flownb.engine.calls.signals import Deferred, Retryable
from flownb.engine.concurrency.fibers import await_in_fiber, in_fiber
from flownb.engine.concurrency.waiting import Cancelled, Promise

# Calls that have timed out and still hold a thread.
MOST_OF_A_RUN, MOST_OF_A_PROCESS = 100, 1000
_in_this_process: set[Promise] = set()


def _leave_behind(promise: Promise, tools: Tools) -> None:
    for calls in (tools.own(set[Promise]), _in_this_process):
        calls.add(promise)
        promise.wakers.append(lambda _, calls=calls: calls.discard(promise))  # type: ignore[misc]
        if promise.done:
            calls.discard(promise)


def _wait_for_room(tools: Tools, step: str, seconds: float) -> None:
    own, deadline = tools.own(set[Promise]), monotonic() + max(seconds, 1.0)
    while len(own) >= MOST_OF_A_RUN or len(_in_this_process) >= MOST_OF_A_PROCESS:
        if tools.halted is not None or monotonic() > deadline:
            is_own = len(own) >= MOST_OF_A_RUN
            why = (
                f"{MOST_OF_A_RUN if is_own else MOST_OF_A_PROCESS:,} calls have timed out and not "
                "returned, and each holds a thread. Give the client a timeout of its own"
                + ("" if is_own else ", and restart Python")
            )
            raise Deferred if tools.halt(step, why) else Retryable(why)
        tools.stop.sleep(0.02)


def timed_out(step: str, seconds: float) -> TimeoutError:
    return TimeoutError(f"{step} timed out after {seconds:g} s")


def with_timeout(call: Call, seconds: float, step: str, *, sees_context: bool) -> Call:
    """Python cannot end a blocking call, so it runs in a thread that may be left behind."""

    def timed(message: Any, ctx: Context) -> Any:
        if _in_this_process:
            _wait_for_room(ctx.tools, step, seconds)
        promise = ctx.tools.workers.in_thread(call, message, ctx)
        if not ctx.tools.stop.wait(promise, seconds, patient=True):
            _leave_behind(promise, ctx.tools)
            raise timed_out(step, seconds)
        return promise.result()

    def timed_and_told(message: Any, ctx: Context) -> Any:
        if _in_this_process:
            _wait_for_room(ctx.tools, step, seconds)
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
        _leave_behind(promise, ctx.tools)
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
