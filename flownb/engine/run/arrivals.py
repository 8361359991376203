"""What a collector's messages wait for: their turn, or the rest of an earlier run's group."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from flownb.engine.record.failure import Failure
from flownb.engine.record.groups import Group
from flownb.engine.record.status import PENDING
from flownb.engine.run.groups import Hold
from flownb.engine.run.item import ItemRun, LoopRun


class Claim(NamedTuple):
    """A message is number *place* of the *size* that an earlier *group* sent on *port*."""

    group: Hashable
    place: int
    size: int
    port: str


class Arrival(NamedTuple):
    port: str
    key: Any
    message: Any
    hold: Hold  # or its index, for an item of fused code that waits for its turn in a batch
    claim: Claim | None


class InOrder:
    """Lets arrivals from parallel workers through in the order of their items."""

    def __init__(self, progress: bytearray) -> None:
        self._progress = progress
        self.head = 0  # every item before this one has been delivered
        self._early: dict[int, list[Arrival]] = {}

    def add(self, place: int, arrival: Arrival) -> None:
        self._early.setdefault(max(place, self.head), []).append(arrival)

    def is_past_the_end(self) -> bool:
        return self.head == len(self._progress) and not self._early

    def due(self, *, all_of_them: bool = False) -> list[Arrival]:
        head = self._progress.find(PENDING, self.head)
        before, self.head = self.head, len(self._progress) if head < 0 else head
        places: Sequence[int] = range(before, self.head + 1)
        if all_of_them or len(places) > len(self._early):
            places = [place for place in sorted(self._early) if all_of_them or place <= self.head]
        return [arrival for place in places for arrival in self._early.pop(place, ())]


def outermost_in_parallel(at: ItemRun, host: ItemRun) -> ItemRun | None:
    """Of the items from *at* out to *host*, the one whose place decides the order."""
    racer = None
    while True:
        racer = at if at.loop.parallel > 1 else racer
        if at is host or at.loop.outer is None:
            return racer
        at = at.loop.outer


def claims_of_kept_groups(step: str, loop: LoopRun) -> dict[Any, Claim]:
    """A resume keeps an unfinished group that has run loops, or whose results are partly used."""
    claims = {}
    for table in loop.record.groups:
        for number, (old, messages) in table.unfinished.items() if table.step == step else ():
            for place, path in enumerate(map(old.grouper.path_of, old.members)):
                claims[path] = Claim(Group(table, number), place, len(messages), table.port)
    return claims


class StandIn(Hold):
    """Takes the place in a kept group of a message that has not come again, as its item failed.

    The group's results are partly used, so it can only go on whole, with the old message.
    """

    __slots__ = ("_loop",)

    def __init__(self, old: Hold, loop: LoopRun) -> None:
        self.at, self.host, self.visit, self.rank = old.at, old.host, old.visit, old.rank
        self._loop = loop

    def release(self, reached: bool, failure: Failure | None) -> None:
        if failure is None and (resume := self._loop.run.resume) is not None:
            resume.spend(self.at.loop.record.path, self.at.slot, self.visit, reached)
