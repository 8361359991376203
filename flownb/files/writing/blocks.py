"""Sorted blocks of encoded records, and the unnamed file that holds them."""

import math
import tempfile
import weakref
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

Position = tuple[int, ...]
Bound = tuple[float, ...]  # compares with positions, and may end in infinity
Forget = tuple[Position, bool]  # a prefix, and whether it reaches every depth

BLOCK_BYTES = 256 * 1024
ENTRY_BYTES = 128  # the memory an entry takes besides its record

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
    keys_size: int
    records_size: int

    def records(self) -> list[bytes]:
        return _unpack_records(self.store.read(self.offset + self.keys_size, self.records_size))

    def entries(self) -> Entries:
        positions, forgets = _unpack_keys(self.store.read(self.offset, self.keys_size))
        return Entries(positions, self.records(), forgets)


class BlockStore:
    """A file with no name, so that not even a killed process leaves it behind. Not thread-safe."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._end = self._reserved = 0
        self.close = weakref.finalize(self, self._file.close)

    def add(self, entries: Entries, age: int) -> Block:
        """Store entries, of which there is at least one. A failure harms no earlier block."""
        positions, records, forgets = entries
        bounds: list[Bound] = [*positions[:1], *positions[-1:]]
        for prefix, _ in forgets:
            bounds += prefix, (*prefix, math.inf)
        keys, body = _pack((positions, forgets)), _pack(records)
        offset = self._end
        self._write(offset, keys, body)
        self._end = offset + len(keys) + len(body)
        return Block(min(bounds), max(bounds), age, self, offset, len(keys), len(body))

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
