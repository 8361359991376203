"""How the language sees Python's values: their kinds, truth and text."""

import json
import math
import numbers
import re
import sys
from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address
from pathlib import PurePath
from typing import Any
from uuid import UUID

from . import limits
from .errors import Fault
from .times import duration_text

NUMBERS = frozenset({int, float})
NUMERAL = re.compile(r"\s*+[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?\s*+")
NEVER_NULL = frozenset({str, int, bool, list, dict})
_NATIVE = NEVER_NULL | {float, type(None)}
_KINDS = {bool: "a boolean", str: "a string", list: "a list", dict: "an object"}


def plain(value: Any) -> Any:
    """*value* as the built-in type that it stands for, or unchanged. Only the top level changes.

    The blanks of pandas all become NaN, which is null to a test and spreads through arithmetic.
    """
    kind: type = type(value)
    return value if kind in _NATIVE else _converter(kind)(value)


def _is_a(kind: type, module: str, *names: str) -> bool:
    """`issubclass` that imports nothing: no value comes from a module that is not loaded."""
    bases = (getattr(sys.modules.get(module), name, None) for name in names)
    return any(isinstance(base, type) and issubclass(kind, base) for base in bases)


@lru_cache(maxsize=512)
def _converter(kind: type) -> Callable[[Any], Any]:
    if issubclass(kind, Enum):
        return lambda member: plain(member.value)
    if _is_a(kind, "pandas.api.typing", "NAType", "NaTType"):
        return lambda _: math.nan
    if _is_a(kind, "numpy", "datetime64", "timedelta64"):
        return lambda when: math.nan if when != when else when.astype(f"{kind.__name__}[us]").item()
    if _is_a(kind, "numpy", "float16", "float32"):
        return lambda number: float(str(number))  # so that float32(0.1) equals 0.1
    if _is_a(kind, "numpy", "ndarray"):
        return lambda array: list(array) if array.ndim else plain(array[()])
    if _is_a(kind, "numpy", "bool_"):
        return bool
    if _is_a(kind, "pydantic.root_model", "RootModel"):
        return lambda model: plain(model.root)
    if _is_a(kind, "pydantic.main", "BaseModel"):
        return lambda model: {**_declared_fields(model), **(model.model_extra or {})}
    if _is_a(kind, "pydantic.networks", "AnyUrl") or _is_a(kind, "pydantic_core", "Url"):
        return str
    for bases, convert in _CONVERTERS:
        if issubclass(kind, bases):
            return convert
    return lambda value: value


def _from_decimal(number: Decimal) -> int | float:
    if number.is_nan():
        return math.nan
    rough = float(number)
    return int(number) if math.isfinite(rough) and number == int(number) else rough


_CONVERTERS: list[tuple[Any, Callable[[Any], Any]]] = [
    (dict, dict),
    ((list, tuple), list),
    ((str, UUID, PurePath, IPv4Address, IPv6Address, time), str),
    (numbers.Integral, int),
    (numbers.Real, float),
    (Decimal, _from_decimal),
]


@lru_cache(maxsize=512)
def field_names(kind: Any) -> dict[str, str] | None:
    """A pydantic model's field for each name or alias. ``None`` for any other class."""
    if not _is_a(kind, "pydantic.main", "BaseModel") or kind.__pydantic_root_model__:
        return None
    fields = {**kind.model_fields, **kind.model_computed_fields}
    aliases = {field.alias: name for name, field in fields.items() if field.alias}
    return aliases | {name: name for name in fields}


def _declared_fields(model: Any) -> dict[str, Any]:
    names = [*type(model).model_fields, *type(model).model_computed_fields]
    return {name: getattr(model, name) for name in names if hasattr(model, name)}


def is_null(value: Any) -> bool:
    value = plain(value)
    return value is None or (type(value) is float and value != value)


def truthy(value: Any) -> bool:
    value = plain(value)
    if type(value) in _NATIVE:
        return bool(value) and not is_null(value)
    return bool(value) if isinstance(value, bytes | timedelta) else True


def chooses(value: Any) -> bool:
    """Truth before a ``?``, where an empty object counts as true."""
    return isinstance(value, dict) or truthy(value)


def kind_of(value: Any) -> str:
    """What an error says in place of *value*, which may be a secret."""
    value = plain(value)
    if is_null(value):
        return "null"
    if type(value) in NUMBERS:
        return "a number"
    return _KINDS.get(type(value), f"a Python {type(value).__name__}")


def as_string(value: Any, user: str) -> str:
    """*value* if it is a string, else a fault that says *user* needs one. Likewise below."""
    if type(string := plain(value)) is not str:
        raise Fault(f"{user} needs a string, not {kind_of(value)}")
    return string


def as_number(value: Any, user: str) -> Any:
    if type(number := plain(value)) not in NUMBERS:
        raise Fault(f"{user} needs a number, not {kind_of(value)}")
    return number


def as_whole(value: Any, user: str) -> int:
    number = as_number(value, user)
    if type(number) is float and not number.is_integer():
        found = "null" if is_null(number) else "a fraction"
        raise Fault(f"{user} needs a whole number, not {found}")
    return int(number)


def check_bits(bits: float) -> None:
    if bits > limits.INTEGER_BITS:
        raise Fault(f"a whole number may have {limits.INTEGER_DIGITS:,} digits")


def check_length(characters: int) -> None:
    if characters > limits.TEXT_LENGTH:
        raise Fault(f"text may grow to {limits.TEXT_LENGTH:,} characters")


def check_depth(depth: int) -> None:
    if depth > limits.DATA_DEPTH:
        raise Fault(f"the data is nested over {limits.DATA_DEPTH} levels deep, or holds itself")


def to_text(value: Any) -> str:
    """*value* as it stands in text: null as nothing, lists and objects as JSON."""
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)  # an amount keeps its digits
    scalar = plain(value)
    if type(scalar) is str:
        return scalar
    if type(scalar) is bool:
        return "true" if scalar else "false"
    if type(scalar) in NUMBERS:
        return "" if is_null(scalar) else str(_printable(scalar))
    if scalar is None:
        return ""
    if type(scalar) in (list, dict):
        return json.dumps(_JsonCopier().copy(value), ensure_ascii=False, separators=(",", ":"))
    if isinstance(scalar, date):
        return scalar.isoformat().replace("+00:00", "Z")
    if isinstance(scalar, timedelta):
        return duration_text(scalar // timedelta(microseconds=1) * 1000)
    raise Fault(f"{kind_of(scalar)} cannot be written as text")


def _printable(number: int | float) -> int | float:
    if isinstance(number, int):
        check_bits(number.bit_length())
    elif number.is_integer() and abs(number) < 1e21:
        return int(number)
    return number


class _JsonCopier:
    """Copies data into JSON's types, and stops once its text is sure to pass the limit."""

    def __init__(self) -> None:
        self.characters = 0

    def copy(self, value: Any, depth: int = 0) -> Any:
        check_depth(depth)
        check_length(self.characters)
        kind: type = type(value)
        if kind not in _NATIVE and field_names(kind) is not None:
            value = value.model_dump()  # leaves out what the model excludes
        value = plain(value)
        self.characters += 2
        if type(value) is list:
            return [self.copy(element, depth + 1) for element in value]
        if type(value) is dict:
            return {self._text(key): self.copy(value[key], depth + 1) for key in value}
        if is_null(value):
            return None
        if type(value) is float and math.isinf(value):
            raise Fault("JSON has no way to write an infinite number")
        if type(value) is bool:
            return value
        return _printable(value) if type(value) in NUMBERS else self._text(value)

    def _text(self, value: Any) -> str:
        text = to_text(value)
        self.characters += len(text)
        check_length(self.characters)
        return text
