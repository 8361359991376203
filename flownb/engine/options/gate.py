"""Holds a step's calls back, from when its service has first said to slow down."""

from __future__ import annotations

import threading
from collections import deque
from time import monotonic

from flownb.engine.calls.context import Tools
from flownb.engine.calls.signals import Deferred
from flownb.engine.concurrency.waiting import Promise
from flownb.engine.options.allowance import Allowance, Ticket
from flownb.errors import rough_time

LOOK_UP_SECONDS = 0.1  # for whether the run has halted


class Gate:
    """Until then its callers only keep ``out``."""

    def __init__(self) -> None:
        self.out = 0  # calls in flight
        self.successes = 0
        self.allowance: Allowance | None = None
        self._lock = threading.Lock()
        self._queue: deque[list[Promise]] = deque()
        self._succeeded_at = 0.0

    def enter(self, tools: Tools, *, first: bool) -> Ticket:
        """Wait for a turn, at the head of the queue if *first*."""
        allowance, queue, turn = self.allowance, self._queue, [Promise()]
        assert allowance is not None
        with self._lock:
            (queue.appendleft if first else queue.append)(turn)
        try:
            while True:
                with self._lock:
                    if tools.halted is not None:
                        raise Deferred
                    now, is_next, turn[0] = monotonic(), queue[0] is turn, Promise()
                    if is_next and (seconds := allowance.wait(now, self.out)) <= 0:
                        self.out += 1
                        return allowance.start(now, self.out)
                tools.stop.wait(turn[0], min(seconds, LOOK_UP_SECONDS) if is_next else 60)
        finally:
            with self._lock:
                queue.remove(turn)
                self._wake_the_next()

    def _wake_the_next(self) -> None:
        if self._queue:
            self._queue[0][0].keep()

    def succeeded(self, ticket: Ticket | None) -> None:
        with self._lock:
            self.out -= 1
            self.successes += 1
            self._succeeded_at = now = monotonic()
            if self.allowance is not None:
                self.allowance.succeeded(ticket, now, others_wait=bool(self._queue))
            self._wake_the_next()

    def failed(self) -> None:
        """For another reason than a refusal."""
        with self._lock:
            self.out -= 1
            self._wake_the_next()

    def refused(self, ticket: Ticket | None, after: float | None) -> float:
        """Gives the seconds that this call must wait before it asks for a turn."""
        with self._lock:
            now = monotonic()
            if self.allowance is None:
                self.allowance, self._succeeded_at = Allowance(now, self.out), now
            self.out -= 1
            seconds = self.allowance.refused(ticket, now, self.out, after)
            self._wake_the_next()
            return seconds

    @property
    def seconds_in_vain(self) -> float:
        return monotonic() - self._succeeded_at

    @property
    def pause(self) -> float:
        """The seconds until the service will take another call."""
        return max(0.0, self.allowance.paused_until - monotonic()) if self.allowance else 0.0

    @property
    def state(self) -> str | None:
        """While it holds calls back."""
        if (allowance := self.allowance) is None or not self._queue:
            return None
        waiting = f", waiting {rough_time(pause)}" if (pause := self.pause) > 0.5 else ""
        return f"slowed by the service: {allowance.window} at a time{waiting}"
