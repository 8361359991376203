"""Gives the items of a loop's record new places, as when its source has been sorted."""

from __future__ import annotations

from array import array
from collections.abc import Mapping
from typing import Any, TypeVar

from flownb.engine.record.groups import INDEX_BITS, INDEX_MASK, GroupTable, Outputs
from flownb.engine.record.loops import LoopRecord
from flownb.engine.record.packing import Packed
from flownb.engine.record.status import Path

T = TypeVar("T")


class Move:
    """*places* has the new index of each old one that still holds anything."""

    def __init__(self, record: LoopRecord, places: Mapping[int, int]) -> None:
        self._record, self._places = record, places
        self._loop, self._depth = record.path, len(record.path)

    def _index(self, old: int) -> int:
        return self._places.get(old, old)  # only a group that was removed names any other

    def path(self, path: Path) -> Path:
        depth = self._depth
        if len(path) <= depth or path[:depth] != self._loop:
            return path
        return (*self._loop, self._index(path[depth]), *path[depth + 1 :])

    def reaches(self, table: GroupTable) -> bool:
        return any(path[: self._depth] == self._loop for path in table.loops)

    def items(self, size: int) -> None:
        """The record's own, and all inside them. It then has *size* of them."""
        record, places = self._record, self._places
        inner = list(record.walk())[1:]
        status = bytearray(size)
        for old, new in places.items():
            status[new] = record.status[old]
        record.status = status
        if type(record.outputs) is list:
            outputs = [None] * size
            for old, new in places.items():
                outputs[new] = record.outputs[old]
            record.outputs = outputs
        else:
            record.outputs = self._moved(record.outputs)
        record.resize(size)
        record.several, record.spent = self._moved(record.several), self._moved(record.spent)
        record.keys = {step: tuple(map(self._moved, keys)) for step, keys in record.keys.items()}
        record.insides = {
            self._index(slot) if isinstance(slot, int) else slot: inside
            for slot, inside in record.insides.items()
        }
        self._packed(record, own=True)
        self.groups(record)
        for each in inner:
            self.within(each, is_in_an_item=True)

    def _moved(self, by_index: dict[int, T]) -> dict[int, T]:
        return {self._places[old]: each for old, each in by_index.items() if old in self._places}

    def within(self, record: LoopRecord, *, is_in_an_item: bool) -> None:
        """A loop inside one of the items, or else inside a group that has left the loop."""
        record.path = self.path(record.path)
        record.parent = self._parent(record.parent, record.path) if is_in_an_item else record.parent
        self._packed(record, own=False, is_in_an_item=is_in_an_item)
        self.groups(record)

    def _parent(self, parent: tuple[int, ...], path: Path) -> tuple[int, ...]:
        level = len(self._record.parent)
        return (*parent[:level], path[self._depth], *parent[level + 1 :])

    def _packed(self, record: LoopRecord, *, own: bool, is_in_an_item: bool = True) -> None:
        if old := record.packed:
            record.packed = Packed()
            for index in range(old.size):
                loops: list[Any] = [
                    (
                        name,
                        path := self.path(was),
                        self._parent(at, path) if is_in_an_item else at,
                        *rest,
                    )
                    for name, was, at, *rest in old.take(index)
                ]
                if loops:
                    record.packed.add(self._index(index) if own else index, loops)

    def groups(self, host: LoopRecord) -> None:
        """The old run has the same arrays and dicts, so each is made anew."""
        host.insides = {
            slot if isinstance(slot, int) else self.path(slot): inside
            for slot, inside in host.insides.items()
        }
        for table in filter(self.reaches, host.groups):
            own = {number for number, path in enumerate(table.loops) if path == self._loop}
            table.members = array("Q", (self._member(each, own) for each in table.members))
            table.loops = list(map(self.path, table.loops))
            table.paths = {number: self.path(path) for number, path in table.paths.items()}
            table.ranks = {at: list(map(self.path, ranks)) for at, ranks in table.ranks.items()}
            table.several = {at: self._outputs(each, host) for at, each in table.several.items()}

    def _member(self, member: int, own: set[int]) -> int:
        index = member & INDEX_MASK
        return member - index + self._index(index) if member >> INDEX_BITS in own else member

    def _outputs(self, outputs: Outputs, host: LoopRecord) -> Outputs:
        values, indexes, ranks = outputs
        indexes = list(map(self._index, indexes)) if indexes and host is self._record else indexes
        return Outputs(values, indexes, ranks and list(map(self.path, ranks)))
