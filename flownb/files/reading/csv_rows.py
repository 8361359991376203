"""Cuts CSV text into blocks of whole rows, and splits those into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import Any, NamedTuple

from flownb.files.reading.counting import count_byte, count_lines
from flownb.files.reading.errors import WRONG_ENCODING
from flownb.files.reading.feed import Feed
from flownb.files.reading.sources import BLOCK

_ROW_END = "\x1e"


class Dialect(NamedTuple):
    separator: str
    spaced: bool = False  # a space after each separator belongs to no cell
    comment: bytes = b""
    escape: str | None = None
    quotes: bool = True
    keeps_empty_rows: bool = False

    def split(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        """A `csv.reader`."""
        return csv.reader(
            lines,
            delimiter=self.separator,
            skipinitialspace=self.spaced,
            escapechar=self.escape,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            strict=strict,
        )

    def is_comment(self, line: bytes) -> bool:
        return bool(self.comment) and line.startswith(self.comment)

    def advice_on(self, raw: bytes) -> str:
        """A sentence that names the option which might read this bad row, or nothing."""
        if raw.startswith((b"#", b"//")) and not self.comment:
            mark = "#" if raw.startswith(b"#") else "//"
            return f' If such lines are comments, give comment="{mark}".'
        if not self.escape and (b'\\"' in raw or b"\\" + self.separator.encode() in raw):
            return ' If a backslash protects the next character, give escape="\\\\".'
        if self.quotes and b'"' in raw:
            return " If quotes are ordinary text in this file, give quotes=False."
        return ""


class Row(NamedTuple):
    raw: bytes
    lines: int
    cells: list[str]  # none in a blank row
    problem: str | None = None


def next_block(feed: Feed) -> bytes:
    """Whole lines at the feed's head, ending outside quotes if their count can tell."""
    feed.fill(BLOCK)  # or the start of a row that was left over would be a block of its own
    data = feed.whole_lines()
    end, odd = len(data), count_byte(data, b'"') % 2
    while odd and end:
        start = data.rfind(b"\n", 0, end - 1) + 1
        odd ^= data.count(b'"', start, end) % 2
        end = start
    return data[:end] or data


def split_columns(data: bytes, lines: int, dialect: Dialect, width: int) -> list[list[str]] | None:
    """The cells by column, if each of the `lines` is one full row. Raises as `split_block` does."""
    _ready_for(data, dialect)
    text, separator = data.decode(), dialect.separator
    if _ROW_END in text or dialect.escape or width == 1:
        return None
    # As one long row, which spares a string and a list for each.
    if "\r" in text:
        text = text.replace("\r", separator).replace("\n", _ROW_END + separator)
    else:
        text = text.replace("\n", separator + _ROW_END + separator)
    is_bare = not dialect.spaced and '"' not in text
    try:
        cells: list[str] = text.split(separator) if is_bare else next(dialect.split([text]))
    except csv.Error:
        return None
    step = width + 1
    if cells.pop() or len(cells) != lines * step or cells[width::step].count(_ROW_END) != lines:
        return None
    columns = [cells[at::step] for at in range(width)]
    has_no_empty_row = any(map(all, columns)) or all(map(any, zip(*columns, strict=True)))
    return columns if has_no_empty_row else None


def split_block(data: bytes, lines: int, dialect: Dialect) -> tuple[list[list[str]], bool]:
    """The rows that are not empty, and whether any other is.

    Raises ValueError or csv.Error if `careful_rows` is needed.
    """
    _ready_for(data, dialect)
    has_lone_returns = lines > count_byte(data, b"\n")
    source = data.splitlines(keepends=True) if has_lone_returns else BytesIO(data)
    rows = list(dialect.split(map(bytes.decode, source)))
    filled = list(filter(any, rows))
    has_empty_rows = len(filled) < len(rows)
    mark = re.escape(dialect.separator).encode()
    quoted_empty_row = rb'[\r\n][ %b]*+""[ "%b]*+[\r\n]' % (mark, mark)
    if has_empty_rows and b'""' in data and re.search(quoted_empty_row, b"\n%b\n" % data):
        raise csv.Error
    return filled, has_empty_rows


def _ready_for(data: bytes, dialect: Dialect) -> None:
    if dialect.comment and re.search(rb"[\r\n]%b" % re.escape(dialect.comment), b"\n" + data):
        raise csv.Error
    _allow_cells_of(len(data))


def careful_rows(feed: Feed, data: bytes, dialect: Dialect, width: int) -> Iterator[Row]:
    """The rows that start in `data`, the feed's head, one by one. The caller takes each."""
    lines = data.splitlines(keepends=True)
    first = 0
    while first < len(lines):
        if dialect.is_comment(lines[first]):
            yield Row(lines[first], 1, [])
            first += 1
            continue
        source = _Lines(feed, lines, first, has_escapes=bool(dialect.escape))
        try:
            cells = next(dialect.split(source))
        except csv.Error:
            yield _misquoted(feed, lines[first], source.size, dialect, width)
            first += 1
            continue
        raw, count = lines[first], 1
        if source.size > len(raw):
            raw = feed.head(source.size)
            count = count_lines(raw) + (raw[-1] not in b"\r\n")
        first += count
        blank = is_blank(cells) and b'"' not in raw  # "" tells an empty value from an empty row
        if blank and dialect.keeps_empty_rows and (width == 1 or (len(cells) > 1 and width)):
            blank, cells = False, [""] * width
        yield Row(raw, count, [] if blank else cells, _encoding_problem(raw))


def is_blank(cells: list[str]) -> bool:
    return not any(cells) or (len(cells) == 1 and cells[0].isspace())


class _Lines:
    """Gives the parser the lines of one row, reading past the block if a cell goes on."""

    def __init__(self, feed: Feed, lines: list[bytes], first: int, *, has_escapes: bool) -> None:
        self._has_escapes = has_escapes
        self.size = 0  # of what the row has reached, from the feed's head
        self._feed = feed
        self._lines = lines
        self._first = first

    def __iter__(self) -> Iterator[str]:
        for piece in self._pieces():
            self.size += len(piece)
            self._feed.check_size(self.size)
            _allow_cells_of(self.size)
            yield piece.decode(errors="surrogateescape")

    def _pieces(self) -> Iterator[bytes]:
        feed, lines = self._feed, self._lines
        for index in range(self._first, len(lines)):
            yield lines[index]
        while self._has_escapes and feed.buffer.endswith((b"\\\n", b"\\\r"), 0, self.size):
            if not (line := b"".join(feed.whole_lines(self.size).splitlines(keepends=True)[:1])):
                return
            yield line
        while True:
            # The parser holds four bytes for each it is given, so give it no more of an open
            # cell until a quote that could close it is in sight.
            searched = self.size
            while (quote := feed.buffer.find(b'"', searched)) < 0:
                searched = len(feed.buffer)
                if not feed.more_of_record():
                    self.size = searched
                    return
            while self.size <= quote:
                block = feed.whole_lines(self.size)
                yield from block.splitlines(keepends=True) if b'"' in block else [block]


def _misquoted(feed: Feed, first: bytes, size: int, dialect: Dialect, width: int) -> Row:
    """The first line as one bad row, unless the next within `size` may be more of the same row."""
    problem = (
        "a quoted cell is not closed, or has text after its closing quote. "
        'Close it, and write a quote inside it as "".'
    ) + dialect.advice_on(first)
    later = feed.head(min(size, len(first) + BLOCK))[len(first) :].splitlines()
    following = next((line for line in later if line.strip()), None)
    if following is not None:
        cells = next(dialect.split([following.decode(errors="replace")], strict=False))
        if width == 1 or len(cells) != width:
            raise feed.damage(problem)
    return Row(first, 1, [""], problem)


def _encoding_problem(raw: bytes) -> str | None:
    try:
        raw.decode()
    except UnicodeDecodeError:
        return WRONG_ENCODING
    return None


def _allow_cells_of(size: int) -> None:
    # The csv module's limit is the whole process's, so it is raised only when a file needs it.
    if size > csv.field_size_limit():
        csv.field_size_limit(2 * size)
