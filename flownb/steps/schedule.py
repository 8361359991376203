"""When a cron schedule next comes round, in a zone whose clocks may change.

cronsim is asked only about what the clock shows. Given a zone, it can answer with the past.
"""

from __future__ import annotations

import bisect
from datetime import datetime, timedelta, tzinfo

from cronsim import CronSim

YEARS_AHEAD = 50
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Schedule:
    """As in Debian's cron, a fixed time comes once however the clocks change.

    A schedule whose minute or hour starts with ``*`` comes whenever the clock shows a match.
    """

    def __init__(self, text: str, zone: tzinfo | None) -> None:
        """With no *zone*, it follows local time."""
        self._text, self._zone = _NICKNAMES.get(text, text), zone
        minute_and_hour = self._text.split()[-5:-3]
        self._is_fixed = not any(field.startswith("*") for field in minute_and_hour)

    def next_after(self, timestamp: float) -> float | None:
        """Always later than *timestamp*; None if there is no such moment. Raises CronSimError."""
        clock = self._clock_at(timestamp)
        first, second = self._readings(clock)
        # A clock that is about to go back will show earlier times again.
        starts = {clock, clock - timedelta(seconds=max(0, round(second - first)))}
        found = [self._first_from(start, timestamp) for start in starts]
        return min((moment for moment in found if moment is not None), default=None)

    def _first_from(self, start: datetime, after: float) -> float | None:
        for clock in CronSim(self._text, start):
            if clock.year > start.year + YEARS_AHEAD:
                break
            for moment in self._moments_of(clock):
                if moment > after:
                    return moment
        return None

    def _moments_of(self, clock: datetime) -> list[float]:
        first, second = self._readings(clock)
        if first <= second:
            return [first] if self._is_fixed else [first, second]
        if not self._is_fixed:
            return []
        # The clocks skip this time, at some second between its two readings.
        between = range(int(second), int(first) + 1)
        return [between[bisect.bisect(between, clock, key=self._clock_at)]]

    def _clock_at(self, timestamp: float) -> datetime:
        return datetime.fromtimestamp(timestamp, self._zone).replace(tzinfo=None, fold=0)

    def _readings(self, clock: datetime) -> tuple[float, float]:
        """*clock* by the offsets before and after a change. They are equal away from one."""
        local = clock.replace(tzinfo=self._zone)
        return local.timestamp(), local.replace(fold=1).timestamp()
