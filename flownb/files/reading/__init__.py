"""Lazy records from JSON, JSON Lines, CSV, Parquet and workbooks. Each loads when needed."""

from flownb.files.reading.errors import BadRecord, ReadError, ReadWarning
from flownb.files.reading.passes import Reading, Stamp
from flownb.files.reading.records import Records, read, read_content

__all__ = [
    "BadRecord",
    "ReadError",
    "ReadWarning",
    "Reading",
    "Records",
    "Stamp",
    "read",
    "read_content",
]
