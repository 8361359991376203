"""Runs a step that has ``batch=``: holds its inputs for one call, and sends each result alone."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import xxhash

from flownb.engine.calls.context import Call, Context
from flownb.engine.calls.signals import Deferred, OutOfTries, SharedError
from flownb.engine.concurrency.waiting import Cancelled
from flownb.engine.options.batch import Halving
from flownb.engine.options.shaping import put_into, row_for
from flownb.engine.options.together import UNANSWERED, Member, Raised, answer_together
from flownb.engine.record.status import HELD
from flownb.engine.run.arrivals import Arrival
from flownb.engine.run.groups import Hold, Lane
from flownb.engine.run.holding import RUN_AHEAD, Holder
from flownb.engine.run.item import ItemRun, LoopRun
from flownb.engine.run.step import Fused, WiredStep
from flownb.engine.run.stopping import stop_if_asked

CALLS_USERS_CODE = True
# A Hold, or from fused code its item's index; a Member if it needs one, or from fused code the
# item; the message that came; its copy for `into=`; and the function's input.
Entry = tuple[Any, Any, Any, Any, Any]
Left = deque[tuple[int, tuple[Entry, Any]]]  # each with its place in the lane, and its outcome
_HOLD, _INPUT = itemgetter(0), itemgetter(4)


@dataclass(eq=False)
class BatchingStep:
    """Its part of the plan."""

    step: WiredStep
    prepare: Call  # one message's `map` and validation
    prepare_plainly: Callable[[Any], Any] | None  # the same, if they need no context
    remembered: Call | None  # one input's way through its memories, if it has any
    whole: Call
    half: Call
    is_alone: bool  # no item sends it more than one message
    has_work_after_it: bool
    fused: Fused | None = None  # for its results

    def new_halving(self) -> Halving:
        return Halving(self.whole, self.half)

    def receive(self, message: Any, at: ItemRun) -> None:
        self.running_in(at.loop).receive(message, at)

    def running_in(self, loop: LoopRun) -> Batching:
        number, running = self.step.number, loop.collectors
        return running.get(number) or running.setdefault(number, Batching(self, loop))  # type: ignore[return-value]


class Batching(Holder[list[Entry]]):
    """A lone worker's fused code adds to ``waiting``, and calls ``send_waiting`` for each batch."""

    def __init__(self, planned: BatchingStep, loop: LoopRun) -> None:
        options = planned.step.binding.options
        self._planned, self._size, self._into = planned, options["batch"], options.get("into", "")
        super().__init__(planned.step, loop, self._size)
        self.waiting: list[Entry] = []
        self._answered = 0  # of those, by a memory. They only keep their place.
        self._halving = self.run.tools.own(planned.new_halving)

    # Messages coming in

    def receive(self, message: Any, at: ItemRun) -> Any:
        step, tally = self._step, self.run.tally
        tally.received[step.number] += 1
        if self._is_spent(at, visit := at.visit(step.number)):
            tally.finished[step.number] += 1
            return None
        prepare, remembered = self._planned.prepare_plainly, self._planned.remembered
        member = None
        try:
            row = row_for(self._into, message) if self._into else None
            if prepare is not None and remembered is None:
                given = prepare(message)
            else:
                member = Member(at, step.number, visit, step.send, self.run.tools)
                given = member.given = self._planned.prepare(message, member)
        except Exception as error:
            return step.fail(error, message, at)
        if member and remembered:
            member.look_up(remembered)
        entry = (hold := Hold(at, at, visit)), member, message, row, given
        return self._arrive(Arrival("", None, entry, hold, None))

    def receive_in_turn(self, entry: Entry) -> None:
        """From the fused code of a parallel loop."""
        index, status = entry[0], self._loop.record.status
        with self._lock:  # later items are due once this one is held, and none sends it before
            order = self._order_of(status)
            order.add(index, Arrival("", None, entry, index, None))
            status[index] = HELD
        self._keep_up(self._loop, order, index)

    def _take(self, arrival: Arrival) -> None:
        self.waiting.append(arrival.message)
        if self._planned.remembered is not None:
            self._answered += arrival.message[1].outcome is not UNANSWERED
        asking = len(self.waiting) - self._answered
        if asking >= self._size or self._answered >= (RUN_AHEAD if asking else self._size):
            self._take_the_rest()

    def _take_the_rest(self) -> None:
        if self.waiting:
            self._ready.append(self.waiting[:])
            self.waiting.clear()
            self._answered = 0

    def send_waiting(self) -> None:
        self._take_the_rest()
        while self._ready and not self._loop.halted:
            self._deliver(self._ready.popleft(), (self._progress, 0))

    # The call

    def _places_in_lane(self, load: list[Entry]) -> int:
        return len(load) * (self._loop.parallel > 1)

    def _leave_lane(self, load: list[Entry], lane: Lane) -> None:
        """Each has left it, as it has ended."""

    def _deliver(self, load: list[Entry], lane: Lane) -> None:
        fused, run, remembered = self._planned.fused, self.run, self._planned.remembered
        is_plain = type(load[0][0]) is int and set(map(type, map(_HOLD, load))) == {int}
        if not is_plain:  # an item may have failed elsewhere since
            load = [at if _is_wanted(at[0]) else (*at[:4], UNANSWERED) for at in load]
        asking = load if is_plain else [entry for entry in load if entry[4] is not UNANSWERED]
        outcomes: list[Any] = []
        try:
            if remembered is not None:
                answer_together([entry[1] for entry in asking], remembered, self._outcomes_of)
            elif asking:
                inputs = list(map(_INPUT, asking))
                for part, outcome in self._outcomes(inputs, lambda at: self._key_of(asking[at])):
                    is_plain &= type(outcome) is list
                    outcomes += outcome if type(outcome) is list else _for_each(outcome, len(part))
        except Deferred:
            self._loop.deferred = True
        finally:  # what has been paid for goes on, whatever has stopped the rest
            is_plain &= len(outcomes) == len(load)
            if fused and is_plain and not (run.watch and run.watch.wants(fused.steps, len(load))):
                run.tally.received[self._step.number] -= len(load)  # fused code counts them again
                fused.run(zip(load, outcomes, strict=False), self._loop, run.stop.is_overdue)
            else:
                own = (entry[1].outcome for entry in asking) if remembered else iter(outcomes)
                each = [UNANSWERED if at[4] is UNANSWERED else next(own, UNANSWERED) for at in load]
                self._go_on(deque(enumerate(zip(load, each, strict=True), lane[1])))

    def _hold_of(self, entry: Entry) -> Hold:
        if type(entry[0]) is not int:
            return entry[0]  # type: ignore[no-any-return]
        at = ItemRun(self._loop, *entry[:2])
        at.delivering = False
        return Hold(at, at, self._step.number)

    def _key_of(self, entry: Entry) -> str:
        return (hold := self._hold_of(entry)).at.key_of(hold.visit)

    def _outcomes_of(self, members: list[Member]) -> Iterator[Any]:
        inputs = [member.given for member in members]
        for part, outcome in self._outcomes(inputs, lambda at: members[at].key):
            yield from outcome if type(outcome) is list else _for_each(outcome, len(part))

    def _outcomes(self, inputs: list[Any], key_at: Callable[[int], str]) -> Any:
        run, number = self.run, self._step.number

        def make_call(call: Call, part: range) -> list[Any]:
            run.stop.check()
            if run.tools.halted is not None and len(part) < len(inputs):
                raise Deferred
            at = _Together(self._loop, lambda: list(map(key_at, part)))
            ctx = Context(at, number, number, self._step.send, run.tools)
            probe = None if run.watch is None else run.watch.armed.get(number)
            given = inputs[part.start : part.stop]
            try:
                return call(given, ctx) if probe is None else probe(call, given, ctx)  # type: ignore[no-any-return]
            except Exception as error:
                cause = error.error if isinstance(error, OutOfTries) else error
                stop_if_asked(self._step.name, cause, run.tools)
                raise

        return self._halving.outcomes(inputs, make_call)

    # Results going out

    def _go_on(self, left: Left) -> None:
        """Idle workers help, so that the steps after this one are as parallel as any."""
        permits = self._permits
        for _ in range(len(left) - 1) if self._planned.has_work_after_it else ():
            if not (permits and permits.take_if_free()):
                break
            self._spawn(self._help, left)
        self._work_through(left)

    def _help(self, left: Left) -> None:
        assert self._permits is not None
        try:
            self._work_through(left)
        finally:
            self._permits.release()

    def _work_through(self, left: Left) -> None:
        progress, stop, alone = self._progress, self.run.stop, self._planned.is_alone
        while left:
            try:
                place, (entry, outcome) = left.popleft()
            except IndexError:
                return
            if stop.requested and stop.is_overdue():
                raise Cancelled
            if outcome is not UNANSWERED:
                send = functools.partial(self._conclude, outcome, entry[3])
                self._pass_on(self._hold_of(entry), send, entry[2], (progress, place), alone=alone)
            if progress:
                progress[place] = 1

    def _conclude(self, outcome: Any, row: Any, message: Any, at: ItemRun) -> Any:
        if type(outcome) is not Raised and row is not None:
            try:
                outcome = put_into(row, self._into, outcome, self.run.tally.fields_put)
            except Exception as error:
                outcome = Raised(error)
        if type(outcome) is Raised:
            return self._step.fail(outcome.error, message, at)
        return self._step.conclude(outcome, message, at)


def _is_wanted(hold: Hold | int) -> bool:
    return isinstance(hold, int) or hold.at.failure is None


def _for_each(error: Exception, count: int) -> list[Raised]:
    """A call's error counts once toward stopping the run, however many items it fails."""
    parts = (error.error, error.attempts) if isinstance(error, OutOfTries) else (error, 1)
    return [Raised(error), *[Raised(SharedError(*parts))] * (count - 1)]


class _Together(ItemRun):
    """Where a batch's call is: in its loop, and in no one item."""

    def __init__(self, loop: LoopRun, keys: Callable[[], list[str]]) -> None:
        super().__init__(loop, 0, None)
        self._keys = keys

    @property
    def position(self) -> None:
        return None

    def key_of(self, visit: int) -> str:
        return xxhash.xxh3_128_hexdigest(" ".join(self._keys()).encode())
