"""What the steps that hold messages share: taking them in input order, and sending them on."""

from __future__ import annotations

import threading
from collections import deque
from typing import Any, Generic, TypeVar

from flownb.engine.concurrency.waiting import Permits, Promise
from flownb.engine.record.failure import Failed
from flownb.engine.record.status import PENDING
from flownb.engine.run.arrivals import Arrival, InOrder, outermost_in_parallel
from flownb.engine.run.groups import Grouper, GroupRun, Hold, Lane
from flownb.engine.run.item import ItemRun, LoopRun, Send
from flownb.engine.run.step import WiredStep

# How many items a parallel loop may get ahead of a slow one whose message must be taken first.
RUN_AHEAD = 2000
CATCH_UP_SECONDS = 0.005

Load = TypeVar("Load")


class Holder(Generic[Load]):
    """One such step in one run of the loop around it. A load is what one worker sends on.

    *size* is that of a usual load. It *is_shared* if threads besides the loop's workers send.
    """

    def __init__(
        self, step: WiredStep, loop: LoopRun, size: int = 0, *, is_shared: bool = False
    ) -> None:
        self._step, self._loop = step, loop
        self.run = loop.run  # fused code takes it from here, as from a loop
        self._grouper = Grouper(step.name, step.number, loop)
        self._lock = threading.Lock()
        self._ready: deque[Load] = deque()
        self._orders: dict[int, InOrder] = {}
        self._progress = bytearray()  # of what is sent, to order it by downstream
        self._busy: set[Promise] = set()
        self._permits = Permits(loop.parallel) if is_shared or loop.parallel > 1 else None
        self._run_ahead = max(RUN_AHEAD, 2 * size * loop.parallel)

    @property
    def is_busy(self) -> bool:
        return bool(self._busy)

    def _take(self, arrival: Arrival) -> None:
        """Called with the lock, in input order."""
        raise NotImplementedError

    def _take_the_rest(self) -> None:
        """Likewise, when no more will come."""

    def _deliver(self, load: Load, lane: Lane) -> None:
        raise NotImplementedError

    def _places_in_lane(self, load: Load) -> int:
        return 1

    def _is_spent(self, at: ItemRun, visit: int) -> bool:
        """Whether an earlier run has finished with this part of an unfinished item."""
        if visit not in at.spent:
            return False
        at.reached |= at.spent[visit]
        return True

    def _arrive(self, arrival: Arrival) -> None:
        at, host = arrival.hold.at, arrival.hold.host
        racer, order, place = outermost_in_parallel(at, host), None, 0
        with self._lock:
            if racer is None:
                self._take(arrival)
            else:
                progress, place = racer.lane
                (order := self._order_of(progress)).add(place, arrival)
        if at.depth and isinstance(host, GroupRun):
            return  # round a cycle it may have the very turn that it would wait for
        if racer and order:
            self._keep_up(racer.loop, order, place)
        elif self._ready:
            self._send_ready()
        if at.failure is not None:
            raise Failed(at.failure)

    def _order_of(self, progress: bytearray) -> InOrder:
        """Called with the lock."""
        order = self._orders.get(id(progress))
        return order or self._orders.setdefault(id(progress), InOrder(progress))

    def _keep_up(self, loop: LoopRun, order: InOrder, place: int) -> None:
        """Send what is due, and wait while *place* is too far ahead of a slow item."""
        self._send_ready()
        while place - order.head > self._run_ahead:
            if loop.halted or (loop.bundles and loop.bundles.has(order.head)):
                break  # no worker is on the slow item, so this one must not wait for it
            self.run.stop.sleep(CATCH_UP_SECONDS)
            self._send_ready()

    def _take_due(self, *, all_of_them: bool = False) -> None:
        for key, order in list(self._orders.items()):
            for arrival in order.due(all_of_them=all_of_them):
                self._take(arrival)
            if order.is_past_the_end():
                del self._orders[key]

    def catch_up_with(self, progress: bytearray) -> None:
        if id(progress) in self._orders:
            self._send_ready()

    def _send_ready(self) -> None:
        if self._orders:
            with self._lock:
                self._take_due()
        loop, permits = self._loop, self._permits
        while self._ready and not loop.halted:
            if permits:
                permits.acquire(loop.stop)
            with self._lock:
                load = self._ready.popleft() if self._ready and not loop.halted else None
                lane = self._progress, len(self._progress)
                if load is not None:
                    self._progress += bytes([PENDING]) * self._places_in_lane(load)
            if loop.parallel == 1 or load is None:
                self._send(load, lane)
            else:
                self._spawn(self._send, load, lane)

    def _spawn(self, *work: Any) -> None:
        self._busy -= {promise for promise in list(self._busy) if promise.done}
        self._busy.add(self._loop.workers.spawn(work[0], self._loop.awaits, *work[1:]))

    def _send(self, load: Load | None, lane: Lane) -> None:
        try:
            if load is not None:
                try:
                    self._deliver(load, lane)
                finally:
                    self._leave_lane(load, lane)
        finally:
            if self._permits:
                self._permits.release()

    def _leave_lane(self, load: Load, lane: Lane) -> None:
        self._progress[lane[1]] = 1

    def _pass_on(self, hold: Hold, send: Send, message: Any, lane: Lane, *, alone: bool) -> None:
        """Let one message go on by itself. If it is its item's only one, it goes as that item.

        Else it is a group of one, as the item may be at work elsewhere too.
        """
        if alone:
            hold.at.turn = lane if self._loop.parallel > 1 else None
            hold.at.carry_on(send, message)
        else:
            self._grouper.form("", [hold], lane, again=True).deliver(send, message)

    def flush(self) -> bool:
        """Send all that is held, and wait for it. Says whether there was any."""
        was_busy = self.is_busy  # round a cycle, such a load may yet bring more
        with self._lock:
            self._take_due(all_of_them=True)
            self._take_the_rest()
        had_any = bool(self._ready)
        self._send_the_rest()
        self.close()
        return had_any or was_busy

    def _send_the_rest(self) -> None:
        self._send_ready()

    def close(self) -> None:
        """Wait for the loads in flight."""
        while self._busy:
            self._loop.stop.wait(self._busy.pop(), patient=True)
