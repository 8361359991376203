"""What a service seems to allow: how many calls at once, and how many a second.

It learns from the calls' fates alone, and is told the time, so it neither waits nor locks.

A refusal at a level that had proved safe pauses every call, and may be a limit on the rate.
One from trying a higher level costs only that call, so a cap on calls at once is found cheaply.
"""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

LEAST_WAIT, LONGEST_GUESS = 0.02, 3.0  # seconds, where the service asks for no wait
CALLS_BETWEEN_TRIES = 25  # at a higher level that was refused
CALLS_FOR_A_RATE = 20  # fewer give no fair estimate
CALLS_TO_DOUBLE = 60  # the rate, with no refusal


class Ticket(NamedTuple):
    started: float
    level: int  # the calls in flight, with this one
    is_scout: bool = False  # the first after a pause


class Allowance:
    def __init__(self, now: float, out: int) -> None:
        """*out* calls are in flight."""
        self.window = self._safe = max(1, out)
        self._proved = 0  # the highest level that has succeeded since the last pause
        self._step, self._due = 1, 0  # by how much the window grows next, and after how many calls
        self.rate = math.inf
        self._credit, self._credit_at = 0.0, now  # calls that the rate would have allowed
        self._paced, self._ramp = 0, CALLS_TO_DOUBLE
        self.paused_until = self._next_start = now
        self._needs_scout = self._measures_rate = False
        self._paused_at = self._refused_at = -math.inf
        self._drought = self._last_drought = 0.0  # how long refusals are known to have gone on
        self._accepted = 0
        self._marks: deque[tuple[float, int]] = deque(maxlen=CALLS_FOR_A_RATE)  # at each pause
        self._latency, self._refusal_latency = 0.0, 0.005

    def wait(self, now: float, out: int) -> float:
        """Until the next call may start."""
        if out >= self.window:
            return math.inf
        short = 1 - self._credit_now(now) if not self._needs_scout else 0
        return max(self.paused_until, self._next_start, now + short / self._pace) - now

    @property
    def _pace(self) -> float:
        return self.rate * (0.98 + (self._paced / self._ramp) ** 2)

    def _credit_now(self, now: float) -> float:
        return 1.0 if self.rate == math.inf else self._credit + (now - self._credit_at) * self._pace

    def start(self, now: float, level: int) -> Ticket:
        is_scout, self._needs_scout = self._needs_scout, False
        if is_scout:
            self._note_pause()
        self._credit, self._credit_at = self._credit_now(now) - 1, now
        self._paced += self._credit < 1
        self._accepted += 1
        # Spread out, a call can hear of the refusal of the one before it.
        spread = min(self._latency / self.window / 2, self._refusal_latency)
        self._next_start = now + (2 * self._refusal_latency if is_scout else spread)
        return Ticket(now, level, is_scout)

    def _note_pause(self) -> None:
        """The service had no room at either of two pauses, so what it took between is its rate."""
        marks = self._marks
        if marks and marks[-1][0] == self._paused_at:
            return
        marks.append((self._paused_at, self._accepted))
        if self._measures_rate and len(marks) > 1:
            first = len(marks) - 2
            while first and marks[-1][1] - marks[first][1] < CALLS_FOR_A_RATE:
                first -= 1
            self.rate = max(1, marks[-1][1] - marks[first][1]) / (marks[-1][0] - marks[first][0])
        self._credit, self._credit_at, self._paced = 0.0, self._paused_at, 0
        if self.rate < math.inf:
            allowed = (self.paused_until - self._paused_at) * self.rate
            # After a long pause, a service takes as many at once as it took the last time.
            last = marks[-1][1] - marks[-2][1]
            self._credit = max(0.0, last - allowed) if allowed > last / 2 else 0.0
            self._ramp = max(CALLS_TO_DOUBLE, round(2 * allowed))  # as a refusal costs the more

    def succeeded(self, ticket: Ticket | None, now: float, *, others_wait: bool) -> None:
        if ticket is None or ticket.started < self._paused_at:
            return
        self._latency += (now - ticket.started - self._latency) * (0.2 if self._latency else 1)
        self._proved = max(self._proved, ticket.level)
        if others_wait and ticket.level >= self.window and ticket.started > self._refused_at:
            self._due -= 1
            if self._due <= 0:
                self._safe, self.window = self.window, self.window + self._step
                self._step, self._due = min(2 * self._step, self.window), max(3, self.window // 2)

    def refused(self, ticket: Ticket | None, now: float, out: int, after: float | None) -> float:
        """*out* calls are still in flight. Gives the seconds that this one alone must wait."""
        self._refused_at = now
        if ticket is not None:
            self._accepted -= 1
            self._refusal_latency += (now - ticket.started - self._refusal_latency) * 0.3
        is_new = not self._needs_scout and (
            ticket.started >= self._paused_at if ticket else not self._marks
        )
        if (
            ticket
            and ticket.started >= self._paused_at
            and ticket.level > self._safe
            and not self._measures_rate
        ):
            calls_in_its_wait = (after or 0.0) * self._safe / max(self._latency, 0.001)
            self._due = max(CALLS_BETWEEN_TRIES, round(2 * calls_in_its_wait))
            self.window, self._step = self._safe, 1
            return after or 0.0
        if not is_new:
            self.window = max(1, self.window - 1)
        elif ticket and ticket.is_scout:
            self._drought = ticket.started - self._paused_at
            guess = self._drought * (0.15 if self._last_drought > self._drought / 2 else 0.6)
            self._pause(now, after, min(guess, LONGEST_GUESS))
        else:
            self._begin_a_pause(now, ticket, out)
            self._pause(now, after, self._last_drought)
        self._safe = self.window
        self.paused_until = max(self.paused_until, now + (after or 0.0))
        return 0.0

    def _begin_a_pause(self, now: float, ticket: Ticket | None, out: int) -> None:
        """A cap on calls at once would not refuse a level that it has just allowed."""
        accepted = self._accepted - self._marks[-1][1] if self._measures_rate else 0
        self._measures_rate = ticket is not None and ticket.level <= max(
            self._proved, accepted // 2
        )
        if not self._measures_rate:
            self.window = max(1, min(self.window, out))
        self._paused_at, self._proved, self._step, self._due = now, 0, 1, 1
        self._last_drought, self._drought = self._drought or 0.8 * self._last_drought, 0.0

    def _pause(self, now: float, after: float | None, guess: float) -> None:
        self._needs_scout = True
        self.paused_until = now + (max(guess, LEAST_WAIT) if after is None else max(after, 0.001))
