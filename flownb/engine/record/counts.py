"""Counts for steps and loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from flownb.engine.record.loops import LoopRecord
from flownb.engine.record.snapshot import LoopState


class StepCounts(NamedTuple):
    received: int = 0
    sent: int = 0
    dropped: int = 0
    failed: int = 0
    retries: int = 0
    finished: int = 0
    reused: int = 0


class Usage(NamedTuple):
    calls: int
    reused: int
    refused: int
    seconds: float
    counted: Mapping[str, float]


class Leg(NamedTuple):
    """A step in fused code. An item is counted once, on its last leg, for all that led there."""

    step: int
    adds_to: tuple[str, ...]
    before: int | None


class Tally:
    """A list for each of the StepCounts, by the step's number.

    Adding to an element cannot be cut in two by another thread, so these need no lock.
    """

    __slots__ = (
        "_legs",
        "calls",
        "counted",
        "dropped",
        "failed",
        "fields_put",
        "finished",
        "fused",
        "not_called",
        "passed",
        "quick",
        "received",
        "refused",
        "retries",
        "reused",
        "seconds",
        "sent",
        "wasted",
    )

    def __init__(self, steps: int, legs: Sequence[Leg] = ()) -> None:
        zeros = self.received = [0] * steps
        self.sent, self.dropped, self.failed = zeros.copy(), zeros.copy(), zeros.copy()
        self.retries, self.finished = zeros.copy(), zeros.copy()
        self.reused = zeros.copy()
        self.passed = zeros.copy()  # each is both finished and sent
        # The time in each step's own calls: those that returned, and those that raised.
        self.seconds, self.wasted = [0.0] * steps, [0.0] * steps
        self.calls, self.refused = zeros.copy(), zeros.copy()  # of the steps that have options
        self.not_called = zeros.copy()  # its input was not valid
        self.counted: dict[int, dict[str, float]] = defaultdict(dict)
        self.fields_put: dict[Any, None] = {}  # the names that `into=` has set
        self.quick = zeros.copy()  # for a loop, how many items in a row have taken next to no time
        self.fused = [0] * len(legs)
        self._legs = legs

    def by_step(self) -> list[StepCounts]:
        columns = {name: getattr(self, name).copy() for name in StepCounts._fields}
        for step, count in enumerate(self.passed):
            columns["finished"][step] += count
            columns["sent"][step] += count
        passed = self.fused.copy()
        for number in reversed(range(len(passed))):
            if count := passed[number]:
                step, adds_to, before = self._legs[number]
                for name in adds_to:
                    columns[name][step] += count
                if before is not None:
                    passed[before] += count
        return list(map(StepCounts, *columns.values()))

    def arrived(self, leg: int, step: int) -> None:
        """For a message that has left fused code at a step."""
        self.fused[leg] += 1
        self.received[step] += 1

    def uncount(self, step: int) -> None:
        """For a message that fused code counts as taken, and that the step will count too."""
        self.received[step] -= 1
        self.finished[step] -= 1

    def restore(self, step: int, counts: Sequence[int]) -> None:
        for name, count in zip(StepCounts._fields, counts, strict=False):  # format 1 has fewer
            getattr(self, name)[step] = count


class LoopTotals:
    """Adds up all the runs of a loop. Finished ones are folded in once, so sampling stays cheap."""

    def __init__(self) -> None:
        self._open: set[LoopRecord] = set()
        self._runs = self._ok = self._dropped = self._failed = 0
        self.running = 0
        self.carried = 0

    def open(self, record: LoopRecord) -> None:
        if record.folded is not None:
            self.remove(record)
        self._open.add(record)

    def close(self, record: LoopRecord) -> None:
        counts = ok, dropped, failed, pending = record.counts()
        if pending or not record.closed:
            return
        self._open.discard(record)
        record.folded = counts
        self._runs += 1
        self._ok += ok
        self._dropped += dropped
        self._failed += failed

    def remove(self, record: LoopRecord) -> None:
        self._open.discard(record)
        if counts := record.folded:
            record.folded = None
            self._runs -= 1
            self._ok -= counts.ok
            self._dropped -= counts.dropped
            self._failed -= counts.failed

    def add_packed(self, column: int, count: int) -> None:
        """Count runs, ok items or dropped items whose records have been packed."""
        name = ("_runs", "_ok", "_dropped")[column]
        setattr(self, name, getattr(self, name) + count)

    def state(self, *, more_runs_may_come: bool) -> LoopState:
        runs, ok, dropped, failed = self._runs, self._ok, self._dropped, self._failed
        pending, known, fraction = 0, True, None
        for record in list(self._open):
            counts, total = record.counts(), record.source.total
            runs += 1
            ok += counts.ok
            dropped += counts.dropped
            failed += counts.failed
            pending += counts.pending + max(0, (total or 0) - len(record.status))
            if total is None:
                known, fraction = False, record.source.fraction
        return LoopState(
            runs,
            ok + dropped + failed + pending,
            ok,
            dropped,
            failed,
            pending,
            total_is_known=known and runs > 0 and not more_runs_may_come,
            fraction=fraction,
            carried=self.carried,
            running=self.running > 0,
        )

    def has_unfinished_items(self) -> bool:
        return bool(self._failed) or any(
            (counts := record.counts()).failed or counts.pending for record in list(self._open)
        )
