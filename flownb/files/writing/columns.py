"""Finds the Arrow type that holds all the values of a field exactly."""

from collections import defaultdict
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import Any

import pyarrow as pa

from flownb.files.writing.encoding import encode_json
from flownb.files.writing.values import Float32, NanoTime

MOST_DEPTH = 24  # readers refuse schemas much deeper
MOST_NESTED_FIELDS = 1000  # past this, the keys of a dict are data

_SIMPLE: dict[type, Any] = {
    bool: pa.bool_(),
    str: pa.string(),
    bytes: pa.binary(),
    date: pa.date32(),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
}
_NANOSECOND_YEARS = range(1678, 2262)
_LONGEST_DURATION = timedelta(microseconds=2**63 - 1)


class Column:
    """Is shown every value with `see`, picks a type with `settle`, and then makes arrays."""

    def __init__(self, depth: int = 0) -> None:
        self.fields: dict[str, Column] = {}
        self._element: Column | None = None
        self._depth = depth
        self._kinds: set[type] = set()
        self._obstacle = ""  # why no type will do
        self._lowest = self._highest = 0  # of the integers
        self._whole_digits = self._scale = 0  # of the Decimals
        self._zoned: set[bool] = set()
        self._fits_nanoseconds = True
        self._type: Any = None
        self._convert: Callable[[Any], object] | None = None

    def see(self, values: list[Any]) -> None:
        kinds = set(map(type, values))
        self._kinds |= kinds - {NoneType}
        for kind in kinds - {NoneType}:
            if not self._obstacle:
                alike = values if len(kinds) == 1 else [v for v in values if type(v) is kind]
                self._see_alike(kind, alike)

    def see_fields(self, rows: list[dict[str, Any]]) -> None:
        by_name = defaultdict(list)
        for row in rows:
            for name, value in row.items():
                by_name[name].append(value)
        for name, values in by_name.items():
            if name not in self.fields:
                self.fields[name] = Column(self._depth + 1)
            self.fields[name].see(values)

    def settle(self, name: str, as_json: list[str]) -> Any:
        """Return the Arrow type. Fields that can only be JSON text are added to `as_json`."""
        self._type = None if self._obstacle else self._exact_type(name, as_json)
        if self._type is None:
            kinds = " and ".join(sorted(kind.__name__ for kind in self._kinds))
            as_json.append(f"{name!r} ({self._obstacle or kinds})")
            self._type, self._convert = pa.string(), encode_json
        return self._type

    def to_array(self, values: list[Any]) -> Any:
        return pa.array(list(map(self._fit, values)) if self._convert else values, self._type)

    def _fit(self, value: object) -> object:
        return self._convert(value) if self._convert and value is not None else value

    def _see_alike(self, kind: type, values: list[Any]) -> None:
        if kind is int:
            self._lowest = min(self._lowest, min(values))
            self._highest = max(self._highest, max(values))
        elif kind in (dict, list) and self._depth > MOST_DEPTH:
            self._obstacle = f"nested over {MOST_DEPTH} deep"
        elif kind is dict:
            self.see_fields(values)
            if len(self.fields) > MOST_NESTED_FIELDS:
                self._obstacle, self.fields = f"over {MOST_NESTED_FIELDS} different keys", {}
        elif kind is list:
            self._element = self._element or Column(self._depth + 1)
            self._element.see(list(chain.from_iterable(values)))
        elif kind is Decimal and not all(map(Decimal.is_finite, values)):
            self._obstacle = "an infinite Decimal"
        elif kind is Decimal:
            self._whole_digits = max(self._whole_digits, *(v.adjusted() + 1 for v in values))
            self._scale = max(self._scale, *(-v.as_tuple().exponent for v in values))
        elif kind in (datetime, NanoTime):
            moments = values if kind is datetime else list(map(datetime.fromisoformat, values))
            self._zoned.update(moment.tzinfo is not None for moment in moments)
            self._fits_nanoseconds &= all(moment.year in _NANOSECOND_YEARS for moment in moments)
            if len(self._zoned) > 1:
                self._obstacle = "times with and without a zone"
        elif kind is time and any(value.tzinfo for value in values):
            self._obstacle = "a time of day with a zone"
        elif kind is timedelta and max(map(abs, values)) > _LONGEST_DURATION:
            self._obstacle = "too long a duration"

    def _exact_type(self, name: str, as_json: list[str]) -> Any:
        kinds = self._kinds
        if not kinds:
            return pa.null()
        if kinds <= {int, float, Float32, Decimal}:
            return self._number_type()
        if kinds <= {datetime, NanoTime}:
            return self._moment_type()
        if kinds == {list} and (element := self._element):
            inner = element.settle(f"{name}[]", as_json)
            if element._convert:
                self._convert = lambda values: list(map(element._fit, values))
            return pa.list_(inner)
        if kinds == {dict} and (fields := self.fields):
            types = {key: field.settle(f"{name}.{key}", as_json) for key, field in fields.items()}
            if any(field._convert for field in fields.values()):
                self._convert = lambda row: {key: fields[key]._fit(v) for key, v in row.items()}
            return pa.struct(types)
        if kinds == {dict}:
            self._obstacle = "only empty dicts"
        return _SIMPLE.get(next(iter(kinds))) if len(kinds) == 1 else None

    def _number_type(self) -> Any:
        largest = max(self._highest, -self._lowest)
        if self._kinds - {int} == {Float32} and largest <= 2**24:
            return pa.float32()
        if self._kinds & {float, Float32}:
            return pa.float64() if Decimal not in self._kinds and largest <= 2**53 else None
        if Decimal not in self._kinds:
            if self._lowest >= -(2**63) and self._highest < 2**63:
                return pa.int64()
            if self._lowest >= 0 and self._highest < 2**64:
                return pa.uint64()
        digits = max(self._whole_digits, Decimal(largest).adjusted() + 1) + self._scale
        if digits > 76:
            self._obstacle = "over 76 digits"
            return None
        self._convert = Decimal
        return pa.decimal128(38, self._scale) if digits <= 38 else pa.decimal256(76, self._scale)

    def _moment_type(self) -> Any:
        zone = "UTC" if True in self._zoned else None
        if NanoTime not in self._kinds:
            return pa.timestamp("us", zone)
        if not self._fits_nanoseconds:
            self._obstacle = "nanoseconds beside years out of their range"
            return None
        fine = pa.timestamp("ns", zone)
        self._convert = lambda v: pa.scalar(str(v)).cast(fine).value if type(v) is NanoTime else v
        return fine
