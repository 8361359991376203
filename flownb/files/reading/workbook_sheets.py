"""Opens a workbook with calamine, and finds the sheet to read."""

from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from flownb.files.reading.errors import Damage, nearest
from flownb.files.reading.workbook_archive import MOST_CELLS, Extent, damaged, extents

try:
    import python_calamine as calamine
except ImportError as error:
    raise ImportError(
        'Reading a workbook needs python-calamine: pip install "flownb[excel]"'
    ) from error

CellError = calamine.CellError


class Sheet(NamedTuple):
    rows: Callable[[], Iterator[list[Any]]]  # from row 1, with None in an empty cell
    uncalculated: str | None


def open_sheet(file: IO[bytes], wanted: str | int | None) -> Sheet:
    file.seek(0)
    sizes = extents(file) if file.read(2) == b"PK" else {}
    file.seek(0)
    try:
        with calamine.CalamineWorkbook.from_filelike(file) as book:
            name = _only_name(book, sizes) if wanted is None else _name_of(wanted, book.sheet_names)
            sheet = _load(book, name, sizes)
    except calamine.PasswordError:
        raise Damage("the workbook has a password. Save a copy without it.") from None
    except calamine.CalamineError as error:
        raise damaged(error) from error

    def rows() -> Iterator[list[Any]]:
        return sheet.iter_rows(preserve_errors=True, empty_as_none=True) if sheet.end else iter(())

    return Sheet(rows, sizes[name].uncalculated if name in sizes else None)


def _name_of(wanted: str | int, names: list[str]) -> str:
    if isinstance(wanted, int) and wanted < len(names):
        return names[wanted]
    if wanted not in names:
        raise Damage(f"it has no sheet {wanted!r}, only {names}.{nearest(str(wanted), names)}")
    return str(wanted)


def _only_name(book: calamine.CalamineWorkbook, sizes: dict[str, Extent]) -> str:
    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        and sheet.visible == calamine.SheetVisibleEnum.Visible
    ]
    if len(shown) > 1:
        shown = [
            name
            for name in shown
            if (name in sizes and sizes[name].rows) or _load(book, name, sizes).end
        ] or shown[:1]
    if len(shown) != 1:
        names = shown or book.sheet_names
        example = f", as in sheet={names[0]!r}" if names else ""
        raise Damage(f"it has the sheets {names}. Say which to read{example}.")
    return shown[0]


def _load(
    book: calamine.CalamineWorkbook, name: str, sizes: dict[str, Extent]
) -> calamine.CalamineSheet:
    if (size := sizes.get(name)) and size.rows * size.columns > MOST_CELLS:
        raise Damage(
            f"the sheet {name!r} spans {size.rows:,} rows and {size.columns:,} columns, and the "
            f"limit is {MOST_CELLS:,} cells. Clear any stray cell far from the table, or save "
            "the sheet as CSV."
        )
    return book.get_sheet_by_name(name, load_merged_cells=False)
