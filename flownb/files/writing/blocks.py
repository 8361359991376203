"""Sorted blocks of encoded records, and the unnamed file that holds them."""

import math
import struct
import tempfile
import weakref
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

Position = tuple[int, ...]
Bound = tuple[float, ...]  # compares with positions, and may end in infinity
Forget = tuple[Position, bool]  # a prefix, and whether it reaches every depth

BLOCK_BYTES = 256 * 1024
ENTRY_BYTES = 128  # the memory an entry takes besides its record

_SIZES = struct.Struct("QQ")
_pack = msgspec.msgpack.Encoder().encode
_unpack_keys = msgspec.msgpack.Decoder(tuple[list[Position], list[Forget]]).decode
_unpack_records = msgspec.msgpack.Decoder(list[bytes]).decode


class Entries(NamedTuple):
    """Records in rising position, and the sorted forgets that apply to older blocks.

    A record that was dropped is empty.
    """

    positions: list[Position]
    records: list[bytes]
    forgets: list[Forget]


class Block(NamedTuple):
    """Where some entries are stored. They affect no position outside `first` to `last`."""

    first: Bound
    last: Bound
    age: int  # a higher one overrules a lower one
    store: "BlockStore"
    offset: int
    end: int
    parts: int = 1  # the blocks that were joined to make it

    def joined(self, newer: "Block") -> "Block | None":
        """Both as one, if `newer` goes on from it. Records in order then take no more memory."""
        if self.end != newer.offset or not self.last < newer.first:
            return None
        return self._replace(last=newer.last, end=newer.end, parts=self.parts + newer.parts)

    def apart(self) -> Iterator["Block"]:
        """The blocks that were joined. They do not overlap, so one age serves for all."""
        if self.parts == 1:
            yield self
            return
        for offset, keys, records in self._sizes():
            bounds = _bounds(*_unpack_keys(self.store.read(offset, keys)))
            yield Block(
                *bounds, self.age, self.store, offset - _SIZES.size, offset + keys + records
            )

    def batches(self) -> Iterator[list[bytes]]:
        for offset, keys, records in self._sizes():
            yield _unpack_records(self.store.read(offset + keys, records))

    def entries(self) -> Entries:
        """Of a block of one part."""
        [(offset, keys, _)], [records] = self._sizes(), self.batches()
        positions, forgets = _unpack_keys(self.store.read(offset, keys))
        return Entries(positions, records, forgets)

    def _sizes(self) -> Iterator[tuple[int, int, int]]:
        """Where each part's keys start, their size, and that of the records after them."""
        offset = self.offset
        while offset < self.end:
            keys, records = _SIZES.unpack(self.store.read(offset, _SIZES.size))
            yield offset + _SIZES.size, keys, records
            offset += _SIZES.size + keys + records


def _bounds(positions: list[Position], forgets: list[Forget]) -> tuple[Bound, Bound]:
    bounds: list[Bound] = [*positions[:1], *positions[-1:]]
    for prefix, _ in forgets:
        bounds += prefix, (*prefix, math.inf)
    return min(bounds), max(bounds)


class BlockStore:
    """A file with no name, so that not even a killed process leaves it behind. Not thread-safe."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._end = self._reserved = 0
        self.close = weakref.finalize(self, self._file.close)

    def add(self, entries: Entries, age: int) -> Block:
        """Store entries, of which there is at least one. A failure harms no earlier block."""
        positions, records, forgets = entries
        keys, body = _pack((positions, forgets)), _pack(records)
        offset = self._end
        self._write(offset, _SIZES.pack(len(keys), len(body)) + keys, body)
        self._end = offset + _SIZES.size + len(keys) + len(body)
        return Block(*_bounds(positions, forgets), age, self, offset, self._end)

    def reserve(self, size: int) -> None:
        """Take up room for the next block now, to learn at once whether the disk has it."""
        start = max(self._end, self._reserved)
        self._write(start, bytes(max(0, self._end + size - start)))
        self._reserved = max(start, self._end + size)

    def _write(self, offset: int, *parts: bytes) -> None:
        self._file.seek(offset)
        for part in parts:
            rest = memoryview(part)
            while rest:
                rest = rest[self._file.write(rest) :]

    def read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


def reached(positions: Sequence[Bound], prefix: Position, deep: bool) -> Sequence[int]:
    """The indexes of the sorted `positions` that a forget drops."""
    start = bisect_left(positions, prefix)
    below = range(start, bisect_left(positions, (*prefix, math.inf), start))
    if deep or not below:
        return below
    return [index for index in below if len(positions[index]) == len(prefix) + 1]
