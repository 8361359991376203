"""JSON Lines: one value on each line."""

from collections.abc import Iterator
from io import BytesIO
from itertools import filterfalse
from typing import Any

from flownb.files.reading.errors import Damage
from flownb.files.reading.json_nesting import Openers, is_too_deep
from flownb.files.reading.json_values import UNREADABLE, decode, decode_common, explain
from flownb.files.reading.parser import Chunks, Parser

_ARRAY_FILE = 'the file looks like one JSON value over many lines. Give format="json".'


class JsonLinesParser(Parser):
    def chunks(self) -> Chunks:
        feed = self.feed
        while block := feed.whole_lines():
            for data, is_shallow in _pieces(block):
                lines = data.splitlines(True) if b"\r" in data else BytesIO(data).readlines()
                if feed.line == 1 and lines[0].strip() in (b"[", b"{"):
                    raise feed.damage(_ARRAY_FILE)
                if is_shallow and (records := _all_good(lines)):
                    feed.take(data, len(lines))
                    yield records
                else:
                    yield from self._one_by_one(lines)

    def next_record(self) -> bytes:
        line = b"".join(self.feed.whole_lines().splitlines(keepends=True)[:1])
        return line if line.strip() else b""

    def _one_by_one(self, lines: list[bytes]) -> Chunks:
        feed = self.feed
        good: list[Any] = []
        for line in lines:
            try:
                if is_too_deep(line):
                    raise RecursionError
                if not line.isspace():
                    good.append(decode(line.rstrip(b"\r\n")))
            except UNREADABLE as error:
                if good:
                    yield good
                    good = []
                damage = explain(error, line, feed.line, feed.offset)
                if line[-1:] not in b"\r\n":
                    damage = Damage(
                        f"{damage} The file may have been cut off.", damage.line, damage.byte, line
                    )
                feed.step_over(line, 1)
                yield damage
            else:
                feed.take(line, 1)
        if good:
            yield good


def _pieces(block: bytes) -> Iterator[tuple[bytes, bool]]:
    """Whole lines, and whether they have too few brackets to pass the limit of nesting."""
    openers, start = Openers(block), 0
    line_end = b"\n" if b"\n" in block else b"\r"
    while start < len(block):
        reach = openers.reach(start)
        end = reach if reach == len(block) else block.rfind(line_end, start, reach) + 1
        end = end or block.find(line_end, start) + 1 or len(block)
        yield block[start:end], end <= reach
        start = end


def _all_good(lines: list[bytes]) -> list[Any] | None:
    try:
        return list(map(decode_common, filterfalse(bytes.isspace, lines)))
    except UNREADABLE:
        return None
