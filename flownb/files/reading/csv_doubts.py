"""Rows that are valid CSV, but perhaps not what their author meant. Each kind is said once."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from flownb.files.reading.csv_rows import Dialect, Row
from flownb.files.reading.errors import EMPTY_ROW
from flownb.files.reading.feed import Feed
from flownb.files.reading.options import Options
from flownb.files.reading.sources import BLOCK

_COMMENT = re.compile(rb"#[ \t#]")
_NUMBER = re.compile(rb"\s*-?\d[\d.,]*\s*")
_LOOK_AHEAD = 256
_LINES_JUDGED = 100


class Doubts:
    def __init__(
        self, options: Options, dialect: Dialect, width: int, say: Callable[[str], None]
    ) -> None:
        self._dialect, self._width, self._say = dialect, width, say
        self._separator = dialect.separator.encode()
        mark = re.escape(self._separator)
        bare = rb"[ %b]*+" % mark if width == 1 else rb" *+%b[ %b]*+" % (mark, mark)
        self._has_empty_row = re.compile(rb"\n%b\r?\n" % bare).search
        self._of_comments = options.comment is None
        self._of_empty_rows = options.empty_rows is None
        self._of_quotes = options.quotes is None and width > 1

    def may_be_in(self, data: bytes, *, is_row_per_line: bool, has_empty_rows: bool) -> bool:
        """Whether the rows of this block need to be looked at one by one."""
        if self._of_comments and b"#" in data and re.search(rb"\n#[ \t#]", b"\n" + data):
            return True
        if is_row_per_line:
            return False
        if has_empty_rows and self._dialect.keeps_empty_rows:
            return True
        if (
            has_empty_rows
            and self._of_empty_rows
            and self._has_empty_row(b"\n%b\n" % data.removesuffix(b"\n"))
        ):
            return True
        if not self._of_quotes or b'"' not in data:
            return False
        return any(map(self._are_rows, self._unpaired_and_full(data)))

    def _unpaired_and_full(self, data: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Neighbours among the lines with an odd quote, if both have as many cells as a row."""
        codes = np.frombuffer(data, np.uint8)
        starts = np.concatenate(([0], ((codes == 10) | (codes == 13)).nonzero()[0] + 1))
        bounds = np.append(starts, len(data) + 1)
        quotes, separators = (
            np.diff((codes == mark).nonzero()[0].searchsorted(bounds))
            for mark in (ord('"'), self._separator[-1])
        )
        unpaired = (quotes % 2).nonzero()[0]
        # The last byte of a separator that has several may belong to other characters too.
        fits = np.equal if len(self._separator) == 1 else np.greater_equal
        is_full = fits(separators[unpaired], self._width - 1)
        for at in (is_full[:-1] & is_full[1:]).nonzero()[0].tolist():
            first, second = (data[bounds[n] : bounds[n + 1] - 1] for n in unpaired[at : at + 2])
            yield first, second

    def look_at(self, row: Row, feed: Feed) -> None:
        """`row` is at the feed's head."""
        if not row.cells:
            if self._of_empty_rows and self._may_be_a_record(row, feed):
                self._of_empty_rows = False
                self._say(f"line {feed.line}: {EMPTY_ROW}")
        elif self._of_comments and _COMMENT.match(row.raw) and len(row.cells) == self._width:
            self._of_comments = False
            self._say(
                f"line {feed.line}: a line that starts with # is read as a record. If such lines "
                'are comments, give comment="#"; if they are records, comment="".'
            )
        elif self._of_quotes and row.lines > 1 and self._are_rows(_first_lines(row.raw)):
            self._of_quotes = False
            self._say(
                f"line {feed.line}: a quote makes one record of {row.lines} lines that each look "
                "like a row. If quotes are ordinary text here, give quotes=False; if this is one "
                "record, quotes=True."
            )

    def _may_be_a_record(self, row: Row, feed: Feed) -> bool:
        if self._dialect.is_comment(row.raw):
            return False
        if self._width > 1:
            return self._separator in row.raw
        return bool(feed.peek(len(row.raw) + _LOOK_AHEAD).strip())  # not at the file's end

    def _are_rows(self, lines: Sequence[bytes]) -> bool:
        rows = [line.split(self._separator) for line in lines if line]
        if any(len(cells) != self._width for cells in rows):
            return False
        # Prose has commas, so there it takes a column of numbers to tell. It has no tabs.
        columns = zip(*rows, strict=True)
        return self._separator == b"\t" or any(all(map(_NUMBER.fullmatch, c)) for c in columns)


def _first_lines(raw: bytes) -> list[bytes]:
    """Enough to judge by: a cell may have millions."""
    lines = raw[:BLOCK].splitlines()
    return lines if len(raw) <= BLOCK else lines[: max(len(lines) - 1, 2)][:_LINES_JUDGED]
