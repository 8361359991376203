"""Reduces the values people put in records to a few plain types.

NumPy, pandas and pydantic are looked up, never imported: a value of theirs exists only once its
library is loaded.
"""

import dataclasses
import sys
from collections import UserString
from collections.abc import Callable, Mapping, MappingView, Sequence, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any

import msgspec


class NanoTime(str):
    """A moment in ISO 8601 that is finer than the microseconds a `datetime` holds."""


class Float32(float):
    """The shortest digits of a float that had 32 bits or fewer."""


_SCALARS = frozenset(
    {type(None), bool, int, float, Float32, str, bytes, Decimal}
    | {date, datetime, time, timedelta, NanoTime}
)
_STEPS_SHOWN = 8
VALUE_COLUMN = "value"  # where a table keeps a record that has no fields


def to_plain(record: object, finish: Callable[[Any], object]) -> object:
    """Rebuild `record` from lists, dicts with text keys, and `finish(scalar)` for each scalar.

    What cannot be written is a TypeError or a ValueError that names the field.
    """
    path: list[str | int] = []

    def rebuild(value: Any) -> object:
        kind = type(value)
        if kind in _SCALARS:
            return finish(value)
        if kind is dict:
            fields = {}
            for key, field in value.items():
                if (name := _field_name(key)) in fields:
                    first = next(other for other in value if _field_name(other) == name)
                    raise TypeError(
                        f"its keys {first!r} and {key!r} would both be named {name!r}. Rename one"
                    )
                path.append(name)
                fields[name] = rebuild(field)
                path.pop()
            return fields
        if kind is list:
            elements = []
            for index, element in enumerate(value):
                path.append(index)
                elements.append(rebuild(element))
                path.pop()
            return elements
        return rebuild(simplify(value, Float32))

    try:
        return rebuild(record)
    except RecursionError:
        raise ValueError(_refusal(path, "it contains itself, or is nested too deeply")) from None
    except UnicodeEncodeError as error:
        half = error.object[error.start]
        reason = f"its text holds {half!a}, half of a surrogate pair, which UTF-8 cannot store"
        raise ValueError(_refusal(path, reason)) from None
    except TypeError as error:
        raise TypeError(_refusal(path, str(error))) from None


def simplify(value: Any, narrow: type[float] = float) -> object:
    """Return `value` one step nearer to plain types, or raise TypeError.

    A float of under 64 bits becomes a `narrow`, with its own shortest digits.
    """
    if value is None or type(value) in (bool, list, dict):
        raise TypeError("not a key")  # msgspec asks about these only as keys: `to_plain` knows how
    if (numpy := sys.modules.get("numpy")) and isinstance(value, (numpy.generic, numpy.ndarray)):
        return _from_numpy(value, numpy, narrow)
    if (pydantic := sys.modules.get("pydantic.main")) and isinstance(value, pydantic.BaseModel):
        try:
            return value.model_dump()
        except TypeError:  # a set of models has no such form, as dicts cannot be in a set
            return value.model_dump(mode="json")
    if type(value).__module__.partition(".")[0] == "pandas":
        return _from_pandas(value, sys.modules["pandas"])
    for kinds, convert in _CONVERSIONS:
        if isinstance(value, kinds):
            return convert(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if (pandas := sys.modules.get("pandas")) and isinstance(
        value, (pandas.Series, pandas.DataFrame)
    ):
        return _from_pandas(value, pandas)
    return msgspec.to_builtins(value, enc_hook=_as_text)


_CONVERSIONS: tuple[tuple[Any, Callable[[Any], object]], ...] = (
    (Enum, lambda member: member.value),
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
    (Decimal, Decimal),
    (datetime, lambda moment: datetime.combine(moment, moment.timetz())),
    (date, lambda day: date(day.year, day.month, day.day)),
    (timedelta, timedelta.__pos__),
    ((bytes, bytearray, memoryview), bytes),
    ((PurePath, UserString), str),
    (Mapping, dict),
    ((Sequence, Set, MappingView), list),
)


def _as_text(value: object) -> str:
    """The text of addresses and secrets (which stays masked); anything else is refused."""
    kind = type(value)
    is_core_url = kind.__module__.startswith("pydantic_core") and kind.__name__.endswith("Url")
    if is_core_url or kind.__module__ in ("ipaddress", "pydantic.networks", "pydantic.types"):
        return str(value)
    raise _unsupported(value)


def _from_numpy(value: Any, numpy: Any, narrow: type[float]) -> object:
    kind = value.dtype.kind
    if kind == "f" and value.itemsize < 8:
        return _from_narrow(value, numpy, narrow)
    if isinstance(value, numpy.ndarray):
        if kind not in "Mm":
            return value.tolist()
        return list(value) if value.ndim else value[()]  # tolist() makes nanoseconds bare ints
    if kind == "f":
        return float(value)
    if kind == "c":
        raise _unsupported(value)
    item = value.item()
    if kind not in "Mm" or not isinstance(item, int):
        return item
    if numpy.datetime_data(value.dtype)[0] != "ns":
        raise TypeError(f"{value!r} is beyond Python's dates and durations. Convert it to text")
    if item % 1000 == 0:
        return value.astype(f"{kind}8[us]").item()
    if kind == "M":
        return NanoTime(value)
    return f"{'-' if item < 0 else ''}PT{abs(item) // 10**9}.{abs(item) % 10**9:09}S"


def _from_narrow(value: Any, numpy: Any, narrow: type[float]) -> object:
    from flownb.files.writing.floats import shortest

    if not isinstance(value, numpy.ndarray):
        digits = narrow(numpy.format_float_scientific(value))  # str() obeys print options
        return digits if type(value)(digits) == value else narrow(value)
    if not value.ndim:
        return value[()]
    if value.ndim > 1:
        return list(value.A if isinstance(value, numpy.matrix) else value)
    numbers = shortest(value.filled(numpy.nan) if hasattr(value, "mask") else value).tolist()
    return numbers if narrow is float else list(map(narrow, numbers))


def _elements(values: Any) -> list[Any]:
    """Those of a Series, an index or an array of pandas, which would widen narrow floats."""
    if (dtype := _narrow_dtype(values.dtype)) is None:
        return list(values)
    return list(values.to_numpy(dtype, na_value=float("nan")))


def _narrow_dtype(dtype: Any) -> Any:
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return dtype if dtype.kind == "f" and getattr(dtype, "itemsize", 8) < 8 else None


def _from_pandas(value: Any, pandas: Any) -> object:
    if value is pandas.NaT or value is pandas.NA:
        return None
    if isinstance(value, pandas.Timestamp):
        return NanoTime(value.isoformat()) if value.nanosecond else value.to_pydatetime()
    if isinstance(value, pandas.Timedelta):
        return value.to_timedelta64()
    if isinstance(value, (pandas.Period, pandas.Interval)):
        return str(value)
    if isinstance(value, (pandas.Index, pandas.api.extensions.ExtensionArray)):
        return _elements(value)
    if isinstance(value, pandas.Series):
        if not value.index.is_unique:
            raise TypeError("the Series has repeated labels. Write its .tolist() instead")
        return dict(zip(_elements(value.index), _elements(value), strict=True))
    if isinstance(value, pandas.DataFrame):
        if not value.columns.is_unique:
            raise TypeError("the DataFrame has repeated column names. Rename them")
        labels = [name for name in value.index.names if name is not None and name not in value]
        frame = value.reset_index(labels) if labels else value
        rows = frame.to_dict("records")
        for name, dtype in frame.dtypes.items():
            if _narrow_dtype(dtype) is not None:
                for row, number in zip(rows, _elements(frame[name]), strict=True):
                    row[name] = number
        return rows
    raise _unsupported(value)


def _field_name(key: object) -> str:
    if type(key) is str:
        key.encode()  # refuses half a surrogate pair
        return key
    plain = key
    while type(plain) not in _SCALARS:
        plain = simplify(plain)
        if isinstance(plain, (list, dict)):
            raise TypeError(f"its key {key!r} is a {type(key).__name__}. Use text or a number")
    if isinstance(plain, str):
        return _field_name(str.__str__(plain))
    if isinstance(plain, float):
        return repr(plain)
    return msgspec.json.encode(plain).decode().strip('"')


def _unsupported(value: object) -> TypeError:
    return TypeError(
        f"a value of type {type(value).__name__} has no form in a file. "
        "Convert it to text, a number, a list or a dict first"
    )


def _refusal(path: list[str | int], reason: str) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path[:_STEPS_SHOWN])
    field = "".join(steps).removeprefix(".") + ("..." if len(path) > _STEPS_SHOWN else "")
    return f"Cannot write {f'the field {field!r}' if path else 'this record'}: {reason}."
