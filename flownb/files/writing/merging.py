"""Reads overlapping blocks back as one sorted sequence, holding only a few at a time."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from operator import attrgetter, itemgetter

from flownb.files.writing.blocks import (
    BLOCK_BYTES,
    ENTRY_BYTES,
    Block,
    BlockStore,
    Bound,
    Entries,
    Position,
    reached,
)

MOST_OPEN = 24  # blocks in memory at once
_END: Bound = (math.inf,)


def records_in_order(blocks: list[Block]) -> Iterator[list[bytes]]:
    """Yield the records that still count, in lists that are never empty."""
    for group in _overlapping(blocks):
        if len(group) == 1:
            batches = group[0].batches()
        else:
            batches = (entries.records for entries in _merge(group))
        for batch in batches:
            if kept := batch if all(batch) else list(filter(None, batch)):
                yield kept


def entries_in_order(blocks: list[Block]) -> Iterator[tuple[Position, bytes]]:
    """Yield each record that still counts, with its position."""
    for group in _overlapping(blocks):
        for entries in _merge(group):
            yield from filter(itemgetter(1), zip(entries.positions, entries.records, strict=True))


def untangle(blocks: list[Block], scratch: BlockStore) -> list[Block]:
    """Return blocks with the same meaning, of which few overlap at any one position.

    `blocks` come oldest first. Those that overlap too much are merged into `scratch`, neighbours
    in age together, so that one age can stand for each result.
    """
    if _greatest_overlap(blocks) <= MOST_OPEN:
        return blocks
    share = max(MOST_OPEN, math.ceil(len(blocks) / MOST_OPEN))
    return [
        scratch.add(piece, blocks[start].age)
        for start in range(0, len(blocks), share)
        for entries in _merge(untangle(blocks[start : start + share], scratch))
        for piece in _cut(entries)
    ]


def _greatest_overlap(blocks: list[Block]) -> int:
    lasts = sorted(block.last for block in blocks)
    firsts = enumerate(sorted(block.first for block in blocks), 1)
    return max((begun - bisect_left(lasts, first) for begun, first in firsts), default=0)


def _overlapping(blocks: list[Block]) -> Iterator[list[Block]]:
    """Group the blocks, in order of position, so that no two groups overlap."""
    group: list[Block] = []
    reach: Bound = ()
    for block in sorted(blocks, key=attrgetter("first")):
        if group and reach < block.first:
            yield group
            group = []
        group.append(block)
        reach = max(reach, block.last)
    if group:
        yield group


def _merge(blocks: list[Block]) -> Iterator[Entries]:
    """Open each block in turn, and give out whatever lies before the next one begins."""
    waiting = sorted((part for block in blocks for part in block.apart()), key=attrgetter("first"))
    bounds = [block.first for block in waiting[1:]] + [_END]
    opened: list[_OpenBlock] = []
    for block, bound in zip(waiting, bounds, strict=True):
        new = _OpenBlock(block)
        for other in opened:
            if other.age < new.age:
                new.overrule(other)
            elif new.age < other.age:
                other.overrule(new)
        insort(opened, new, key=attrgetter("age"))
        yield _combine([each.take_before(bound) for each in opened])
        opened = [each for each in opened if each.last >= bound]


def _combine(oldest_first: list[Entries]) -> Entries:
    latest: dict[Position, bytes] = {}
    for entries in oldest_first:
        latest.update(zip(entries.positions, entries.records, strict=True))
    positions = sorted(latest)
    forgets = sorted({forget for entries in oldest_first for forget in entries.forgets})
    return Entries(positions, list(map(latest.__getitem__, positions)), forgets)


def _cut(entries: Entries) -> Iterator[Entries]:
    """Divide entries into pieces of a block's size."""
    positions, records, forgets = entries
    start = size = 0
    for stop, record in enumerate(records, 1):
        size += len(record) + ENTRY_BYTES
        if size >= BLOCK_BYTES or stop == len(records):
            yield Entries(positions[start:stop], records[start:stop], [])
            start, size = stop, 0
    step = math.ceil(BLOCK_BYTES / ENTRY_BYTES)
    for start in range(0, len(forgets), step):
        yield Entries([], [], forgets[start : start + step])


class _OpenBlock:
    """What is left of a block during a merge."""

    def __init__(self, block: Block) -> None:
        self.age, self.last = block.age, block.last
        self._positions, self._records, self._forgets = block.entries()
        self._forgets_taken = 0

    def overrule(self, older: "_OpenBlock") -> None:
        """Drop the records of `older` that this block forgets."""
        positions, forgets = older._positions, self._forgets
        if not (positions and forgets):
            return
        first = positions[0]
        # A forget in reach starts among these positions, or is a prefix of the first of them.
        spans = [(first[:length], first[:length]) for length in range(len(first))]
        for low, high in (*spans, (first, positions[-1])):
            start = bisect_left(forgets, (low, False))
            for prefix, deep in forgets[start : bisect_right(forgets, (high, True))]:
                for index in reached(positions, prefix, deep):
                    older._records[index] = b""

    def take_before(self, bound: Bound) -> Entries:
        stop = bisect_left(self._positions, bound)
        start = self._forgets_taken
        self._forgets_taken = bisect_left(self._forgets, bound, key=itemgetter(0))
        forgets = self._forgets[start : self._forgets_taken]  # they stay, for blocks yet to open
        taken = Entries(self._positions[:stop], self._records[:stop], forgets)
        del self._positions[:stop], self._records[:stop]
        return taken
