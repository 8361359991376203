"""Samples and times steps for whoever is watching. A quick step is only looked in on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter
from typing import Any

from flownb.engine.calls.context import Call, Context
from flownb.engine.calls.signals import DROP, NOTHING, Emit
from flownb.engine.record.snapshot import Sample
from flownb.engine.values.glimpse import glimpse

SAMPLES = 5
FIRST_LOOKS = 50  # items, before quick steps are left to run fused


class Watch:
    """*quick* has, for each step that is a call, its name and the time that a quick one takes."""

    def __init__(
        self, watchers: Sequence[Callable[[], None]], quick: Mapping[int, tuple[str, float]]
    ) -> None:
        self.samples: dict[str, list[Sample]] = defaultdict(list)  # by step, by wire, or "STEP map"
        self.armed: dict[int, Probe] = {}  # those that watch their step's next call
        self._slow: set[int] = set()
        self._looks: dict[frozenset[int], int] = {}
        self._probes = {
            name: Probe(number, seconds, self.samples[name], watchers, self.armed, self._slow)
            for number, (name, seconds) in quick.items()
        }
        self.look_again()

    def look_again(self) -> None:
        self.armed.update({probe.step: probe for probe in self._probes.values()})
        self._looks.update({steps: 1 for steps, left in list(self._looks.items()) if left < 1})

    def wants(self, fused_steps: frozenset[int], items: int = 1) -> bool:
        """Whether the next *items* should go through these steps one by one, to be seen."""
        if (left := self._looks.get(fused_steps, FIRST_LOOKS)) > 0:
            self._looks[fused_steps] = left - items
            return True
        return not self._slow.isdisjoint(fused_steps)

    def sampled(self, name: str, change: Callable[[Any], Any], message: Any) -> Any:
        """What *change* makes of a message, which is noted before and after."""
        if len(samples := self.samples[name]) >= SAMPLES:
            return change(message)
        before = glimpse(message)
        try:
            result = change(message)
        except Exception:
            samples.append(Sample(before))
            raise
        samples.append(Sample(before, "out", before if result is message else glimpse(result)))
        return result

    def probed(self, step: str, finished: int) -> tuple[int, float | None]:
        """How many messages are in the step, and its time so far."""
        probe = self._probes.get(step)
        return (0, None) if probe is None else (probe.working, probe.seconds(finished))


class Probe:
    def __init__(
        self,
        step: int,
        quick_seconds: float,
        samples: list[Sample],
        watchers: Sequence[Callable[[], None]],
        armed: dict[int, Probe],
        slow: set[int],
    ) -> None:
        self.step, self._quick_seconds, self._samples = step, quick_seconds, samples
        self._watchers, self._armed, self._slow = watchers, armed, slow
        self._seconds = self._sampled_seconds = 0.0
        self._calls = self._sampled = 0
        self.working = 0

    def seconds(self, calls: int) -> float:
        """The time measured, and for the calls not watched, that of the quick ones that were."""
        typical = self._sampled_seconds / self._sampled if self._sampled else 0.0
        return self._seconds + max(0, calls - self._calls) * typical

    def __call__(self, call: Call, message: Any, ctx: Context) -> Any:
        samples = self._samples
        before = glimpse(message) if len(samples) < SAMPLES else None
        downstream = 0.0
        outlet = ctx.outlet

        def note(port: str | None, value: Any) -> None:
            if len(samples) < SAMPLES and port != "_control":
                samples.append(Sample(before, port, glimpse(value)))

        def timed_outlet(port: str, value: Any, at: Any) -> Any:
            nonlocal downstream
            note(port, value)
            self.working -= 1
            sent_at = perf_counter()
            try:
                return outlet(port, value, at)
            finally:
                downstream += perf_counter() - sent_at
                self.working += 1

        ctx.outlet = timed_outlet
        self.working += 1
        try:
            if self.step in self._slow or not self._calls:
                for watcher in self._watchers:
                    watcher()
            start = perf_counter()
            try:
                result = call(message, ctx)
            finally:
                self._count(perf_counter() - start - downstream)
        finally:
            self.working -= 1
        if type(result) is not Emit:
            note("out", result)
        elif result is not NOTHING:
            note(None if result is DROP else result.port, result.value)
        return result

    def _count(self, seconds: float) -> None:
        self._seconds += seconds
        self._calls += 1
        if seconds > self._quick_seconds:
            self._slow.add(self.step)
            self._armed[self.step] = self
            return
        self._slow.discard(self.step)
        self._sampled_seconds += seconds
        self._sampled += 1
        if self._calls >= SAMPLES:
            self._armed.pop(self.step, None)
