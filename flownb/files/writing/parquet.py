"""Writes Parquet, with the type for each column that holds all its values."""

import warnings
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from flownb.files.writing.batches import Batches, rows_at_once
from flownb.files.writing.columns import Column
from flownb.files.writing.typed import unpack
from flownb.files.writing.values import VALUE_COLUMN

ROW_GROUP_BYTES = 16 * 1024 * 1024


def write_parquet(batches: Batches, file: IO[bytes]) -> None:
    """Find the type that holds all of each field's values, then write the records with them."""
    table = Column()
    for batch in batches():
        table.see_fields(list(map(unpack, batch)))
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
                rows = list(map(unpack, batch[start : start + step]))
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
