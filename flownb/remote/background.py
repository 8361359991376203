"""The event loop that a process's connections live on. No user's code runs there."""

from __future__ import annotations

import asyncio
import importlib.util
import math
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from time import monotonic
from typing import Any, TypeVar

from flownb.engine import Cancelled, Context, Promise

T = TypeVar("T")

_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process, since a fork leaves threads behind
_starting = threading.Lock()


def network_loop() -> asyncio.AbstractEventLoop:
    """It runs for good, because a connection must answer pings between runs."""
    with _starting:
        if (loop := _loops.get(os.getpid())) is None:
            maker: Any = asyncio
            if importlib.util.find_spec("uvloop"):  # far cheaper to wake from another thread
                maker = importlib.import_module("uvloop")
            loop = _loops[os.getpid()] = maker.new_event_loop()
            threading.Thread(target=loop.run_forever, name="flownb-network", daemon=True).start()
        return loop


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, network_loop())


def wait(promise: Promise, ctx: Context, timeout: float | None, seconds: float = math.inf) -> bool:
    """Wait for *seconds* at most. Raises Cancelled if the try, given its *timeout*, is given up."""
    if timeout is None:
        return ctx.tools.stop.wait(promise, seconds, patient=True)
    until, pause = monotonic() + seconds, min(timeout, 1)
    while not ctx.tools.stop.wait(promise, min(pause, seconds), patient=True):
        if ctx.expired:
            raise Cancelled
        if monotonic() >= until:
            return False
    return True


def result_of(future: Future[T], ctx: Context, timeout: float | None) -> T:
    ended = Promise()
    future.add_done_callback(ended.keep)
    wait(ended, ctx, timeout)
    return future.result()
