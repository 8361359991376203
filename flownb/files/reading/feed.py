"""A window on a source's bytes that remembers a checksum of what has been taken from it."""

from collections.abc import Iterator

import xxhash

from flownb.files.reading.errors import MAX_RECORD_BYTES, Damage
from flownb.files.reading.sources import BLOCK

Stretch = tuple[int, int]  # the length and checksum of the bytes between two bad records


class Feed:
    """Parsers look at `buffer`, ask for `more`, and `take` what they have turned into records."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.buffer = bytearray()
        self.offset = 0
        self.line = 1
        self.stretches: list[Stretch] = []
        self._blocks = blocks
        self._stretch_start = 0
        self._checksum = xxhash.xxh3_128()
        self._failure: Damage | None = None

    def more(self) -> bool:
        """Add a block to the buffer. False at the end; Damage if the source broke off."""
        if self._pull():
            return True
        if self._failure is not None:
            raise self._failure
        return False

    def more_of_record(self) -> bool:
        """`more`, for a buffer that holds less than one record."""
        self.check_size(len(self.buffer))
        return self.more()

    def check_size(self, size: int) -> None:
        if size > MAX_RECORD_BYTES:
            raise self.damage(
                f"one record is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB. "
                "Look for a quote or bracket that is never closed, or split the record."
            )

    def fill(self, size: int) -> None:
        """Try to hold `size` bytes. A source that breaks off is reported after its records."""
        while len(self.buffer) < size and self._pull():
            pass

    def peek(self, size: int) -> bytes:
        self.fill(size)
        return self.head(size)

    def head(self, size: int) -> bytes:
        return bytes(memoryview(self.buffer)[:size])

    def take(self, data: bytes, lines: int | None = None) -> None:
        """Move past `data`, the buffer's head, which holds `lines` line ends."""
        self._checksum.update(data)
        self._advance(data, lines)

    def step_over(self, data: bytes, lines: int | None = None) -> None:
        """Move past a bad record. It is left out of the checksums, so that it may be mended."""
        self.stretches.append(self.stretch())
        self._advance(data, lines)
        self._stretch_start = self.offset
        self._checksum.reset()

    def stretch(self) -> Stretch:
        """What has been taken since the last bad record."""
        return self.offset - self._stretch_start, self._checksum.intdigest()

    def whole_lines(self, start: int = 0) -> bytes:
        """About a block of complete lines from `start` in the buffer; empty at the file's end."""
        searched = start
        while True:
            stop = min(searched + BLOCK, len(self.buffer))
            end = self.buffer.rfind(b"\n", searched, stop) + 1
            # A carriage return in the last place may be half of a Windows line end.
            end = end or self.buffer.rfind(b"\r", max(searched - 1, start), max(stop - 1, 0)) + 1
            if end or (stop == len(self.buffer) and not self.more_of_record()):
                self.check_size(self.buffer.find(b"\n", searched, stop))
                return bytes(memoryview(self.buffer)[start : end or stop])
            searched = stop

    def read(self, size: int) -> bytes:
        """Act as a file for `gzip`, which takes short reads except of its two magic bytes."""
        if not self.peek(min(size, 2)):
            self.more()
        data = self.head(size)
        self._advance(data, 0)
        return data

    def rest(self) -> Iterator[bytes]:
        """Hand over all that has not been taken, for another layer to read."""
        if self.buffer:
            yield self.read(len(self.buffer))
        if self._failure is not None:
            raise self._failure
        yield from self._blocks

    def damage(self, problem: str) -> Damage:
        return Damage(problem, self.line, self.offset)

    def _advance(self, data: bytes, lines: int | None) -> None:
        del self.buffer[: len(data)]
        self.offset += len(data)
        self.line += data.count(b"\n") if lines is None else lines

    def _pull(self) -> bool:
        try:
            for block in self._blocks:
                if block:
                    self.buffer += block
                    return True
        except Damage as damage:
            self._failure = damage
        return False
