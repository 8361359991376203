"""One pass over the files of a folder or a glob, as if they were one."""

import warnings
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from flownb.files.formats import format_to_read
from flownb.files.outputs import is_result
from flownb.files.reading.csv_table import CsvParser, agree_on_types
from flownb.files.reading.errors import BadRecord, Damage, ReadWarning
from flownb.files.reading.listing import FileSet
from flownb.files.reading.options import Options
from flownb.files.reading.partitions import Partitions
from flownb.files.reading.passes import FileReading, Reading, Stamp
from flownb.files.reading.sources import PathSource

_NAMES_SHOWN = 5


class SeveralFiles(Reading):
    """`targets` are what the flow writes: its own results are none of its sources."""

    def __init__(
        self, name: str, files: FileSet, options: Options, targets: Sequence[Path]
    ) -> None:
        super().__init__()
        listing = files.listing()
        self._name, self._root, self._options = name, files.root, options
        self._paths = [p for p in listing.files if not any(is_result(p, t) for t in targets)]
        self._left_out = [str(path.relative_to(files.root)) for path in listing.left_out]
        if not self._paths:
            raise FileNotFoundError(self._no_match(files))
        self._partitions = Partitions(files.root, self._paths)
        self._sizes = [path.stat().st_size for path in self._paths]
        self._bytes, self._bytes_done = sum(self._sizes), 0
        self._ready: dict[Path, FileReading] = {}
        self._finished: list[tuple[str, dict[str, Any], Stamp, int | None]] = []
        self._current: tuple[Path, FileReading, int] | None = None
        self._total: int | None = None
        self._closed = False
        self._chunks = self._read()

    @property
    def fraction(self) -> float | None:
        current, done = self._current, self._bytes_done
        share = (current[1].fraction or 0) * current[2] if current else 0
        return min((done + share) / self._bytes, 1.0) if self._bytes else None

    @property
    def total(self) -> int | None:
        return self._total

    @property
    def narrow_columns(self) -> dict[str, str]:
        return current[1].narrow_columns if (current := self._current) else {}

    def stamp(self) -> Stamp:
        files, current = self._finished[:], self._current
        if current and current[1].count and (not files or files[-1][0] != str(current[0])):
            files.append(self._entry(current[0], current[1], None))
        return {"options": self._options.plain(), "files": files}

    def matches(self, stamp: Stamp) -> bool:
        if "files" not in stamp or len(stamp["files"]) > len(self._paths):
            return False
        self._survey()
        for path, (name, keys, old, count) in zip(self._paths, stamp["files"], strict=False):
            with self._reading_of(path) as reading:
                if str(path) != name or not reading.matches(old):
                    return False
                reading.prepare()
                if repr(self._keys_of(path, reading)) != repr(keys):
                    return False
                # Another record in a file that was finished would move all that come after it.
                may_have_grown = count is not None and not reading.is_untouched(old)
                if may_have_grown and self._count_of(path, reading) != count:
                    return False
        return True

    def close(self) -> None:
        self._closed = True
        if current := self._current:
            current[1].close()
        with suppress(ValueError):  # another thread is reading: it stops at its next block
            self._chunks.close()

    def _read(self) -> Generator[list[Any] | BadRecord]:
        if self._left_out:
            warnings.warn(f"{self._name}: {self._what_is_left_out()}", ReadWarning, stacklevel=1)
        self._survey()
        count = 0
        for path, size in zip(self._paths, self._sizes, strict=True):
            with self._reading_of(path) as reading:
                reading.first_index, keys = count, None
                self._current = path, reading, size
                self._check_open(count)
                for chunk in reading.chunks():
                    keys = self._keys_of(path, reading) if keys is None else keys
                    yield _with_keys(chunk, keys) if keys and isinstance(chunk, list) else chunk
                self._finished.append(self._entry(path, reading, reading.count))
            self._current = None
            self._bytes_done += size
            count += reading.count

    def _survey(self) -> None:
        """Look through every CSV file first, since a column has one type in them all."""
        parsers = []
        for path in self._paths:
            self._check_open(0)
            if (self._options.format or format_to_read(path.name)) in ("csv", "tsv", None):
                reading = self._reading_of(path)
                self._current = path, reading, 0
                # Damage is met again in its turn, after the records before it.
                with suppress(Damage, OSError):
                    if isinstance(parser := reading.survey(), CsvParser):
                        parsers.append(parser)
                        self._ready[path] = reading
        self._current = None
        agree_on_types(parsers)
        totals = [parser.total for parser in parsers if parser.total is not None]
        self._total = sum(totals) if len(totals) == len(self._paths) else None

    def _check_open(self, index: int) -> None:
        if self._closed:
            raise Damage("it was closed while being read.").as_error(self._name, index)

    def _reading_of(self, path: Path) -> FileReading:
        return self._ready.pop(path, None) or FileReading(PathSource(path), self._options)

    def _count_of(self, path: Path, reading: FileReading) -> int:
        if reading.total is not None:
            return reading.total
        with self._reading_of(path) as again:
            return sum(
                1 if isinstance(chunk, BadRecord) else len(chunk) for chunk in again.chunks()
            )

    def _keys_of(self, path: Path, reading: FileReading) -> dict[str, Any]:
        return self._partitions.keys_of(path, reading.declared_types)

    def _entry(
        self, path: Path, reading: FileReading, count: int | None
    ) -> tuple[str, dict[str, Any], Stamp, int | None]:
        return str(path), self._keys_of(path, reading), reading.stamp(), count

    def _no_match(self, files: FileSet) -> str:
        pattern = "/".join(files.pattern)
        what = f"no file in {files.root} matches {pattern!r}." if pattern else ""
        what = what or f"the folder {files.root} has no file to read."
        return f"{what} {self._what_is_left_out() if self._left_out else 'Check the path.'}"

    def _what_is_left_out(self) -> str:
        more = len(self._left_out) - _NAMES_SHOWN
        return (
            f"Not read: {', '.join(self._left_out[:_NAMES_SHOWN])}"
            f"{f' and {more:,} more' * (more > 0)}. To choose the files, give a glob such as "
            '"*.csv", or "**/*.csv" for inner folders too.'
        )


def _with_keys(records: list[Any], keys: dict[str, Any]) -> list[Any]:
    """A field of the record itself comes before its folder's."""
    return [{**record, **keys, **record} if type(record) is dict else record for record in records]
