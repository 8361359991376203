"""Code for operators and conversions: Python's own where the types allow, else the general call.

A call costs more than most operators do, so each test here picks out operands on which Python
and `operators` or `values` agree.
"""

from collections.abc import Callable
from types import NoneType
from typing import Any

from . import limits, operators, values
from .code import Code, Value
from .times import could_be_temporal

_COERCIONS = {str: values.as_string, int: values.as_whole, float: values.as_number}


def _is(value: Value, wanted: type) -> str:
    """A test that *value* is of the *wanted* type, where ``float`` is any number."""
    types = (int, float) if wanted is float else (wanted,)
    if value.type is not object:
        return str(value.type in types)
    return "(" + " or ".join(f"type({value.name}) is {each.__name__}" for each in types) + ")"


def _all(*tests: str) -> str:
    if "False" in tests:
        return "False"
    return " and ".join(test for test in tests if test != "True") or "True"


def _either(quick: str, tests: list[str], general: str) -> str:
    """Source for *quick* if any of the *tests* holds, and otherwise for *general*."""
    if "True" in tests:
        return quick
    test = " or ".join(test for test in tests if test != "False")
    return f"{quick} if {test} else {general}" if test else general


def _not_temporal(left: Value, right: Value) -> str:
    if any(
        side.is_constant and not could_be_temporal(str(side.constant)) for side in (left, right)
    ):
        return "True"
    # Times and durations start with a digit, sign or point, which all sort before the colon.
    return f"({right.name} > ':' or {left.name} > ':')"


def _quick_when(symbol: str, left: Value, right: Value) -> list[str]:
    """Tests under which Python's operator of the same spelling gives the right result."""
    numbers, wholes, strings = (
        _all(_is(left, kind), _is(right, kind)) for kind in (float, int, str)
    )
    one_is_constant = left.is_constant or right.is_constant
    if symbol in operators.ORDERINGS:
        return [numbers, strings]
    if symbol in ("==", "!="):  # two NaNs are equal here, and no constant is NaN
        booleans = _all(_is(left, bool), _is(right, bool))
        return [strings, numbers if one_is_constant else wholes, booleans]
    if symbol == "+":
        short = f"len({left.name}) + len({right.name}) <= {limits.TEXT_LENGTH}"
        if one_is_constant:  # this is on the way of many a template, so it is one look-up
            constant, other = (left, right) if left.is_constant else (right, left)
            short = f"len({other.name}) <= {limits.TEXT_LENGTH - len(str(constant.constant))}"
        joins = "False" if strings == "False" else _all(strings, _not_temporal(left, right), short)
        return [joins, numbers]
    if symbol == "*":
        return [_all(numbers, _modest(left), _modest(right))]
    if symbol == "%":
        return [_all(wholes, f"{left.name} >= 0", f"{right.name} > 0")]
    if symbol in ("&", "|", "^"):
        return [wholes]
    return [numbers] if symbol in ("-", "/") else []


def _modest(factor: Value) -> str:
    if factor.is_constant:
        return str(factor.type in values.NUMBERS and abs(factor.constant) < 2**64)
    return f"(type({factor.name}) is float or {factor.name}.bit_length() < 64)"


def binary(code: Code, symbol: str, left: Value, right: Value) -> str:
    """Source for ``left symbol right``."""
    if symbol in ("==", "!=") and NoneType in (left.type, right.type):
        name = right.name if left.type is NoneType else left.name
        unusual = f"type({name}) not in {code.bind(values.NEVER_NULL)}"
        is_null = f"{name} is None or {unusual} and {code.call(values.is_null, name)}"
        return is_null if symbol == "==" else f"not ({is_null})"
    general = code.call(operators.OPERATORS[symbol], left.name, right.name)
    return _either(f"{left.name} {symbol} {right.name}", _quick_when(symbol, left, right), general)


def negation(code: Code, value: Value) -> Value:
    general = code.call(operators.negate, value.name)
    return code.assign(_either(f"-{value.name}", [_is(value, float)], general))


def truth(code: Code, value: Value, judge: Callable[[Any], bool] = values.truthy) -> str:
    """Source for use as a condition."""
    tests = [_is(value, kind) for kind in (bool, str, int)]
    return (
        f"({_either(value.name, [*tests, f'{value.name} is None'], code.call(judge, value.name))})"
    )


def coerced(code: Code, value: Value, wanted: type, user: str) -> str:
    """Source for *value* as an argument of the *wanted* type."""
    if wanted is object:
        return value.name
    general = code.call(_COERCIONS[wanted], value.name, code.bind(user))
    return _either(value.name, [_is(value, wanted)], general)


def text(code: Code, value: Value) -> Value:
    name = value.name
    small = _all(_is(value, int), f"{name}.bit_length() < 64")
    general = _either(f"f'{{{name}}}'", [small], code.call(values.to_text, name))
    return code.assign(_either(name, [_is(value, str)], general), str)
