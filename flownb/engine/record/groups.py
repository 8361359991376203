"""Work that several items share: a batch, a join's match, or a message that has left its loop."""

from __future__ import annotations

import copy
from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

from flownb.engine.record.status import DROPPED, OK, OK_OTHER, ONLY_OK, PENDING, Path

# A member is one integer: the number of its loop among a table's, and then its index there.
INDEX_BITS = 32
INDEX_MASK = (1 << INDEX_BITS) - 1
_REMOVED = 255
UNPAIRED = -1  # in place of an index, for a result that several items have made together


class Outputs(NamedTuple):
    values: list[Any]
    indexes: Sequence[int] | None = None  # of each one's item, where each has its own
    ranks: list[Path] | None = None  # of each, where an index is not enough to order it


class GroupTable:
    """The groups that one step has sent on one port, in one run of the loop around it.

    Group *n* is ``members[bounds[n] : bounds[n + 1]]``. The dicts have only the unusual groups.
    """

    def __init__(self, step: str, port: str, visit: int, loops: list[Path]) -> None:
        self.step, self.port = step, port
        self.visit = visit  # an item's first to that step
        self.loops = loops  # the paths of the loops that the members belong to
        self.members = array("Q")
        self.bounds = array("Q", (0,))
        self.status = bytearray()  # PENDING until it has succeeded
        self.outputs: list[Any] = []
        self.several: dict[int, Outputs] = {}
        self.paths: dict[int, Path] = {}  # where the first member does not say
        self.ranks: dict[int, list[Path]] = {}  # of its messages, likewise
        self.keys: dict[int, tuple[Any, bool]] = {}  # for `unique`: its key, and if it went on
        # Until it has finished: what a resume needs to form it again, and its parts already used.
        self.unfinished: dict[int, Any] = {}
        self.spent: dict[int, dict[int, bool]] = {}

    def add(self, members: list[int]) -> int:
        """Gives the new group's number. Raises TypeError, and adds none, for any but numbers."""
        self.members.fromlist(members)
        self.bounds.append(len(self.members))
        self.outputs.append(None)
        self.status.append(PENDING)  # last, as other threads go by its length
        return len(self.status) - 1

    def finish(self, number: int, outputs: Outputs) -> None:
        values = outputs.values
        if len(values) == 1 and not (outputs.indexes or outputs.ranks):
            self.outputs[number], status = values[0], OK
        elif values:
            self.several[number], status = outputs, OK_OTHER
        else:
            status = DROPPED
        self.status[number] = status
        self.unfinished.pop(number, None)
        self.spent.pop(number, None)

    def change_outputs(self, change: Callable[[Any], Any]) -> None:
        self.outputs[:] = map(change, self.outputs)
        for number, outputs in list(self.several.items()):
            self.several[number] = outputs._replace(values=list(map(change, outputs.values)))

    def path_of(self, number: int) -> Path:
        if number in self.paths:
            return self.paths[number]
        first = self.members[self.bounds[number]]
        return (*self.loops[first >> INDEX_BITS], first & INDEX_MASK, self.visit)

    def remove_those_within(self, loop: Path) -> None:
        """The groups whose members are all inside the loop's run at that path."""
        if any(path[: len(loop)] == loop for path in self.loops):
            for group in self:
                if all(path[: len(loop)] == loop for path, _ in group.members):
                    group.remove()

    def __iter__(self) -> Iterator[Group]:
        return (Group(self, n) for n, status in enumerate(self.status[:]) if status != _REMOVED)

    def copy(self) -> GroupTable:
        """For a resume, which removes groups from it and adds none."""
        twin = copy.copy(self)
        twin.status, twin.outputs = self.status.copy(), self.outputs.copy()
        twin.several, twin.unfinished = self.several.copy(), self.unfinished.copy()
        twin.spent = {number: parts.copy() for number, parts in self.spent.items()}
        return twin

    @property
    def is_empty(self) -> bool:
        return self.status.count(_REMOVED) == len(self.status)


class Group(NamedTuple):
    """A view of one row of a table."""

    table: GroupTable
    number: int

    @property
    def path(self) -> Path:
        """Its first message's. It takes the place of the item that this begins with."""
        return self.table.path_of(self.number)

    @property
    def members(self) -> list[tuple[Path, int]]:
        """The path of each item's loop, and its index."""
        table, number = self
        members = table.members[table.bounds[number] : table.bounds[number + 1]]
        return [(table.loops[member >> INDEX_BITS], member & INDEX_MASK) for member in members]

    def items_at(self, depth: int) -> set[int]:
        """The indexes of its members, or of those around them, in the loop of that depth."""
        return {(*path, index)[depth] for path, index in self.members}

    @property
    def ranks(self) -> list[Path]:
        """Where each of its messages stands in input order."""
        table = self.table
        return table.ranks.get(self.number) or [(*at, i, table.visit) for at, i in self.members]

    @property
    def is_finished(self) -> bool:
        return self.table.status[self.number] not in (PENDING, _REMOVED)

    @property
    def is_provisional(self) -> bool:
        """Sent for want of a partner, which a resume may yet bring."""
        return self.table.port == "unmatched"

    @property
    def is_removed(self) -> bool:
        return self.table.status[self.number] == _REMOVED

    @property
    def spent(self) -> dict[int, bool]:
        return self.table.spent.get(self.number, {})

    @property
    def outputs(self) -> Outputs:
        table, number = self
        if table.status[number] == OK:
            return Outputs([table.outputs[number]])
        return table.several.get(number) or Outputs([])

    def remove(self) -> None:
        table, number = self
        table.status[number], table.outputs[number] = _REMOVED, None
        for details in (table.several, table.unfinished, table.spent):
            details.pop(number, None)


class GroupOutputs:
    """All that the groups of one loop's run have given, group by group in input order."""

    def __init__(self, tables: Sequence[GroupTable]) -> None:
        self._values: list[Any] = []
        self._parts: list[tuple[GroupTable, list[int]]] = []  # the group of each value
        self._several: list[tuple[int, Outputs]] = []  # each with where it starts
        for table in tables:
            has_one = table.status.translate(ONLY_OK)
            numbers = list(compress(range(len(has_one)), has_one))
            self._values += compress(table.outputs, has_one)
            for number, outputs in list(table.several.items()):
                self._several.append((len(self._values), outputs))
                numbers += [number] * len(outputs.values)
                self._values += outputs.values
            self._parts += [(table, numbers)] * bool(numbers)
        keys: list[Any] = self._first_members() or self._paths()
        is_in_order = keys == sorted(keys)
        self._order = None if is_in_order else sorted(range(len(keys)), key=keys.__getitem__)

    def _first_members(self) -> list[int] | None:
        """They sort as the paths do, if all are plain items of one loop."""
        if len(self._parts) != 1 or (table := self._parts[0][0]).paths:
            return None
        members, bounds = table.members, table.bounds
        firsts = [members[bounds[number]] for number in self._parts[0][1]]
        return firsts if min(firsts) >> INDEX_BITS == max(firsts) >> INDEX_BITS else None

    def _paths(self) -> list[Path]:
        paths: list[Path] = []
        for table, numbers in self._parts:
            of_group = {number: table.path_of(number) for number in set(numbers)}
            paths += map(of_group.__getitem__, numbers)
        return paths

    def values(self) -> list[Any]:
        return self._in_order(self._values)

    def indexes(self, depth: int) -> list[int]:
        """Of each output's item, or its group's first, in the loop whose path is that long."""
        return self._with_own_indexes([path[depth] for path in self._paths()])

    def owners(self, depth: int) -> list[int]:
        """Likewise, but UNPAIRED where there is no telling which item an output is for."""
        owners: list[int] = []
        for table, numbers in self._parts:
            items = {number: Group(table, number).items_at(depth) for number in set(numbers)}
            sole = {number: min(at) if len(at) == 1 else UNPAIRED for number, at in items.items()}
            owners += map(sole.__getitem__, numbers)
        return self._with_own_indexes(owners)

    def _with_own_indexes(self, indexes: list[int]) -> list[int]:
        for start, outputs in self._several:
            if outputs.indexes:
                indexes[start : start + len(outputs.values)] = outputs.indexes
        return self._in_order(indexes)

    def ranks(self, depth: int) -> list[Path] | None:
        """Where each output stands, or None if its index says that."""
        if not any(outputs.ranks for _, outputs in self._several):
            return None
        ranks = self._paths()
        for start, (values, indexes, own) in self._several:
            if own or indexes:
                loop = ranks[start][:depth]
                ranks[start : start + len(values)] = own or [(*loop, i, 0) for i in indexes or ()]
        return self._in_order(ranks)

    def _in_order(self, column: list[Any]) -> list[Any]:
        return column[:] if self._order is None else list(map(column.__getitem__, self._order))
