"""Runs ``unique``: lets the first message of each key go on, in input order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import CoroutineType
from typing import Any, NamedTuple

from flownb.engine.calls.readers import key_reader
from flownb.engine.calls.signals import DROP
from flownb.engine.define.collector import Sieve
from flownb.engine.record.status import UNFINISHED, Path
from flownb.engine.run.arrivals import Arrival
from flownb.engine.run.groups import Hold, Lane
from flownb.engine.run.holding import Holder
from flownb.engine.run.item import ItemRun, LoopRun
from flownb.engine.run.step import WiredStep
from flownb.identity.keys import hashable_key
from flownb.identity.values import digest

CALLS_USERS_CODE = True
_PLAIN_KEYS = frozenset({int, str})


class SievingStep:
    """Its part of the plan. It *is_alone* if no item sends it more than one message."""

    def __init__(self, step: WiredStep, sieve: Sieve, loop: str | None, *, is_alone: bool) -> None:
        self.step, self.loop, self.is_alone = step, loop, is_alone
        self.key = None if sieve.key is None else key_reader(sieve.key)

    def receive(self, message: Any, at: ItemRun) -> Any:
        at.loop.run.tally.received[self.step.number] += 1
        try:
            key = _comparable(message if self.key is None else self.key(message, at), at.loop)
        except Exception as error:
            return self.step.fail(error, message, at)
        host = at.within(self.loop)
        return self.running_in(host.loop).receive(key, message, at, host)

    def running_in(self, loop: LoopRun) -> Sieving:
        number, running = self.step.number, loop.collectors
        return running.get(number) or running.setdefault(number, Sieving(self, loop))  # type: ignore[return-value]

    def tester(self, loop: LoopRun) -> Callable[[Any, int], bool]:
        """For fused code, whose items come in order: whether the one at an index goes on."""
        key_of = None if self.key is None else self.key.function
        is_first = self.running_in(loop).item_is_first

        def test(message: Any, index: int) -> bool:
            key = message if key_of is None else key_of(message)
            return is_first(key if type(key) in _PLAIN_KEYS else _comparable(key, loop), index)

        return test


def _comparable(key: Any, loop: LoopRun) -> Any:
    key = loop.workers.awaited(key) if type(key) is CoroutineType else key
    try:
        return hashable_key(key)
    except TypeError:  # such as a model, a set or an array
        return digest, digest(key)


class _Earlier(NamedTuple):
    """A message that an earlier run has finished with."""

    rank: Path
    key: Any
    went_on: bool
    items: list[tuple[Path, int]]


class Sieving(Holder[tuple[Arrival, bool]]):
    def __init__(self, planned: SievingStep, loop: LoopRun) -> None:
        super().__init__(planned.step, loop)
        self._is_alone, record = planned.is_alone, loop.record
        self._seen: set[Any] = set()
        self._kept, self._dropped = record.keys_at(self._step.name)
        # A file's records cannot move or go, so a resume needs no note of its repeats.
        self._notes_repeats = record.source.in_memory or record.source.keeps_inputs
        self._earlier = sorted(self._finished_earlier(), key=_rank) if self.run.resume else []
        self._earliest = {each.key: each.rank for each in reversed(self._earlier)}

    def _finished_earlier(self) -> Iterator[_Earlier]:
        record = self._loop.record
        for keys in (self._kept, self._dropped):
            for index, key in list(keys.items()):
                if index >= len(record.status) or UNFINISHED[record.status[index]]:
                    del keys[index]
                else:
                    item = record.path, index
                    yield _Earlier((*record.path, index), key, keys is self._kept, [item])
        for group in record.all_groups():
            if group.table.step == self._step.name and group.is_finished:
                yield _Earlier(group.path, *group.table.keys[group.number], group.members)

    def _is_first(self, key: Any, rank: Path) -> bool:
        if key in self._seen or self._earliest.get(key, rank) < rank:
            return False
        self._seen.add(key)
        return True

    def item_is_first(self, key: Any, index: int) -> bool:
        seen = self._seen
        if key not in seen and (
            not self._earliest or self._is_first(key, (*self._loop.record.path, index))
        ):
            seen.add(key)
            self._kept[index] = key
            return True
        if self._notes_repeats:
            self._dropped[index] = key
        return False

    def receive(self, key: Any, message: Any, at: ItemRun, host: ItemRun) -> None:
        if self._is_spent(at, visit := at.visit(self._step.number)):
            self.run.tally.finished[self._step.number] += 1
        else:
            self._arrive(Arrival("", key, message, Hold(at, host, visit), None))

    def _take(self, arrival: Arrival) -> None:
        key, hold = arrival.key, arrival.hold
        goes_on = (
            self.item_is_first(key, hold.at.index)
            if self._is_alone
            else self._is_first(key, hold.path)
        )
        self._ready.append((arrival, goes_on))

    def _deliver(self, load: tuple[Arrival, bool], lane: Lane) -> None:
        (_, key, message, hold, _), goes_on = load

        def send(message: Any, at: Any) -> Any:
            if not self._is_alone:
                at.group.table.keys[at.group.number] = key, goes_on
            if goes_on:
                self.run.tally.finished[self._step.number] += 1
                return self._step.send("out", message, at)
            return self._step.conclude(DROP, message, at)

        self._pass_on(hold, send, message, lane, alone=self._is_alone)

    def _take_the_rest(self) -> None:
        """Items have come, gone or moved since the run before, so another may now be the first."""
        resume, record, again = self.run.resume, self._loop.record, []
        for rank, key, went_on, items in self._earlier:
            if went_on != (key not in self._seen and rank == self._earliest[key]):
                if went_on and self._is_alone and resume and resume.drop(record, rank[-1]):
                    self._dropped[rank[-1]] = self._kept.pop(rank[-1])
                else:
                    again += items
        self._earlier = []
        if again:
            self.run.record.to_redo = [*self.run.record.to_redo, *again]
            why = "other items are now the first of their keys"
            self.run.tools.halt(self._step.name, why)


def _rank(earlier: _Earlier) -> Path:
    return earlier.rank
