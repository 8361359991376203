"""An item on its way through a loop's body, and the run of the loop that it belongs to."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from typing import Any, Protocol

import xxhash

from flownb.engine.calls.context import meta_of
from flownb.engine.calls.signals import Deferred
from flownb.engine.concurrency.waiting import Stop
from flownb.engine.concurrency.workers import Workers
from flownb.engine.record.failure import Failed, Failure
from flownb.engine.record.frames import FAILURES_WITH_FRAMES, clear_variables
from flownb.engine.record.loops import Inside, LoopRecord
from flownb.engine.record.run import RunRecord
from flownb.engine.record.status import DROPPED, FAILED, HELD, MAX_STEPS, OK, OK_OTHER, Path
from flownb.engine.run.state import RunState
from flownb.engine.sources.base import source_in

# Delivers a message and returns when all downstream has finished, or raises Failed.
Send = Callable[[Any, "ItemRun"], Any]
_NONE_SPENT: Mapping[int, bool] = {}


class Holding(Protocol):
    """A collector at work, as far as its loop goes."""

    @property
    def is_busy(self) -> bool: ...
    def flush(self) -> bool: ...
    def close(self) -> None: ...
    def catch_up_with(self, progress: bytearray) -> None: ...


class LoopRun:
    """One run of a loop's body, while it lasts. The top of a flow is one too, with one item."""

    envelope: Callable[[int, Any], Any] | None = None  # makes an item's message
    bundles: Any = None  # of its calls in processes, if it has such steps
    crossings: Any = None  # of the messages that have come out of the loops inside it
    is_unbundled = False  # its service has said to slow down
    started: float | None = None
    max_errors: int | None = None
    budget: Mapping[str, float] | None = None
    replayed: Container[int] = ()  # with a budget, the items that a journal has finished
    packs = False  # it keeps no more than the counts of its finished items' inner loops

    def __init__(
        self,
        run: RunState,
        record: LoopRecord,
        outer: ItemRun | None = None,
        entered: Any = None,
        stops: bool = True,
        parallel: int = 1,
        awaits: bool = False,
    ) -> None:
        self.run = run
        self.record = record
        self.outer = outer
        self.entered = entered  # the message that started it
        self.stops = stops  # at the first failed item
        self.parallel = parallel
        self.awaits = awaits  # its workers are fibers
        self.collectors: dict[int, Holding] = {}  # by the number of their step
        self.halted = False  # no new item starts
        self.deferred = False  # an item's work goes on elsewhere
        self.failure: Failure | None = None
        self.attention = False  # fused code hands its next item back

    @property
    def stop(self) -> Stop:
        return self.run.stop

    @property
    def workers(self) -> Workers:
        return self.run.tools.workers

    @property
    def whole_run(self) -> RunRecord:
        return self.run.record

    @property
    def parent(self) -> Any:
        outer = self.outer
        return self.entered if outer is None or outer.loop.outer is None else outer.item

    def item_run(self, index: int, item: Any) -> ItemRun:
        return ItemRun(self, index, item)

    def halt(self) -> None:
        self.halted = True
        self.attention = True

    def fail_item(self, index: int, item: Any, failure: Failure, *, halts: bool = True) -> None:
        if self.run.stop.abandoned:
            return
        self.record.failures[index] = (failure, item)
        self.record.status[index] = FAILED
        self.run.record.failed_steps.add(failure.step)
        if self.run.watch is not None and not failure.from_inner_loop:
            self.run.record.latest_failures = [*self.run.record.latest_failures[-2:], failure]
        if self.stops:
            self.failure = self.failure or failure
            if halts:
                self.halt()
        elif self.max_errors is not None and len(self.record.failures) >= self.max_errors:
            why = f"{self.max_errors:,} items have failed, which is its max_errors. See run.errors"
            self.run.tools.halt(str(self.record.name), why, failure.error)
        if (
            self.failure is None or failure.error is not self.failure.error
        ):  # that one goes on up, and may be the run's
            self.spare_memory(failure.error)

    def spare_memory(self, error: BaseException) -> None:
        whole, halted = self.run.with_frames, self.run.tools.halted
        if len(whole) < FAILURES_WITH_FRAMES:
            whole.add(id(error))
        elif id(error) not in whole and not (halted and halted.cause is error):
            clear_variables(error)

    def fail_unreadable(self, index: int, error: Exception, text: str) -> None:
        """Fail the item of a record that cannot be read. The items read before it still finish."""
        name = self.record.name
        assert name is not None
        self.run.tally.failed[self.run.record.graph.numbers[name]] += 1
        failure = Failure(name, error, text, index, self.record.parent)
        self.fail_item(index, text, failure, halts=False)

    def end_holding(self) -> None:
        """Send on what is still held, unless halted, and wait for the groups in flight."""
        # One collector may feed another, even one that has not begun. So go round until a whole
        # round has found nothing.
        while True:
            collectors = [each for _, each in sorted(self.collectors.items())]
            if self.halted:
                for collector in collectors:
                    collector.close()
            elif any(collector.flush() for collector in collectors):
                continue
            if len(collectors) == len(self.collectors) and not any(c.is_busy for c in collectors):
                self.collectors.clear()
                return

    def let_outer_collectors_catch_up(self) -> None:
        """This loop's last messages may have been waiting for their turn in one outside it."""
        at = self.outer
        while at is not None:
            for collector in list(at.loop.collectors.values()):
                collector.catch_up_with(self.record.status)
            at = at.loop.outer


class ItemRun:
    """Where a message is. The item is settled when its delivery and each hold on it have ended."""

    # Most items touch none of these, so the class holds their defaults.
    outputs: list[Any] | None = None
    reached = False  # it got to an end that gives no output, such as a file
    failure: Failure | None = None
    holds = 0
    delivering = True
    source: str | None = None  # the step that sent the message now being delivered
    depth = 0  # times round a cycle
    gathered: list[Any] | None = None  # what this branch of a fork has sent to its merge
    wrote = False
    has_enough = False  # a trial has all its items, so the split that feeds it may end
    turn: tuple[bytearray, int] | None = None  # its lane, once a step has held it
    _visits: dict[int, int] | None = None
    _inside: Inside | None = None

    def __init__(self, loop: LoopRun, index: int, item: Any) -> None:
        self.loop = loop
        self.index = index
        self.item = item

    @property
    def path(self) -> Path:
        return (*self.loop.record.path, self.index)

    @property
    def rank(self) -> Path:
        """Where the message now being delivered stands in input order."""
        return (*self.loop.record.path, self.index)

    @property
    def slot(self) -> int | Path:
        """Its key among the record's insides."""
        return self.index

    @property
    def key(self) -> str:
        """Names this item alone, the same way in every resume, until the item changes."""
        record, outer = self.loop.record, self.loop.outer
        if outer is None:
            return ""
        return f"{outer.key}/{record.path[-1]}.{record.names.of(self.index)}"

    def key_of(self, visit: int) -> str:
        return xxhash.xxh3_128_hexdigest(f"{self.run_id}{self.key}/{visit}".encode())

    @property
    def lane(self) -> tuple[bytearray, int]:
        """The statuses of those that it is ordered among, and its place in them."""
        return self.turn or (self.loop.record.status, self.index)

    @property
    def position(self) -> int | None:
        """Its index as users see it: None at the top."""
        return None if self.loop.outer is None else self.index

    @property
    def total(self) -> int | None:
        return None if self.loop.outer is None else self.loop.record.source.total

    @property
    def parent(self) -> Any:
        parent = self.loop.parent
        self.loop.record.saw_entered = (parent,)
        return parent

    @property
    def shared(self) -> Container[int]:
        """The ids of what several items of its loop hold."""
        return () if self.loop.outer is None else source_in(self.loop.record).contents.shared

    @property
    def run_id(self) -> str:
        return self.loop.run.record.id

    @property
    def meta(self) -> dict[str, Any]:
        return meta_of(self.run_id, self.position, self.total)

    def within(self, loop: str | None) -> ItemRun:
        """This item, or the one around it, that belongs to the loop of that name."""
        at = self
        while at.loop.record.name != loop and at.loop.outer is not None:
            at = at.loop.outer
        return at

    def visit(self, step: int) -> int:
        """A number for this visit to a step, the same when the item is run again."""
        visits = self._visits
        if visits is None:
            self._visits = {step: 1}
            return step
        earlier = visits.get(step, 0)
        visits[step] = earlier + 1
        return earlier * MAX_STEPS + step

    @property
    def inside(self) -> Inside:
        if self._inside is None:
            insides = self.loop.record.insides
            earlier = insides.get(slot := self.slot)
            self._inside = insides[slot] = Inside()
            if earlier is not None:
                self._inside.loops.update(earlier.loops)
        return self._inside

    @property
    def spent(self) -> Mapping[int, bool]:
        """The visits of its parts that a group has already used, and whether each got through."""
        return self.loop.record.spent.get(self.index, _NONE_SPENT)

    def spend(self, visit: int, reached: bool) -> None:
        self.loop.record.spent.setdefault(self.index, {})[visit] = reached

    def begin_split(self) -> Callable[[], None] | None:
        """A function to call after each part of a split, if the parts must be told apart."""
        return None

    def deliver(self, send: Send, message: Any) -> None:
        """Send the item's message, and record how that ends."""
        try:
            send(message, self)
        except Failed as failed:
            self.fail(failed.failure)
        except Deferred:
            self.defer()
        run = self.loop.run
        if self.holds:
            with run.record.lock:
                self.delivering = False
                self.settle()
        else:
            self.delivering = False
            self.settle()
        if run.hooks.delivered is not None:
            run.hooks.delivered(self)

    def carry_on(self, send: Send, message: Any) -> None:
        """Send its message on from a step that has held it, and end that hold."""
        run, failure = self.loop.run, None
        try:
            send(message, self)
        except Failed as failed:
            failure = failed.failure
        except Deferred:
            self.defer()
        with run.record.lock:
            if failure is not None:
                self.fail(failure)
            self.holds -= 1
            if not self.delivering:
                self.settle()
        if run.hooks.released is not None:
            run.hooks.released(self)

    def fail(self, failure: Failure) -> None:
        if self.failure is None:
            self.failure = failure
            self.loop.fail_item(self.index, self.item, failure)
            if self.wrote:
                self.loop.run.record.forget_writes(self.path, deep=False)

    def defer(self) -> None:
        """Leave it pending, with a hold that nothing in this run releases."""
        self.holds += 1
        self.loop.deferred = True

    def settle(self) -> None:
        loop, index = self.loop, self.index
        record, run = loop.record, loop.run
        if self.failure is not None or run.stop.abandoned:
            return
        if self.holds:
            record.status[index] = HELD
            return
        outputs = self.outputs
        if not outputs:
            record.status[index] = OK_OTHER if self.reached else DROPPED
        elif len(outputs) == 1:
            record.outputs[index] = outputs[0]
            record.status[index] = OK
        else:
            record.several[index] = outputs
            record.status[index] = OK_OTHER
        if record.spent:
            record.spent.pop(index, None)
        if run.resume is not None:
            self.drop_unvisited_loops()
        if self._inside is not None and loop.packs:
            record.pack(index)

    def drop_unvisited_loops(self) -> list[LoopRecord]:
        """Forget the loops of an earlier try that this one did not come to, and give them."""
        dropped = []
        if self.slot in self.loop.record.insides:
            loops, visits = self.inside.loops, self._visits or {}
            for visit in list(loops):
                earlier, step = divmod(visit, MAX_STEPS)
                if earlier >= visits.get(step, 0):
                    dropped.append(loops.pop(visit))
                    self.loop.run.record.discard(dropped[-1])
        return dropped

    def checkpoint(self) -> Callable[[], None]:
        """A function that takes back what the item does from now on, before a wire's retry."""
        visits = dict(self._visits or {})
        outputs, reached = len(self.outputs or ()), self.reached
        gathered = len(self.gathered or ())
        kept = len(self._inside.kept) if self._inside else 0

        def take_back() -> None:
            if self.holds:  # a collector has these parts already, and must not get them twice
                for step, count in (self._visits or {}).items():
                    for earlier in range(visits.get(step, 0), count):
                        self.spend(earlier * MAX_STEPS + step, False)
            self._visits, self.reached = dict(visits), reached
            del (self.outputs or [])[outputs:], (self.gathered or [])[gathered:]
            if self._inside:
                self._inside.kept = self._inside.kept[:kept]
            for dropped in self.drop_unvisited_loops():
                at: ItemRun | None = self
                while at is not None:
                    for table in at.loop.record.groups:
                        table.remove_those_within(dropped.path)
                    at = at.loop.outer

        return take_back


def leave(message: Any, at: ItemRun) -> Any:
    """The end of a body, or of the flow."""
    if at.outputs is None:
        at.outputs = [message]
    else:
        at.outputs.append(message)
    return message
