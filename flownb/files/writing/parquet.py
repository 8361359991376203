"""Writes Parquet. Records wait as MessagePack, extended so that each value keeps its type."""

import warnings
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from flownb.files.writing.batches import Batches, rows_at_once
from flownb.files.writing.columns import Column
from flownb.files.writing.values import VALUE_COLUMN, NanoTime, to_plain

ROW_GROUP_BYTES = 16 * 1024 * 1024

_PARSERS: dict[type, Callable[[str], object]] = {
    int: lambda text: int(text, 16),
    Decimal: Decimal,
    date: date.fromisoformat,
    datetime: datetime.fromisoformat,
    time: time.fromisoformat,
    timedelta: lambda text: timedelta(microseconds=int(text)),
    NanoTime: NanoTime,
}
_TAGGED = list(_PARSERS)

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(
    ext_hook=lambda tag, text: _PARSERS[_TAGGED[tag]](str(text, "ascii"))
).decode


def encode_typed(record: object) -> bytes:
    plain = to_plain(record, _tag)
    return _pack(plain if type(plain) is dict else {VALUE_COLUMN: plain})


def _tag(scalar: Any) -> object:
    kind = type(scalar)
    if kind is str:
        scalar.encode()  # refuses half a surrogate pair while the field is known
        return scalar
    if kind is float:
        return scalar if scalar == scalar else None
    if kind not in _PARSERS or (kind is int and -(2**63) <= scalar < 2**64):
        return scalar
    if kind is Decimal and scalar.is_nan():
        return None
    if kind is timedelta:
        scalar //= timedelta(microseconds=1)
    text = hex(scalar) if kind is int else str(scalar)
    return msgspec.msgpack.Ext(_TAGGED.index(kind), text.encode())


def write_parquet(batches: Batches, file: IO[bytes]) -> None:
    """Find the type that holds all of each field's values, then write the records with them."""
    table = Column()
    for batch in batches():
        table.see_fields(list(map(_unpack, batch)))
    columns = table.fields or {VALUE_COLUMN: Column()}
    as_json: list[str] = []
    schema = pa.schema({name: column.settle(name, as_json) for name, column in columns.items()})
    if as_json:
        warnings.warn(
            "No Parquet type holds every value of these fields exactly, so they are written as "
            f"JSON text: {'; '.join(as_json)}.",
            stacklevel=2,
        )

    step = rows_at_once(len(columns))
    with pq.ParquetWriter(file, schema) as writer:
        group, size = [], 0
        for batch in batches():
            for start in range(0, len(batch), step):
                rows = list(map(_unpack, batch[start : start + step]))
                arrays = [
                    column.to_array([row.get(name) for row in rows])
                    for name, column in columns.items()
                ]
                group.append(pa.record_batch(arrays, schema=schema))
                size += group[-1].nbytes + len(rows)  # a column of nulls has no bytes
                if size >= ROW_GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(group))
                    group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))
