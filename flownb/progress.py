"""How far a run has come, sampled from outside it: as numbers, and as a bar in a terminal."""

from __future__ import annotations

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from flownb.engine import Snapshot
from flownb.errors import amount
from flownb.graph.model import Graph

SAMPLE_SECONDS = 0.1
RATE_WINDOW_SECONDS = 10


class Watched(Protocol):
    """A run, as far as progress goes."""

    def snapshot(self) -> Snapshot: ...


@dataclass(frozen=True)
class Progress:
    loop: str
    finished: int
    failed: int
    carried: int  # finished before this resume began
    total: int | None
    rate: float | None  # items a second, lately
    seconds_left: float | None
    expected: float | None = None  # items in all, which for a file is an estimate

    def notes(self, snapshot: Snapshot) -> list[str]:
        """What has been counted, with an estimate for the whole, and which steps are held back."""
        is_going = snapshot.status == "running" and self.finished and self.expected
        times = (self.expected or 0) / self.finished if is_going else 1
        notes = [
            f"{amount(total)} {name}" + f" of about {amount(total * times)}" * (times > 1)
            for name, total in snapshot.counted.items()
        ]
        return notes + [
            f"{name} {at.held_back}" for name, at in snapshot.steps.items() if at.held_back
        ]


class Pace:
    """Follows one run's outermost loops through its snapshots."""

    def __init__(self, graph: Graph) -> None:
        self._loops = graph.outermost_loops
        # An inner loop that stops fails the item around it, and is counted there.
        self._going_on = {
            loop: [
                name
                for name in graph.loops
                if loop in graph.enclosing(name) and not graph.steps[name].binding.component.stops
            ]
            for loop in self._loops
        }
        self._loop: str | None = None
        self._recent: deque[tuple[float, int]] = deque()

    def measure(self, snapshot: Snapshot) -> Progress | None:
        """Of the loop that is running, or else the last that ran; None before any has."""
        states = {name: snapshot.loops[name] for name in self._loops if name in snapshot.loops}
        running = [name for name, state in states.items() if state.running]
        started = running or [name for name, state in states.items() if state.runs]
        if not started:
            return None
        loop, state = started[-1], states[started[-1]]
        finished = state.ok + state.dropped + state.failed
        rate = self._rate(loop, snapshot.seconds, finished - state.carried)
        total = state.total if state.total_is_known else None
        expected = total or (state.total / state.fraction if state.fraction else None)
        left = max(expected - finished, 0) / rate + snapshot.pause if rate and expected else None
        failed = state.failed + sum(snapshot.loops[name].failed for name in self._going_on[loop])
        return Progress(loop, finished, failed, state.carried, total, rate, left, expected)

    def _rate(self, loop: str, now: float, finished: int) -> float | None:
        recent = self._recent
        if loop != self._loop:
            self._loop = loop
            recent.clear()
        # Only changes are kept, so items slower than the window still give a rate.
        if not recent or finished != recent[-1][1]:
            recent.append((now, finished))
        while len(recent) > 2 and now - recent[1][0] > RATE_WINDOW_SECONDS:
            recent.popleft()
        then, before = recent[0]
        return (finished - before) / (now - then) if finished > before and now > then else None


class Sampler:
    """Calls *sample* ten times a second on a thread of its own, until it is stopped."""

    def __init__(self, sample: Callable[[], object]) -> None:
        self._sample = sample
        self._stopped = threading.Event()
        # The context says which cell the thread's output belongs to.
        run = contextvars.copy_context().run
        self._thread = threading.Thread(
            target=run, args=(self._repeat,), name="flownb-sampler", daemon=True
        )
        self._thread.start()

    def _repeat(self) -> None:
        while not self._stopped.wait(SAMPLE_SECONDS):
            self._sample()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()


@contextmanager
def progress_bar(graph: Graph, find_run: Callable[[], Watched | None]) -> Iterator[None]:
    """Show a bar on standard error for each outermost loop, once *find_run* gives a run."""
    from tqdm import tqdm

    pace = Pace(graph)
    bars: dict[str, tqdm[Any]] = {}

    def sample() -> None:
        if (run := find_run()) is None:
            return
        snapshot = run.snapshot()
        now = pace.measure(snapshot)
        if now and now.loop not in bars:
            bars[now.loop] = tqdm(
                desc=now.loop, total=now.total, initial=now.carried, unit=" items"
            )
        for loop, bar in bars.items():
            state = snapshot.loops[loop]
            bar.total = state.total if state.total_is_known else None
            failed = now.failed if now and now.loop == loop else state.failed
            notes = [f"{failed:,} failed"] * bool(failed) + (now.notes(snapshot) if now else [])
            bar.set_postfix_str(", ".join(notes), refresh=False)
            bar.update(state.ok + state.dropped + state.failed - bar.n)
            if now and loop != now.loop:
                bar.close()

    sampler = Sampler(sample)
    try:
        yield
    finally:
        sampler.stop()
        sample()
        for bar in bars.values():
            bar.close()
