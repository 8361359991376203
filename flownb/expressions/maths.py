"""The functions of one number."""

import math
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import partial
from typing import Any

from . import limits
from .errors import Fault
from .operators import power
from .values import check_bits


def _special(name: str, *arguments: float) -> Any:
    from . import special

    return getattr(special, name)(*arguments)


def _erfcinv(number: float) -> float:
    from statistics import NormalDist

    return 0.0 - NormalDist().inv_cdf(number / 2) / math.sqrt(2)


def rounded(number: float, places: int = 0) -> float:
    """Halves go away from zero, as the number is written: 2.675 to 2 places is 2.68."""
    if number != number:
        return number
    whole = math.trunc(number)
    if places:
        written = Decimal(str(number))
        if -places <= int(written.as_tuple().exponent):
            return number
        unit = Decimal(f"1e{min(-places, limits.INTEGER_DIGITS + 1)}")
        exact = written.quantize(unit, context=Context(limits.INTEGER_DIGITS + 2, ROUND_HALF_UP))
        return float(exact) if places > 0 else int(exact)
    if abs(number - whole) < 0.5:
        return whole
    return whole + 1 if number > 0 else whole - 1


def _logb(number: float) -> int:
    if not number or math.isinf(number):
        raise ValueError
    return math.frexp(number)[1] - 1


def factorial(number: int) -> int:
    if number < 0:
        raise Fault("factorial() is not defined for a negative number")
    check_bits(math.lgamma(min(number, limits.INTEGER_BITS) + 1) / math.log(2))
    return math.factorial(number)


def pow10(exponent: int) -> Any:
    return power(10, exponent)


def _within_domain(name: str, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def checked(number: Any) -> Any:
        try:
            return function(number) if number == number else number
        except ValueError:
            raise Fault(f"{name}() is not defined for this number") from None

    return checked


_FROM_MATH = (
    *("ceil", "floor", "trunc", "sqrt", "cbrt", "exp", "exp2", "expm1"),
    *("log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "gamma"),
)
_UNCHECKED: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(math, name) for name in _FROM_MATH},
    "abs": abs,
    "roundtoeven": round,
    "logb": _logb,
    "erfinv": partial(_special, "erfinv"),
    "erfcinv": _erfcinv,
    "j0": partial(_special, "bessel_j", 0),
    "j1": partial(_special, "bessel_j", 1),
    "y0": partial(_special, "bessel_y", 0),
    "y1": partial(_special, "bessel_y", 1),
}
OF_ONE_NUMBER = {name: _within_domain(name, function) for name, function in _UNCHECKED.items()}
