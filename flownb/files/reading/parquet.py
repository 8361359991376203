"""Parquet, through pyarrow."""

import io
import os
from typing import Any

import xxhash

from flownb.files.reading.errors import Damage
from flownb.files.reading.parquet_pandas import PandasNotes
from flownb.files.reading.parser import Chunks, Parser
from flownb.files.reading.sources import BLOCK

try:
    import pyarrow
    import pyarrow.parquet
except ImportError as error:
    raise ImportError('Reading Parquet needs pyarrow: pip install "flownb[parquet]"') from error

_MOST_ROWS = 4096
_LARGEST_HASHED = 256 * 1024 * 1024
_FAULTS = (pyarrow.ArrowException, OSError, ValueError, OverflowError)


class ParquetParser(Parser):
    def prepare(self) -> tuple[Any, ...]:
        file = self.content.random_access()
        # Any byte may bear on any row, so only the whole file's checksum proves the rows the same.
        # That of a large one would hold up the first record.
        checksum = xxhash.xxh3_128(os.urandom(16))
        if file.seek(0, io.SEEK_END) <= _LARGEST_HASHED:
            checksum.reset()
            file.seek(0)
            while block := file.read(16 * BLOCK):
                checksum.update(block)
        try:
            self._file = pyarrow.parquet.ParquetFile(
                file, buffer_size=BLOCK, pre_buffer=False, page_checksum_verification=True
            )
        except _FAULTS as error:
            raise _damage(error) from error
        self.total = self._file.metadata.num_rows
        schema = self._file.schema_arrow
        self.narrow_columns = {
            field.name: f"float{field.type.bit_width}"
            for field in schema
            if field.type in (pyarrow.float32(), pyarrow.float16())
        }
        self._pandas = PandasNotes((schema.metadata or {}).get(b"pandas"), schema.names, self.total)
        self.declared_types = self._pandas.types
        return (checksum.intdigest(),)

    def chunks(self) -> Chunks:
        metadata, start = self._file.metadata, 0
        if name := self._pandas.lost_index:
            self.warn(
                f"pandas has not stored the index {name!r} of these rows. Write the table again, "
                "after reset_index()."
            )
        try:
            for number in range(metadata.num_row_groups):
                group = metadata.row_group(number)
                rows = 4 * BLOCK * group.num_rows // max(group.total_byte_size, 1)
                for batch in self._file.iter_batches(
                    min(max(rows, 1), _MOST_ROWS), row_groups=[number], use_threads=False
                ):
                    if self.content.closed:
                        raise Damage("it was closed while being read.")
                    if batch.num_rows:
                        yield self._with_index(batch, start).to_pylist()
                        start += batch.num_rows
        except _FAULTS as error:
            raise _damage(error) from error

    def _with_index(self, batch: Any, start: int) -> Any:
        if unnamed := self._pandas.unnamed_indexes:
            batch = batch.select([name for name in batch.schema.names if name not in unnamed])
        for name, labels in self._pandas.ranges.items():
            column = pyarrow.array(labels[start : start + batch.num_rows], pyarrow.int64())
            names = [*batch.schema.names, name]  # last, where pandas puts an index that it stores
            batch = pyarrow.record_batch([*batch.columns, column], names=names)
        return batch

    def fraction(self, records: int) -> float | None:
        return records / self.total if self.total else None

    def ends_record(self, last_byte: bytes) -> bool:
        return True


def _damage(error: Exception) -> Damage:
    return Damage(f"this is not Parquet, or is cut off or damaged ({error}). Get the file again.")
