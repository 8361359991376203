"""A run that goes on while its caller does other things."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable

from flownb.engine.concurrency.waiting import Promise, Stop


def in_a_thread(work: Callable[[], object], ended: Promise | None = None) -> None:
    """Python does not exit until any *ended* is kept. It does not wait for a stuck call."""
    # pandas and asyncio import this, which Python refuses once the main thread has ended.
    import concurrent.futures.thread  # noqa: F401

    run = contextvars.copy_context().run
    threading.Thread(target=run, args=(work,), name="flownb-run", daemon=True).start()
    if ended is not None:
        threading.Thread(
            target=Stop().wait, args=(ended,), name="flownb-keeper", daemon=False
        ).start()
