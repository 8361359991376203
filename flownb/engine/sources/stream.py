"""Iterators, which give each item once: generators, async iterables, streams."""

from __future__ import annotations

import weakref
from array import array
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from types import AsyncGeneratorType, GeneratorType
from typing import Any, cast

from flownb.engine.record.loops import LoopRecord
from flownb.engine.record.status import PENDING, UNFINISHED
from flownb.engine.sources.base import Found, Reading, Source, Taker, pending_indexes, source_in
from flownb.engine.sources.contents import Feed, OneByOne
from flownb.engine.sources.matching import CannotResume, Places, match
from flownb.engine.values.reuse import Distinct
from flownb.engine.values.saved import copy_of_data
from flownb.files.reading import BadRecord
from flownb.identity.values import UNKNOWN, fingerprint

# An interrupt raised inside a generator would end it, and a resume could not go on with it.
PUTS_OFF_INTERRUPTS = True
FORGET_EVERY = 1024
# How far a resume reads for an old item that has not come: the larger of these.
SEARCHED_ITEMS, SEARCHED_TIMES = 100_000, 10
_END = object()
# The latest iterators that runs left unfinished, by id, with how many items they took. Most of
# Python's own cannot be referred to weakly.
_part_used: dict[int, tuple[Callable[[], Any], int]] = {}
PART_USED_REMEMBERED = 16


def has_ended(iterator: Any) -> bool:
    if isinstance(iterator, GeneratorType):
        return iterator.gi_frame is None
    return isinstance(iterator, AsyncGeneratorType) and iterator.ag_frame is None


class Cursor:
    """An iterator and how far it has been read. A resume shares it with the run before."""

    def __init__(self, iterator: Iterator[Any] | AsyncIterator[Any]) -> None:
        self.iterator = iterator
        self._distinct = Distinct(iterator)
        self._stepper: AsyncIterator[Any] | None = None
        self.taken = 0
        self.exhausted = False
        self.broken = False  # it raised, or was left in the middle of making an item

    def take(self, loop: Taker) -> Any:
        self.broken = True
        self._distinct.before_next()
        if isinstance(self.iterator, Iterator):
            item = next(self.iterator, _END)
        else:
            from flownb.engine.concurrency.async_items import InOneTask

            self._stepper = self._stepper or InOneTask(self.iterator)
            item = loop.workers.awaited(anext(self._stepper, _END))
        if item is _END:
            self._distinct.at_the_end()
            self.exhausted = True
        else:
            item = self._distinct.of(item, others_read_on=loop.parallel > 1)
            self.taken += 1
        self.broken = False
        return item


class StreamSource(Source):
    # A database cursor, for one, works only on the thread that made it.
    any_thread_may_read = False

    def __init__(
        self,
        origin: Any,
        iterate: Callable[[], Any],
        reading: Reading,
        length: int | None = None,
        must_give_items: bool = False,
    ) -> None:
        super().__init__(origin, reading)
        self._iterate = iterate
        self._must_give_items = must_give_items
        self._reread: list[Any] | dict[int, Any] = []
        self._prints = array("Q")  # of those
        if length is not None:
            self.whole = length
            self.total = length if reading.limit is None else min(length, reading.limit)

    def start(self, record: LoopRecord) -> None:
        kind = type(self.origin).__name__
        if has_ended(self.origin):
            raise ValueError(_used_up(kind))
        if self._must_give_items and (taken := self._taken_by_earlier_runs()):
            raise ValueError(
                f"an earlier run has taken {taken} items from this {kind}, and a new run would "
                "miss them. Resume that run, or call the function in the loop: each(records())."
            )
        self.cursor = Cursor(self._iterate())
        record.status = bytearray()
        record.inputs, record.outputs = ([], []) if self.keeps_inputs else ({}, {})
        self.contents = OneByOne(record.inputs, may_edit=self.reading.may_edit)

    def _taken_by_earlier_runs(self) -> int:
        reference, taken = _part_used.get(id(self.origin), (None, 0))
        return taken if reference and reference() is self.origin else 0

    def can_go_on(self, record: LoopRecord) -> bool:
        cursor = self.cursor
        if cursor.broken or cursor.taken != len(record.status):
            return False
        if has_ended(cursor.iterator) and not cursor.exhausted:
            return False
        return self.keeps_inputs or all(i in record.inputs for i in pending_indexes(record.status))

    def take_over(self, record: LoopRecord, loop: Taker, *, by_position: bool) -> Found:
        old = record.source
        if isinstance(old, StreamSource) and old.origin is self.origin:
            if old.can_go_on(record):
                self.cursor = old.cursor
                return Found(len(record.status), None)
            if isinstance(self.origin, Iterator | AsyncIterator) or not self._can_reread():
                raise CannotResume(
                    f"its {type(self.origin).__name__} has stopped and cannot be read again. Make "
                    "it again under the same name, or call its function in the loop: "
                    "each(records()). Then resume."
                )
        if has_ended(self.origin):
            raise ValueError(_used_up(type(self.origin).__name__))
        return self._read_again(record, loop, by_position)

    def _can_reread(self) -> bool:
        return bool(getattr(self.origin, "rereadable", True))

    def _take(self, loop: Taker) -> Any:
        item = self.cursor.take(loop)
        is_for_a_trial = self.reading.limit is not None and self.reading.may_edit
        return copy_of_data(item) if is_for_a_trial else item

    def _read_again(self, record: LoopRecord, loop: Taker, by_position: bool) -> Found:
        """Before anything runs: as far as the old source got, and on while any item is missing."""
        old, begun = source_in(record).contents, record.begun
        self.cursor = cursor = Cursor(self._iterate())
        reread: dict[int, Any] = {}
        missing = Counter(old.came(i) for i in range(begun) if not UNFINISHED[record.status[i]])
        wanted, is_same_so_far = missing.total() * (not by_position), True
        farthest = self.reading.limit or max(SEARCHED_ITEMS, SEARCHED_TIMES * begun)
        while (index := cursor.taken) < begun or (wanted > 0 and index < farthest):
            loop.stop.check()
            if (item := self._take(loop)) is _END:
                break
            self._prints.append(own := fingerprint(item))
            is_old = index < begun and own != UNKNOWN and own in (old.came(index), *old.left(index))
            is_same_so_far &= is_old or (
                index < begun and item is old.item(index) and own == UNKNOWN
            )
            if is_same_so_far:
                wanted -= not UNFINISHED[record.status[index]]
                missing[old.came(index)] -= not UNFINISHED[record.status[index]]
            elif missing[own] > 0:
                missing[own] -= 1
                wanted -= 1
            if self.keeps_inputs or not is_same_so_far or UNFINISHED[record.status[index]]:
                reread[index] = item
        self._reread = list(reread.values()) if self.keeps_inputs else reread
        if self.keeps_inputs:
            return self._matched(record, self._reread, by_position=by_position)  # type: ignore[arg-type]
        now = dict(enumerate(self._prints))
        places = match(range(begun), old.came, None, now, by_position=by_position)
        return Found(cursor.taken, places)

    def adopt(self, record: LoopRecord, places: Places) -> None:
        old = source_in(record)
        goes_on = isinstance(old, StreamSource) and old.cursor is self.cursor
        inputs = record.inputs = record.inputs if goes_on else self._reread
        if not self.keeps_inputs and any(i not in inputs for i in pending_indexes(record.status)):
            raise CannotResume("items that shared a batch with a changed one must be read again")
        if goes_on:
            places = {index: index for index in pending_indexes(record.status)}
        self._bring_in_line(record, places, inputs)
        if goes_on:
            self.contents = cast(OneByOne, old.contents).copy(inputs)
            return
        self.contents = contents = OneByOne(inputs, may_edit=self.reading.may_edit)
        contents.set_prints(self._prints)
        if self.keeps_inputs:
            contents.carry(old.contents, self._finished(record, places))

    def feed(self, loop: Taker) -> Feed:
        for index, item in self.contents.watch(self._pending(loop), loop.record.status):
            if type(item) is not BadRecord:
                yield index, item
                continue
            loop.fail_unreadable(index, item.error, item.text)
            if loop.stops:
                return

    def _pending(self, loop: Taker) -> Feed:
        record, cursor, limit = loop.record, self.cursor, self.reading.limit
        status, inputs, outputs = record.status, record.inputs, record.outputs
        keeps = self.keeps_inputs
        for index in pending_indexes(status):
            yield index, inputs[index]
        while not cursor.exhausted and (index := len(status)) != limit:
            if loop.halted:
                return
            try:
                item = self._take(loop)
            except Exception as error:
                self.error = error
                return
            if item is _END or loop.stop.abandoned:
                break
            if keeps:
                inputs.append(item)
            else:
                inputs[index] = item
                if not index % FORGET_EVERY:
                    for done in [i for i in inputs if i < index and not UNFINISHED[status[i]]]:
                        del inputs[done]
            if type(outputs) is list:
                outputs.append(None)
            status.append(PENDING)
            yield index, item
        self.total = len(status)
        if self._must_give_items and not status and not _is_known_fresh(self.origin):
            self.error = ValueError(_used_up(type(self.origin).__name__))

    def close(self) -> None:
        origin = self.origin
        can_be_rewound = hasattr(origin, "seek") or hasattr(origin, "execute")
        if not self._must_give_items or origin is not self.cursor.iterator or can_be_rewound:
            return
        _part_used.pop(id(origin), None)
        if not self.cursor.exhausted:
            try:
                _part_used[id(origin)] = weakref.ref(origin), self.cursor.taken
            except TypeError:
                _part_used[id(origin)] = lambda: origin, self.cursor.taken
            for oldest in list(_part_used)[:-PART_USED_REMEMBERED]:
                _part_used.pop(oldest, None)


def _is_known_fresh(origin: Any) -> bool:
    """Whether giving no items means that it is empty. Most iterators cannot say."""
    return isinstance(origin, GeneratorType) or not isinstance(origin, Iterator)


def _used_up(kind: str) -> str:
    return (
        f"the loop got a {kind} that is used up: it has no items left to give. Make it in the "
        "loop, as in each(records()), or keep its items in a list."
    )
