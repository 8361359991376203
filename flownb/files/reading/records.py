"""`read`, and the lazy records it gives."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Never

from flownb.files.outputs import is_result, is_same_file, mark_as_result, untagged
from flownb.files.reading.errors import BadRecord, Damage, ReadError
from flownb.files.reading.listing import FileSet
from flownb.files.reading.options import At, Options, Types, keys_of, no_such_option, texts_of
from flownb.files.reading.passes import FileReading, Reading, Stamp
from flownb.files.reading.sources import MemorySource, PathSource, Source
from flownb.files.reading.streams import ResponseSource, StreamSource


def read(
    source: object,
    at: At | None = None,
    format: str | None = None,
    types: Types | None = None,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    skip: int | None = None,
    columns: Iterable[str] | None = None,
    missing: Iterable[str] | None = None,
    sheet: str | int | None = None,
    comment: str | None = None,
    escape: str | None = None,
    quotes: bool | None = None,
    guards: bool | None = None,
    empty_rows: str | None = None,
    **unknown: Never,
) -> "Records":
    """The records of a path, a glob, a folder, bytes, an open file or an HTTP response.

    Nothing is read yet. `format` is "json", "jsonl", "csv", "tsv", "parquet" or "xlsx"; left out,
    the name or content tells. `sheet` is a workbook's, by its name or its position from 0.
    Gzip is recognised. `at="a.b"` names a nested JSON array. Text is UTF-8 unless `encoding`
    or else a byte order mark says otherwise.

    For CSV: `types` maps columns to a type or a function of the text, or is one for them all;
    `separator` and `decimal` are the marks between cells and in numbers; `skip` counts the lines
    above the header; `columns` names those of a file with no header; `missing` lists the texts
    that, like an empty cell, mean None; `empty_rows` is "keep" or "skip". All but `separator` are
    for workbooks too. `comment` starts the lines to pass over; `escape` is a backslash, if one
    protects the next character; `quotes=False` makes a quote ordinary text; `guards=False` leaves
    on the apostrophe that `write` puts before a formula.
    """
    if unknown:
        raise no_such_option(next(iter(unknown)))
    options = Options(
        keys_of(at),
        format,
        dict(types) if isinstance(types, Mapping) else types,
        encoding,
        separator,
        decimal,
        skip,
        texts_of(columns),
        texts_of(missing),
        sheet,
        comment,
        escape,
        quotes,
        guards,
        empty_rows,
    )
    if not isinstance(source, Source):
        source = _source_of(source, str_is_path=True)
    return Records(source, options)


def read_content(source: object, *arguments: Any, **options: Any) -> "Records":
    """Like `read`, but a str is the content itself: only a Path names a file."""
    return read(_source_of(source, str_is_path=False), *arguments, **options)


def _source_of(source: object, *, str_is_path: bool) -> Source:
    if isinstance(source, os.PathLike) or (isinstance(source, str) and str_is_path):
        return PathSource(source)
    if isinstance(source, str | bytes | bytearray | memoryview):
        return MemorySource(source)
    readable = any(hasattr(source, name) for name in ("read", "iter_content"))
    if readable and hasattr(source, "headers"):
        return ResponseSource(source)
    if callable(getattr(source, "read", None)):
        return StreamSource(source)
    raise TypeError(
        f"read() takes a path, bytes or an open file, not {type(source).__name__}. "
        "Records that are already in memory go straight to each(...)."
    )


class Records:
    """The records of a source, read afresh by each loop over them. A bad one raises ReadError."""

    def __init__(self, source: Source, options: Options, targets: Sequence[Path] = ()) -> None:
        self._targets = targets
        self._source = source
        self._options = options

    def __repr__(self) -> str:
        at = f" at {'.'.join(self._options.at)}" if self._options.at else ""
        return f"<Records of {self._source.name}{at}>"

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self._good_chunks())

    @property
    def rereadable(self) -> bool:
        return self._source.rereadable

    def open(self) -> Reading:
        if (files := self._file_set()) is None:
            return FileReading(self._source, self._options)
        from flownb.files.reading.several_files import SeveralFiles

        return SeveralFiles(self._source.name, files, self._options, self._targets)

    def without_results(self, targets: Sequence[Path]) -> "Records":
        """For a flow that writes `targets`: what it adds to a folder is not read from there."""
        if files := self._file_set():
            for target in map(untagged, targets):
                if not target.exists() and files.would_hold(target):
                    mark_as_result(target)
        return Records(self._source, self._options, targets)

    def sources_among(self, targets: Sequence[Path]) -> list[Path]:
        """Those of `targets` that a flow which writes them would also read."""
        if files := self._file_set():
            paths = [p for p in files.listing().files if not any(is_result(p, t) for t in targets)]
        else:
            paths = [self._source.path] if isinstance(self._source, PathSource) else []
        return [t for t in targets if t.exists() and any(is_same_file(t, path) for path in paths)]

    @property
    def has_several_files(self) -> bool:
        return self._file_set() is not None

    def _file_set(self) -> FileSet | None:
        return FileSet.at(self._source.path) if isinstance(self._source, PathSource) else None

    def identity(self) -> tuple[Any, ...]:
        """Builtin values: the options, with a file's path, size and time or a digest of bytes."""
        if files := self._file_set():
            each = tuple(PathSource(path).identity() for path in files.listing().files)
            return ("files", str(files.root), each, self._options.plain())
        return (*self._source.identity(), self._options.plain())

    def continues(self, stamp: Stamp) -> bool:
        """Whether each good record that `stamp` covers is certainly the same, at the same index.

        A bad record may have been mended since, and anything may follow the last good one.
        """
        if stamp["options"] != self._options.plain():
            return False
        if not (stamp.get("stretches") or stamp.get("files")):
            return True
        if not self.rereadable:
            return False
        try:
            with self.open() as reading:
                return reading.matches(stamp)
        except (Damage, ReadError, OSError):
            return False

    def _good_chunks(self) -> Iterator[list[Any]]:
        with self.open() as reading:
            for chunk in reading.chunks():
                if isinstance(chunk, BadRecord):
                    raise chunk.error
                yield chunk
