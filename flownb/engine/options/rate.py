"""``rate=``."""

from __future__ import annotations

import threading
from time import monotonic
from typing import Any

from flownb.engine.calls.context import Call, Context


class Pace:
    """Spaces tries evenly, with no burst. Runs of one flow that overlap share it."""

    def __init__(self, per_second: float) -> None:
        self.per_second = per_second
        self.lock = threading.Lock()
        self.next_start = 0.0
        self.waiting = 0


def with_rate(call: Call, pace: Pace) -> Call:
    interval, lock = 1 / pace.per_second, pace.lock

    def paced(message: Any, ctx: Context) -> Any:
        with lock:
            now = monotonic()
            wait = pace.next_start - now
            if wait > 0:
                pace.next_start += interval
                pace.waiting += 1
            else:
                pace.next_start = now + interval
        if wait > 0:
            try:
                ctx.tools.stop.sleep(wait)
            finally:
                with lock:
                    pace.waiting -= 1
                    if not pace.waiting:  # so a resume does not sit out a stopped run's turns
                        pace.next_start = min(pace.next_start, monotonic() + interval)
        return call(message, ctx)

    return paced
