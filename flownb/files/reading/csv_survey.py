"""The first pass over a CSV file: counts its rows and shows each cell to its column."""

import re
from collections.abc import Callable
from itertools import pairwise

from flownb.files.reading.counting import count_lines
from flownb.files.reading.csv_rows import Dialect, Row, careful_rows, next_block
from flownb.files.reading.csv_types import EMPTY, Column
from flownb.files.reading.feed import Feed

_STUDIED_BYTES = 1024
_COMPILE_COST = 128  # a column's share of compiling the pattern, in bytes studied


class Survey:
    """Rows that hold nothing new are passed over by one pattern, without being split."""

    def __init__(self, dialect: Dialect, columns: list[Column], fit: Callable[[Row], Row]) -> None:
        self.rows = 0
        self._dialect = dialect
        self._columns = columns
        self._fit = fit

    def run(self, feed: Feed) -> None:
        familiar: re.Pattern[bytes] | None = None
        width, studied = len(self._columns), 0
        # A wide file's pattern is slow to compile, and pays only if the file is long too.
        worth_compiling = _COMPILE_COST * width * max(width // 32, 1)
        while data := next_block(feed) if familiar else feed.whole_lines():
            if familiar is not None:
                data = self._pass_over(feed, data, familiar)
            studied += self._study(feed, data)
            if studied >= worth_compiling:
                familiar, studied = re.compile(self._pattern().encode(), re.DOTALL), 0

    def _pass_over(self, feed: Feed, data: bytes, familiar: re.Pattern[bytes]) -> bytes:
        """Take the familiar rows that `data` starts with, and return the rest."""
        matches = familiar.findall(data)
        rest: bytes = matches.pop() if matches[-1] else b""
        self.rows += len(matches)
        known = data[: len(data) - len(rest)]
        feed.take(known, count_lines(known))
        return rest

    def _study(self, feed: Feed, data: bytes) -> int:
        """Take the first few rows of `data` cell by cell, and return their length."""
        rows, lines, start = [], [], feed.offset
        try:
            for row in careful_rows(feed, data, self._dialect, len(self._columns)):
                if row.cells:
                    self.rows += 1
                    if not (fitted := self._fit(row)).problem:
                        rows.append(fitted.cells)
                        lines.append(feed.line)
                feed.take(row.raw, row.lines)
                if feed.offset - start >= max(_STUDIED_BYTES, _COMPILE_COST * len(self._columns)):
                    break
        finally:
            for column, cells in zip(self._columns, zip(*rows, strict=True), strict=False):
                column.learn(cells, lines)
        return feed.offset - start

    def _pattern(self) -> str:
        """Matches one row that is not blank and teaches nothing, or else captures all the rest."""
        mark = re.escape(self._dialect.separator)
        space = " *+" if self._dialect.spaced else ""
        end = r"(?:\r\n?|\n)" if self._dialect.keeps_empty_rows else r"[\r\n]++"
        enders = [mark] * (len(self._columns) - 1) + [end]
        row = "".join(
            f"{space}(?>{self._cell(column, ender)})"
            for column, ender in zip(self._columns, enders, strict=False)
        )
        if all(column.is_settled or EMPTY in column.seen for column in self._columns):
            row = rf'(?![{mark}" \t\v\f]*+[\r\n]){row}'
        if comment := self._dialect.comment:
            row = f"(?!{re.escape(comment.decode())}){row}"
        return f"{row}|(.+)"

    def _cell(self, column: Column, ender: str) -> str:
        separator, escape = self._dialect.separator, self._dialect.escape or ""
        if column.is_settled:
            inner = _any_byte_but(f"{separator}{escape}\r\n")
            first = _any_byte_but(f'{separator}{escape}"\r\n') if self._dialect.quotes else inner
            inside = f'[^"{re.escape(escape)}]*+'
            plain, quoted = [f"{first}{inner}*+", ""], f'"{inside}(?:""{inside})*"'
        else:
            plain, quoted = [column.pattern(without=separator)], f'"{column.pattern()}"'
        choices = [plain[0], *[quoted] * self._dialect.quotes, *plain[1:]]
        return "|".join(choice + ender for choice in choices)


def _any_byte_but(marks: str) -> str:
    """Written as ranges, which `re` turns into a bitmap, and matches faster than [^...]."""
    bounds = [-1, *sorted(map(ord, marks)), 256]
    ranges = (
        rf"\x{low + 1:02x}-\x{high - 1:02x}" for low, high in pairwise(bounds) if high - low > 1
    )
    return f"[{''.join(ranges)}]"
