"""Data in memory: lists and the like, and DataFrames."""

from __future__ import annotations

import functools
from array import array
from collections.abc import Sequence
from itertools import compress, repeat, takewhile
from typing import Any

from flownb.engine.record.loops import LoopRecord
from flownb.engine.record.status import ONLY_PENDING, PENDING
from flownb.engine.sources.base import Feed, Reading, Source, Taker, source_in
from flownb.identity.values import IMMUTABLE, fingerprint, is_same

# A resume seldom makes a long outermost list afresh, so that is spared the fingerprints. One that
# arrives may be a page from a generator, which does run again.
FEW_NAMED_ITEMS, FEW_ARRIVING_ITEMS = 200, 2000


class MemorySource(Source):
    in_memory = True
    _fresh = False

    def __init__(self, origin: Any, items: Sequence[Any], reading: Reading) -> None:
        self.origin = origin
        self.reading = reading
        self.keeps_inputs = reading.keeps_inputs
        self.items = items if reading.limit is None else items[: reading.limit]
        self.total = len(self.items)

    def start(self, record: LoopRecord) -> None:
        self._fresh = True
        items = record.inputs = self.items
        record.status = bytearray(len(items))
        record.outputs = [None] * len(items)
        self._note_items()

    def _note_items(self) -> None:
        items = self.items
        few = FEW_NAMED_ITEMS if self.reading.text else FEW_ARRIVING_ITEMS
        if (self.reading.inner or len(items) <= few) and not IMMUTABLE.issuperset(map(type, items)):
            prints = map(fingerprint, items)
            self.as_they_came = array("Q", takewhile(bool, prints))

    def take_over(self, record: LoopRecord, loop: Taker) -> tuple[list[int], int]:
        old, shared = source_in(record), min(len(record.status), len(self.items))
        pairs = zip(range(shared), self.items, strict=False)
        return [index for index, item in pairs if not old.still_has(record, index, item)], shared

    def adopt(self, record: LoopRecord) -> None:
        self._note_items()
        old = source_in(record)
        if self.origin is old.origin and isinstance(self.as_they_came, array):
            # These very objects may have been edited since they first came.
            for index, before in enumerate(old.as_they_came[: len(self.as_they_came)]):
                if index < len(record.status) and record.status[index] != PENDING:
                    self.as_they_came[index] = before
        record.inputs = self.items
        more = len(self.items) - len(record.status)
        record.status += bytes(more)
        if type(record.outputs) is list:
            record.outputs += [None] * more

    def let_go(self, record: LoopRecord) -> None:
        if not self.as_they_came:
            self.as_they_came = array("Q", takewhile(bool, map(fingerprint, self.items)))
        self.origin, self.items, record.inputs = None, (), {}

    def can_go_on(self, record: LoopRecord) -> bool:
        return self.origin is not None

    def feed(self, loop: Taker) -> Feed:
        if self._fresh:
            return enumerate(self.items)
        return compress(enumerate(self.items), loop.record.status.translate(ONLY_PENDING))


class FrameSource(MemorySource):
    """A DataFrame's rows as dicts. Reading by column keeps each column's own type."""

    def __init__(self, frame: Any, reading: Reading) -> None:
        if not frame.columns.is_unique:
            twice = list(frame.columns[frame.columns.duplicated()].unique())
            raise ValueError(
                f"the DataFrame has more than one column named {twice[0]!r}, and a row can hold "
                "only one. Rename them first."
            )
        self._frame = frame.iloc[: reading.limit].copy()
        super().__init__(frame, _rows(self._frame), reading)
        self.labels = self._frame.index

    def _note_items(self) -> None:
        """The copy of the frame already says how the rows came."""

    @functools.cached_property
    def _rows_as_they_came(self) -> list[dict[Any, Any]]:
        return _rows(self._frame)

    def still_has(self, record: LoopRecord, index: int, item: Any) -> bool:
        # A list in a cell is shared by the frame, its copy and the row, so only the row can tell.
        row = self.old_item(record, index)
        untouched = index >= len(self.as_left) or super().still_has(record, index, row)
        return untouched and is_same(self._rows_as_they_came[index], item)


def _rows(frame: Any) -> list[dict[Any, Any]]:
    names = frame.columns.tolist()
    if not names:
        return [{} for _ in range(len(frame))]
    columns = [column.tolist() for _, column in frame.items()]
    return list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))
