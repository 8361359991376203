"""Runs a Collector: gives it messages in input order, and sends its groups on."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from itertools import repeat
from time import monotonic
from types import CoroutineType
from typing import Any

from flownb.engine.calls.readers import Reader, key_reader
from flownb.engine.concurrency.waiting import Permits, Promise
from flownb.engine.define.collector import Collector, Ready
from flownb.engine.record.failure import Failed
from flownb.engine.record.groups import Group
from flownb.engine.record.status import DROPPED, HELD, OK, OK_OTHER, PENDING
from flownb.engine.run.arrivals import (
    Arrival,
    Claim,
    InOrder,
    StandIn,
    claims_of_kept_groups,
    outermost_in_parallel,
)
from flownb.engine.run.groups import Grouper, GroupRun, Hold, Lane, Member
from flownb.engine.run.item import ItemRun, LoopRun, Send
from flownb.engine.run.step import Fused, WiredStep
from flownb.identity.keys import hashable_key

CALLS_USERS_CODE = True
# How many items a parallel loop may get ahead of a slow one whose message must be taken first.
RUN_AHEAD = 2000
CATCH_UP_SECONDS = 0.005
_PLAIN_KEYS = frozenset({int, str})


class CollectingStep:
    """A Collector's part of the plan. *check* validates a message before it is held."""

    def __init__(
        self,
        step: WiredStep,
        component: Collector,
        loop: str | None,
        check: Callable[[Any], Any] | None,
    ) -> None:
        self.step, self.component, self.loop, self.check = step, component, loop, check
        self.key: Reader | None = None if component.key is None else key_reader(component.key)
        self.fused: Mapping[str, Fused] = {}  # by port

    def receiver(self, port: str) -> Send:
        def receive(message: Any, at: ItemRun) -> Any:
            at.loop.run.tally.received[self.step.number] += 1
            try:
                checked = key = message if self.check is None else self.check(message)
                if self.key is not None:
                    key = self.comparable(self.key(checked, at), port, at.loop)
            except Exception as error:
                return self.step.fail(error, message, at)
            host = at.within(self.loop)
            return self.running_in(host.loop).receive(port, key, checked, at, host)

        return receive

    def comparable(self, key: Any, port: str, loop: LoopRun) -> Any:
        key = hashable_key(loop.workers.awaited(key) if type(key) is CoroutineType else key)
        if key is None:
            raise ValueError(f"the message on {self.step.name}.{port} has an empty key")
        return key

    def running_in(self, loop: LoopRun) -> Collecting:
        number, running = self.step.number, loop.collectors
        return running.get(number) or running.setdefault(number, Collecting(self, loop))  # type: ignore[return-value]

    def taker(self, port: str, sender: LoopRun) -> Callable[[Any, int, Any], None]:
        """For fused code, when no other thread can send to this step."""
        host = sender if sender.record.name == self.loop or not sender.outer else sender.outer.loop
        return self.running_in(host).taker(port, sender)


class _ByPort(dict[str, Callable[[Ready], bool]]):
    def __init__(self, make: Callable[[str], Callable[[Ready], bool]]) -> None:
        self._make = make

    def __missing__(self, port: str) -> Callable[[Ready], bool]:
        return self.setdefault(port, self._make(port))


class Collecting:
    """One Collector in one run of the loop around it."""

    def __init__(self, planned: CollectingStep, loop: LoopRun) -> None:
        self._planned, self._step, self._loop = planned, planned.step, loop
        self.run = loop.run  # fused code takes it from here, as from a loop
        own = self._own = object.__new__(type(planned.component))
        for name, value in {**vars(planned.component), "held": {}, "ready": []}.items():
            setattr(own, name, value)
        self._has_started = False
        self._senders: _ByPort | None = None  # once fused code has sent to it
        self._grouper = Grouper(self._step.name, self._step.number, loop)
        self._lock = threading.Lock()
        self._ready: deque[tuple[Ready, bool | Exception]] = deque()  # if formed again, or failed
        self._orders: dict[int, InOrder] = {}
        self._progress = bytearray()  # of the groups sent, to order them by downstream
        self._busy: set[Promise] = set()
        self._closing = Promise()
        self._timer: Promise | None = None
        self._due: deque[tuple[float, Member]] = deque()
        is_shared = loop.parallel > 1 or own.seconds is not None
        self._permits = Permits(loop.parallel) if is_shared else None
        self._run_ahead = max(RUN_AHEAD, 2 * own.size * loop.parallel)
        self._claims = claims_of_kept_groups(self._step.name, loop) if loop.run.resume else {}
        self._claimed: dict[Hashable, dict[int, Arrival]] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._busy)

    # Messages coming in

    def receive(self, port: str, key: Any, message: Any, at: ItemRun, host: ItemRun) -> None:
        run, number = self._loop.run, self._step.number
        visit = at.visit(number)
        run.tally.finished[number] += 1
        if visit in at.spent:
            at.reached |= at.spent[visit]
            return
        hold, order = Hold(at, host, visit), None
        if run.hooks.claim is not None:
            claim = run.hooks.claim(hold, (key, message) if self._planned.key else message)
        else:
            claim = self._claims.get(hold.path) if self._claims else None
        arrival = Arrival(port, key, message, hold, claim)
        racer = outermost_in_parallel(at, host)
        with self._lock:
            if racer is None:
                self._take(arrival)
            else:
                progress, place = racer.lane
                order = self._orders.setdefault(id(progress), InOrder(progress))
                order.add(place, arrival)
            if self._own.seconds is not None and self._timer is None:
                self._timer = run.tools.workers.spawn(self._keep_time, self._loop.awaits)
        if at.depth and isinstance(host, GroupRun):
            return  # round a cycle it may have the very turn that it would wait for
        if self._ready or order:
            self._send_ready()
        while racer and order and place - order.head > self._run_ahead:
            if racer.loop.halted or (racer.loop.bundles and racer.loop.bundles.has(order.head)):
                break  # no worker is on the slow item, so this one must not wait for it
            run.stop.sleep(CATCH_UP_SECONDS)
            self._send_ready()
        if at.failure is not None:
            raise Failed(at.failure)

    def taker(self, port: str, sender: LoopRun) -> Callable[[Any, int, Any], None]:
        """``receive`` for the items of fused code, which need no hold, no order and no lock."""
        planned, own, grouper = self._planned, self._own, self._grouper
        check, key_of = planned.check, planned.key.function if planned.key else None
        status, first = sender.record.status, grouper.number_items_of(sender)
        items = None if sender.record.source.keeps_inputs else grouper.items
        held, ready, add, loop = own.held, own.ready, own.add, self._loop
        senders = self._senders = _ByPort(self._fused_sender)

        def take(message: Any, index: int, item: Any) -> None:
            key = message = message if check is None else check(message)
            if key_of is not None and type(key := key_of(message)) not in _PLAIN_KEYS:
                key = planned.comparable(key, port, sender)
            status[index] = HELD
            held[member := first + index] = message
            if items is not None:
                items[member] = item
            try:
                if not self._has_started:
                    self._start()
                add(port, key, member)
            except Exception as error:
                self._refuse([member], error)
                self._send_ready()
            while ready and not loop.halted:
                if not senders[(group := ready.pop(0))[0]](group):
                    self._ready.append((group, False))
                    self._send_ready()

        def take_with_hold(message: Any, index: int, item: Any) -> None:
            sender.run.tally.uncount(self._step.number)
            ItemRun(sender, index, item).deliver(planned.receiver(port), message)

        # A number holds nothing around its item, which is right only for the top of the flow.
        is_simple = sender is self._loop or type(sender.outer) is ItemRun
        return take if is_simple and not self._claims else take_with_hold

    def _take(self, arrival: Arrival) -> None:
        port, key, message, hold, claim = arrival
        if claim is not None:
            return self._put_aside(claim, arrival)
        self._own.held[hold] = message
        if self._own.seconds is not None:
            self._due.append((monotonic() + self._own.seconds, hold))
            while self._due[0][1] not in self._own.held:
                self._due.popleft()
        return self._ask(self._own.add, (port, key, hold), [hold])

    def _take_due(self, *, all_of_them: bool = False) -> None:
        for key, order in list(self._orders.items()):
            for arrival in order.due(all_of_them=all_of_them):
                self._take(arrival)
            if order.is_past_the_end():
                del self._orders[key]

    def catch_up_with(self, progress: bytearray) -> None:
        if id(progress) in self._orders:
            self._send_ready()

    # The component's own code

    def _start(self) -> None:
        self._own.start()
        self._has_started = True

    def _ask(self, method: Callable[..., None], arguments: Any, at_stake: Any) -> None:
        """Call the component. If it raises, the messages *at_stake* fail."""
        try:
            if not self._has_started:
                self._start()
            method(*arguments)
        except Exception as error:
            self._refuse(list(at_stake), error)
        if ready := self._own.ready:
            self._ready += zip(ready, repeat(False))
            ready.clear()

    def _refuse(self, members: list[Member], error: Exception) -> None:
        held = self._own.held
        if members := [member for member in members if member in held]:
            self._ready.append((("", members, list(map(held.pop, members))), error))

    def _insist(self, method: str, members: Any) -> None:
        error = RuntimeError(f"{self._own.name}.{method} left messages neither sent nor dropped")
        self._refuse(list(members), error)

    # Groups that an earlier run has formed

    def _put_aside(self, claim: Claim, arrival: Arrival) -> None:
        arrived = self._claimed.setdefault(claim.group, {})
        arrived[claim.place] = arrival
        if len(arrived) == claim.size:
            del self._claimed[claim.group]
            _, _, messages, holds, _ = zip(*map(arrived.get, sorted(arrived)), strict=True)
            self._ready.append(((claim.port, list(holds), list(messages)), True))

    def _give_up_on_claims(self) -> None:
        """The rest of these groups' messages have not come."""
        for group, arrived in list(self._claimed.items()):
            if isinstance(group, Group) and group.spent:
                old, messages = group.table.unfinished[group.number]
                for place in set(range(len(messages))) - arrived.keys():
                    stand_in = StandIn(old.grouper.hold_of(old.members[place]), self._loop)
                    claim = Claim(group, place, len(messages), group.table.port)
                    self._put_aside(claim, Arrival("", None, messages[place], stand_in, claim))
            else:
                for place in sorted(self._claimed.pop(group)):
                    self._take(arrived[place]._replace(claim=None))

    # Groups going out

    def _fused_sender(self, port: str) -> Callable[[Ready], bool]:
        """What sends a group on *port* through fused code, and says whether it could."""
        if (fused := self._planned.fused.get(port)) is None:
            return lambda _: False
        table, watch, run_fused = self._grouper.table(port), self.run.watch, fused.run
        add, combine, release = table.add, self._own.combine, self._grouper.release_numbers
        statuses, outputs = table.status, table.outputs

        def send(ready: Ready) -> bool:
            if watch is not None and watch.wants(fused.steps):
                return False
            _, members, messages = ready
            try:
                number = add(members)
            except TypeError:  # one of them has a Hold
                return False
            try:
                message = combine(port, messages)
            except Exception as error:
                self.item_run(number, ready).deliver(self._failing(error), list(messages))
                return True
            if status := run_fused(self, number, ready, message, outputs):
                statuses[number] = status
                release(members, OK_OTHER if status == OK else DROPPED)
            return True

        return send

    def item_run(self, number: int, ready: Ready) -> GroupRun:
        """For a group that leaves fused code."""
        port, members, messages = ready
        self._progress.append(1)
        lane = self._progress, len(self._progress) - 1
        group = GroupRun(self._grouper, Group(self._grouper.table(port), number), members, lane)
        group.group.table.unfinished[number] = group, messages
        return group

    def _send_ready(self) -> None:
        if self._orders:
            with self._lock:
                self._take_due()
        loop, permits = self._loop, self._permits
        while self._ready and not loop.halted:
            if permits:
                permits.acquire(loop.stop)
            with self._lock:
                entry = self._ready.popleft() if self._ready and not loop.halted else None
                lane = self._progress, len(self._progress)
                self._progress.append(PENDING if entry else 1)
            if loop.parallel == 1 or entry is None:
                self._send(entry, lane)
            else:
                self._busy -= {promise for promise in list(self._busy) if promise.done}
                self._busy.add(loop.workers.spawn(self._send, loop.awaits, entry, lane))

    def _send(self, entry: tuple[Ready, bool | Exception] | None, lane: Lane) -> None:
        try:
            if entry is not None:
                self._deliver(*entry, lane)
        finally:
            self._progress[lane[1]] = 1
            if self._permits:
                self._permits.release()

    def _deliver(self, ready: Ready, how: bool | Exception, lane: Lane) -> None:
        (port, members, messages), step = ready, self._step
        group = self._grouper.form(port, members, lane, again=how is True)
        if port:
            group.group.table.unfinished[group.group.number] = group, messages
        for group_formed in self._loop.run.hooks.group_formed:
            group_formed(group)

        def send(messages: Any, at: ItemRun) -> Any:
            try:
                if isinstance(how, Exception):
                    raise how
                if port not in step.outlets:
                    if port:
                        step.binding.check_port(step.name, port, None)
                    return step.drop(at)
                message = self._own.combine(port, messages)
            except Exception as error:
                return self._failing(error)(list(messages), at)
            return step.send(port, message, at)

        group.deliver(send, messages)

    def _failing(self, error: Exception) -> Send:
        self._loop.run.tally.finished[self._step.number] -= 1  # its messages have been counted
        return lambda messages, at: self._step.fail(
            error, messages[0] if len(messages) == 1 else messages, at
        )

    def _keep_time(self) -> None:
        own, due = self._own, self._due
        seconds = wait = own.seconds or 0.0
        while not self._loop.stop.wait(self._closing, wait):
            with self._lock:
                self._take_due()
                while due and (due[0][1] not in own.held or due[0][0] <= monotonic()):
                    if (oldest := due.popleft()[1]) in own.held:
                        self._ask(own.expire, (oldest,), [oldest])
                        self._insist("expire", [oldest])
                next_moment = due[0][0] if due else monotonic() + seconds
            self._send_ready()
            wait = max(0.0, next_moment - monotonic())

    def flush(self) -> bool:
        """Send all that is held, and wait for it. Says whether there was any."""
        self._stop_timer()
        was_busy = self.is_busy  # round a cycle, such a group may yet bring more
        with self._lock:
            self._take_due(all_of_them=True)
            self._give_up_on_claims()
            if held := self._own.held:
                self._ask(self._own.flush, (), held)
                self._insist("flush", held)
            self._has_started = False
        had_any, ready = bool(self._ready), self._ready
        while (
            self._senders is not None and ready and not self._loop.halted
        ):  # no other thread is left
            if (entry := ready.popleft())[1] or not self._senders[entry[0][0]](entry[0]):
                self._progress.append(1)
                self._deliver(*entry, (self._progress, len(self._progress) - 1))
        self._send_ready()
        self.close()
        return had_any or was_busy

    def close(self) -> None:
        """Wait for the groups in flight."""
        self._senders = None  # they point back at this
        self._stop_timer()
        while self._busy:
            self._loop.stop.wait(self._busy.pop(), patient=True)

    def _stop_timer(self) -> None:
        self._closing.keep()
        if self._timer is not None:
            self._loop.stop.wait(self._timer, patient=True)
