"""Functions from a cell's text to a value of its column's type."""

import json
import re
from collections.abc import Callable
from datetime import date, datetime, time
from numbers import Number
from typing import Any

import msgspec
import numpy as np

from flownb.files.reading.json_values import exact_int
from flownb.files.reading.options import Converter

GROUP_SPACES = " \u00a0\u202f\u2009'\u2019"  # what groups thousands and is never a decimal mark
_WITHOUT_SPACES = str.maketrans("", "", GROUP_SPACES)
_LISTS: dict[Converter, Any] = {int: list[int], float: list[float]}
_TRUTHS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}


def is_number_type(kind: Converter) -> bool:
    return kind is not bool and isinstance(kind, type) and issubclass(kind, Number)


def converter_for(kind: Converter, decimal: str | None, missing: frozenset[str]) -> Converter:
    """Reads the spellings that a cell of this type has. A user's function gets the text as is."""
    if is_number_type(kind):
        convert = _number(exact_int if kind is int else kind, decimal)
    elif isinstance(kind, type) and kind in _PARSERS:
        convert = _PARSERS[kind]
    else:
        return _unless_missing(kind, missing)
    return _unless_missing(convert, missing | {""})


def numbers_in(cells: list[str], kind: Converter) -> list[Any]:
    """Of cells that are all plainly `int` or `float`, two to four times as fast as one by one."""
    try:
        return msgspec.convert(cells, _LISTS[kind], strict=False)  # type: ignore[no-any-return]
    except msgspec.ValidationError:  # it takes only JSON's spellings, so not .5 or 1e999
        return list(map(kind, cells))


def _unless_missing(convert: Converter, missing: frozenset[str]) -> Converter:
    return lambda cell: None if cell in missing or cell.strip() in missing else convert(cell)


def _truth(cell: str) -> bool:
    if (truth := _TRUTHS.get(cell.strip().lower())) is None:
        raise ValueError("it is none of true, false, yes, no, 1 and 0")
    return truth


def _number(convert: Callable[[str], Any], decimal: str | None) -> Converter:
    if decimal is None:
        return convert
    thousands = "," if decimal == "." else "."
    grouped = re.compile(rf"\s*[-+]?\d{{1,3}}(?:[{thousands}]\d{{3}})+(?:[{decimal}]\d*)?\s*")
    spaced = re.compile(rf"\s*[-+]?\d{{1,3}}(?:[{GROUP_SPACES}]\d{{3}})+(?:[{decimal}]\d*)?\s*")

    def number(cell: str) -> Any:
        if thousands in cell:
            if not grouped.fullmatch(cell):
                raise ValueError(f"the decimal mark is {decimal!r}")
            cell = cell.replace(thousands, "")
        try:
            return convert(cell.replace(",", "."))
        except (ValueError, ArithmeticError):
            if not spaced.fullmatch(cell):
                raise
        return convert(cell.translate(_WITHOUT_SPACES).replace(",", "."))

    return number


def _iso(kind: type[date] | type[time]) -> Converter:
    return lambda cell: kind.fromisoformat(cell.strip())


def _json(kind: type) -> Converter:
    def parse(cell: str) -> Any:
        if not isinstance(value := json.loads(cell), kind):
            raise ValueError(f"it is not a {kind.__name__} in JSON")
        return value

    return parse


# Called on a text, these types would fail or mislead: bool("false") is True.
_PARSERS: dict[type, Converter] = {
    **dict.fromkeys((bool, np.bool_), _truth),
    **{kind: _iso(kind) for kind in (date, datetime, time)},
    **{kind: _json(kind) for kind in (list, dict)},
}
