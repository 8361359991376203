"""A pass over a source: its records in chunks, its progress, and what a resume checks."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, Self

from flownb.files.reading.content import Content
from flownb.files.reading.errors import BadRecord, Damage
from flownb.files.reading.feed import Stretch
from flownb.files.reading.options import Converter, Options
from flownb.files.reading.parser import Parser
from flownb.files.reading.sources import BLOCK, Source

Stamp = dict[str, Any]

_PARSERS = {
    "json": ("json_array", "JsonArrayParser"),
    "jsonl": ("json_lines", "JsonLinesParser"),
    "csv": ("csv_table", "CsvParser"),
    "tsv": ("csv_table", "TsvParser"),
    "parquet": ("parquet", "ParquetParser"),
    "xlsx": ("workbook_table", "WorkbookParser"),
}


class Reading(ABC):
    """One pass. `fraction`, `total`, `stamp` and `close` suit any thread."""

    _chunks: Generator[list[Any] | BadRecord]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def chunks(self) -> Iterator[list[Any] | BadRecord]:
        """Lists of consecutive records, none empty, and a BadRecord for each that is unreadable.

        Damage that cannot be stepped over raises ReadError, after every record before it.
        """
        return self._chunks

    @property
    @abstractmethod
    def fraction(self) -> float | None:
        """How much has been read, from 0 to 1. None if the size is not known."""

    @property
    @abstractmethod
    def total(self) -> int | None:
        """The number of records, bad ones too. A table's is known by its first chunk."""

    @property
    @abstractmethod
    def narrow_columns(self) -> dict[str, str]:
        """The fields of the latest chunk that were stored as "float32" or "float16"."""

    @abstractmethod
    def stamp(self) -> Stamp:
        """Builtin values that describe the chunks handed out so far, for `Records.continues`."""

    @abstractmethod
    def matches(self, stamp: Stamp) -> bool:
        """Use this pass up to tell whether the records of `stamp` are still there."""

    @abstractmethod
    def close(self) -> None:
        """End the pass. A file that the caller opened stays open."""


class FileReading(Reading):
    first_index = 0  # of its first record, among those of several files

    def __init__(self, source: Source, options: Options) -> None:
        self.count = 0
        self._content = Content(source, options)
        self._signature = source.signature()
        self._format = ""
        self._parser: Parser | None = None
        self._shape: tuple[Any, ...] = ()
        self._handed_out: tuple[int, Stretch] | None = None
        self._chunks = self._read()

    @property
    def fraction(self) -> float | None:
        if self._parser is None:
            return 0.0 if self._content.size else None
        return self._parser.fraction(self.count)

    @property
    def total(self) -> int | None:
        return None if self._parser is None else self._parser.total

    @property
    def narrow_columns(self) -> dict[str, str]:
        return dict(self._parser.narrow_columns) if self._parser else {}

    @property
    def declared_types(self) -> Mapping[str, Converter]:
        return self._parser.declared_types if self._parser else {}

    def stamp(self) -> Stamp:
        stretches = []
        if (handed_out := self._handed_out) is not None:
            earlier, last = handed_out
            stretches = [*self._content.feed.stretches[:earlier], last]
        return {
            "options": self._content.options.plain(),
            "signature": self._signature,
            "shape": self._shape,
            "stretches": stretches,
        }

    def is_untouched(self, stamp: Stamp) -> bool:
        return self._signature is not None and self._signature == stamp["signature"]

    def matches(self, stamp: Stamp) -> bool:
        if "files" in stamp:
            return False
        # The types of a surveyed file depend on the files beside it, too.
        if not stamp["stretches"] or (self.is_untouched(stamp) and self._parser is None):
            return True
        parser = self.prepare()
        if self._shape != stamp["shape"]:
            return False
        feed, data = parser.feed, b""
        for number, stretch in enumerate(stamp["stretches"]):
            if number:
                if not (mended := parser.next_record()):
                    return False
                feed.step_over(mended, 0)
            left = stretch[0]
            while left and (data := feed.peek(min(left, BLOCK))):
                feed.take(data, 0)
                left -= len(data)
            if feed.stretch() != stretch:
                return False
        return parser.ends_record(data[-1:])

    def close(self) -> None:
        self._content.closed = True
        with suppress(ValueError):  # another thread is reading: it stops at its next block
            self._chunks.close()
            self._content.release()

    def survey(self) -> Parser:
        """Have the parser look through the file, which is then closed until `prepare`."""
        try:
            return self._surveyed()
        finally:
            self._content.release()

    def prepare(self) -> Parser:
        parser = self._parser or self._surveyed()
        self._shape = self._shape or (self._format, *parser.prepare())
        return parser

    def _surveyed(self) -> Parser:
        self._format = self._content.start()
        module, name = _PARSERS[self._format]
        parser: Parser = getattr(import_module(f"{__package__}.{module}"), name)(self._content)
        self._parser = parser
        parser.survey()
        return parser

    def _read(self) -> Generator[list[Any] | BadRecord]:
        name = self._content.source.name
        try:
            parser = self.prepare()
            for chunk in parser.chunks():
                if isinstance(chunk, Damage):
                    error = chunk.as_error(name, self.first_index + self.count)
                    self.count += 1
                    yield BadRecord(error, chunk.raw.decode(errors="replace").rstrip("\r\n"))
                else:
                    self.count += len(chunk)
                    self._handed_out = len(parser.feed.stretches), parser.feed.stretch()
                    yield chunk
        except Damage as damage:
            raise damage.as_error(name, self.first_index + self.count) from damage.__cause__
        finally:
            self._content.release()
