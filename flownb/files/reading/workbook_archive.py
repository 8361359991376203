"""Looks into a workbook's zip archive, for what calamine would choke on or pass over."""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple
from xml.etree import ElementTree

from flownb.files.reading.errors import Damage

MOST_BYTES = 2 * 1024**3
MOST_RATIO = 200  # of unpacked to packed bytes; real sheets stay under 50
MOST_CELLS = 50_000_000  # calamine holds every cell of the rectangle, empty or not

_ANY_RATIO_UP_TO = 50 * 1024**2
_BLOCK = 1024**2
_FILLED = rb'"[^>/]*+>'  # the rest of a cell's tag, unless it has only a style
_CELL = re.compile(rb' r="([A-Z]++)([0-9]{1,9}+)%b' % _FILLED)
_NO_VALUE = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ElementTree.ParseError)


class Extent(NamedTuple):
    rows: int
    columns: int
    uncalculated: str | None  # the first cell with a formula and no value


def extents(file: IO[bytes]) -> dict[str, Extent]:
    """That of each sheet, by its name. Refuses an archive that is damaged or a bomb."""
    try:
        with zipfile.ZipFile(file) as archive:
            _check_size(archive.infolist())
            sheets, found = _sheets_by_member(archive), {}
            for member in archive.infolist():
                # Reading each to its end proves the sizes that the archive declares.
                blocks = _blocks(archive, member)
                if member.filename in sheets:
                    found[sheets[member.filename]] = _extent(blocks)
                for _ in blocks:
                    pass
            return found
    except _FAULTS as error:
        raise damaged(error) from error


def damaged(error: Exception) -> Damage:
    return Damage(f"this is no workbook, or is cut off or damaged ({error}). Get the file again.")


def _check_size(members: list[zipfile.ZipInfo]) -> None:
    size, packed = sum(m.file_size for m in members), sum(m.compress_size for m in members)
    if size > min(MOST_BYTES, max(_ANY_RATIO_UP_TO, MOST_RATIO * packed)):
        raise Damage(
            f"it would unpack to {size >> 20:,} MiB, and the limit is {MOST_BYTES >> 30} GiB or "
            f"{MOST_RATIO} times its size. If you trust it, save the sheet as CSV."
        )


def _sheets_by_member(archive: zipfile.ZipFile) -> dict[str, str]:
    names = archive.namelist()
    if "content.xml" in names:  # OpenDocument
        return {}
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"}.issubset(names):
        raise Damage(
            "this is a zip archive, but no .xlsx workbook. Unpack it, or save it as .xlsx."
        )
    members = {
        link.get("Id"): posixpath.join("/xl", link.get("Target", "")).removeprefix("/")
        for link in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    }
    return {
        members.get(value, ""): sheet.get("name", "")
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for attribute, value in sheet.items()
        if attribute.endswith("}id")
    }


def _blocks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    with archive.open(member) as file:
        tail = b""
        while block := file.read(_BLOCK):
            yield tail + block
            tail = block[-1024:]  # a cell may lie across two


def _extent(blocks: Iterator[bytes]) -> Extent:
    rows, column, uncalculated = 0, b"A", None
    for block in blocks:
        for cell in _CELL.findall(block, len(block) - 4096):
            rows = max(rows, int(cell[1]))
        # Finding only the cells beyond those so far is many times as fast as finding them all.
        beyond = (_above(column, b"A-Z"), _above(b"%d" % rows, b"0-9"))
        if re.search(rb' r="(?:(?:%b)[0-9]++|[A-Z]++(?:%b))%b' % (*beyond, _FILLED), block):
            cells = _CELL.findall(block)
            column = max({column, *(cell[0] for cell in cells)}, key=lambda c: (len(c), c))[:8]
            rows = max([rows, *(int(cell[1]) for cell in cells)])
        if uncalculated is None:
            uncalculated = _first_uncalculated(block)
    columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(column)))
    return Extent(rows, columns, uncalculated)


def _first_uncalculated(block: bytes) -> str | None:
    for formula in _NO_VALUE.finditer(block):
        cell = _CELL.match(block, block.rfind(b' r="', 0, formula.start()))
        if cell and b't="str"' not in cell[0]:  # which has calculated an empty text
            return (cell[1] + cell[2]).decode()
    return None


def _above(name: bytes, alphabet: bytes) -> bytes:
    """A pattern for the names of columns, or of rows, that come after this one."""
    choices = [b"[%b]{%d,}" % (alphabet, len(name) + 1)]
    for at, symbol in enumerate(name):
        if symbol < alphabet[-1]:
            rest = b"[%b]{%d}" % (alphabet, len(name) - at - 1)
            choices.append(b"%b[%c-%c]%b" % (name[:at], symbol + 1, alphabet[-1], rest))
    return b"|".join(choices)
