"""The constants and functions that an expression can name. It can call nothing else."""

import base64
import math
import operator
import random
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from . import limits, maths
from .errors import Fault
from .paths import key_of, parent_of
from .values import (
    NUMBERS,
    NUMERAL,
    as_number,
    as_string,
    check_length,
    is_null,
    kind_of,
    plain,
    to_text,
    truthy,
)

_PHI = (1 + math.sqrt(5)) / 2
CONSTANTS: dict[str, object] = {
    "true": True,
    "false": False,
    "null": None,
    "pi": math.pi,
    "e": math.e,
    "phi": _PHI,
    "sqrt2": math.sqrt(2),
    "sqrte": math.sqrt(math.e),
    "sqrtpi": math.sqrt(math.pi),
    "sqrtphi": math.sqrt(_PHI),
    "ln2": math.log(2),
    "ln10": math.log(10),
    "log2e": math.log2(math.e),
    "log10e": math.log10(math.e),
}


class Function(NamedTuple):
    """*call* gets arguments of the types in *parameters*, where ``float`` is any number."""

    call: Callable[..., Any]
    parameters: tuple[type, ...]
    gives: type = object
    optional: int = 0  # how many of the last parameters may be left out


def _number(value: Any) -> Any:
    if is_null(value := plain(value)):
        return None
    if type(value) is not str:
        return as_number(value, "number()")
    if not value.strip():
        return None
    if not NUMERAL.fullmatch(value):
        raise Fault("number() needs text such as '12' or '-0.5', and this is other text")
    is_whole = value.strip().lstrip("+-").isdigit()
    if len(value) > limits.INTEGER_DIGITS or (not is_whole and math.isinf(float(value))):
        raise OverflowError
    return int(value) if is_whole else float(value)


def _length(value: Any) -> int:
    if type(value := plain(value)) in (list, str, dict):
        return len(value)
    if is_null(value):
        return 0
    raise Fault(f"length() needs a list, a string or an object, not {kind_of(value)}")


def _size(value: Any) -> int:
    return len(value) if type(value := plain(value)) in (list, dict) else 0


def _end(index: int) -> Callable[[Any], Any]:
    return lambda items: items[index] if type(items := plain(items)) is list and items else None


def _numbers(value: Any, user: str) -> list[Any]:
    value = plain(value)
    if type(value) is not list:
        value = list(value.values()) if type(value) is dict else [value]
    if NUMBERS.issuperset(map(type, value)):
        return list(value)
    return [as_number(element, user) for element in value]


def _average(value: Any) -> Any:
    numbers = _numbers(value, "avg()")
    return sum(numbers) / len(numbers) if len(numbers) > 1 else sum(numbers)


def _split(text: str, separator: str) -> list[str]:
    most = limits.LIST_LENGTH
    if len(text) >= most and (text.count(separator) + 1 if separator else len(text)) > most:
        raise Fault(f"split() may give {limits.LIST_LENGTH:,} parts")
    return text.split(separator) if separator else list(text)


def _join(items: Any, separator: str) -> str:
    if type(items := plain(items)) is not list:
        raise Fault(f"join() needs a list, not {kind_of(items)}")
    parts = [part if type(part) is str else as_string(part, "join()") for part in items]
    check_length(sum(map(len, parts)) + len(separator) * (len(parts) - 1))
    return separator.join(parts)


def _replace(text: str, old: str, new: str) -> str:
    if len(new) > len(old):
        check_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _substring(text: str, start: int, length: int | None = None) -> str:
    if length is not None and length < 0:
        raise Fault("substr() needs a length of 0 or more")
    start = max(0, start + len(text)) if start < 0 else start
    return text[start : None if length is None else start + length]


def _encode(value: Any, *, padded: bool = True) -> str | None:
    if not isinstance(value := plain(value), str | bytes):
        return None
    try:
        raw = value.encode() if isinstance(value, str) else value
    except UnicodeEncodeError:
        raise Fault("the string holds half of a character, so it cannot be encoded") from None
    check_length(len(raw) * 4 // 3)
    encoded = base64.b64encode(raw).decode()
    return encoded if padded else encoded.rstrip("=")


def _decode(value: Any) -> str | None:
    if type(value := plain(value)) is not str:
        return None
    digits = value.replace("\r", "").replace("\n", "")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True).decode()
    except ValueError:
        raise Fault("b64decode() needs the base64 of UTF-8 text") from None


def _positive(bound: Any, user: str) -> Any:
    if not 0 < bound < math.inf:
        raise Fault(f"{user} needs a number above 0")
    return bound


def _timestamp(*given: Any) -> str:
    # Tiny Systems asks for the current time with RFC3339($), as its calls need an argument.
    is_now = not given or type(plain(given[0])) is dict
    seconds = time.time() if is_now else as_number(given[0], "RFC3339()")
    if is_null(seconds):
        raise Fault("RFC3339() needs a number, not NaN")
    try:
        moment = datetime.fromtimestamp(seconds, UTC)
        return to_text(moment.astimezone().replace(microsecond=0))
    except (ValueError, OverflowError, OSError):
        raise Fault("RFC3339() needs seconds up to the year 9999. Are these ms?") from None


FUNCTIONS: dict[str, Function] = {
    "length": Function(_length, (object,), int),
    "size": Function(_size, (object,), int),
    "first": Function(_end(0), (object,)),
    "last": Function(_end(-1), (object,)),
    "sum": Function(lambda value: sum(_numbers(value, "sum()")), (object,)),
    "avg": Function(_average, (object,)),
    "min": Function(lambda value: min(_numbers(value, "min()"), default=None), (object,)),
    "max": Function(lambda value: max(_numbers(value, "max()"), default=None), (object,)),
    "upper": Function(str.upper, (str,), str),
    "lower": Function(str.lower, (str,), str),
    "trim": Function(str.strip, (str,), str),
    "reverse": Function(lambda text: text[::-1], (str,), str),
    "split": Function(_split, (str, str)),
    "join": Function(_join, (object, str), str),
    "contains": Function(operator.contains, (str, str), bool),
    "hasprefix": Function(str.startswith, (str, str), bool),
    "hassuffix": Function(str.endswith, (str, str), bool),
    "replace": Function(_replace, (str, str, str), str),
    "index": Function(str.find, (str, str), int),
    "substr": Function(_substring, (str, int, int), str, optional=1),
    "b64encode": Function(_encode, (object,)),
    "b64encoden": Function(lambda value: _encode(value, padded=False), (object,)),
    "b64decode": Function(_decode, (object,)),
    "string": Function(lambda value: "null" if is_null(value) else to_text(value), (object,), str),
    "number": Function(_number, (object,)),
    "not": Function(lambda value: not truthy(value), (object,), bool),
    **{name: Function(call, (float,)) for name, call in maths.OF_ONE_NUMBER.items()},
    "round": Function(maths.rounded, (float, int), optional=1),
    "pow10": Function(maths.pow10, (int,)),
    "factorial": Function(maths.factorial, (int,), int),
    "key": Function(key_of, (object,)),
    "parent": Function(parent_of, (object,)),
    "root": Function(lambda _, message: message, (object,)),
    "rand": Function(lambda bound: random.random() * _positive(bound, "rand()"), (float,)),
    "randint": Function(lambda bound: random.randrange(_positive(bound, "randint()")), (int,), int),
    "now": Function(lambda _=None: int(time.time()), (object,), int, optional=1),
    "rfc3339": Function(_timestamp, (object,), str, optional=1),
}
LOCATORS = frozenset({"key", "parent"})
RANDOM = frozenset({"rand", "randint"})
PASS_MISSING = frozenset({"upper", "lower", "trim", "reverse"})
