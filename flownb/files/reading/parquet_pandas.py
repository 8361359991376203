"""What pandas notes in a Parquet file besides its columns: the index, and types."""

import json
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from flownb.files.reading.options import Converter
from flownb.files.reading.partitions import truth

_TYPES: dict[str, Converter] = {
    "unicode": str,
    "int": int,
    "uint": int,
    "float": float,
    "bool": truth,
    "decimal": Decimal,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "datetimetz": datetime.fromisoformat,
}


class PandasNotes:
    def __init__(self, notes: bytes | None, stored: list[str], rows: int) -> None:
        self.types: dict[str, Converter] = {}
        self.unnamed_indexes: set[str] = set()
        self.ranges: dict[str, range] = {}  # a named index of evenly spaced numbers is only noted
        self.lost_index: str | None = None
        # Other programs copy these notes, or garble them. The columns are right without them.
        with suppress(ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
            self._learn(json.loads(notes or "{}"), stored, rows)

    def _learn(self, notes: dict[str, Any], stored: list[str], rows: int) -> None:
        for column in notes["columns"]:
            field, kind = column["field_name"], column["pandas_type"].rstrip("0123456789")
            if kind in _TYPES:
                self.types[field] = _TYPES[kind]
            elif column["numpy_type"] in ("str", "string"):
                self.types[field] = str
            if column["name"] is None and field in notes["index_columns"]:
                self.unnamed_indexes.add(field)
        for index in notes["index_columns"]:
            if isinstance(index, dict) and index["name"] not in (None, *stored):
                labels = range(index["start"], index["stop"], index["step"])
                if len(labels) == rows:
                    self.ranges[str(index["name"])] = labels
                else:  # the file is one part of the table
                    self.lost_index = str(index["name"])
