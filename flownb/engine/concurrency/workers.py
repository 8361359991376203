"""The threads and fibers of one run."""

from __future__ import annotations

import contextlib
import contextvars
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from flownb.engine.concurrency.fibers import await_in_fiber, in_fiber, run_in_fiber
from flownb.engine.concurrency.waiting import Cancelled, Promise, Stop

if TYPE_CHECKING:
    import asyncio

    from flownb.engine.concurrency.event_loop import BackgroundLoop

Job = tuple[contextvars.Context, Callable[..., Any], tuple[Any, ...], Promise]


def users_call_in(thread: threading.Thread) -> str | None:
    """The function that *thread* is in, if a module that sets CALLS_USERS_CODE has called it."""
    call = "a built-in function"
    frame = sys._current_frames().get(thread.ident or 0)
    for inner, line in traceback.walk_stack(frame) if frame else ():
        if (inner.f_globals.get("__name__") or "").startswith("flownb.engine"):
            return call if "CALLS_USERS_CODE" in inner.f_globals else None
        call = f"{inner.f_code.co_name} (line {line})"
    return None


def _is_running_here(loop: asyncio.AbstractEventLoop) -> bool:
    import asyncio

    try:
        return asyncio.get_running_loop() is loop
    except RuntimeError:
        return False


class Workers:
    """Starts work elsewhere, with the caller's context variables.

    A thread is made whenever none is idle, so nested loops cannot starve each other.
    """

    def __init__(
        self, stop: Stop, loop: asyncio.AbstractEventLoop | None = None, private: bool = False
    ) -> None:
        self._private = private
        self._spare: Workers | None = None
        self._stop = stop
        self._loop = loop
        self._borrowed: BackgroundLoop | None = None
        self._lock = threading.Lock()
        self._idle: list[SimpleQueue[Job | None]] = []
        self._threads: dict[SimpleQueue[Job | None], threading.Thread] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._spawned: set[Promise] = set()

    def spawn(self, work: Callable[..., None], as_fiber: bool, *args: Any) -> Promise:
        """Start work that has no result. Whatever escapes from it stops the run."""

        def guarded() -> None:
            try:
                work(*args)
            except BaseException as error:
                self._stop.because_of(error)

        promise = (self.in_fiber if as_fiber else self.in_thread)(guarded)
        self._spawned.add(promise)
        promise.wakers.append(lambda _: self._spawned.discard(promise))
        return promise

    def let_calls_finish(self) -> None:
        """After a stop, wait for what was spawned, until the grace period is over."""
        with contextlib.suppress(Cancelled):
            while self._spawned:
                self._stop.wait(self._spawned.pop(), patient=True)

    def in_thread(self, function: Callable[..., Any], *args: Any) -> Promise:
        promise = Promise()
        try:
            inbox = self._idle.pop()
        except IndexError:
            if self._stop.abandoned:
                raise Cancelled from None
            inbox = SimpleQueue()
            thread = threading.Thread(target=self._serve, args=(inbox,), name="flownb", daemon=True)
            self._threads[inbox] = thread
            thread.start()
        inbox.put((contextvars.copy_context(), function, args, promise))
        return promise

    def _serve(self, inbox: SimpleQueue[Job | None]) -> None:
        while (job := inbox.get()) is not None:
            context, function, args, promise = job
            value = failure = None
            try:
                value = context.run(function, *args)
            except BaseException as error:
                failure = error
            self._idle.append(inbox)
            promise.keep(value, failure)
            del job, context, function, args, promise, value, failure
            if self._stop.abandoned:
                return

    def in_fiber(self, function: Callable[..., Any], *args: Any) -> Promise:
        promise = Promise()
        loop = self._event_loop()
        if not in_fiber() and _is_running_here(loop):
            # The caller is a task of the user's, and is about to block this loop by waiting.
            self._spare = self._spare or Workers(self._stop, private=True)
            return self._spare.in_fiber(function, *args)

        def work() -> None:
            try:
                promise.keep(function(*args))
            except BaseException as error:
                promise.keep(error=error)

        def start() -> None:
            if not self._stop.abandoned:
                task = loop.create_task(run_in_fiber(work))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

        loop.call_soon_threadsafe(start)
        return promise

    def finish(self, promise: Promise) -> Any:
        """The result of work in flight, which an interrupt gives a short while to end."""
        self._stop.wait(promise, patient=True)
        return promise.result()

    def awaited(self, awaitable: Awaitable[Any]) -> Any:
        """The result of *awaitable*, from a thread or a fiber."""
        if not in_fiber():
            return self.finish(self.in_fiber(self.awaited, awaitable))
        try:
            return await_in_fiber(awaitable)
        except BaseException as error:
            import asyncio

            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and not task.cancelling():
                raise RuntimeError("something that the step awaited was cancelled") from error
            raise

    def _event_loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._stop.abandoned:
                raise Cancelled
            if self._loop is None:
                from flownb.engine.concurrency.event_loop import SHARED, BackgroundLoop

                # A flow run by a task of the shared loop is blocking that loop.
                blocked = SHARED.thread is threading.current_thread() and not in_fiber()
                self._borrowed = BackgroundLoop() if blocked or self._private else SHARED
                self._loop = self._borrowed.acquire()
            return self._loop

    def close(self) -> list[str]:
        """End the idle threads and cancel the tasks. A stuck thread ends when its call returns.

        Gives the user's functions that those are in now, each with its line.
        """
        stuck = []
        if self._threads:
            idle = self._idle[:]
            for inbox, thread in list(self._threads.items()):
                if inbox not in idle and (call := users_call_in(thread)):
                    stuck.append(call)
                inbox.put(None)
            for inbox in idle:
                self._threads[inbox].join()
        if self._spare is not None:
            self._spare.close()
        with self._lock:
            if self._loop is not None:
                with contextlib.suppress(RuntimeError):  # the caller's loop has closed
                    self._loop.call_soon_threadsafe(self._cancel_tasks)
            if self._borrowed is not None:
                self._borrowed.release()
        return stuck

    def _cancel_tasks(self) -> None:
        for task in list(self._tasks):
            task.cancel()
