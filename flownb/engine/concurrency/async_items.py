"""Steps through an async iterator in one task, whichever tasks ask for its items.

Cancel scopes, task groups and context variables inside an async generator all depend on that.
"""

from __future__ import annotations

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator
from typing import Any

Requests = asyncio.Queue[asyncio.Future[Any]]


class InOneTask:
    def __init__(self, iterator: AsyncIterator[Any]) -> None:
        self._iterator = iterator
        self._task: asyncio.Task[None] | None = None

    def __aiter__(self) -> InOneTask:
        return self

    async def __anext__(self) -> Any:
        loop = asyncio.get_running_loop()
        if self._task is None or self._task.done() or self._task.get_loop() is not loop:
            self._requests: Requests = asyncio.Queue()
            self._task = loop.create_task(_serve(self._iterator, self._requests))
            weakref.finalize(self, _cancel, self._task)
        self._requests.put_nowait(answer := loop.create_future())
        try:
            item, error = await answer
        except asyncio.CancelledError:
            self._task.cancel()
            raise
        if error is not None:
            raise error
        return item

    async def aclose(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])


async def _serve(iterator: AsyncIterator[Any], requests: Requests) -> None:
    try:
        while True:
            answer = await requests.get()
            try:
                outcome = await anext(iterator), None
            except BaseException as error:
                outcome = None, error  # type: ignore[assignment]
            if answer.cancelled():
                return
            answer.set_result(outcome)
            if outcome[1] is not None:
                return
    finally:
        if hasattr(iterator, "aclose"):
            await iterator.aclose()


def _cancel(task: asyncio.Task[None]) -> None:
    with contextlib.suppress(RuntimeError):  # its loop has closed
        task.get_loop().call_soon_threadsafe(task.cancel)
