"""Data in memory: lists and the like, and tables."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from flownb.engine.record.loops import LoopRecord
from flownb.engine.record.status import ONLY_PENDING
from flownb.engine.sources.base import Found, Reading, Source, Taker, source_in
from flownb.engine.sources.contents import Contents, Feed, OneByOne, contents_of
from flownb.engine.sources.matching import Places
from flownb.engine.values.containers import can_change
from flownb.engine.values.saved import copy_of_data
from flownb.engine.values.tables import first_rows, library_of, names_of, rows_of


class MemorySource(Source):
    in_memory = True
    _fresh = False

    def __init__(self, origin: Any, items: Sequence[Any], reading: Reading) -> None:
        self.origin = origin
        self.reading = reading
        self.keeps_inputs = reading.keeps_inputs
        self.items = items if reading.limit is None else _for_a_trial(items, reading)
        self.total, self.whole = len(self.items), len(items)
        if reading.limit is not None:
            self.beyond = items[reading.limit :]

    def start(self, record: LoopRecord) -> None:
        self._fresh = True
        items = record.inputs = self.items
        record.status = bytearray(len(items))
        record.outputs = [None] * len(items)
        self.contents = self._contents()

    def _contents(self) -> Contents:
        return contents_of(self.items, may_edit=self.reading.may_edit)

    def take_over(self, record: LoopRecord, loop: Taker, *, by_position: bool) -> Found:
        old, items = source_in(record).contents, self.items
        if type(old.items) is not dict and len(items) >= record.begun and old.are_as_left():
            begun = old.items[: record.begun]
            if all(map(operator.is_, begun, items)) or (
                type(items) is range and begun == items[: record.begun]
            ):
                return Found(len(items), dict(enumerate(range(record.begun))), items)
        return self._matched(record, items, by_position=by_position)

    def adopt(self, record: LoopRecord, places: Places) -> None:
        old = source_in(record).contents
        self._bring_in_line(record, places, self.items)
        self.contents = self._contents()
        self.contents.carry(old, self._finished(record, places))
        record.inputs = self.items

    def let_go(self, record: LoopRecord) -> None:
        prints = OneByOne({}, may_edit=False)
        prints.set_prints(map(self.contents.came, range(len(self.items))))
        self.origin, self.items, self.contents, record.inputs = None, (), prints, {}
        self.table = None

    def can_go_on(self, record: LoopRecord) -> bool:
        return self.origin is not None

    def feed(self, loop: Taker) -> Feed:
        status = loop.record.status
        feed: Feed = enumerate(self.items)
        if not self._fresh:
            feed = compress(feed, status.translate(ONLY_PENDING))
        return self.contents.watch(feed, status)


def _for_a_trial(items: Sequence[Any], reading: Reading) -> Sequence[Any]:
    items = items[: reading.limit]
    return copy_of_data(items) if reading.may_edit else items


class TableSource(MemorySource):
    """A table's rows as dicts."""

    def __init__(self, origin: Any, table: Any, reading: Reading) -> None:
        self.origin, self.reading, self.keeps_inputs = origin, reading, reading.keeps_inputs
        self.table, self.whole = table, len(table)
        self._is_pandas = library_of(table) == "pandas"
        self._taken = first_rows(table, reading.limit)
        if self._is_pandas:
            self.labels = self._taken.index
            if reading.limit is not None and reading.may_edit:
                self._taken = copy_of_data(self._taken)
        self.columns, self.total = names_of(table), len(self._taken)

    @functools.cached_property
    def items(self) -> list[dict[Any, Any]]:  # type: ignore[override]
        return rows_of(self._taken, list(self.columns or ()))

    def leave_out(self, columns: Sequence[Any]) -> None:
        self.columns = [name for name in self.columns or () if name not in columns]
        vars(self).pop("items", None)

    def _contents(self) -> Contents:
        """Steps get rows of their own. Only a list or the like in a cell is the table's too."""
        taken, names = self._taken, list(self.columns or ())
        of_objects = (
            [column for _, column in taken.items() if column.dtype == object]
            if self._is_pandas
            else []
        )
        if any(can_change(map(type, column.tolist())) for column in of_objects):
            return contents_of(rows_of(taken, names), may_edit=self.reading.may_edit)
        return _MadeOnDemand(functools.partial(rows_of, taken, names))

    def take_over(self, record: LoopRecord, loop: Taker, *, by_position: bool) -> Found:
        return self._matched(record, self.items, by_position=by_position)


class _MadeOnDemand(Contents):
    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make

    @functools.cached_property
    def items(self) -> Any:
        return self._make()
