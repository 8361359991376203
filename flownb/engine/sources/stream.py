"""Iterators, which give each item once: generators, async iterables, streams."""

from __future__ import annotations

import weakref
from array import array
from collections.abc import AsyncIterator, Callable, Iterator
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from flownb.engine.record.loops import LoopRecord
from flownb.engine.record.status import PENDING, UNFINISHED
from flownb.engine.sources.base import (
    CannotResume,
    Feed,
    Reading,
    Source,
    Taker,
    pending_indexes,
    source_in,
)
from flownb.files.reading import BadRecord
from flownb.identity.values import fingerprint

# An interrupt raised inside a generator would end it, and a resume could not go on with it.
PUTS_OFF_INTERRUPTS = True
FORGET_EVERY = 1024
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
        self._stepper: AsyncIterator[Any] | None = None
        self.taken = 0
        self.exhausted = False
        self.broken = False  # it raised, or was left in the middle of making an item

    def take(self, awaited: Callable[[Any], Any]) -> Any:
        self.broken = True
        if isinstance(self.iterator, Iterator):
            item = next(self.iterator, _END)
        else:
            from flownb.engine.concurrency.async_items import InOneTask

            self._stepper = self._stepper or InOneTask(self.iterator)
            item = awaited(anext(self._stepper, _END))
        self.broken = False
        if item is _END:
            self.exhausted = True
        else:
            self.taken += 1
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
        self._prints = self.as_they_came = array("Q")
        self._reread: list[Any] | dict[int, Any] = []
        if length is not None:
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

    def take_over(self, record: LoopRecord, loop: Taker) -> tuple[list[int], int]:
        old = record.source
        if isinstance(old, StreamSource) and old.origin is self.origin:
            if old.can_go_on(record):
                self.cursor, self._reread = old.cursor, record.inputs
                self._prints.extend(old.as_they_came)
                return [], len(record.status)
            if isinstance(self.origin, Iterator | AsyncIterator) or not self._can_reread():
                raise CannotResume(
                    f"its {type(self.origin).__name__} has stopped and cannot be read again. Make "
                    "it again under the same name, or call its function in the loop: "
                    "each(records()). Then resume."
                )
        if has_ended(self.origin):
            raise ValueError(_used_up(type(self.origin).__name__))
        return self._compare(record, loop)

    def _can_reread(self) -> bool:
        return bool(getattr(self.origin, "rereadable", True))

    def _compare(self, record: LoopRecord, loop: Taker) -> tuple[list[int], int]:
        """Read as far as the old source got, before anything runs."""
        self.cursor = cursor = Cursor(self._iterate())
        self._reread = reread = {}
        changed = []
        while (index := cursor.taken) < len(record.status):
            loop.stop.check()
            if (item := cursor.take(loop.workers.awaited)) is _END:
                break
            self._note(index, item)
            if not source_in(record).still_has(record, index, item):
                changed.append(index)
            elif not (self.keeps_inputs or changed or UNFINISHED[record.status[index]]):
                continue
            reread[index] = item
        return changed, cursor.taken

    def adopt(self, record: LoopRecord) -> None:
        reread = self._reread
        as_list = self.keeps_inputs and isinstance(reread, dict)
        record.inputs = list(reread.values()) if as_list else reread  # type: ignore[union-attr]
        if not self.keeps_inputs and any(i not in reread for i in pending_indexes(record.status)):
            raise CannotResume("items that shared a batch with a changed one must be read again")

    def _note(self, index: int, item: Any) -> None:
        if len(self._prints) == index and (known := fingerprint(item)):
            self._prints.append(known)

    def feed(self, loop: Taker) -> Feed:
        for index, item in self._pending(loop):
            if type(item) is not BadRecord:
                yield index, item
                continue
            loop.fail_unreadable(index, item.error, item.text)
            if loop.stops:
                return

    def _pending(self, loop: Taker) -> Feed:
        record, cursor, limit = loop.record, self.cursor, self.reading.limit
        status, inputs, outputs = record.status, record.inputs, record.outputs
        awaited, keeps = loop.workers.awaited, self.keeps_inputs
        for index in pending_indexes(status):
            yield index, inputs[index]
        while not cursor.exhausted and (index := len(status)) != limit:
            if loop.halted:
                return
            try:
                item = cursor.take(awaited)
            except Exception as error:
                self.error = error
                return
            if item is _END or loop.stop.abandoned:
                break
            self._note(index, item)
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
