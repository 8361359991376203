"""The top of a CSV file: its separator, what stands above the header, and the columns' names."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import takewhile
from typing import NamedTuple

from flownb.files.guards import unguarded
from flownb.files.reading.csv_rows import Dialect, careful_rows, is_blank
from flownb.files.reading.errors import MAX_COLUMNS, Damage, nearest
from flownb.files.reading.feed import Feed
from flownb.files.reading.options import Converter, Options, Types
from flownb.files.reading.sources import BLOCK

_SEPARATORS = "\t;,|"  # among equals the first wins: "Weight, kg" is a name in a file of semicolons
_SAMPLED_LINES = 50
_EXCEL_SEPARATOR = re.compile(rb'"?sep=([,;\t|:^~])"?[ \t]*(?:\r\n?|\n)', re.IGNORECASE)
_JSON = re.compile(rb'\s*+\[?\s*+\{\s*+"[^"]*+"\s*+:')
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*\s*")

HEADER_OF_NUMBERS = (
    "its header {} holds numbers. If the file has no header, name its columns with "
    "columns=[...]; if this is the header, give skip=0."
)


class Header(NamedTuple):
    dialect: Dialect
    names: tuple[str, ...]  # "" for a column with no name
    looks_like_data: bool = False


class SampledRow(NamedTuple):
    line: int  # from 0
    cells: list[str]


def take_header(feed: Feed, options: Options, usual_separator: str) -> Header:
    """Read through the header, leaving the feed at the first record."""
    _take_lines(feed, options.skip or 0)
    separator = options.separator
    if declared := _EXCEL_SEPARATOR.match(feed.peek(32)):
        separator = separator or declared[1].decode()
        feed.take(declared[0], 1)
    if feed.peek(3) == b"```":
        raise Damage("the table is in a Markdown code fence. Remove the ``` lines.", feed.line)
    if _JSON.match(feed.buffer):
        raise Damage('this looks like JSON. Give format="json" or format="jsonl".', feed.line)
    comment = (options.comment or "").encode()
    keeps_empty = options.empty_rows == "keep"
    dialect = Dialect(
        usual_separator, False, comment, options.escape, options.quotes is not False, keeps_empty
    )
    lines = _sample_lines(feed, dialect)
    may_have_title = options.skip is None and options.columns is None
    separator = separator or _sniff_separator(lines, dialect, may_have_title)
    rows = _sample_rows(lines, dialect._replace(separator=separator))
    if may_have_title and (index := header_index(rows, feed.line, is_csv=True)):
        _take_lines(feed, rows[index].line)
        rows = rows[index:]
    later_cells = rows[0].cells[1:] if rows and separator != " " else []
    spaced = any(later_cells) and all(cell.startswith(" ") for cell in later_cells if cell)
    dialect = dialect._replace(separator=separator, spaced=spaced or separator == " ")
    if options.columns is not None and not has_header(rows, options.columns, feed.line):
        return Header(dialect, options.columns)
    names = _take_names(feed, dialect)
    if options.guards is not False:
        names = tuple(map(unguarded, names))
    return Header(dialect, names, options.skip is None and looks_like_data(names))


def header_index(rows: list[SampledRow], first_line: int, *, is_csv: bool) -> int:
    """Which row is the header. Only a title with an empty line under it may stand above that."""
    index = _fullest_row(rows)
    if index and (line := rows[index].line) - rows[index - 1].line < 2:
        are_comments = is_csv and all(row.cells[0].startswith("#") for row in rows[:index])
        raise Damage(
            f"the header seems to be on line {first_line + line}, with other text above it. "
            f"""Give {'comment="#" or ' * are_comments}skip={first_line + line - 1}, """
            "or skip=0 if this line is the header.",
            first_line + rows[0].line,
        )
    return index


def given_types(
    names: list[str], written: tuple[str, ...], types: Types | None
) -> dict[str, Converter | None]:
    """What `types=` says of each column. One type for all leaves out those with no name."""
    if not isinstance(types, Mapping):
        return {name: types if text else None for name, text in zip(names, written, strict=True)}
    if names and (unknown := types.keys() - set(names)):
        name = min(unknown, key=str)
        raise Damage(
            f"types= names {name!r}, but the columns are {names[:30]}.{nearest(str(name), names)}"
        )
    return {name: types.get(name) for name in names}


def unique_names(names: tuple[str, ...]) -> list[str]:
    """`column_3` for a third column with no name, and `a_2` for a second `a`."""
    written, given = set(names), Counter[str]()
    unique = []
    for number, name in enumerate(names, 1):
        base = chosen = name or f"column_{number}"
        while given[chosen] or (chosen != name and chosen in written):
            given[base] = max(given[base], 1) + 1
            chosen = f"{base}_{given[base]}"
        given[chosen] += 1
        unique.append(chosen)
    return unique


def has_header(rows: list[SampledRow], columns: tuple[str, ...], line: int) -> bool:
    """Whether the first row spells the names that were given for a file with no header."""
    cells = tuple(cell.strip() for cell in rows[0].cells) if rows else ()
    if cells and cells != columns and set(columns) <= set(cells):
        raise Damage(
            "columns= names the columns of a file with no header, and this file has one. "
            "Leave it out, and pick fields in a step.",
            line + rows[0].line,
        )
    return cells == columns


def _take_lines(feed: Feed, count: int) -> None:
    while count:
        if not (lines := feed.whole_lines().splitlines(keepends=True)[:count]):
            raise Damage("skip= passes over more lines than the file has. Give a smaller number.")
        feed.take(b"".join(lines), len(lines))
        count -= len(lines)


def _take_names(feed: Feed, dialect: Dialect) -> tuple[str, ...]:
    while data := feed.whole_lines():
        for row in careful_rows(feed, data, dialect, width=0):
            if row.problem:
                raise Damage(f"in the header, {row.problem}", feed.line)
            if b"\0" in row.raw:
                raise Damage('this is not text, or it needs encoding="utf-16-le".', feed.line)
            if len(row.cells) > MAX_COLUMNS:
                raise Damage(f"the header has over {MAX_COLUMNS:,} columns, the limit.", feed.line)
            feed.take(row.raw, row.lines)
            if not is_blank(row.cells):
                return tuple(cell.strip() for cell in row.cells)
    return ()


def _sample_lines(feed: Feed, dialect: Dialect) -> list[str]:
    sample = feed.peek(BLOCK)
    lines = sample.splitlines(keepends=True)
    if len(sample) == BLOCK and len(lines) > 1:
        lines.pop()
    comments = sum(1 for _ in takewhile(dialect.is_comment, lines))
    return [
        "\n" if dialect.is_comment(line) else line.decode(errors="replace")
        for line in lines[: comments + _SAMPLED_LINES]
    ]


def _sample_rows(lines: list[str], dialect: Dialect) -> list[SampledRow]:
    rows: list[SampledRow] = []
    reader = dialect.split(lines, strict=False)
    line = 0
    for cells in reader:
        if not is_blank(cells):
            rows.append(SampledRow(line, cells))
        line = reader.line_num
    return rows


def _usual_width(rows: list[SampledRow]) -> tuple[int, int]:
    """The most common number of cells, and how many rows have it."""
    return Counter(len(row.cells) for row in rows).most_common(1)[0] if rows else (0, 0)


def _sniff_separator(lines: list[str], dialect: Dialect, may_have_title: bool) -> str:
    """The mark that splits the header, and the most rows alike.

    csv.Sniffer weighs the data alone, so it takes a letter or a decimal comma for the separator.
    """

    usual = dialect.separator

    def fit(separator: str) -> tuple[bool, float, int]:
        rows = _sample_rows(lines, dialect._replace(separator=separator))
        index = _fullest_row(rows) if may_have_title else 0
        if not rows or (width := len(rows[index].cells)) < 2:
            return False, 0, separator == usual
        share = sum(len(row.cells) == width for row in rows) / len(rows)
        return index == 0 and share > 0.5, share, width

    present = [mark for mark in _SEPARATORS if mark == usual or any(mark in line for line in lines)]
    return max(present, key=fit) if len(present) > 1 else usual


def _fullest_row(rows: list[SampledRow]) -> int:
    """Which row is the header: the first, unless that is too empty and a later one is not."""
    width, alike = _usual_width(rows[::-1])
    if width < 2 or alike < 2:
        return 0
    width = max(_filled_width(row.cells) for row in rows if len(row.cells) == width)
    for index, (_, cells) in enumerate(rows[:-1]):
        names = [cell for cell in cells if cell.strip()]
        sparse = 2 * len(names) <= width and _filled_width(cells) < width
        if len(cells) >= width and not sparse:
            is_names = len(set(names)) >= max(width - 1, 2) and not any(
                map(_NUMBER.fullmatch, names)
            )
            return index if is_names else 0
    return 0


def _filled_width(cells: list[str]) -> int:
    return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)


def looks_like_data(names: tuple[str, ...]) -> bool:
    """Whether the names are numbers, other than the years and positions that do head columns."""
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    years = all(re.fullmatch(r"(19|20)\d\d", name) for name in numbers)
    positions = len(numbers) > 1 and any(
        numbers == [str(first + step) for step in range(len(numbers))] for first in (0, 1)
    )
    return not years and not positions
