"""Lets the blocking engine await. A fiber is a stack of its own inside an asyncio task."""

from __future__ import annotations

import types
from collections.abc import Awaitable, Callable, Generator
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

T = TypeVar("T")


class Fiber(greenlet):
    pass


def in_fiber() -> bool:
    return type(getcurrent()) is Fiber


def await_in_fiber(awaitable: Awaitable[T]) -> T:
    """Await from blocking code, letting the event loop's other tasks run meanwhile.

    The coroutine runs on this fiber's stack, so it may itself block, as ``ctx.emit`` does.
    """
    task = getcurrent().parent
    assert task is not None
    steps = awaitable.__await__()
    try:
        waiting_on = steps.send(None)
        while True:
            try:
                task.switch(waiting_on)
            except BaseException as thrown:
                waiting_on = steps.throw(thrown)
            else:
                waiting_on = steps.send(None)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]


async def run_in_fiber(function: Callable[[], None]) -> None:
    await _relay(function)


@types.coroutine
def _relay(function: Callable[[], None]) -> Generator[Any, None, None]:
    fiber = Fiber(function)
    fiber.gr_context = getcurrent().gr_context
    waiting_on = fiber.switch()
    while not fiber.dead:
        try:
            yield waiting_on
        except BaseException as thrown:
            waiting_on = fiber.throw(thrown)
        else:
            waiting_on = fiber.switch()
