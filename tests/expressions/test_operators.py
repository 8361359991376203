import math

import pytest

from flownb.expressions import ExpressionError

TIME = "'2025-03-01T10:00:00Z'"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("2 ** 3 ** 2", 512),
        ("2 ** -1", 0.5),
        ("-2 ** 2", -4),
        ("(-2) ** 3", -8),
        ("2 * 3 ** 2", 18),
        ("7 / 2", 3.5),
        ("-7 % 3", -1),
        ("7 % -3", 1),
        ("7.0 % 4", 3),
        ("1 << 4 >> 2", 4),
        ("6 & 3", 2),
        ("6 &^ 3", 4),
        ("6 | 3", 7),
        ("6 ^ 3", 5),
        ("1 + 2 << 2", 9),
        ("1 | 2 & 4", 1),
        ("4 | 1 - 1", 4),
        ("5 == 2 + 3", True),
        ("1 - -$.n", 4),
        ("$.n*2-1", 5),
        ("$.n?1:2", 1),
        ("9007199254740993 * 1 + 2", 9007199254740995),
        ("'a' + 'b'", "ab"),
        ("'0' + '0'", "00"),
        ("'n=' + 3", "n=3"),
        ("1.0 + 'x' + true", "1xtrue"),
        ("1 == 1.0", True),
        ("1 == '1'", False),
        ("true == 1", False),
        ("null == false", False),
        ("$.ones == $.trues", False),
        ("$.ones == $.floats", True),
        ("$.ones != $.empty", True),
        ("1 < 2", True),
        ("2 <= 2", True),
        ("'b' > 'a'", True),
        ("'b' >= 'c'", False),
        ("'n/a' > 1", False),
        ("number('2') > 1", True),
        ("null <= 1", False),
        ("true > false", False),
        ("1 < 2 == true", True),
        (r"'order 66' =~ '\d+$'", True),
        (r"'a cat' =~ '\bcat\b'", True),
        ("'É' =~ '(?i)^é$'", True),
        ("'abc' =~ '^b'", False),
        ("null =~ ''", False),
        ("0 || '' || null || $.empty || $.nothing || false || 'last'", "last"),
        ("0 || ''", ""),
        ("1 && 'b'", "b"),
        ("0 && 1 / 0", 0),
        ("1 || 1 / 0", 1),
        ("true || false && false", True),
        ("!$.nothing", True),
        ("!!'a'", True),
        ("$.nothing ? 'yes' : 'no'", "yes"),
        ("$.empty ? 'yes' : 'no'", "no"),
        ("true ? 'a' : true ? 'b' : 'c'", "a"),
        ("true ? false ? 1 : 2 : 3", 2),
        ("true ? null : 1 / 0", None),
        (f"{TIME} + '1h30m'", "2025-03-01T11:30:00Z"),
        (f"{TIME} - '10.5h'", "2025-02-28T23:30:00Z"),
        (f"{TIME} + '-1ns'", "2025-03-01T09:59:59.999999999Z"),
        ("'2025-03-01T23:00:00.5+02:00' + '1h'", "2025-03-02T00:00:00.5+02:00"),
        ("'1m' + '5s'", "65s"),
        ("'1s' - '2500ms'", "-1.5s"),
        (r"'\n\t\\\'\"\u00e9\ud83d\ude00\d'", "\n\t\\'\"é😀\\d"),
        ("TRUE && Null", None),
    ],
)
def test_result(value, expression, expected):
    data = {"n": 3, "ones": [{"a": 1}], "trues": [{"a": True}], "floats": ({"a": 1.0},)}
    result = value(expression, {**data, "empty": [], "nothing": {}})
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("1 / 0", "division by zero"),
        ("1 % 0", "division by zero"),
        ("0 ** -1", "division by zero"),
        ("(-8) ** 0.5", "no fractional power"),
        ("1.5 % 2", "% needs a whole number"),
        ("1 & 0.5", "& needs a whole number"),
        ("1 << -1", "negative"),
        ("1 >> -1", "negative"),
        ("'a' * 3", r"\* needs a number, not a string"),
        ("$ * 3", r"\* needs a number, not a list"),
        ("'%s' % 3", "% needs a number"),
        ("true + 1", "cannot add a boolean and a number"),
        ("'a' + null", "cannot add a string and null"),
        ("$ + $", "cannot add a list and a list"),
        ("-'a'", "- needs a number"),
        (f"{TIME} - {TIME}", "cannot subtract"),
        ("'2025-02-30T10:00:00Z' + '1h'", "calendar"),
        (f"{TIME} + '99999999h'", "too large"),
        ("1 =~ '1'", "=~ needs a string"),
        ("'a' =~ $[0]", "bad regular expression"),
    ],
)
def test_error(value, expression, reason):
    with pytest.raises(ExpressionError, match=reason):
        value(expression, ["("])


def test_constants(value):
    phi = 1.618033988749895
    expected = {
        "pi": math.pi,
        "E": math.e,
        "Phi": phi,
        "sqrt2": 2**0.5,
        "sqrte": math.e**0.5,
        "sqrtpi": math.pi**0.5,
        "sqrtphi": phi**0.5,
        "ln2": 0.693147181,
        "ln10": 2.302585093,
        "log2e": 1.442695041,
        "log10e": 0.434294482,
    }
    assert {name: value(name) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("expression", ["$[0] > 15", "15 <= $[0] ? 'a' : 'b'", "$[?(@ > 15)]"])
def test_a_number_held_as_text_is_not_quietly_out_of_order(value, expression):
    with pytest.raises(ExpressionError, match=r"Put number\(...\) round the text"):
        value(expression, ["20"])
