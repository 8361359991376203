"""Makes Ctrl-C land where it loses nothing.

In the user's code it is raised at once. In the engine's it only asks the run to stop, so no record
is left half written. The engine cannot tell when it is itself inside a slow C function, such as
``time.sleep`` used as a step, so the signal is sent again if the run has not ended soon after.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` adds 15 µs a run, to make enums
import _thread
import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType

from flownb.engine.concurrency.fibers import in_fiber
from flownb.engine.concurrency.swallowing import keep_from_being_swallowed
from flownb.engine.concurrency.waiting import GRACE_SECONDS, Stop

INSIST_AFTER_SECONDS = GRACE_SECONDS + 0.15


class InterruptGuard:
    """Stands in for Python's own SIGINT handler, on the main thread, for the length of a run."""

    def __init__(self, stop: Stop) -> None:
        self._stop = stop
        self._installed = self._insisting = False
        self._over: _thread.LockType | None = None
        self.armed = True  # False while the run puts its record in order

    def __enter__(self) -> InterruptGuard:
        if (
            _thread.get_ident() == threading.main_thread().ident
            and _signal.getsignal(_signal.SIGINT) is signal.default_int_handler
        ):
            _signal.signal(_signal.SIGINT, self._on_signal)
            self._installed = True
        return self

    def __exit__(self, *_: object) -> None:
        self.armed = False
        if self._over is not None:
            self._over.release()
        if self._installed:
            _signal.signal(_signal.SIGINT, signal.default_int_handler)

    def _on_signal(self, _: int, frame: FrameType | None) -> None:
        self._stop.request()
        if not self.armed:
            return
        if self._over is None:
            self._over = _thread.allocate_lock()
            self._over.acquire()
            # Not threading.Thread, which takes locks that the interrupted code may hold.
            _thread.start_new_thread(self._insist, (self._over, _thread.get_ident()))
        if self._insisting or _in_users_code(frame):
            keep_from_being_swallowed(frame)
            raise KeyboardInterrupt

    def _insist(self, over: _thread.LockType, main: int) -> None:
        if not over.acquire(timeout=INSIST_AFTER_SECONDS) and self.armed:
            self._insisting = True
            if sys.platform == "win32":
                signal.raise_signal(signal.SIGINT)
            else:
                signal.pthread_kill(main, signal.SIGINT)


@contextlib.contextmanager
def interrupting_async_steps(stop: Stop) -> Iterator[None]:
    """A kernel, like ``asyncio.run``, interrupts through the event loop, which a step may block."""
    before, is_over = signal.getsignal(signal.SIGINT), False
    if threading.current_thread() is not threading.main_thread() or not callable(before):
        yield
        return

    def on_signal(number: int, frame: FrameType | None) -> None:
        is_in_a_step = not is_over and in_fiber() and _in_users_code(frame)
        if is_in_a_step:
            stop.request()
            keep_from_being_swallowed(frame)
        before(number, frame)
        if is_in_a_step:
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, on_signal)
    try:
        yield
    finally:
        is_over = True
        if signal.getsignal(signal.SIGINT) is on_signal:
            signal.signal(signal.SIGINT, before)


def _in_users_code(frame: FrameType | None) -> bool:
    """Code that is called by a module that sets PUTS_OFF_INTERRUPTS counts as the engine's."""
    found = False
    while frame is not None:
        package = (frame.f_globals.get("__name__") or "").partition(".")[0]
        if package == "flownb":
            return found and "PUTS_OFF_INTERRUPTS" not in frame.f_globals
        found = found or package not in sys.stdlib_module_names
        frame = frame.f_back
    return found
