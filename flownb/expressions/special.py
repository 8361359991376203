"""The functions that ``math`` lacks, worked out in decimal so that a float's last digit is right.

Each raises ValueError outside its domain.
"""

import math
from decimal import Context, Decimal, localcontext
from functools import cache
from statistics import NormalDist

_WORKING = Context(prec=80)  # a series loses up to 26 digits as its terms cancel
_FOR_ANGLES = Context(prec=400)  # the largest float has 309 digits of whole turns
_NEGLIGIBLE = Decimal("1e-45")
_EULER = Decimal("0.57721566490153286060651209008240243104215933593992")
_FAR = 60  # from here on, Hankel's terms become negligible before they grow again


def erfinv(number: float) -> float:
    if not -1 < number < 1:
        raise ValueError
    with localcontext(_WORKING):
        wanted = abs(Decimal(number)) * _pi().sqrt() / 2
        x = Decimal(-NormalDist().inv_cdf((1 - abs(number)) / 2) / math.sqrt(2))
        for _ in range(3):  # Newton's method, from a guess that is good to about 15 digits
            x += wanted * (x * x).exp() - _scaled_erf(x)
    return math.copysign(float(x), number)


def bessel_j(order: int, number: float) -> float:
    """Of order 0 or 1."""
    value = _bessel(order, abs(number), is_second_kind=False)
    return -value if order and number < 0 else value


def bessel_y(order: int, number: float) -> float:
    """Of order 0 or 1."""
    if number <= 0 or math.isinf(value := _bessel(order, number, is_second_kind=True)):
        raise ValueError
    return value


def _bessel(order: int, number: float, *, is_second_kind: bool) -> float:
    if not math.isfinite(number):
        raise ValueError
    method = _by_power_series if number < _FAR else _by_hankel_expansion
    with localcontext(_WORKING):
        return float(method(order, Decimal(float(number)), is_second_kind))


def _by_power_series(order: int, x: Decimal, is_second_kind: bool) -> Decimal:
    term, harmonics = x / 2 if order else Decimal(1), Decimal(order)
    first_kind, weighted, k = term, term * harmonics, 0
    while abs(term) > _NEGLIGIBLE:
        k += 1
        term *= -x * x / (4 * k * (k + order))
        harmonics += Decimal(2 * k + order) / (k * (k + order))
        first_kind += term
        weighted += term * harmonics
    if not is_second_kind:
        return first_kind
    return (2 * ((x / 2).ln() + _EULER) * first_kind - 2 * order / x - weighted) / _pi()


def _by_hankel_expansion(order: int, x: Decimal, is_second_kind: bool) -> Decimal:
    with localcontext(_FOR_ANGLES):
        phase = (x - (2 * (order + is_second_kind) + 1) * _pi() / 4) % (2 * _pi())
    cosine, sine = _cosine(phase), _cosine(phase - _pi() / 2)
    quarter_turns = (cosine, -sine, -cosine, sine)
    term, total, k = Decimal(1), cosine, 0
    while abs(term) > _NEGLIGIBLE:
        k += 1
        term *= (4 * order - (2 * k - 1) ** 2) / (8 * k * x)
        total += term * quarter_turns[k % 4]
    return total * (2 / (_pi() * x)).sqrt()


def _scaled_erf(x: Decimal) -> Decimal:
    """``erf(x)`` over its own derivative."""
    term, total, k = x, x, 1
    while abs(term) > _NEGLIGIBLE:
        k += 2
        term *= 2 * x * x / k
        total += term
    return total


def _cosine(angle: Decimal) -> Decimal:
    term, total, k = Decimal(1), Decimal(1), 0
    while abs(term) > _NEGLIGIBLE:
        k += 2
        term *= -angle * angle / (k * (k - 1))
        total += term
    return total


@cache
def _pi() -> Decimal:
    """By Gauss and Legendre's method, which doubles the digits each round."""
    with localcontext(_FOR_ANGLES):
        mean, root, rest = Decimal(1), Decimal("0.5").sqrt(), Decimal("0.25")
        for step in range(9):
            rest -= 2**step * ((mean - root) / 2) ** 2
            mean, root = (mean + root) / 2, (mean * root).sqrt()
        return (mean + root) ** 2 / (4 * rest)
