"""Finds where JSON values end without parsing them, so that a parser can be given whole ones."""

import numpy as np
from numpy.typing import NDArray

from flownb.files.reading.errors import MAX_DEPTH
from flownb.files.reading.sources import BLOCK

_QUOTE, _BACKSLASH, _COMMA, _OPEN, _CLOSE = b'"\\,{}'
_CURLY = 0x20  # the one bit in which [ and ] differ from { and }
_SHIFTS = [np.uint64(1 << power) for power in range(6)]
_TOP_BIT = np.uint64(63)

_STEP = np.zeros(256, np.int32)
_STEP[list(b"[{")] = 1
_STEP[list(b"]}")] = -1


class Nesting:
    """Follows strings and brackets through consecutive blocks, from the start of an element."""

    def __init__(self) -> None:
        self.too_deep = False
        self._depth = 0
        self._in_string = False
        self._escaped = False

    def ends(self, block: bytes, *, every: bool = False) -> NDArray[np.intp]:
        """Offsets in `block` at which elements end, up to the end of their array.

        An element ends after its last bracket, or else before a comma or the array's own bracket.
        Unless `every` is set, commas are looked for only where no bracket ends an element.
        """
        codes = np.frombuffer(block, np.uint8)
        outside = self._outside_strings(block, codes)
        folded = codes | _CURLY
        marks = (folded == _OPEN) | (folded == _CLOSE)
        if not every:
            ends, depth = self._ends_at(codes, marks & outside)
            if len(ends) or (self._depth and depth):
                self._depth = depth
                return ends
        ends, self._depth = self._ends_at(codes, (marks | (codes == _COMMA)) & outside)
        return ends

    def _ends_at(
        self, codes: NDArray[np.uint8], marks: NDArray[np.bool_]
    ) -> tuple[NDArray[np.intp], int]:
        places = marks.nonzero()[0]
        if not len(places):
            return places, self._depth
        steps = _STEP.take(codes.take(places))
        depths = steps.cumsum(dtype=np.int32)
        depths += self._depth
        depth = int(depths[-1])
        if depths.min() < 0 or depths.max() > MAX_DEPTH:
            stop = int(((depths < 0) | (depths > MAX_DEPTH)).argmax())
            self.too_deep = bool(depths[stop] > 0)
            depths = depths[: stop + 1]
            steps[stop] = 0
        found = (depths <= 0).nonzero()[0]
        return places.take(found) - steps.take(found), depth

    def _outside_strings(self, block: bytes, codes: NDArray[np.uint8]) -> NDArray[np.bool_]:
        quotes = codes == _QUOTE
        if self._escaped or _BACKSLASH in block:
            self._unmark_escaped(block, quotes)
        # A running XOR of the quotes, 64 to a word: ten times as fast as one byte at a time.
        words = np.zeros(len(block) // 64 + 1, "<u8")
        packed = np.packbits(quotes, bitorder="little")
        words.view(np.uint8)[: len(packed)] = packed
        if not self._in_string:
            words[0] ^= np.uint64(1)
        for shift in _SHIFTS:
            words ^= words << shift
        words[1:] ^= -np.bitwise_xor.accumulate(words[:-1] >> _TOP_BIT)
        outside = np.unpackbits(words.view(np.uint8), count=len(block), bitorder="little")
        self._in_string = not outside[-1]
        return outside.view(np.bool_)

    def _unmark_escaped(self, block: bytes, quotes: NDArray[np.bool_]) -> None:
        if self._escaped:
            block = b"_" + block[1:]
            quotes[0] = False
        slashes = np.frombuffer(block, np.uint8) == _BACKSLASH
        if slashes[-1] or (slashes[:-2] & slashes[1:-1] & quotes[2:]).any():
            slashes = np.frombuffer(block.replace(b"\\\\", b"__"), np.uint8) == _BACKSLASH
        quotes[1:] &= ~slashes[:-1]
        self._escaped = bool(slashes[-1])


class Openers:
    """The opening brackets of a block, those in strings too.

    Text with no more of them than the limit of nesting cannot be too deep. It also makes fewer
    objects than would start Python's collector, so that much is decoded at a time.
    """

    def __init__(self, block: bytes) -> None:
        marks = (np.frombuffer(block, np.uint8, min(len(block), 2 * BLOCK)) | _CURLY) == _OPEN
        self._seen = len(marks)
        self._places = marks.nonzero()[0] if np.count_nonzero(marks) > MAX_DEPTH else None

    def reach(self, start: int) -> int:
        """Where such a text that begins at `start` must end."""
        if (places := self._places) is not None:
            beyond = int(places.searchsorted(start)) + MAX_DEPTH
            if beyond < len(places):
                return int(places[beyond])
        return self._seen


def is_too_deep(line: bytes) -> bool:
    if len(line) <= MAX_DEPTH or Openers(line).reach(0) == len(line):
        return False
    nesting = Nesting()
    for start in range(0, len(line), BLOCK):
        nesting.ends(line[start : start + BLOCK])
        if nesting.too_deep:
            return True
    return False
