"""The ways in which services limit their callers. Each is told the time."""

import math
from collections import deque


class Limit:
    """*size* a *period*. It is *factor* times that once it has taken *change_at* calls."""

    def __init__(self, size, period=1.0, factor=1, change_at=math.inf):
        self.size, self.period, self.factor, self.change_at = size, period, factor, change_at
        self.taken = self.refused = self.out = 0

    def ask(self, now, cost=1):
        """None if the call is taken, and else the seconds until it would be."""
        wait = self._wait(now, cost)
        self.refused += wait is not None
        if wait is None:
            self.taken, self.out = self.taken + 1, self.out + 1
            self.size *= self.factor if self.taken == self.change_at else 1
        return wait

    def done(self):
        self.out -= 1

    def ideal(self, costs, latency):
        """The seconds that these calls take at exactly the limit. Ask before any is made."""
        first = sum(costs[: self.change_at] if self.change_at < len(costs) else costs)
        return (first + (sum(costs) - first) / self.factor) / self._rate(latency) + latency

    def _rate(self, latency):
        return self.size / self.period


class Windows(Limit):
    """It counts anew in each period."""

    _start, _used = None, 0

    def _wait(self, now, cost):
        self._start = now if self._start is None else self._start
        if passed := (now - self._start) // self.period:
            self._start, self._used = self._start + passed * self.period, 0
        if self._used + cost > self.size:
            return self._start + self.period - now
        self._used += cost
        return None


class Sliding(Limit):
    """It counts over the last period."""

    _times = None

    def _wait(self, now, cost):
        times = self._times = self._times or deque()
        while times and times[0] <= now - self.period:
            times.popleft()
        if len(times) >= self.size:
            return times[len(times) - int(self.size)] + self.period - now
        times.append(now)
        return None


class Bucket(Limit):
    """It fills evenly, and holds a period's worth."""

    _level, _at = math.inf, 0.0

    def _wait(self, now, cost):
        rate = self.size / self.period
        self._level, self._at = min(self.size, self._level + (now - self._at) * rate), now
        if self._level < cost:
            return (cost - self._level) / rate
        self._level -= cost
        return None


class AtOnce(Limit):
    def _wait(self, now, cost):
        return 0.1 if self.out >= self.size else None

    def _rate(self, latency):
        return self.size / latency
