"""Writes CSV and TSV from records encoded as JSON."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, groupby, repeat
from typing import IO

import msgspec

from flownb.files.guards import guarded
from flownb.files.writing.batches import Batches, rows_at_once
from flownb.files.writing.encoding import encode_json
from flownb.files.writing.values import VALUE_COLUMN, to_plain

# Leaving the values as JSON text keeps every digit of a number, and is the form of a nested one.
_decode_rows = msgspec.json.Decoder(list[dict[str, msgspec.Raw]]).decode
_decode_text = msgspec.json.Decoder(str).decode
_decode_texts = msgspec.json.Decoder(list[str | None]).decode
_WRAPPED = b'{"%b":%%b}' % VALUE_COLUMN.encode()

_may_hold_formula = re.compile(rb'"[^\w,"]').search  # in JSON: text that starts with a symbol


def encode_storable(record: object) -> bytes:
    """Encode as JSON, but refuse text that only JSON's escapes could hold."""
    to_plain(record, lambda scalar: isinstance(scalar, str) and scalar.encode())
    return encode_json(record)


def write_delimited(batches: Batches, file: IO[bytes], *, delimiter: str, guards: bool) -> None:
    """Write a header of every field, in order of first appearance, and a row for each record."""

    def write_rows(rows: Iterable[Sequence[str | None]]) -> None:
        text = io.StringIO()
        plain = csv.writer(text, delimiter=delimiter)
        quoted = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL)
        for has_values, alike in groupby(rows, any):
            # Bare separators would be read as a spreadsheet's blank row, and the record lost.
            (plain if has_values else quoted).writerows(alike)
        file.write(text.getvalue().encode())

    names: dict[str, None] = {}
    empty = True
    for batch in batches():
        names |= dict.fromkeys(chain.from_iterable(_rows(batch)))
        empty = False
    if empty:
        return
    header = list(names) or [VALUE_COLUMN]
    step = rows_at_once(len(header))
    as_cell = guarded if guards else str
    write_rows([list(map(as_cell, header))])
    for batch in batches():
        for start in range(0, len(batch), step):
            rows = _rows(batch[start : start + step])
            columns = (map(dict.get, rows, repeat(name), repeat(b"null")) for name in header)
            write_rows(zip(*(_cells(list(column), as_cell) for column in columns), strict=True))


def _rows(batch: list[bytes]) -> list[dict[str, msgspec.Raw]]:
    objects = [record if record[:1] == b"{" else _WRAPPED % record for record in batch]
    return _decode_rows(b"[%b]" % b",".join(objects))


def _cells(
    values: list[msgspec.Raw | bytes], as_cell: Callable[[str], str]
) -> Sequence[str | None]:
    """The cells of a column. One of numbers alone, or of harmless text alone, is done at once."""
    joined = b",".join(values)
    if not any(mark in joined for mark in b'"[{'):
        return joined.decode().replace("null", "").split(",")
    if not _may_hold_formula(joined):
        with suppress(msgspec.ValidationError):
            return _decode_texts(b"[%b]" % joined)
    return [_cell(value, as_cell) for value in values]


def _cell(value: msgspec.Raw | bytes, as_cell: Callable[[str], str]) -> str:
    text = str(value, "utf-8")
    if text[0] == '"':
        return as_cell(_decode_text(value))
    return "" if text == "null" else text
