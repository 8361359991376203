"""Lets a parallel loop send its short calls to a process several at a time.

Fused code leaves an item in a step's queue, and goes on to the next. Any worker may then send the
queue, and any may take a result onward. A bundle grows only while all of that stays quick, so with
a slow step anywhere in the body each item goes alone.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from time import monotonic
from typing import Any, NamedTuple

from flownb.engine.concurrency.waiting import GRACE_SECONDS, Promise
from flownb.engine.run.item import LoopRun

AIM_SECONDS = 0.004  # for a bundle, from sending it to the end of its last item
MOST_CALLS = 1000
GROWTH = 8

# An item's index, the item, the message that came, its copy for `into=`, and the function's input.
Entry = tuple[int, Any, Any, Any, Any]
Returned = Iterator[tuple[Entry, Any]]


class BundledStep(NamedTuple):
    call_each: Callable[..., tuple[list[Any], Any]]  # as InProcess has it
    go_on: Callable[[Returned, LoopRun, Callable[[], bool]], None]  # fused code
    go_on_alone: Callable[[LoopRun, Entry, Any], None]  # from a call that gave no plain result
    is_first: bool  # in the body, so an item in its queue has not begun


class _Change:
    def __init__(self) -> None:
        self.next = Promise()

    def tell(self) -> None:
        changed, self.next = self.next, Promise()
        changed.keep()


class Bundles:
    """Those of one run of a loop. Items wait for each other only if they *may_wait*."""

    def __init__(self, steps: Sequence[BundledStep], loop: LoopRun, may_wait: bool) -> None:
        self._loop = loop
        self._change = _Change()
        most = MOST_CALLS if may_wait else 1
        self.queues = [Queue(step, loop, most, self._change.tell) for step in steps]

    def has(self, index: int) -> bool:
        """Whether that item waits here for a worker."""
        return any(queue.has(index) for queue in self.queues)

    def finish(self) -> None:
        """For a worker that has no new item. It stays while a bundle may bring it work."""
        while not self._loop.halted:
            changed = self._change.next
            if queue := next((each for each in self.queues if each.waiting or each.returned), None):
                queue.send()
            elif any(queue.out for queue in self.queues):
                self._loop.stop.wait(changed, patient=True)
            else:
                return
        for queue in self.queues:
            if queue.step.is_first or self._loop.stop.requested:
                queue.go_on()
            else:
                queue.send()


class Queue:
    """Fused code adds to ``waiting``, and calls ``send`` once it has ``size``, or it is ``due``."""

    def __init__(
        self, step: BundledStep, loop: LoopRun, most: int, tell_of_change: Callable[[], None]
    ) -> None:
        self.step, self._loop, self._most, self._tell_of_change = step, loop, most, tell_of_change
        self._lock = threading.Lock()
        self.waiting: list[Entry] = []
        self.returned: list[tuple[Returned, list[Entry]]] = []
        self.out = 0  # bundles
        self.size = 1
        self.due = 0.0

    def has(self, index: int) -> bool:
        lists = [self.waiting[:], *(entries for _, entries in self.returned[:])]
        return any(entry[0] == index for entries in lists for entry in entries)

    def send(self) -> None:
        self.go_on()
        if not self.waiting:
            return
        entries: list[Entry] = []
        helpers: list[Promise] = []
        started = 0.0

        def requests() -> list[Any]:
            nonlocal started
            started = monotonic()
            with self._lock:
                entries.extend(self.waiting[: self.size])
                del self.waiting[: len(entries)]
            return [entry[4] for entry in entries]

        def on_slow(results: list[Any]) -> None:
            """Neither the results before a slow call nor the calls after it wait for it."""
            self._share_out(entries, results, keep=1)
            if results:
                helpers.append(self._loop.workers.spawn(self.go_on, False))

        self.out += 1
        try:
            results, last = self.step.call_each(requests, self._loop.run.tools, on_slow)
            self._share_out(entries, results, keep=last is not None)
        finally:
            self.out -= 1
            self._tell_of_change()
        for helper in helpers:
            self._loop.stop.wait(helper, patient=True)
        self.go_on()
        if last is not None:
            self.step.go_on_alone(self._loop, entries[0], last)
        now, made = monotonic(), len(results) or 1
        if started:
            fitting = int(made * AIM_SECONDS / max(now - started, 1e-6))
            self.size = max(1, min(fitting, made * GROWTH, self._most))
        self.due = now + AIM_SECONDS

    def _share_out(self, entries: list[Entry], results: list[Any], keep: int) -> None:
        """Leave in *entries* only the *keep* that follow those with results."""
        done, begun = entries[: len(results)], len(results) + keep
        with self._lock:
            self.waiting[:0] = entries[begun:]
        entries[:] = entries[len(done) : begun]
        if done:
            self.returned.append((zip(done, results, strict=False), done))
        if len(done) > 1 or self.waiting:
            self._tell_of_change()

    def go_on(self) -> None:
        """Take results onward. Once the loop has halted, that goes on only for a short while."""
        deadline: float | None = None

        def gives_up() -> bool:
            nonlocal deadline
            if self._loop.halted:
                deadline = deadline or monotonic() + GRACE_SECONDS
            return deadline is not None and monotonic() > deadline

        while returned := self.returned[:1]:
            self.step.go_on(returned[0][0], self._loop, gives_up)
            with self._lock, contextlib.suppress(IndexError):
                if self.returned[0] is returned[0]:
                    del self.returned[0]
