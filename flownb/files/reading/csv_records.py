"""Turns rows of cells into records."""

import csv
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from flownb.files.reading.options import Converter

Builder = Callable[[Iterable[Sequence[Any]]], list[dict[str, Any]]]
Kept = Mapping[int, tuple[str, Converter | None]]  # by position: the name, and what converts

_WIDEST_COMPILED = 500
_READY = "record[name{0}] = cell{0}"
_TEXT = "if cell{0}: record[name{0}] = cell{0}"
_CONVERTED = "if cell{0}: record[name{0}] = convert{0}(cell{0})"
_SOURCE = """
def make({parameters}):
    empty = dict.fromkeys([{names}])
    def build(rows):
        records = []
        for [{cells}] in rows:
            record = empty.copy(){fields}
            records.append(record)
        return records
    return build
"""


def builder(width: int, kept: Kept, ready: Collection[int] = ()) -> Builder:
    """A function from rows to records. It raises at a row with the wrong number of cells.

    The cells at the positions in `ready` are values already.
    """
    if width > _WIDEST_COMPILED:
        return lambda rows: [_wide_record(row, width, kept, ready) for row in rows]
    values = (
        (at, _READY if at in ready else _CONVERTED if convert else _TEXT)
        for at, (_, convert) in kept.items()
    )
    make = _builder_maker(width, tuple(values))
    return make(*(part for column in kept.values() for part in column))


def _wide_record(
    row: Sequence[Any], width: int, kept: Kept, ready: Collection[int]
) -> dict[str, Any]:
    if len(row) != width:
        raise csv.Error
    return {
        name: (convert(cell) if convert and at not in ready else cell)
        if (cell := row[at]) != ""
        else None
        for at, (name, convert) in kept.items()
    }


@lru_cache(maxsize=32)
def _builder_maker(width: int, values: tuple[tuple[int, str], ...]) -> Callable[..., Builder]:
    # Filling a copy is several times as fast as dict(zip()). Only numbers go into this source:
    # the names and converters are passed as arguments.
    source = _SOURCE.format(
        parameters=", ".join(f"name{at}, convert{at}" for at, _ in values),
        names=", ".join(f"name{at}" for at, _ in values),
        cells=", ".join(f"cell{at}" for at in range(width)),
        fields="".join(f"\n            {value.format(at)}" for at, value in values),
    )
    made: dict[str, Callable[..., Builder]] = {}
    exec(source, {}, made)
    return made["make"]
