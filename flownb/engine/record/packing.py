"""Keeps a run that ends in a file small: a finished item's inner loops shrink to their counts."""

from __future__ import annotations

import marshal
import threading
from array import array
from collections import Counter
from collections.abc import Iterator

from flownb.engine.record.status import Path

# A loop's name, path, parent, statuses and seconds, and how many items were ok and dropped.
PackedLoop = tuple[str | None, Path, tuple[int, ...], bytes, float, int, int]


class Packed:
    """The inner loops of one record's finished items, at a few dozen bytes each."""

    lock = threading.Lock()

    def __init__(self) -> None:
        self._bytes = bytearray()
        self._spans = array("q")  # a start and an end for each item
        self.totals: Counter[tuple[str | None, int]] = Counter()  # by loop: runs, ok and dropped

    def copy(self) -> Packed:
        twin = Packed()
        twin._bytes, twin._spans, twin.totals = self._bytes[:], self._spans[:], self.totals.copy()
        return twin

    @property
    def size(self) -> int:
        """No item from this index on has any."""
        return len(self._spans) // 2

    def add(self, index: int, loops: list[PackedLoop]) -> None:
        self._spans.extend([0] * (2 * index + 2 - len(self._spans)))
        self._spans[2 * index] = len(self._bytes)
        self._bytes += marshal.dumps(loops)
        self._spans[2 * index + 1] = len(self._bytes)
        self._count(loops, 1)

    def take(self, index: int) -> list[PackedLoop]:
        """Remove an item's loops, and give them."""
        loops = self._of(index)
        if loops:
            self._spans[2 * index + 1] = 0
            self._count(loops, -1)
        return loops

    def __iter__(self) -> Iterator[PackedLoop]:
        for index in range(self.size):
            yield from self._of(index)

    def _count(self, loops: list[PackedLoop], sign: int) -> None:
        for name, *_, ok, dropped in loops:
            for column, count in enumerate((1, ok, dropped)):
                self.totals[name, column] += sign * count

    def _of(self, index: int) -> list[PackedLoop]:
        start, end = self._spans[2 * index : 2 * index + 2] or (0, 0)
        return marshal.loads(self._bytes[start:end]) if end else []
