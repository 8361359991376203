"""The Bessel functions and erfinv give the float nearest to what mpmath works out."""

import decimal
import math
import random

import mpmath
import pytest

from flownb import ExpressionError, evaluate

PRECISE = mpmath.MPContext()
PRECISE.dps = 40
DRAW = random.Random(0)
SIZES = [
    *(DRAW.uniform(0, 100) for _ in range(40)),
    *(10 ** DRAW.uniform(-300, 300) for _ in range(20)),
    *(math.nextafter(60, 0), 60, 1.7e308),
    *(float(PRECISE.besseljzero(0, n)) for n in (1, 30)),
    *(float(PRECISE.besselyzero(1, n)) for n in (1, 30)),
]


@pytest.mark.parametrize("name", ["j0", "j1", "y0", "y1"])
def test_bessel_functions(name):
    reference = getattr(PRECISE, f"bessel{name[0]}")
    numbers = SIZES if name[0] == "y" else [*SIZES, 0, -2.5, -75.0]
    found = [evaluate(f"{{{{{name}($)}}}}", number) for number in numbers]
    assert found == [float(reference(int(name[1]), number)) for number in numbers]


def test_erfinv():
    numbers = [0, 1e-300, 1e-17, 1e-9, math.nextafter(1, 0), *(DRAW.uniform(-1, 1) for _ in SIZES)]
    found = [evaluate("{{erfinv($)}}", number) for number in numbers]
    assert found == [float(PRECISE.erfinv(number)) for number in numbers]


@pytest.mark.parametrize(
    ("name", "number"), [("y0", 0), ("y1", -1), ("y1", 5e-324), ("j0", math.inf), ("erfinv", -1)]
)
def test_a_result_that_is_no_finite_number_is_refused(name, number):
    with pytest.raises(ExpressionError, match="is not defined for this number"):
        evaluate(f"{{{{{name}($)}}}}", number)


def test_the_notebooks_own_decimal_settings_change_nothing():
    with decimal.localcontext(prec=3, traps=[decimal.Inexact, decimal.FloatOperation]):
        assert evaluate("{{y0($)}}", 70.5) == float(PRECISE.bessely(0, 70.5))
