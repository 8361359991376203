"""What the cells of a sheet's column become. A workbook has no integers, and no type by column."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from types import NoneType
from typing import Any

from flownb.files.reading.csv_converters import converter_for, is_number_type
from flownb.files.reading.csv_types import is_mark
from flownb.files.reading.options import Converter
from flownb.files.reading.workbook_sheets import CellError

_SAFE_IN_FLOAT = 2**53
_is_number = re.compile(r"\s*-?(?:0|[1-9][0-9]{0,500})(\.[0-9]+)?\s*").fullmatch
_is_nearly_number = re.compile(r"\W{0,3}[1-9][\d.,'\s]*\W{0,3}|-?0[.,]\d+").fullmatch
_is_date = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/. ])(?:\d\d?|[A-Z][a-z]{2,8})\2\d{4})(?:[ T][\d:.]+)?"
).fullmatch


def as_text(cell: Any) -> str:
    """As a CSV file would spell it."""
    if type(cell) is float:
        return str(int(cell)) if cell.is_integer() and abs(cell) <= _SAFE_IN_FLOAT else repr(cell)
    if type(cell) is CellError:
        return cell.value
    if type(cell) is bool:
        return str(cell).lower()
    return "" if cell is None else str(cell)


class SheetColumn:
    def __init__(
        self, name: str, given: Converter | None, missing: frozenset[str], decimal: str | None
    ) -> None:
        self.name, self._given, self._missing, self._decimal = name, given, missing, decimal
        self._kinds: set[type] = set()  # of all but text
        self._has_fractions = self._has_wide_text = self._needs_cleaning = False
        self._number_as_text: str | None = None
        self._mark: str | None = None
        self._other_text: str | None = None

    @property
    def is_empty(self) -> bool:
        return not (self._kinds or self._number_as_text or self._mark or self._other_text)

    @property
    def _is_numbers(self) -> bool:
        """Text that spells a number is one only among true numbers: a code is text by choice."""
        is_exact = not (self._has_fractions and self._has_wide_text)
        return self._kinds - {CellError} == {float} and self._other_text is None and is_exact

    def learn(self, cells: Sequence[Any]) -> None:
        kinds = set(map(type, cells))
        if self._missing:
            cells = [cell for cell in cells if as_text(cell).strip() not in self._missing]
            kinds = set(map(type, cells))
        self._kinds |= {float if kind is int else kind for kind in kinds - {NoneType, str}}
        self._needs_cleaning |= int in kinds or (str in kinds and "" in cells)
        if float in kinds and not self._has_fractions:
            numbers = cells if len(kinds) == 1 else [cell for cell in cells if type(cell) is float]
            are_whole = all(map(float.is_integer, numbers))
            self._has_fractions = not are_whole or max(map(abs, numbers)) > _SAFE_IN_FLOAT
        if str in kinds and self._other_text is None:
            self._learn_texts([cell for cell in cells if type(cell) is str and cell])

    def _learn_texts(self, texts: list[str]) -> None:
        for text in texts:
            if number := _is_number(text):
                self._number_as_text = self._number_as_text or text
                self._has_fractions |= bool(number[1])
                self._has_wide_text |= len(text.strip(" -")) > 15
            elif is_mark(text) or text.isspace():
                self._mark = self._mark or text
            else:
                self._other_text = text
                return

    def type(self) -> tuple[bool, bool, bool]:
        """All that decides what a cell becomes."""
        is_mixed = bool(self._number_as_text) and not self._is_numbers
        return self._has_fractions, is_mixed, datetime in self._kinds

    def doubt(self) -> str | None:
        text = (self._other_text or self._mark or "")[:40]
        number = text if self._other_text else (self._number_as_text or "")[:40]
        if self._given is not None:
            return None
        if _is_date(text):
            found, kind = f"dates stored as text, such as {text!r}", "date"
        elif not self._is_numbers and (_is_nearly_number(number) or _is_number(number)):
            found, kind = f"numbers stored as text, such as {number!r}", "float"
        elif text and self._kinds & {float, date, datetime}:
            among, kind = ("numbers", "float") if float in self._kinds else ("dates", "date")
            found = f"text, such as {text!r}, among its {among}"
        else:
            return None
        is_word = text and not any(map(str.isdigit, text))
        return (
            f"column {self.name!r} has {found}. "
            + f"If {text!r} means no value, give missing=[{text!r}]. " * bool(is_word)
            + f"To choose its type, give types={{{self.name!r}: {kind}}}, str or a function"
            + (", and the decimal mark as decimal=." if kind == "float" and "," in text else ".")
        )

    def convert(self, cells: Sequence[Any]) -> Sequence[Any]:
        """Raises if a cell is an error, or does not fit the given type."""
        if self._missing:
            cells = [None if as_text(cell).strip() in self._missing else cell for cell in cells]
        if CellError in self._kinds and (errors := [c for c in cells if type(c) is CellError]):
            raise ValueError(f"it is the spreadsheet's error {errors[0].value}")
        if self._given is not None:
            return list(map(self._to_given(self._given), cells))
        if self._needs_cleaning:
            cells = [float(c) if type(c) is int else None if c == "" else c for c in cells]
        if self._number_as_text and self._is_numbers:
            number = float if self._has_fractions else int
            cells = [number(c) if type(c) is str and _is_number(c) else c for c in cells]
        if float in self._kinds and not self._has_fractions:
            cells = [int(cell) if type(cell) is float else cell for cell in cells]
        if self._kinds >= {date, datetime}:  # calamine makes a date of a time at midnight
            cells = [datetime.combine(c, time()) if type(c) is date else c for c in cells]
        return cells

    def _to_given(self, given: Converter) -> Callable[[Any], Any]:
        of_text = converter_for(given, self._decimal, frozenset())
        of_number = converter_for(given, None, frozenset()) if is_number_type(given) else of_text
        return lambda cell: (
            (of_text if type(cell) is str else of_number)(text) if (text := as_text(cell)) else None
        )
