"""Values as a column of pandas, with none altered on the way."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from itertools import repeat
from operator import is_
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd

from flownb.engine import cells_of

LARGEST_EXACT_FLOAT = 2**53
_INFERRED = ("int64", "float64", "bool")


def objects(values: Sequence[Any]) -> Any:
    """An array that holds each value as it is, lists and tuples too."""
    return np.fromiter(values, dtype=object, count=len(values))


def column(values: Sequence[Any], kinds: set[type] | None = None) -> Any:
    """The type that pandas would choose, unless that would round an integer."""
    kinds = kinds or set(map(type, values))
    if len(kinds) == 1 and kinds <= {int, float, bool}:
        with contextlib.suppress(OverflowError):
            return np.fromiter(values, dtype=next(iter(kinds)), count=len(values))
    if kinds - {NoneType} == {str} and (text := text_type()).name != "object":
        with contextlib.suppress(UnicodeEncodeError):
            arrow = _arrow_behind(text)
            held = arrow.array(values, arrow.large_string()) if arrow else values
            return pd.Series(pd.array(held, dtype=text), copy=False)
    series = pd.Series(objects(values), dtype=object, copy=False)
    if len(kinds) > 1 and any(issubclass(kind, int | np.integer) for kind in kinds):
        integers = (value for value in values if isinstance(value, int | np.integer))
        if any(abs(int(value)) > LARGEST_EXACT_FLOAT for value in integers):
            return series
    try:
        return series.infer_objects()
    except UnicodeEncodeError:  # half of a surrogate pair, which pandas' own strings cannot hold
        return series


def text_type() -> Any:
    """The one that this version of pandas, with its settings, gives to text."""
    return pd.Series([""]).dtype


def _arrow_behind(text: Any) -> Any:
    """pyarrow, if it holds that type. It is quicker without pandas' own checks."""
    return sys.modules["pyarrow"] if getattr(text, "storage", None) == "pyarrow" else None


def chosen_texts(choices: Sequence[str | None], codes: Any) -> Any:
    """The choice of each code."""
    text = text_type()
    if len(codes) and (arrow := _arrow_behind(text)) and codes.min() == codes.max():
        only = arrow.scalar(choices[codes[0]], arrow.large_string())
        return pd.array(arrow.repeat(only, len(codes)), dtype=text)
    return pd.Series(objects(choices), dtype=object).astype(text).array.take(codes)


def column_that_may_miss(values: Sequence[Any], kinds: set[type] | None = None) -> Any:
    """Whole numbers and booleans stay that beside a missing value."""
    kinds = kinds or set(map(type, values))
    filled = kinds - {NoneType}
    is_whole = all(kind is not bool and issubclass(kind, int | np.integer) for kind in filled)
    if not filled or not (is_whole or filled <= {bool, np.bool_}):
        return column(values, kinds)
    count, missing = len(values), np.zeros(len(values), dtype=bool)
    held: Any = values
    if NoneType in kinds:
        missing = np.fromiter(map(is_, values, repeat(None)), dtype=bool, count=count)
        (held := objects(values))[missing] = 0
    if not is_whole:
        return pd.arrays.BooleanArray(np.fromiter(held, dtype=bool, count=count), missing)
    try:
        exact = held if filled == {int} else map(int, held)
        return pd.arrays.IntegerArray(np.fromiter(exact, dtype=np.int64, count=count), missing)
    except OverflowError:
        return pd.Series(objects(values), dtype=object)


def column_like(values: Sequence[Any], model: pd.Series[Any]) -> Any:
    """With the type of *model*. None if that would alter a value, or is what they get anyway."""
    dtype = model.dtype
    if dtype.name == "object":
        kinds = set(map(type, values)) - {NoneType}
        is_alike = kinds <= set(map(type, model.tolist()))
        return pd.Series(objects(values), dtype=object) if is_alike else None
    if dtype.name in _INFERRED:
        return None
    with contextlib.suppress(Exception), np.errstate(all="ignore"):  # each type has its own errors
        if isinstance(dtype, pd.CategoricalDtype) and {*values} - {None, *dtype.categories}:
            return None
        held = pd.Series(objects(values), dtype=object).astype(dtype)
        is_text = isinstance(dtype, pd.StringDtype) and set(map(type, values)) <= {str, NoneType}
        if is_text or are_same(cells_of(held), values):
            return held
    return None


def are_same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    """In type and value. One kind of missing is as good as another."""
    with contextlib.suppress(Exception):  # an array is neither equal nor not
        if these == those and list(map(type, these)) == list(map(type, those)):
            return True
    return all(map(_is_same, these, those))


def _is_same(this: Any, that: Any) -> bool:
    if this is that or (_is_missing(this) and _is_missing(that)):
        return True
    try:
        return type(this) is type(that) and bool(this == that)
    except Exception:
        return False


def _is_missing(value: Any) -> bool:
    return value is None or (type(value) is float and value != value)
