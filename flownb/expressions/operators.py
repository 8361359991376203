"""What each operator means, for operands of any type."""

import math
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from . import limits, times
from .errors import Fault, shortened
from .values import (
    NUMBERS,
    NUMERAL,
    as_number,
    as_string,
    as_whole,
    check_bits,
    check_depth,
    check_length,
    is_null,
    kind_of,
    plain,
    to_text,
)

Binary = Callable[[Any, Any], Any]


def _either_temporal(left: Any, right: Any) -> bool:
    return isinstance(left, times.TEMPORAL) or isinstance(right, times.TEMPORAL)


def _sum(left: Any, right: Any, sign: int) -> Any:
    """``left + sign * right`` for numbers, times and durations; otherwise ``None``."""
    left, right = plain(left), plain(right)
    if type(left) in NUMBERS and type(right) in NUMBERS:
        return left + sign * right
    if type(left) is str and type(right) is str:
        return times.shifted_text(left, right, sign)
    if type(left) is float and is_null(left):  # a blank in a column of times
        return left if type(right) is str and times.could_be_temporal(right) else None
    return times.shifted(left, right, sign) if _either_temporal(left, right) else None


def add(left: Any, right: Any) -> Any:
    if (total := _sum(left, right, 1)) is not None:
        return total
    kinds = type(plain(left)), type(plain(right))
    if str not in kinds or list in kinds or dict in kinds or is_null(left) or is_null(right):
        raise Fault(f"cannot add {kind_of(left)} and {kind_of(right)}")
    left, right = to_text(left), to_text(right)
    check_length(len(left) + len(right))
    return left + right


def subtract(left: Any, right: Any) -> Any:
    if (difference := _sum(left, right, -1)) is None:
        raise Fault(f"cannot subtract {kind_of(right)} from {kind_of(left)}")
    return difference


def negate(value: Any) -> Any:
    return -as_number(value, "-")


def _multiply(left: Any, right: Any) -> Any:
    product = left * right
    if type(product) is int:
        check_bits(product.bit_length())
    return product


def power(base: Any, exponent: Any) -> Any:
    if type(base) is int and type(exponent) is int and exponent > 0 and abs(base) > 1:
        check_bits(min(exponent, limits.INTEGER_BITS + 1) * math.log2(abs(base)))
    if isinstance(result := base**exponent, complex):
        raise Fault("a negative number has no fractional power")
    return result


def _remainder(left: int, right: int) -> int:
    return left % abs(right) if left >= 0 else -(-left % abs(right))


def _places(count: int) -> int:
    if count < 0:
        raise Fault("cannot shift by a negative number")
    return count


def _shift_left(number: int, count: int) -> int:
    if number:
        check_bits(number.bit_length() + count)
    return number << _places(count)


def _on_numbers(symbol: str, apply: Binary) -> Binary:
    return lambda left, right: apply(as_number(left, symbol), as_number(right, symbol))


def _on_wholes(symbol: str, apply: Binary) -> Binary:
    def checked(left: Any, right: Any) -> Any:
        left, right = as_number(left, symbol), as_number(right, symbol)
        if left != left or right != right:
            return math.nan
        return apply(as_whole(left, symbol), as_whole(right, symbol))

    return checked


def equal(left: Any, right: Any, depth: int = 0) -> bool:
    """Deep equality in which a boolean is no number and every kind of null is the same."""
    if left is right:
        return True
    left, right = plain(left), plain(right)
    kind = type(left)
    if kind is type(right) and kind in (list, dict):
        check_depth(depth)
        if kind is list:
            pairs = zip(left, right, strict=True)
            return len(left) == len(right) and all(equal(a, b, depth + 1) for a, b in pairs)
        return left.keys() == right.keys() and all(
            equal(left[key], right[key], depth + 1) for key in left
        )
    if is_null(left) or is_null(right):
        return is_null(left) and is_null(right)
    if _either_temporal(left, right):
        pair = times.comparable(left, right)
        return pair is not None and bool(pair[0] == pair[1])
    if kind in NUMBERS:
        return type(right) in NUMBERS and bool(left == right)
    return kind is type(right) and kind in (str, bool, bytes) and bool(left == right)


def _ordering(holds: Binary) -> Binary:
    def compare(left: Any, right: Any) -> bool:
        left, right = plain(left), plain(right)
        kinds = {type(left), type(right)}
        if kinds <= NUMBERS or kinds == {str}:
            return bool(holds(left, right))
        if _either_temporal(left, right):
            if pair := times.comparable(left, right):
                return bool(holds(*pair))
            if str in kinds:
                raise Fault("to compare with a time write '2025-03-01'; with a duration, '90m'")
        elif kinds & NUMBERS and str in kinds:
            # A quiet false for every '20' > 15 would drop every item, or take the wrong branch.
            text, number = (left, right) if type(left) is str else (right, left)
            if NUMERAL.fullmatch(text) and not is_null(number):
                raise Fault(
                    "one side is a number, and the other is a number held as text. "
                    "Put number(...) round the text"
                )
        return False

    return compare


@lru_cache(maxsize=256)
def compiled_pattern(pattern: str, *, quote: bool = False) -> Any:
    """RE2's matcher, which takes linear time. A fault shows the pattern only if told to *quote*."""
    import re2

    if len(pattern) > limits.PATTERN_LENGTH:
        raise Fault(f"a regular expression may have {limits.PATTERN_LENGTH:,} characters")
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        return re2.compile(pattern.encode(errors="replace"), options)
    except re2.error as error:
        detail = error.args[0].decode(errors="replace")
        detail = shortened(detail) if quote else detail.partition(":")[0]
        raise Fault(f"bad regular expression: {detail}") from None


def _matches(text: Any, pattern: Any) -> bool:
    matcher = compiled_pattern(as_string(pattern, "=~"))
    if is_null(text):
        return False
    return matcher.search(as_string(text, "=~").encode(errors="replace")) is not None


ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
COMPARISONS = frozenset({"==", "!=", "=~", *ORDERINGS})
_ON_NUMBERS: dict[str, Binary] = {"*": _multiply, "/": operator.truediv, "**": power}
_ON_WHOLES: dict[str, Binary] = {
    "%": _remainder,
    "<<": _shift_left,
    ">>": lambda number, count: number >> _places(count),
    "&": operator.and_,
    "&^": lambda left, right: left & ~right,
    "|": operator.or_,
    "^": operator.xor,
}
OPERATORS: dict[str, Binary] = {
    "+": add,
    "-": subtract,
    "==": equal,
    "!=": lambda left, right: not equal(left, right),
    "=~": _matches,
    **{symbol: _ordering(holds) for symbol, holds in ORDERINGS.items()},
    **{symbol: _on_numbers(symbol, apply) for symbol, apply in _ON_NUMBERS.items()},
    **{symbol: _on_wholes(symbol, apply) for symbol, apply in _ON_WHOLES.items()},
}
