"""Writes an Excel workbook, a row at a time. What no cell holds exactly is text, and is said."""

import math
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from flownb.files.writing.batches import Batches
from flownb.files.writing.encoding import encode_json
from flownb.files.writing.typed import pack, tag, unpack
from flownb.files.writing.values import VALUE_COLUMN, Float32, NanoTime, to_plain

try:
    import xlsxwriter

    if tuple(map(int, xlsxwriter.__version__.split(".")[:3])) < (3, 3, 5):
        raise ImportError("older ones write a text that is enclosed in <r> tags as XML")
except ImportError as error:
    raise ImportError(
        "Writing a workbook needs XlsxWriter 3.3.5 or later. "
        'Install it with: pip install "flownb[excel]"'
    ) from error

MOST_RECORDS = 1_048_575  # on one sheet, under its header
MOST_COLUMNS = 16_384
LONGEST_TEXT = 32_767  # in UTF-16 units
MOST_DIGITS = 15

_SHEET_NAME = re.compile(r"(?!')[^\[\]:*?/\\\x00-\x1f]{1,31}(?<!')")
_FIRST_DAY = date(1900, 3, 1)  # Excel counts a 29 February before it
_LONGEST_DURATION = timedelta(days=1_000_000)
_SHOWN_AS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


class Workbook:
    """The layout of one file. It counts the columns, so that one too many fails its own record."""

    def __init__(self, path: Path, sheet: str | None) -> None:
        if sheet is not None and not _SHEET_NAME.fullmatch(sheet):
            raise ValueError(
                f"Excel refuses the sheet name {sheet!r}. Give 1 to 31 characters, with none of "
                "[ ] : * ? / \\ and no apostrophe at either end."
            )
        self._path, self._sheet = path, sheet or "Sheet1"
        self._names: set[str] = set()
        older = _sheet_names(path)
        own = sheet or next(iter(older), "")
        if lost := [name for at, name in enumerate(older) if name != _nth_name(own, at)]:
            raise ValueError(
                f"Cannot write {path}: write replaces a whole workbook, so its sheets {lost} "
                "would be lost. Name another file, or delete that one."
            )

    def encode(self, record: object) -> bytes:
        plain = to_plain(record, tag)
        fields = plain if type(plain) is dict else {VALUE_COLUMN: plain}
        encoded = pack(fields)
        if len(encoded) > LONGEST_TEXT // 8:  # JSON may spell one byte with six
            _refuse_long_cells(unpack(encoded))
        if not self._names.issuperset(fields):
            if len(self._names | fields.keys()) > MOST_COLUMNS:
                raise ValueError(
                    f"Cannot write this record: a sheet has at most {MOST_COLUMNS:,} columns. "
                    "Leave some fields out, or write Parquet or CSV."
                )
            self._names.update(fields)
        return encoded

    def write(self, batches: Batches, file: IO[bytes]) -> None:
        names = list(dict.fromkeys(chain.from_iterable(map(unpack, _each(batches)))))
        rows = map(unpack, _each(batches))
        with tempfile.TemporaryDirectory(".tmp", ".flownb-", self._path.parent) as scratch:
            options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
            book = xlsxwriter.Workbook(file, options)
            cells = _Cells(book, names or [VALUE_COLUMN])
            for first in rows:
                sheet = book.add_worksheet(_nth_name(self._sheet, len(book.worksheets())))
                cells.fill(sheet, chain([first], islice(rows, MOST_RECORDS - 1)))
            if not book.worksheets():
                book.add_worksheet(self._sheet)
            try:
                book.close()
            except xlsxwriter.exceptions.FileCreateError as error:
                raise error.args[0] from None
        if (sheets := len(book.worksheets())) > 1:
            cells.remarks[f"a sheet holds {MOST_RECORDS:,} records, so there are {sheets}"] = None
        if cells.remarks:
            warnings.warn(f"In {self._path.name}, {'; '.join(cells.remarks)}.", stacklevel=2)


class _EveryDigit(float):
    """XlsxWriter formats a number to 16 digits, and a float may need 17."""

    def __format__(self, _: str) -> str:
        return repr(self)


class _Cells:
    def __init__(self, book: Any, names: list[str]) -> None:
        self.remarks: dict[str, None] = {}
        self._columns = {name: column for column, name in enumerate(names)}
        self._formats = {kind: book.add_format({"num_format": f}) for kind, f in _SHOWN_AS.items()}

    def fill(self, sheet: Any, rows: Iterable[dict[str, Any]]) -> None:
        columns, write_text, write_number = self._columns, sheet.write_string, sheet.write_number
        sheet.set_column(0, len(columns) - 1, 18)  # a time in a narrower one shows as ####
        for name, column in columns.items():
            write_text(0, column, name)
        for row, record in enumerate(rows, 1):
            is_empty = True
            for name, value in record.items():
                if value is None:
                    continue
                kind, is_empty = type(value), False
                if kind is str:
                    write_text(row, columns[name], value)
                elif kind is int and abs(value) < 10**MOST_DIGITS:
                    write_number(row, columns[name], value)
                elif kind in (float, Float32) and math.isfinite(value):
                    write_number(row, columns[name], _EveryDigit(value))
                else:
                    self._write_other(sheet, row, name, value)
            if is_empty:  # tells a record with no values from an empty row
                write_text(row, 0, "")

    def _write_other(self, sheet: Any, row: int, name: str, value: Any) -> None:
        kind, column = type(value), self._columns[name]
        if kind is bool:
            sheet.write_boolean(row, column, value)
        elif obstacle := _obstacle(value):
            self.remarks[f"{name!r} has {obstacle}, written as text"] = None
            sheet.write_string(row, column, _as_text(value))
        elif kind is Decimal:
            sheet.write_number(row, column, _EveryDigit(value))
        elif kind in _SHOWN_AS:
            if getattr(value, "microsecond", getattr(value, "microseconds", 0)) % 1000:
                self.remarks[f"{name!r} has times that Excel rounds to milliseconds"] = None
            sheet.write_datetime(row, column, value, self._formats[kind])
        else:
            sheet.write_string(row, column, _as_text(value))


def _obstacle(value: Any) -> str | None:
    """Why no cell of its own kind holds this number or time, if none does."""
    kind = type(value)
    if kind in (float, Float32) or (kind is Decimal and not value.is_finite()):
        return "infinite numbers"
    if kind is int or (kind is Decimal and Decimal(f"{float(value):.{MOST_DIGITS}g}") != value):
        return f"numbers of over {MOST_DIGITS} digits"
    if kind is NanoTime:
        return "times with nanoseconds"
    if kind in (datetime, time) and value.tzinfo:
        return "times with a zone"
    if kind in (date, datetime) and value.toordinal() < _FIRST_DAY.toordinal():
        return "dates before March 1900"
    if kind is timedelta and not timedelta(0) <= value < _LONGEST_DURATION:
        return "negative or very long durations"
    return None


def _as_text(value: object) -> str:
    if isinstance(value, str | float | Decimal):
        return str(value)
    return encode_json(value).decode().strip('"')


def _refuse_long_cells(fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        length = max(len(text.encode("utf-16-le")) // 2 for text in (name, _as_text(value)))
        if length > LONGEST_TEXT:
            raise ValueError(
                f"Cannot write the field {name[:40]!r}: it has {length:,} characters, and a cell "
                f"holds {LONGEST_TEXT:,}. Shorten it, or write Parquet or CSV."
            )


def _each(batches: Batches) -> Iterable[bytes]:
    return chain.from_iterable(batches())


def _nth_name(sheet: str, earlier: int) -> str:
    return f"{sheet[:25]} ({earlier + 1})" if earlier else sheet


def _sheet_names(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive, archive.open("xl/workbook.xml") as member:
            listing = ElementTree.fromstring(member.read(1 << 24))
    except (OSError, KeyError, zipfile.BadZipFile, ElementTree.ParseError):
        return []
    return [sheet.get("name", "") for sheet in listing.iterfind(".//{*}sheet")]
