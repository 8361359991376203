"""Runs a Collector: gives it messages in input order, and sends its groups on."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Mapping
from itertools import repeat
from time import monotonic
from types import CoroutineType
from typing import Any

from flownb.engine.calls.readers import PLAIN_KEYS, Reader, key_reader
from flownb.engine.concurrency.waiting import Promise
from flownb.engine.define.collector import Collector, Ready
from flownb.engine.record.groups import Group
from flownb.engine.record.status import DROPPED, HELD, OK, OK_OTHER
from flownb.engine.run.arrivals import (
    Arrival,
    Claim,
    StandIn,
    claims_of_kept_groups,
)
from flownb.engine.run.groups import GroupRun, Hold, Lane, Member
from flownb.engine.run.holding import Holder
from flownb.engine.run.item import ItemRun, LoopRun, Send
from flownb.engine.run.step import Fused, WiredStep
from flownb.identity.keys import hashable_key

CALLS_USERS_CODE = True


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


class Collecting(Holder[tuple[Ready, bool | Exception]]):
    """One Collector in one run of its loop. A load says if it was formed again, or has failed."""

    def __init__(self, planned: CollectingStep, loop: LoopRun) -> None:
        own = self._own = object.__new__(type(planned.component))
        for name, value in {**vars(planned.component), "held": {}, "ready": []}.items():
            setattr(own, name, value)
        super().__init__(planned.step, loop, own.size, is_shared=own.seconds is not None)
        self._planned = planned
        self._has_started = False
        self._senders: _ByPort | None = None  # once fused code has sent to it
        self._closing = Promise()
        self._timer: Promise | None = None
        self._due: deque[tuple[float, Member]] = deque()
        self._claims = claims_of_kept_groups(self._step.name, loop) if loop.run.resume else {}
        self._claimed: dict[Hashable, dict[int, Arrival]] = {}

    # Messages coming in

    def receive(self, port: str, key: Any, message: Any, at: ItemRun, host: ItemRun) -> None:
        run, number = self._loop.run, self._step.number
        run.tally.finished[number] += 1
        if self._is_spent(at, visit := at.visit(number)):
            return
        hold = Hold(at, host, visit)
        if run.hooks.claim is not None:
            claim = run.hooks.claim(hold, (key, message) if self._planned.key else message)
        else:
            claim = self._claims.get(hold.path) if self._claims else None
        if self._own.seconds is not None:
            with self._lock:
                self._timer = self._timer or self._loop.workers.spawn(
                    self._keep_time, self._loop.awaits
                )
        self._arrive(Arrival(port, key, message, hold, claim))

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
            if key_of is not None and type(key := key_of(message)) not in PLAIN_KEYS:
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

    def _deliver(self, load: tuple[Ready, bool | Exception], lane: Lane) -> None:
        ((port, members, messages), how), step = load, self._step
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
        self._stop_timer()
        return super().flush()

    def _take_the_rest(self) -> None:
        self._give_up_on_claims()
        if held := self._own.held:
            self._ask(self._own.flush, (), held)
            self._insist("flush", held)
        self._has_started = False

    def _send_the_rest(self) -> None:
        ready, senders = self._ready, self._senders
        while senders is not None and ready and not self._loop.halted:  # no other thread is left
            if (load := ready.popleft())[1] or not senders[load[0][0]](load[0]):
                self._progress.append(1)
                self._deliver(load, (self._progress, len(self._progress) - 1))
        self._send_ready()

    def close(self) -> None:
        self._senders = None  # they point back at this
        self._stop_timer()
        super().close()

    def _stop_timer(self) -> None:
        self._closing.keep()
        if self._timer is not None:
            self._loop.stop.wait(self._timer, patient=True)
