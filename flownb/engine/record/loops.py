"""What happened to each item of each loop."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

from flownb.engine.record.failure import Failure
from flownb.engine.record.groups import UNPAIRED, Group, GroupOutputs, GroupTable
from flownb.engine.record.packing import Packed, PackedLoop
from flownb.engine.record.status import DROPPED, FAILED, HELD, OK, OK_OTHER, ONLY_OK, PENDING, Path
from flownb.engine.values.saved import Saved, copy_of_data
from flownb.engine.values.tables import index_fields_of, names_of


class Counts(NamedTuple):
    ok: int = 0
    dropped: int = 0
    failed: int = 0
    pending: int = 0


_COUNTED_AT_ONCE = 1 << 16  # statuses, so that a long loop's are never all copied
_ALL_OK = [Counts(ok) for ok in range(64)]  # what most runs of an inner loop come to


class SourceFacts:
    """What the tables need to know of a loop's source."""

    total: int | None = None
    whole: int | None = None  # what a trial's total would be without its limit
    labels: Any = None  # a DataFrame's index
    table: Any = None  # all of it as it came, if it is one of pandas, Polars or Arrow
    beyond: Sequence[Any] = ()  # the items in memory that a trial has left out
    added: Sequence[Any] = ()  # its columns that this flow's own ``table()`` has added
    in_memory = False
    keeps_inputs = False

    @property
    def index_fields(self) -> list[dict[Any, Any]] | None:
        """Of each row, if its index has a name."""
        return None if self.labels is None else self._index_fields

    @functools.cached_property
    def _index_fields(self) -> list[dict[Any, Any]] | None:
        return index_fields_of(self.labels, () if self.table is None else names_of(self.table))

    @property
    def fraction(self) -> float | None:
        """How much of a file has been read."""
        return None


_GONE = SourceFacts()


class Names(NamedTuple):
    """What ``ctx.key`` calls each item. A name follows its item, and no other ever has it."""

    round: int = 0  # how often the items have changed
    earlier: Mapping[int, str] = {}  # of those that came in earlier rounds
    by_index: bool = True  # else a journal tells the items apart, by their content

    def of(self, index: int) -> str:
        return self.earlier.get(index) or f"{index * self.by_index}.{self.round}"

    def after(self, places: Mapping[int, int]) -> Names:
        return Names(self.round + 1, {new: self.of(old) for old, new in places.items()})


_BY_INDEX = Names()
_NONE: Mapping[int, Any] = {}


class Inside:
    """What one item, or one group, left behind besides its outputs."""

    __slots__ = ("kept", "loops")

    def __init__(self) -> None:
        self.loops: dict[int, LoopRecord] = {}  # that ran inside it, by visit
        self.kept: Sequence[tuple[str, str, Any]] = ()  # step, port, message

    def keep(self, step: str, port: str, message: Any) -> None:
        """Most have no list, which would be one more object for Python's collector to walk."""
        if not isinstance(self.kept, list):
            self.kept = []
        self.kept.append((step, port, message))


class LoopRecord:
    """One run of one loop. The top of a flow is a loop with no name and one item."""

    __slots__ = (
        "_settled",
        "as_sent",
        "begun",
        "closed",
        "context",
        "copies_of_items",
        "failures",
        "folded",
        "groups",
        "inputs",
        "insides",
        "keys",
        "name",
        "names",
        "outputs",
        "packed",
        "parent",
        "path",
        "saw_entered",
        "seconds",
        "several",
        "source",
        "spent",
        "status",
    )
    source: SourceFacts
    status: bytearray
    # Lists, or dicts by index where the run keeps only a few.
    inputs: Any
    outputs: Any

    def __init__(self, name: str | None, path: Path, parent: tuple[int, ...]) -> None:
        self.name = name
        self.path = path
        self.parent = parent
        self.context: Any = None
        self.saw_entered: tuple[Any] | None = None  # its ctx.parent, once a step has read that
        self.folded: Counts | None = None  # what it has added to its loop's totals
        self.packed: Packed | None = None
        self.seconds = 0.0
        self.closed = False  # its done message has been sent
        self.several: dict[int, list[Any]] = {}
        self.failures: dict[int, tuple[Failure, Any]] = {}  # with the item
        self.insides: dict[int | Path, Inside] = {}  # by item index, or by group path
        self.groups: tuple[GroupTable, ...] = ()
        self.spent: dict[int, dict[int, bool]] = {}  # parts of unfinished items, used by groups
        self.begun = 0  # no earlier run has started an item from this index on
        self.names = _BY_INDEX
        self.keys: Mapping[Any, tuple[dict[int, Any], ...]] = _NONE
        self.copies_of_items: Mapping[int, Any] = _NONE  # by id, the outputs that were their items
        self.as_sent: Saved | None = None  # its results, if steps after it have edited them
        self._settled = (0, 0, 0, 0)

    def counts(self) -> Counts:
        """Safe from any thread, and only looks at what it has not yet seen settled."""
        if (ok := len(self.status)) < len(_ALL_OK) and self.status.count(OK) == ok:
            return _ALL_OK[ok]
        start, ok, dropped, failed = self._settled
        size, is_settled = len(self.status), True
        for at in range(start, size, _COUNTED_AT_ONCE):
            part = self.status[at : min(at + _COUNTED_AT_ONCE, size)]
            if is_settled:
                found = [edge for edge in (part.find(PENDING), part.find(HELD)) if edge >= 0]
                edge, is_settled = min(found, default=len(part)), not found
                ok, dropped, failed = _add_counts(part[:edge], ok, dropped, failed)
                self._settled = (at + edge, ok, dropped, failed)
                part = part[edge:]
            ok, dropped, failed = _add_counts(part, ok, dropped, failed)
        return Counts(ok, dropped, failed, max(size, start) - ok - dropped - failed)

    def progress(self) -> dict[str, int]:
        counts = self.counts()
        return {"total": sum(counts), **counts._asdict()}

    def keys_at(self, step: str) -> tuple[dict[int, Any], ...]:
        """By index, the keys of the items that a ``unique`` has kept, and of those it dropped."""
        with Packed.lock:
            self.keys = {step: ({}, {}), **self.keys}
        return self.keys[step]

    def reopen(self, index: int) -> None:
        """Make an item pending again."""
        if type(self.outputs) is dict:
            self.outputs.pop(index, None)
        self.several.pop(index, None)
        self.failures.pop(index, None)
        self.status[index] = PENDING
        self._settled = (0, 0, 0, 0)

    def resize(self, size: int) -> None:
        """The items from *size* on must hold nothing."""
        more = max(0, size - len(self.status))
        self.status[size:] = bytes(more)
        if type(self.outputs) is list:
            self.outputs[size:] = [None] * more
        self._settled = (0, 0, 0, 0)

    def copy(self) -> LoopRecord:
        """A record, with all inside it, that a resume can change without changing this one."""
        twin = LoopRecord(self.name, self.path, self.parent)
        twin.source, twin.context, twin.saw_entered = self.source, self.context, self.saw_entered
        twin.seconds, twin.closed = self.seconds, self.closed
        twin.status, twin.outputs = self.status.copy(), self.outputs.copy()
        twin.inputs = copy.copy(self.inputs)
        twin.several, twin.failures = self.several.copy(), self.failures.copy()
        twin.packed = self.packed and self.packed.copy()
        twin.copies_of_items = self.copies_of_items
        twin.begun, twin.names, twin.as_sent = self.begun, self.names, self.as_sent
        twin.keys = {step: tuple(map(dict, keys)) for step, keys in self.keys.items()}
        twin.spent = {index: parts.copy() for index, parts in self.spent.items()}
        twin.groups = tuple(table.copy() for table in self.groups if not table.is_empty)
        for slot, inside in self.insides.items():
            twin.insides[slot] = Inside()
            twin.insides[slot].kept = inside.kept
            twin.insides[slot].loops = {at: loop.copy() for at, loop in inside.loops.items()}
        return twin

    def change_outputs(self, change: Callable[[Any], Any]) -> None:
        """Put what *change* makes of each output in its place."""
        outputs = self.outputs
        if type(outputs) is dict:
            self.outputs = {index: change(each) for index, each in outputs.items()}
        else:
            self.outputs = list(map(change, outputs))
            self.copies_of_items = {
                id(new): new
                for old, new, item in zip(outputs, self.outputs, self.inputs, strict=False)
                if new is not item and (old is item or id(old) in self.copies_of_items)
            }
        self.several = {index: list(map(change, each)) for index, each in self.several.items()}
        for table in self.groups:
            table.change_outputs(change)

    def detach(self, index: int) -> None:
        """Copy the results of the loops inside an item, as they may be parts of it."""
        for loop in list(self.insides[index].loops.values()) if index in self.insides else ():
            for inner in loop.walk():
                inner.take_back_later_edits()
                inner.change_outputs(copy_of_data)

    def take_back_later_edits(self) -> None:
        """Have its results as they were when it sent them."""
        if self.as_sent is not None:
            self.change_outputs(self.as_sent.copy_of)
            self.as_sent = None

    def all_groups(self) -> list[Group]:
        return [group for table in self.groups for group in table]

    def results(self) -> list[Any]:
        """What left the body, in input order."""
        if self.several or self.groups or type(self.outputs) is dict:
            return self.placed_results(GroupOutputs.indexes)[1]
        if self.status.count(OK) == len(self.status):
            return list(self.outputs)
        return list(compress(self.outputs, self.status.translate(ONLY_OK)))

    def placed_results(
        self, place: Callable[[GroupOutputs, int], list[int]] = GroupOutputs.owners
    ) -> tuple[Sequence[int], list[Any]]:
        """The index of each result's item, or UNPAIRED; and the results."""
        indexes: Sequence[int]
        if type(self.outputs) is dict:
            indexes = sorted(self.outputs)
            values = list(map(self.outputs.__getitem__, indexes))
        elif self.status.count(OK) == len(self.status):
            indexes, values = range(len(self.status)), list(self.outputs)
        else:
            mask = self.status.translate(ONLY_OK)
            indexes = list(compress(range(len(mask)), mask))
            values = list(compress(self.outputs, mask))
        if not self.several and not self.groups:
            return indexes, values
        indexes = list(indexes)
        for index, outputs in self.several.items():
            indexes += [index] * len(outputs)
            values += outputs
        of_groups, depth = GroupOutputs(self.groups), len(self.path)
        ranks: list[Any] = indexes + of_groups.indexes(depth)
        if own_ranks := of_groups.ranks(depth):
            ranks = [(*self.path, index) for index in indexes] + own_ranks
        indexes += place(of_groups, depth)
        values += of_groups.values()
        order = sorted(range(len(ranks)), key=ranks.__getitem__)
        return list(map(indexes.__getitem__, order)), list(map(values.__getitem__, order))

    def ordered_insides(self) -> list[tuple[int, Inside]]:
        """Each with the index of its item, or its group's first, in input order."""
        depth = len(self.path)
        by_path = {
            (*self.path, key) if isinstance(key, int) else key: inside
            for key, inside in list(self.insides.items())
        }
        return [(path[depth], by_path[path]) for path in sorted(by_path)]

    def kept(self, step: str, port: str) -> list[tuple[int, Any]]:
        """The messages of a step ``with keep=True``, each with its item's index or UNPAIRED."""
        depth = len(self.path)
        groups = [group for group in self.all_groups() if len(group.items_at(depth)) > 1]
        shared = {id(self.insides.get(group.path)) for group in groups}
        return [
            (UNPAIRED if id(inside) in shared else index, message)
            for index, inside in self.ordered_insides()
            for sender, sent_on, message in inside.kept
            if sender == step and sent_on == port
        ]

    def walk(self) -> Iterator[LoopRecord]:
        """This record, then each one inside it, in input order."""
        yield self
        if self.insides:
            for _, inside in self.ordered_insides():
                for loop in list(inside.loops.values()):
                    yield from loop.walk()

    def with_all_inside(self) -> list[LoopRecord]:
        """``walk``, and the records that have been packed too."""
        records = list(self.walk())
        packed = [_unpacked(loop) for record in records for loop in record.packed or ()]
        return sorted(records + packed, key=lambda record: record.path) if packed else records

    def pack(self, index: int) -> None:
        """Shrink the loops inside a finished item, unless a resume or a table may yet need them."""
        inside = self.insides.get(index)
        if inside is None or inside.kept:
            return
        inner = [each for loop in inside.loops.values() for each in loop.walk()]
        loops: list[PackedLoop] = []
        for each in inner:
            if each.folded is None or each.failures or any(at.kept for at in each.insides.values()):
                return
            status, (ok, dropped, _, _) = bytes(each.status), each.folded
            loops.append((each.name, each.path, each.parent, status, each.seconds, ok, dropped))
        loops += [packed for each in inner for packed in each.packed or ()]
        with Packed.lock:
            self.packed = self.packed or Packed()
            self.packed.add(index, loops)
        del self.insides[index]

    def unpack(self, index: int) -> list[LoopRecord]:
        """Remove what was packed of an item, and give it."""
        return list(map(_unpacked, self.packed.take(index))) if self.packed else []


def _unpacked(loop: PackedLoop) -> LoopRecord:
    name, path, parent, status, seconds, ok, dropped = loop
    record = LoopRecord(name, path, parent)
    record.source, record.inputs, record.outputs = _GONE, {}, {}
    record.status, record.seconds, record.closed = bytearray(status), seconds, True
    record.folded = Counts(ok, dropped)
    return record


def _add_counts(status: bytearray, ok: int, dropped: int, failed: int) -> tuple[int, int, int]:
    # Looking for a byte is many times quicker than counting it.
    if OK in status:
        ok += status.count(OK)
    if OK_OTHER in status:
        ok += status.count(OK_OTHER)
    if DROPPED in status:
        dropped += status.count(DROPPED)
    if FAILED in status:
        failed += status.count(FAILED)
    return ok, dropped, failed
