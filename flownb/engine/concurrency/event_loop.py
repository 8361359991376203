"""The event loop that async steps run on when their caller has none to lend."""

from __future__ import annotations

import asyncio
import atexit
import threading


class BackgroundLoop:
    """A loop whose thread lives only while a run needs it.

    The loop itself lasts, because an async client made once is tied to the loop that first used it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._loop: asyncio.AbstractEventLoop | None = None
        self.thread: threading.Thread | None = None

    def acquire(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                atexit.register(self.close)
            if self.thread is None:
                self.thread = threading.Thread(
                    target=self._loop.run_forever, name="flownb-async", daemon=True
                )
                self.thread.start()
            self._users += 1
            return self._loop

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users or self._loop is None or self.thread is None:
                return
            # One more turn, so that cancelled tasks unwind first.
            self._loop.call_soon_threadsafe(self._loop.call_soon, self._loop.stop)
            self.thread.join(0.2)
            if self.thread.is_alive():  # an async step is stuck in a blocking call
                self._loop = None
            self.thread = None

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._loop is not None and self.thread is None:
            for task in asyncio.all_tasks(self._loop):
                task.cancel()
            self._loop.run_until_complete(asyncio.sleep(0))
            self._loop.close()


SHARED = BackgroundLoop()
