"""How each format encodes one record, and lays out a file of them."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import IO, NamedTuple

from flownb.files.writing.batches import Batches
from flownb.files.writing.encoding import encode_common, encode_json, narrow_json


class Layout(NamedTuple):
    encode: Callable[[object], bytes]
    encode_rare: Callable[[object], bytes]  # for a record that `encode` failed on
    write: Callable[[Batches, IO[bytes]], None]
    narrow: Callable[[list[bytes], Mapping[str, str]], list[bytes]] = narrow_json


def layout_for(format: str, path: Path, sheet: str | None, guards: bool) -> Layout:
    if sheet is not None and format != "xlsx":
        raise ValueError(f"sheet= is for xlsx files, and {path.name} is {format}. Leave it out.")
    if format == "xlsx":
        from flownb.files.writing.typed import narrow_typed
        from flownb.files.writing.workbook import Workbook

        book = Workbook(path, sheet)
        return Layout(book.encode, book.encode, book.write, narrow_typed)
    if format == "json":
        return Layout(encode_common, encode_json, _write_array)
    if format == "jsonl":
        return Layout(encode_common, encode_json, _write_lines)
    if format == "parquet":
        try:
            import_module("pyarrow.parquet")
        except ImportError as error:
            raise ImportError(
                'Writing Parquet needs pyarrow. Install it with: pip install "flownb[parquet]"'
            ) from error
        from flownb.files.writing.parquet import write_parquet
        from flownb.files.writing.typed import encode_typed, narrow_typed

        return Layout(encode_typed, encode_typed, write_parquet, narrow_typed)
    from flownb.files.writing.delimited import encode_storable, write_delimited

    delimiter = "\t" if format == "tsv" else ","
    write = partial(write_delimited, delimiter=delimiter, guards=guards)
    return Layout(encode_common, encode_storable, write)


def array_separator(written: int) -> bytes:
    """What goes before the next element of a JSON array."""
    return b",\n" if written else b"[\n"


def array_end(written: int) -> bytes:
    return b"\n]\n" if written else b"[]"


def _write_array(batches: Batches, file: IO[bytes]) -> None:
    written = 0
    for batch in batches():
        file.write(array_separator(written))
        file.write(b",\n".join(batch))
        written += len(batch)
    file.write(array_end(written))


def _write_lines(batches: Batches, file: IO[bytes]) -> None:
    for batch in batches():
        file.write(b"\n".join(batch))
        file.write(b"\n")
