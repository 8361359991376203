"""CSV and TSV: one pass to find each column's type, and a second that gives the records."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from flownb.files.guards import may_hold_guard, unguarded
from flownb.files.reading.counting import count_lines
from flownb.files.reading.csv_converters import numbers_in
from flownb.files.reading.csv_doubts import Doubts
from flownb.files.reading.csv_header import (
    HEADER_OF_NUMBERS,
    given_types,
    take_header,
    unique_names,
)
from flownb.files.reading.csv_records import Builder, builder
from flownb.files.reading.csv_rows import Row, careful_rows, next_block, split_block, split_columns
from flownb.files.reading.csv_survey import Survey
from flownb.files.reading.csv_types import EMPTY, TEXT, WIDE, Column, decimal_mark, is_mark
from flownb.files.reading.errors import Damage
from flownb.files.reading.parser import Chunks, Parser

_SURVEY_SHARE = 0.25  # of the progress shown


class CsvParser(Parser):
    usual_separator = ","
    _building = False

    def survey(self) -> None:
        options = self.content.options
        self.content.rewindable()
        self._header = header = take_header(self.feed, options, self.usual_separator)
        self._top = self.feed.offset, self.feed.line
        columns = self._new_columns()
        self._named = max((at for at, name in enumerate(header.names, 1) if name), default=0)
        survey = Survey(header.dialect, columns, self._fit)
        try:
            survey.run(self.feed)
            self.total = survey.rows
        except Damage:
            if self.content.closed:
                raise
            # The second pass meets the same damage, after the records before it.

        decimal = options.decimal or decimal_mark(columns, header.dialect.separator)
        marks = [decimal or column.own_mark() for column in columns]
        self.columns = list(zip(columns, marks, strict=True))
        self.remarks = list(filter(None, map(Column.doubt, columns, marks)))
        if header.looks_like_data:
            self.remarks.append(HEADER_OF_NUMBERS.format(list(header.names[:6])))

    def prepare(self) -> tuple[Any, ...]:
        header = self._header
        columns, marks = [column for column, _ in self.columns], [mark for _, mark in self.columns]
        # A separator at the end of each line makes a column with no name and no values.
        self._kept = {
            position: (column.name, column.converter(marks[position]))
            for position, column in enumerate(columns)
            if header.names[position] or column.seen.keys() - {EMPTY}
        }
        self._numbers = {
            at: kind for at in self._kept if (kind := columns[at].plain_number(marks[at]))
        }
        self.content.rewind()
        self._building = True
        types = tuple((columns[at].name, columns[at].type(marks[at])) for at in self._kept)
        return tuple(header.dialect), types, tuple(marks[at] or "." for at in self._kept)

    def chunks(self) -> Chunks:
        feed, dialect, width = self.feed, self._header.dialect, len(self._header.names)
        for remark in self.remarks:
            self.warn(remark)
        feed.take(feed.peek(self._top[0]), self._top[1] - 1)
        options, build_plain = self.content.options, builder(width, self._kept)
        doubts = Doubts(options, dialect, width, self.warn)
        build_numbered = builder(width, self._kept, self._numbers)

        def build_unguarded(rows: Iterable[Sequence[str]]) -> list[dict[str, Any]]:
            return build_plain([unguarded(c) if "'" in c else c for c in row] for row in rows)

        def by_column(data: bytes, lines: int) -> list[dict[str, Any]] | None:
            if (columns := split_columns(data, lines, dialect, width)) is None:
                return None
            for at, kind in self._numbers.items():
                columns[at] = numbers_in(columns[at], kind)
            return build_numbered(zip(*columns, strict=True))

        is_row_per_line = True  # the last block's says which way to try first
        while data := next_block(feed):
            has_guards = options.guards is not False and b"'" in data and may_hold_guard(data)
            build, lines = build_unguarded if has_guards else build_plain, count_lines(data)
            has_empty_rows = False
            try:
                records = by_column(data, lines) if is_row_per_line and not has_guards else None
                if records is None:
                    rows, has_empty_rows = split_block(data, lines, dialect)
                    records = build(rows if width > 1 else _checked(rows))
            except Exception:  # from a row's shape or a user's function: find which row, and why
                records = None
            is_row_per_line = len(records or ()) == lines + (data[-1] not in b"\r\n")
            if records is None or doubts.may_be_in(
                data, is_row_per_line=is_row_per_line, has_empty_rows=has_empty_rows
            ):
                # A row may go on past the block, and have a guard there.
                build = build_plain if options.guards is False else build_unguarded
                yield from self._one_by_one(data, build, doubts)
            else:
                feed.take(data, lines)
                if records:
                    yield records

    def fraction(self, records: int) -> float | None:
        by_bytes = super().fraction(records)
        if not self._building:
            return by_bytes and by_bytes * _SURVEY_SHARE
        done = records / self.total if self.total else by_bytes
        return done if done is None else min(_SURVEY_SHARE + (1 - _SURVEY_SHARE) * done, 1.0)

    def next_record(self) -> bytes:
        header = self._header
        rows = careful_rows(self.feed, self.feed.whole_lines(), header.dialect, len(header.names))
        row = next(rows, None)
        return row.raw if row and row.cells else b""

    def _new_columns(self) -> list[Column]:
        options = self.content.options
        names, missing = unique_names(self._header.names), frozenset(options.missing or ())
        given = given_types(names, self._header.names, options.types)
        return [Column(name, given[name], missing) for name in names]

    def _fit(self, row: Row) -> Row:
        """The row with one cell for each column, or with the problem that it has not."""
        width, cells = len(self._header.names), row.cells
        if row.problem or len(cells) == width:
            return row
        if len(cells) >= self._named and not any(cells[width:]):
            return row._replace(cells=(cells + [""] * width)[:width])
        mend = (
            f"Put quotes round a cell that holds {self._header.dialect.separator!r}"
            if len(cells) > width
            else "The row may be cut off: complete or remove it"
        )
        return row._replace(
            problem=f"the header has {width} cells and this row has {len(cells)}. {mend}. "
            "If every row fails, give separator=, or skip= for lines above the header."
            + self._header.dialect.advice_on(row.raw)
        )

    def _one_by_one(self, data: bytes, build: Builder, doubts: Doubts) -> Chunks:
        feed = self.feed
        good: list[Any] = []
        try:
            for row in careful_rows(feed, data, self._header.dialect, len(self._header.names)):
                doubts.look_at(row, feed)
                record = self._record(row, build) if row.cells else []
                if isinstance(record, list):
                    good += record
                    feed.take(row.raw, row.lines)
                    continue
                if good:
                    yield good
                    good = []
                feed.step_over(row.raw, row.lines)
                yield record
        except Damage:
            if good:
                yield good
            raise
        if good:
            yield good

    def _record(self, row: Row, build: Builder) -> list[Any] | Damage:
        if problem := (row := self._fit(row)).problem:
            return Damage(problem, self.feed.line, raw=row.raw)
        try:
            return build([row.cells])
        except Exception as error:
            damage = Damage(self._unconverted(row, error), self.feed.line, raw=row.raw)
            damage.__cause__ = error
            return damage

    def _unconverted(self, row: Row, error: Exception) -> str:
        for position, (name, convert) in self._kept.items():
            cell = row.cells[position]
            try:
                if cell and convert:
                    convert(cell)
            except Exception:
                return (
                    f"{cell[:40]!r} does not fit the type of column {name!r} ({error}). "
                    f"Mend it, change types=, or give missing=[{cell[:40]!r}] if it means no value."
                )
        return f"a function in types= failed ({error})."


class TsvParser(CsvParser):
    usual_separator = "\t"


def agree_on_types(parsers: Sequence[CsvParser]) -> None:
    """Give the columns of one name, in surveyed files, the type that holds the cells of all."""
    alike: dict[str, list[tuple[CsvParser, Column, str]]] = defaultdict(list)
    for parser in parsers:
        for column, mark in parser.columns:
            if column.has_values:
                alike[column.name].append((parser, column, column.type(mark)))
    for name, found in alike.items():
        if len(types := {kind for _, _, kind in found}) == 1:
            continue
        is_wide = any(column.seen.keys() & {WIDE, "very long integer"} for _, column, _ in found)
        agreed = "float" if types == {"int", "float"} and not is_wide else TEXT
        for _, column, _ in found:
            column.agreed_type = agreed
        if agreed == TEXT:
            cause, column, _ = next((each for each in found if each[2] == TEXT), found[-1])
            marks = [word.strip() for word in column.words if is_mark(word)]
            found[0][0].remarks.append(
                f"column {name!r} is read as text in every file, because of its cells in "
                f"{cause.content.source.name}. "
                + f"If they mean no value, give missing={marks}. " * bool(marks)
                + f"To choose its type, give types={{{name!r}: str}} or a function."
            )


def _checked(rows: list[list[str]]) -> list[list[str]]:
    """In a file of one column, a line of spaces would pass for a row."""
    if any(row[0].isspace() for row in rows):
        raise csv.Error
    return rows
