import queue
import threading
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from flownb import DefinitionError, Flow
from flownb.triggers import timers

# Each zone with a moment, in UTC, at which its clocks change.
CHANGES = [
    ("Europe/Paris", "2026-03-29 01:00"),
    ("Europe/Paris", "2026-10-25 01:00"),
    ("America/New_York", "2026-03-08 07:00"),
    ("America/New_York", "2026-11-01 06:00"),
    ("America/Santiago", "2026-09-06 04:00"),  # at midnight
    ("America/Santiago", "2026-04-05 03:00"),
    ("Australia/Lord_Howe", "2026-10-03 15:30"),  # by half an hour
    ("Australia/Lord_Howe", "2026-04-04 15:00"),
    ("Europe/Dublin", "2026-10-25 01:00"),  # its winter time is the exception
    ("Pacific/Apia", "2011-12-30 10:00"),  # by a whole day
]
FIXED = {
    "30 2 * * *": lambda clock: (clock.hour, clock.minute) == (2, 30),
    "@daily": lambda clock: (clock.hour, clock.minute) == (0, 0),
    "15,45 0-3,23 * * *": lambda clock: clock.hour in (0, 1, 2, 3, 23) and clock.minute % 30 == 15,
}
WILDCARDS = {
    "*/15 * * * *": lambda clock: clock.minute % 15 == 0,
    "@hourly": lambda clock: clock.minute == 0,
    "0 */2 * * *": lambda clock: clock.minute == 0 and clock.hour % 2 == 0,
    "*/30 1,2 * * *": lambda clock: clock.minute % 30 == 0 and clock.hour in (1, 2),
}
QUARTER = timedelta(minutes=15)


def cron_of(schedule, zone):
    flow = Flow.parse(f"cron({schedule!r}, timezone={zone!r})")
    return flow.graph.steps["cron"].binding.component


def stamp(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def by_watching_the_clock(schedule, zone, moments):
    """A wildcard fires at each match. A fixed time fires when the clock first reaches it."""
    clocks = [datetime.fromtimestamp(each, ZoneInfo(zone)).replace(tzinfo=None) for each in moments]
    reached = clocks[0]
    for moment, clock in zip(moments, clocks, strict=True):
        passed = [reached + QUARTER * n for n in range(1, (clock - reached) // QUARTER + 1)]
        reached = max(reached, clock)
        if any(map(FIXED[schedule], passed)) if schedule in FIXED else WILDCARDS[schedule](clock):
            yield moment


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_from_any_moment_round_a_change_the_next_firing_is_right(zone, change):
    quarters = [stamp(change) + 900 * number for number in range(-20, 220)]
    for schedule in FIXED | WILDCARDS:
        firings = list(by_watching_the_clock(schedule, zone, quarters))
        for text in {schedule, schedule if "@" in schedule else f"0 {schedule}"}:
            cron = cron_of(text, zone)
            for now in (each + off for each in quarters[8:32] for off in (-0.5, 0, 600)):
                expected = next(moment for moment in firings if moment > now)
                assert cron.next_after(now) == expected, (text, now - stamp(change))


@pytest.fixture
def set_local_zone():
    with pytest.MonkeyPatch.context() as patch:
        yield lambda zone: (patch.setenv("TZ", zone), time.tzset())
    time.tzset()


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_with_no_zone_it_follows_local_time(zone, change, set_local_zone):
    set_local_zone(zone)
    for schedule in FIXED | WILDCARDS:
        local, named = cron_of(schedule, None), cron_of(schedule, zone)
        for now in (stamp(change) + 900 * number for number in range(-12, 12)):
            assert local.next_after(now) == named.next_after(now), (schedule, now - stamp(change))


def test_local_time_may_be_a_rule_with_no_name(set_local_zone):
    set_local_zone("CET-1CEST,M3.5.0,M10.5.0/3")
    assert cron_of("@daily", None).next_after(stamp("2026-07-01 12:00")) == stamp(
        "2026-07-01 22:00"
    )


@pytest.mark.parametrize(
    ("schedule", "now", "expected"),
    [
        ("30 2 * * *", "2026-10-25 01:10", "2026-10-26 01:30"),  # the second 02:10
        ("20 30 2 * * *", "2026-10-25 00:30:20", "2026-10-26 01:30:20"),
        ("20 30 2 * * *", "2026-03-28 12:00", "2026-03-29 01:00"),
        ("* * * * * *", "2026-10-25 00:59:59.5", "2026-10-25 01:00"),
        ("* * * * * *", "2026-03-29 00:59:59.5", "2026-03-29 01:00"),
    ],
)
def test_in_paris(schedule, now, expected):
    assert cron_of(schedule, "Europe/Paris").next_after(stamp(now)) == stamp(expected)


def test_a_schedule_that_the_clocks_always_skip_is_refused():
    with pytest.raises(DefinitionError, match="never comes round"):
        cron_of("*/30 2 * 3 0L", "Europe/Paris")


def test_serving_that_starts_in_the_repeated_hour_fires_once_a_day(serve, monkeypatch):
    clock, real_wait = SimpleNamespace(now=stamp("2026-10-25 01:10")), threading.Event.wait
    starts = queue.SimpleQueue()

    def wait(event, timeout=None):
        """The timer's waits pass on the clock alone."""
        if timeout is None or threading.current_thread().name != "flownb-cron":
            return real_wait(event, timeout)
        clock.now += timeout
        return event.is_set()

    monkeypatch.setattr(timers, "time", SimpleNamespace(time=lambda: clock.now))
    monkeypatch.setattr(threading.Event, "wait", wait)
    text = 'cron("30 2 * * *", timezone="Europe/Paris")\nwork'
    with serve(text, work=lambda _: starts.put(clock.now)):
        fired = [starts.get(timeout=30) for _ in range(2)]
    assert fired == [stamp("2026-10-26 01:30"), stamp("2026-10-27 01:30")]
