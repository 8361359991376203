"""Parallel loops: N workers pull from one feed."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Container
from typing import Any

from flownb.engine.concurrency.waiting import Cancelled, Permits, Promise
from flownb.engine.record.status import PENDING
from flownb.engine.run.item import LoopRun
from flownb.engine.sources.base import Source, source_in
from flownb.engine.sources.contents import Feed

READ_AHEAD = 8  # items taken from an iterator beyond one for each worker

WorkThrough = Callable[[Feed, LoopRun], None]


class Locked:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._lock = threading.Lock()

    def __iter__(self) -> Locked:
        return self

    def __next__(self) -> tuple[int, Any]:
        with self._lock:
            return next(self._feed)


def failed_last(feed: Feed, failed: Container[int] | None, source: Source) -> Feed:
    """An item that fails again then keeps no other from its turn."""

    def reordered(failed: Container[int]) -> Feed:
        later = []
        for entry in feed:
            if entry[0] in failed:
                later.append(entry)
            else:
                yield entry
        yield from later

    if failed is None:
        return feed
    return Locked(reordered(failed)) if source.in_memory else reordered(failed)


class _Channel:
    """Hands items from the thread that reads them to the workers, a bounded number at a time."""

    def __init__(self, loop: LoopRun) -> None:
        self._entries: deque[tuple[int, Any]] = deque()
        self._filled = Permits(0)
        self.room = Permits(READ_AHEAD - 1)  # the reader asks when it has put one in
        self._stop = loop.stop

    def put(self, entry: tuple[int, Any]) -> None:
        self._entries.append(entry)
        self._filled.release()

    def close(self, workers: int) -> None:
        for _ in range(workers):
            self._filled.release()

    def __iter__(self) -> _Channel:
        return self

    def __next__(self) -> tuple[int, Any]:
        self._filled.acquire(self._stop)
        try:
            entry = self._entries.popleft()
        except IndexError:
            raise StopIteration from None
        self.room.release()
        return entry


def run_in_parallel(work: WorkThrough, feed: Feed, loop: LoopRun) -> None:
    """Returns when each worker has ended, or after an interrupt's grace period."""
    source = source_in(loop.record)
    workers: list[Promise] = []
    try:
        if source.any_thread_may_read:
            count = loop.parallel
            if source.in_memory:
                count = min(count, loop.record.status.count(PENDING))
            shared = feed if source.in_memory else Locked(feed)
            while len(workers) < count and not loop.halted:
                workers.append(loop.workers.spawn(work, loop.awaits, shared, loop))
        else:
            _hand_out(work, feed, loop, workers)
    except BaseException:
        loop.stop.request()
        with contextlib.suppress(Cancelled):
            _wait_for(workers, loop)
        raise
    _wait_for(workers, loop)


def _hand_out(work: WorkThrough, feed: Feed, loop: LoopRun, workers: list[Promise]) -> None:
    channel = _Channel(loop)

    def worker() -> None:
        try:
            work(channel, loop)
        finally:
            channel.room.release()  # the reader may be waiting, and must see that the loop halted

    try:
        for entry in feed:
            channel.put(entry)
            if len(workers) < loop.parallel:
                workers.append(loop.workers.spawn(worker, loop.awaits))
            channel.room.acquire(loop.stop)
            if loop.halted:
                break
    finally:
        channel.close(len(workers))


def _wait_for(workers: list[Promise], loop: LoopRun) -> None:
    for worker in workers:
        loop.stop.wait(worker, patient=True)
