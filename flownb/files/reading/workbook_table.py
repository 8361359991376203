"""A sheet of a workbook: one pass to learn its columns, and a second that gives the records."""

from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from typing import Any

import msgspec

from flownb.files.reading.csv_header import (
    HEADER_OF_NUMBERS,
    SampledRow,
    given_types,
    has_header,
    header_index,
    looks_like_data,
    unique_names,
)
from flownb.files.reading.errors import EMPTY_ROW, Damage
from flownb.files.reading.feed import Feed
from flownb.files.reading.parser import Chunks, Parser
from flownb.files.reading.workbook_columns import SheetColumn, as_text
from flownb.files.reading.workbook_sheets import open_sheet

_SAMPLED_ROWS = 50
_CELLS_AT_ONCE = 8192
# The feed gets a line for each row, so that a resume can tell a mended row from a changed one.
_as_lines = msgspec.json.Encoder(enc_hook=as_text).encode_lines

Rows = list[list[Any]]


class WorkbookParser(Parser):
    def prepare(self) -> tuple[Any, ...]:
        options = self.content.options
        self._sheet = open_sheet(self.content.random_access(), options.sheet)
        self._doubts: list[str] = []
        self._empty_line: int | None = None  # the first that has records after it
        written = self._take_header()
        names, missing = unique_names(written), frozenset(options.missing or ())
        given = given_types(names, written, options.types)
        columns = [SheetColumn(name, given[name], missing, options.decimal) for name in names]
        total = 0
        for _, rows in self._blocks():
            total += len(rows)
            for column, cells in zip(columns, zip(*rows, strict=True), strict=False):
                column.learn(cells)
        self.total = total
        self._kept = {at: c for at, c in enumerate(columns) if written[at] or not c.is_empty}
        self._doubts += filter(None, (column.doubt() for column in self._kept.values()))
        if self._empty_line and options.empty_rows is None:
            self._doubts.append(f"line {self._empty_line}: {EMPTY_ROW}")
        if cell := self._sheet.uncalculated:
            self._doubts.append(
                f"formulas such as that in {cell} were never calculated, and are read as empty. "
                "Open the workbook in a spreadsheet and save it."
            )
        self.content.feed = Feed(_as_lines(rows) for _, rows in self._blocks())
        return tuple((column.name, column.type()) for column in self._kept.values())

    def chunks(self) -> Chunks:
        for doubt in self._doubts:
            self.warn(doubt)
        for lines, rows in self._blocks():
            try:
                records = self._records(rows)
            except Exception:  # from an error cell or a user's function: find which row, and why
                yield from self._one_by_one(lines, rows)
            else:
                self.feed.take(_as_lines(rows), 0)
                yield records

    def fraction(self, records: int) -> float | None:
        return records / self.total if self.total else 0.0

    def next_record(self) -> bytes:
        return b"".join(self.feed.whole_lines().partition(b"\n")[:2])

    def _take_header(self) -> tuple[str, ...]:
        """The name above each column, or "". The records start after line `_top`."""
        options = self.content.options
        self._top = options.skip or 0
        numbered = islice(enumerate(self._sheet.rows()), self._top, None)
        filled = ((line, list(map(as_text, row))) for line, row in numbered if not _is_empty(row))
        rows = [SampledRow(*row) for row in islice(filled, _SAMPLED_ROWS)]
        if not rows:
            if self._top and next(islice(self._sheet.rows(), self._top - 1, None), None) is None:
                raise Damage("skip= passes over more rows than the sheet has. Give a smaller one.")
            return ()
        if options.columns is None:
            rows = rows[header_index(rows, 1, is_csv=False) if options.skip is None else 0 :]
        elif (width := len(rows[0].cells)) != len(options.columns):
            raise Damage(f"columns= has {len(options.columns)} names, and the sheet has {width}.")
        elif not has_header(rows, options.columns, 1):
            self._top = rows[0].line
            return options.columns
        names = tuple(cell.strip() for cell in rows[0].cells)
        self._top = rows[0].line + 1
        if options.skip is None and looks_like_data(names):
            self._doubts.append(HEADER_OF_NUMBERS.format(list(names[:6])))
        return names

    def _blocks(self) -> Iterator[tuple[Sequence[int], Rows]]:
        """The rows that are records, a few at a time, with their numbers in the sheet."""
        keeps_empty = self.content.options.empty_rows == "keep"
        source, line, empty_line = islice(self._sheet.rows(), self._top, None), self._top + 1, None
        for first in source:
            if self.content.closed:
                raise Damage("it was closed while being read.")
            rows = [first, *islice(source, _CELLS_AT_ONCE // max(len(first), 1))]
            lines: Sequence[int] = range(line, line := line + len(rows))
            if not keeps_empty and not all(map(any, rows)):
                empty = {n for n, row in zip(lines, rows, strict=True) if _is_empty(row)}
                empty_line = empty_line or min(empty, default=None)
                rows = [row for n, row in zip(lines, rows, strict=True) if n not in empty]
                lines = [n for n in lines if n not in empty]
            if rows:
                self._empty_line = empty_line if empty_line and empty_line < lines[-1] else None
                yield lines, rows

    def _records(self, rows: Rows) -> list[dict[str, Any]]:
        cells = list(zip(*rows, strict=True))
        names = [column.name for column in self._kept.values()]
        values = zip(*(column.convert(cells[at]) for at, column in self._kept.items()), strict=True)
        return list(map(dict, map(zip, repeat(names), values))) or [{} for _ in rows]

    def _one_by_one(self, lines: Sequence[int], rows: Rows) -> Chunks:
        for line, row in zip(lines, rows, strict=True):
            raw = _as_lines([row])
            try:
                records = self._records([row])
            except Exception as error:
                self.feed.step_over(raw, 0)
                yield Damage(self._unconverted(row, error), line, raw=raw)
            else:
                self.feed.take(raw, 0)
                yield records

    def _unconverted(self, row: list[Any], error: Exception) -> str:
        for at, column in self._kept.items():
            try:
                column.convert([row[at]])
            except Exception:
                text = as_text(row[at])[:40]
                return (
                    f"{text!r} does not fit column {column.name!r} ({error}). Mend it, or give "
                    f"missing=[{text!r}] if it means no value."
                )
        return f"a function in types= failed ({error})."


def _is_empty(row: list[Any]) -> bool:
    """`write` marks a record with no values by an empty text in its first cell."""
    blanks = row.count("")
    return row.count(None) + blanks == len(row) and not (blanks == 1 and row[0] == "")
