import time
from datetime import datetime

import pytest

from flownb.expressions import ExpressionError
from flownb.expressions.functions import FUNCTIONS

DATA = {"xs": [1, 2, 6], "o": {"a": 1, "b": 2}, "empty": [], "words": ["a", "b"], "flags": [True]}
EXACT = {
    "length($.xs)": 3,
    "length('añb')": 3,
    "length($.o)": 2,
    "length(null)": 0,
    "size($.xs)": 3,
    "size($.o)": 2,
    "size('abc')": 0,
    "first($.xs)": 1,
    "first('abc')": None,
    "last($.xs)": 6,
    "last($.empty)": None,
    "sum($.xs)": 9,
    "sum($.o)": 3,
    "sum($.empty)": 0,
    "sum(4)": 4,
    "avg($.o)": 1.5,
    "avg($.empty)": 0,
    "avg(4)": 4,
    "min($.o)": 1,
    "max($.o)": 2,
    "max($.empty)": None,
    "UPPER('é')": "É",
    "lower('É')": "é",
    "trim(' a b\\n')": "a b",
    "reverse('añb')": "bña",
    "split('a,b', ',')": ["a", "b"],
    "split('añ', '')": ["a", "ñ"],
    "join($.words, '-')": "a-b",
    "join($.empty, '-')": "",
    "contains('abc', 'b')": True,
    "hasPrefix('abc', 'b')": False,
    "hassuffix('abc', 'bc')": True,
    "replace('a.a.', '.', '$1')": "a$1a$1",
    "index('ñab', 'b')": 2,
    "substr('ñabc', 1, 2)": "ab",
    "substr('abc', -9, 2)": "ab",
    "substr('abc', -2, 9)": "bc",
    "substr('abc', 9)": "",
    "b64encode('é')": "w6k=",
    "b64encode(1)": None,
    "b64encoden('é')": "w6k",
    "b64decode('w6k')": "é",
    "b64decode('w6k=')": "é",
    "b64decode(null)": None,
    "string(1234567.0)": "1234567",
    "string(null)": "null",
    "string('a')": "a",
    "string($.o)": '{"a":1,"b":2}',
    "string($.xs)": "[1,2,6]",
    "not($.empty)": True,
    "abs(-2)": 2,
    "ceil(-1.5)": -1,
    "floor(-1.5)": -2,
    "trunc(-1.5)": -1,
    "round(-2.5)": -3,
    "round(0.49999999999999994)": 0,
    "round(9007199254740993)": 9007199254740993,
    "round(2.675, 2)": 2.68,
    "round(-0.125, 2)": -0.13,
    "round(1250, -2)": 1300,
    "round(1.5, 1000000000)": 1.5,
    "round(1.5, -1000000000)": 0,
    "number(' -007 ')": -7,
    "number('9007199254740993')": 9007199254740993,
    "number('.5e1')": 5.0,
    "number(2.5)": 2.5,
    "number('')": None,
    "number(null)": None,
    "roundtoeven(2.5)": 2,
    "logb(10)": 3,
    "pow10(25)": 10**25,
    "pow10(-2)": 0.01,
    "factorial(5.0)": 120,
    "key($.o.a)": "a",
    "parent($.xs[0])": [1, 2, 6],
    "root($.o)": DATA,
    "randint(1)": 0,
}
ROUNDED = {
    "sqrt(2)": 1.4142136,
    "cbrt(-27)": -3,
    "exp(1)": 2.7182818,
    "exp2(0.5)": 1.4142136,
    "expm1(1)": 1.7182818,
    "log(10)": 2.3025851,
    "log2(8)": 3,
    "log10(100)": 2,
    "log1p(1)": 0.6931472,
    "sin(1)": 0.8414710,
    "cos(1)": 0.5403023,
    "tan(1)": 1.5574077,
    "asin(1)": 1.5707963,
    "acos(0.5)": 1.0471976,
    "atan(1)": 0.7853982,
    "sinh(1)": 1.1752012,
    "cosh(1)": 1.5430806,
    "tanh(1)": 0.7615942,
    "asinh(1)": 0.8813736,
    "acosh(2)": 1.3169579,
    "atanh(0.5)": 0.5493061,
    "erf(1)": 0.8427008,
    "erfc(1)": 0.1572992,
    "gamma(5)": 24,
    "erfinv(0.5)": 0.4769363,
    "erfcinv(erfc(6))": 6,
    "j0(1)": 0.7651977,
    "j1(1)": 0.4400506,
    "y0(1)": 0.08825696,
    "y1(1)": -0.7812128,
}


@pytest.mark.parametrize(("expression", "expected"), EXACT.items())
def test_exact(value, expression, expected):
    result = value(expression, DATA)
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(("expression", "expected"), ROUNDED.items())
def test_rounded(value, expression, expected):
    assert value(expression) == pytest.approx(expected)


def test_no_function_is_left_out():
    tested = {expression.partition("(")[0].lower() for expression in [*EXACT, *ROUNDED]}
    assert tested | {"rand", "now", "rfc3339"} == set(FUNCTIONS)


def test_random_numbers_are_drawn_for_each_element(value):
    assert all(0 <= value("rand(2)") < 2 for _ in range(50))
    assert 0 < len(value("$[?(randint(2) == 0)]", [0] * 200)) < 200


def test_clock(value):
    before = int(time.time())
    readings = [value("now()"), value("now($)")]
    for call in ("RFC3339()", "RFC3339($)"):
        readings.append(datetime.fromisoformat(value(call, {})).timestamp())
    assert all(before <= reading <= time.time() for reading in readings)


@pytest.mark.parametrize(
    ("zone", "expected"), [("UTC0", "1970-01-02T00:00:00Z"), ("EET-2", "1970-01-02T02:00:00+02:00")]
)
def test_timestamps_are_local(value, monkeypatch, zone, expected):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        written = value("RFC3339(86400.5)")
    time.tzset()
    assert written == expected


@pytest.mark.parametrize(
    "expression",
    [
        *("length(1)", "sum($.words)", "sum($.flags)", "avg(null)", "upper(null)", "trim(1)"),
        *("reverse($.xs)", "split(1, ',')", "join($.xs, ',')", "join('ab', ',')", "abs('1')"),
        *("contains($.words, 'a')", "substr('abc', 1, -1)", "substr('abc', 0.5)", "abs(true)"),
        *("b64decode('*')", "b64decode('/w==')", "sqrt(-1)", "log(0)", "logb(0)", "y0(-1)"),
        *("erfinv(2)", "erfcinv(0)", "pow10(0.5)", "factorial(-1)", "rand(0)", "randint(0.5)"),
        *("RFC3339(1740000000000)", "RFC3339('1740000000')", "RFC3339(null)"),
    ],
)
def test_a_wrong_argument_names_the_function(value, expression):
    with pytest.raises(ExpressionError) as caught:
        value(expression, DATA)
    assert caught.value.reason.startswith(expression.partition("(")[0] + "()")
