"""Every wait in the engine: it works in a thread or a fiber, and a stop cuts it short."""

from __future__ import annotations

import contextlib
import math
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar, Token
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

from flownb.engine.concurrency.fibers import await_in_fiber, in_fiber
from flownb.engine.concurrency.swallowing import keep_from_being_swallowed

GRACE_SECONDS = 0.5  # for calls in flight to finish after an interrupt

_CURRENT: ContextVar[Stop] = ContextVar("flownb_stop")


class Cancelled(BaseException):
    """Unwinds the work of a run that has been stopped. Its item stays pending."""


class Promise:
    """A result that another thread or fiber will give. A tenth of the cost of a Future."""

    __slots__ = ("done", "error", "value", "wakers")

    def __init__(self) -> None:
        self.done = False
        self.value: Any = None
        self.error: BaseException | None = None
        self.wakers: list[Callable[[Any], None]] = []

    def keep(self, value: Any = None, error: BaseException | None = None) -> None:
        self.value, self.error = value, error
        self.done = True
        for wake in self.wakers[:]:
            wake(None)

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class Stop:
    """Whether a run has been told to stop. It takes no lock, so a signal handler may ask."""

    __slots__ = ("_deadline", "abandoned", "cause", "listeners", "requested")

    def __init__(self) -> None:
        self.requested = False  # no new work starts
        self.abandoned = False  # the run is over: what is still going must leave no mark
        self.cause: BaseException | None = None
        self._deadline = math.inf
        self.listeners: set[Callable[[Any], None]] = set()

    def request(self) -> None:
        if not self.requested:
            self._deadline = monotonic() + GRACE_SECONDS
            self.requested = True
        for listener in list(self.listeners):
            listener(None)

    def because_of(self, error: BaseException) -> None:
        """Request it, and keep the first reason."""
        if self.cause is None and not self.abandoned and not isinstance(error, Cancelled):
            self.cause = error
        self.request()

    def follow_enclosing_run(self) -> Token[Stop]:
        """A flow that a step runs stops with that step's flow."""
        tie = _CURRENT.set(self)
        if tie.old_value is not Token.MISSING and not tie.old_value.abandoned:
            tie.old_value.listeners.add(self._follow)
        return tie

    def _follow(self, _: object) -> None:
        self.request()

    def stop_following(self, tie: Token[Stop]) -> None:
        if tie.old_value is not Token.MISSING:
            tie.old_value.listeners.discard(self._follow)
            if tie.old_value.requested and not tie.old_value.abandoned:
                keep_from_being_swallowed(sys._getframe())
        _CURRENT.reset(tie)

    def abandon(self) -> None:
        self.abandoned = True
        self.request()

    def check(self) -> None:
        if self.requested:
            raise Cancelled

    def is_overdue(self) -> bool:
        """Whether calls in flight have had their time to finish."""
        return self.abandoned or monotonic() >= self._deadline

    def sleep(self, seconds: float) -> None:
        self.wait(Promise(), seconds)

    def wait(self, promise: Promise, seconds: float = math.inf, *, patient: bool = False) -> bool:
        """Wait until *promise* is kept, or return False after *seconds*.

        Raises Cancelled on a stop: at once, or after the grace period if *patient*.
        """
        if promise.done:
            return True
        waiter = _FiberWaiter() if in_fiber() else _ThreadWaiter()
        wake = waiter.put
        promise.wakers.append(wake)
        self.listeners.add(wake)
        now = monotonic()
        until = now + seconds
        try:
            while not promise.done:
                if self.requested and (not patient or self.is_overdue()):
                    raise Cancelled
                if now >= until:
                    return False
                waiter.block(min(until, self._deadline) - now)
                now = monotonic()
            return True
        finally:
            self.listeners.discard(wake)
            promise.wakers.remove(wake)


class _ThreadWaiter(SimpleQueue[Any]):
    def block(self, seconds: float) -> None:
        # A signal that reaches another thread does not wake the main one, so it looks up often.
        try:  # noqa: SIM105
            self.get(timeout=min(seconds, 0.2))
        except Empty:
            pass


class _FiberWaiter:
    def __init__(self) -> None:
        import asyncio

        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()

    def put(self, _: Any) -> None:
        with contextlib.suppress(RuntimeError):  # the caller's loop has closed
            self._loop.call_soon_threadsafe(self._woken.set)

    def block(self, seconds: float) -> None:
        timer = None if seconds == math.inf else self._loop.call_later(seconds, self._woken.set)
        try:
            await_in_fiber(self._woken.wait())
        finally:
            self._woken.clear()
            if timer:
                timer.cancel()


class Permits:
    """A semaphore that serves its waiters in order."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._lock = threading.Lock()
        self._queue: deque[Promise] = deque()

    def acquire(self, stop: Stop) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            turn = Promise()
            self._queue.append(turn)
        try:
            stop.wait(turn)
        except BaseException:
            self._give_up(turn)
            raise

    def take_if_free(self) -> bool:
        with self._lock:
            is_free = self._free > 0
            self._free -= is_free
        return is_free

    def _give_up(self, turn: Promise) -> None:
        with self._lock:
            if turn in self._queue:
                return self._queue.remove(turn)
        return self.release()

    def release(self) -> None:
        with self._lock:
            if not self._queue:
                self._free += 1
                return
            turn = self._queue.popleft()
        turn.keep()
