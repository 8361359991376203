"""Work that several items share. Each is pending until that ends, and then shares its fate."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import xxhash

from flownb.engine.record.failure import Failed, Failure
from flownb.engine.record.groups import INDEX_BITS, INDEX_MASK, Group, GroupTable, Outputs
from flownb.engine.record.status import DROPPED, MAX_STEPS, OK_OTHER, Path
from flownb.engine.run.item import ItemRun, LoopRun, Send
from flownb.engine.run.step import WiredStep

Lane = tuple[bytearray, int]


class Hold:
    """Keeps an item from settling, and each item around it as far out as *host*."""

    __slots__ = ("at", "host", "rank", "visit")

    def __init__(self, at: ItemRun, host: ItemRun, visit: int) -> None:
        self.at, self.host, self.visit = at, host, visit
        self.rank = (*at.rank, visit)
        at.holds += 1
        while at is not host:
            assert at.loop.outer is not None
            at = at.loop.outer
            at.holds += 1

    @property
    def path(self) -> Path:
        return (*self.at.path, self.visit)

    def release(self, reached: bool, failure: Failure | None) -> None:
        at = self.at
        if failure is None and (at.holds > 1 or at.delivering or at.failure):
            at.spend(self.visit, reached)
        while True:
            if failure is not None:
                at.fail(failure)
                failure = failure.passed_up() if at.loop.stops and at is not self.host else None
            elif reached:
                at.reached = True
            at.holds -= 1
            if not at.delivering:
                at.settle()
            if at is self.host or at.loop.outer is None:
                return
            at = at.loop.outer


# A message from fused code has no ItemRun to hold. Its item is HELD, and waits for nothing else,
# so the number that the record has for it is all there is.
Member = Hold | int


class Grouper:
    """Forms the groups of one step, in one run of the loop around it, and settles their members."""

    def __init__(self, step: str, visit: int, loop: LoopRun) -> None:
        self.loop = loop
        self.items: dict[int, Any] = {}  # of the numbered members whose loop does not keep them
        self._step, self._visit = step, visit
        self.tables: dict[str, GroupTable] = {}
        self._paths: list[Path] = []
        self._firsts: dict[Path, int] = {}
        self._senders: dict[int, LoopRun] = {}
        self._statuses: dict[int, bytearray] = {}

    def table(self, port: str) -> GroupTable:
        if port not in self.tables:
            with self.loop.run.record.lock:
                self.tables[port] = GroupTable(self._step, port, self._visit, self._paths)
                self.loop.record.groups += (self.tables[port],)
        return self.tables[port]

    def _first_of(self, loop: Path) -> int:
        if loop not in self._firsts:
            self._firsts[loop] = len(self._paths) << INDEX_BITS
            self._paths.append(loop)
        return self._firsts[loop]

    def number_items_of(self, sender: LoopRun) -> int:
        """Gives the number of its item 0. It is this loop or, at the top, an outermost one."""
        with self.loop.run.record.lock:
            first = self._first_of(sender.record.path)
        self._senders[first >> INDEX_BITS] = sender
        self._statuses[first >> INDEX_BITS] = sender.record.status
        return first

    def form(self, port: str, members: list[Member], lane: Lane, *, again: bool) -> GroupRun:
        """*again*, it is an unfinished group of an earlier run, whose used parts stay used."""
        run, first = self.loop.run, members[0]
        with run.record.lock:
            table = self.table(port)
            group = Group(table, table.add(self._numbers_of(members)))
            if isinstance(first, Hold) and not self._is_plain(first):
                table.paths[group.number] = first.path
            if run.resume is not None and (spent := run.resume.replace(self.loop.record, group)):
                table.spent[group.number] = spent if again else {}
        if run.record.files and self.any_unusual(members):
            table.ranks[group.number] = list(map(self.rank_of, members))
        return GroupRun(self, group, members, lane)

    def _numbers_of(self, members: Sequence[Member]) -> list[int]:
        """Of the items in them, each once."""
        numbers = [member for member in members if isinstance(member, int)]
        if len(numbers) == len(members):
            return numbers
        numbers = []
        for at in {each if isinstance(each, int) else each.at: None for each in members}:
            if isinstance(at, int):
                numbers.append(at)
            elif isinstance(at, GroupRun):
                numbers += [self._first_of(loop) + index for loop, index in at.group.members]
            else:
                numbers.append(self._first_of(at.loop.record.path) + at.index)
        return numbers

    def _is_plain(self, hold: Hold) -> bool:
        return hold.visit == self._visit and type(hold.at) is not GroupRun

    def any_unusual(self, members: Sequence[Member]) -> bool:
        """Whether any is more than an item's first message to a collector of its own loop."""
        return Hold in set(map(type, members)) and not all(
            hold.at is hold.host and self._is_plain(hold)
            for hold in members
            if isinstance(hold, Hold)
        )

    def rank_of(self, member: Member) -> Path:
        if isinstance(member, Hold):
            return member.rank
        return (*self._paths[member >> INDEX_BITS], member & INDEX_MASK, self._visit)

    def path_of(self, member: Member) -> Path:
        return member.path if isinstance(member, Hold) else self.rank_of(member)

    def indexes_of(self, members: Sequence[Member]) -> list[int]:
        """Of each one's item, or of the one around that, in this loop."""
        mask = 0 if self.loop.outer is None else INDEX_MASK
        return [each & mask if isinstance(each, int) else each.host.index for each in members]

    def hold_of(self, member: Member) -> Hold:
        """For the few things that a number is not enough for."""
        if isinstance(member, Hold):
            return member
        sender, index = self._senders[member >> INDEX_BITS], member & INDEX_MASK
        kept = sender.record.source.keeps_inputs
        at = ItemRun(sender, index, sender.record.inputs[index] if kept else self.items.get(member))
        hold = Hold(at, at, self._visit)
        at.delivering = False
        if sender is not self.loop:
            assert sender.outer is not None
            hold.host = sender.outer
        return hold

    def release_numbers(self, members: list[int], status: int) -> None:
        statuses = self._statuses
        if len(members) > 8 and members == list(range(first := members[0], first + len(members))):
            start, count = first & INDEX_MASK, len(members)
            statuses[first >> INDEX_BITS][start : start + count] = bytes((status,)) * count
        else:
            for member in members:
                statuses[member >> INDEX_BITS][member & INDEX_MASK] = status
        if self.items:
            for member in members:
                self.items.pop(member, None)

    def release(self, members: list[Any], reached: list[bool]) -> None:
        if all(reached) and set(map(type, members)) == {int}:
            return self.release_numbers(members, OK_OTHER)
        for member, got_through in zip(members, reached, strict=True):
            if isinstance(member, int):
                self.release_numbers([member], OK_OTHER if got_through else DROPPED)
            else:
                member.release(got_through, None)
        return None

    def fail(self, members: Sequence[Member], failure: Failure) -> None:
        for member in members:
            hold = self.hold_of(member)
            if hold is not member and hold.host is not hold.at:
                hold.host.holds += 1  # which a number does not count
            hold.release(False, failure)


class GroupRun(ItemRun):
    """A batch or a match on its way. It takes the place of its first item."""

    part_ends: list[int] | None = None  # the number of outputs after each part of its split
    _released = False

    def __init__(self, grouper: Grouper, group: Group, members: list[Member], lane: Lane) -> None:
        first = grouper.hold_of(members[0])
        super().__init__(grouper.loop, first.host.index, first.host.item)
        self.depth = first.at.depth
        self.grouper, self.group, self.members = grouper, group, members
        self._path, self._lane = group.path, lane

    @property
    def path(self) -> Path:
        return self._path

    @property
    def rank(self) -> Path:
        """Part k of a split batch stands where item k stood, so a resume can fill gaps in place."""
        part = min(len(self.part_ends or ()), len(self.members) - 1)
        return self.grouper.rank_of(self.members[part])

    @property
    def slot(self) -> Path:
        return self._path

    @property
    def lane(self) -> Lane:
        return self._lane

    @functools.cached_property
    def key(self) -> str:
        keys = [f"{hold.at.key}/{hold.visit}" for hold in map(self.grouper.hold_of, self.members)]
        return "+" + xxhash.xxh3_128_hexdigest(" ".join(keys).encode())

    @property
    def spent(self) -> Mapping[int, bool]:
        return self.group.spent

    def spend(self, visit: int, reached: bool) -> None:
        self.group.table.spent.setdefault(self.group.number, {})[visit] = reached

    def fail(self, failure: Failure) -> None:
        if self.failure is None:
            self.failure, record = failure, self.loop.run.record
            for rank in map(self.grouper.rank_of, self.members) if self.wrote else ():
                record.forget_writes(rank, deep=False)
            with record.lock:
                if self._is_first_end():
                    shared = dataclasses.replace(failure, shared=len(self.members) > 1)
                    self.grouper.fail(self.members, shared)

    def begin_split(self) -> Callable[[], None] | None:
        if self.part_ends is not None:
            return None
        ends = self.part_ends = []
        return lambda: ends.append(len(self.outputs or ()))

    def settle(self) -> None:
        run = self.loop.run
        if self.holds or self.failure is not None or run.stop.abandoned:
            return
        outputs, indexes = self.outputs or [], None
        reached = [self.reached or bool(outputs)] * len(self.members)
        if (shares := self._shares(len(outputs))) is not None:
            indexes = self.grouper.indexes_of(self.members)
            if shares.count(1) < len(shares):
                indexes = list(chain.from_iterable(map(repeat, indexes, shares)))
            reached = reached if self.reached else list(map(bool, shares))
        ranks = self._ranks(shares, len(outputs)) if outputs else None
        self.group.table.finish(self.group.number, Outputs(outputs, indexes, ranks))
        if run.resume is not None:
            self.drop_unvisited_loops()
        with run.record.lock:
            if self._is_first_end():
                self.grouper.release(self.members, reached)

    def _is_first_end(self) -> bool:
        was_released, self._released = self._released, True
        return not was_released

    def _shares(self, outputs: int) -> list[int] | None:
        """How many outputs each member has, if the batch was split into one part for each."""
        size, ends = len(self.members), self.part_ends
        if size == 1 or not outputs:
            return None
        if ends is None:
            return [1] * size if outputs == size else None
        if len(ends) != size or ends[-1] != outputs:
            return None
        return list(map(operator.sub, ends, [0, *ends]))

    def _ranks(self, shares: list[int] | None, outputs: int) -> list[Path] | None:
        """Where each output stands, unless its item's index or the group's path says that."""
        ends, members, rank_of = self.part_ends, self.members, self.grouper.rank_of
        if shares is None and not ends:
            first = rank_of(members[0])
            return None if first == self._path else [first] * outputs
        if shares is None:
            ends = [*(ends or [])[: len(members) - 1], outputs]
            shares = list(map(operator.sub, ends, [0, *ends]))
        elif not self.grouper.any_unusual(members):
            return None
        return list(chain.from_iterable(map(repeat, map(rank_of, members), shares)))


def crossing(send: Send, step: WiredStep, into: str | None) -> Send:
    """For a wire out of a loop. What follows runs in the loop *into*, as that one item's work."""
    first_visit = step.number + MAX_STEPS // 2

    def cross(message: Any, at: ItemRun) -> Any:
        visit = at.visit(first_visit)
        if visit in at.spent:
            at.reached |= at.spent[visit]
            return None
        host = at.within(into)
        loop = host.loop
        with loop.run.record.lock:
            groupers = loop.crossings = loop.crossings or {}
            if step not in groupers:
                groupers[step] = Grouper(step.name, first_visit, loop)
        group = groupers[step].form("", [Hold(at, host, visit)], host.lane, again=True)
        group.gathered = host.gathered
        group.deliver(send, message)
        if group.failure is not None:
            raise Failed(group.failure)
        return group.outputs[-1] if group.outputs else None

    return cross
