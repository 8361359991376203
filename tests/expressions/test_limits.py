import math

import pytest

from flownb import DefinitionError, evaluate
from flownb.expressions import (
    ExpressionError,
    TemplateSyntaxError,
    compile_template,
    has_expression,
)


def nested(shape, times, core="$"):
    for _ in range(times):
        core = shape.replace("#", core)
    return core


def in_lists(depth, core=1):
    for _ in range(depth):
        core = [core]
    return core


@pytest.mark.parametrize(
    "expression",
    [
        *("9 ** 9 ** 9", "2 ** 10 ** 400", "10.0 ** 400", "1 << 10 ** 12", "exp(1000)"),
        *("factorial(10 ** 9)", "factorial(10 ** 400)", "pow10(10 ** 9)", "10 ** 400 / 3"),
        "10 ** 3000 * 10 ** 3000",
        nested("replace(#, 'a', '" + "a" * 100 + "')", 8, "'a'"),
        "join(split($.text, ''), $.text)",
        "string($['text'" + ",'text'" * 999 + "])",
    ],
)
def test_a_blow_up_is_refused(value, expression):
    with pytest.raises(ExpressionError, match=r"too large|digits|characters"):
        value(expression, {"text": "a" * 100_000})


def test_large_results_below_the_limits_are_exact(value):
    assert value("string(10 ** 3999)") == "1" + "0" * 3999
    assert value("factorial(1000)") == math.factorial(1000)
    assert value("1 ** 10 ** 100 + (0 << 10 ** 100) + (1 >> 10 ** 100)") == 1


@pytest.mark.parametrize(
    ("template_of", "most", "result", "words"),
    [
        (lambda count: "{{'" + "a" * (count - 2) + "'}}", 10_000, "a" * 9_998, "10,000 characters"),
        (lambda count: "{{" + nested("abs(#)", count, "1") + "}}", 90, 1, "90 levels"),
        (lambda count: "{{" + nested("$[#]", count, "0") + "}}", 15, 0, "15 levels"),
        (lambda count: in_lists(count, "{{$[0]}}"), 100, in_lists(100, 0), "100 levels"),
    ],
    ids=["characters", "nesting", "square brackets", "a template's nesting"],
)
def test_the_most_is_evaluated_and_one_more_is_refused(template_of, most, result, words):
    assert evaluate(template_of(most), [0]) == result
    with pytest.raises(DefinitionError, match=words):
        evaluate(template_of(most + 1), [0])


@pytest.mark.parametrize(
    ("expression", "result"),
    [("$[0]..a", []), ("$[0] == $[1]", True), ("string($[0])", nested("[#]", 200, "1"))],
    ids=["searched", "compared", "written"],
)
def test_data_may_nest_200_levels(value, expression, result):
    assert value(expression, [in_lists(200), in_lists(200)]) == result
    with pytest.raises(ExpressionError, match="200 levels"):
        value(expression, [in_lists(202), in_lists(202)])


def test_a_whole_number_may_have_about_4_000_digits(value):
    assert value("10 ** $", 3_999) == 10**3_999
    with pytest.raises(ExpressionError, match="4,000 digits"):
        value("10 ** $", 4_001)


@pytest.mark.parametrize(
    ("expression", "longest"),
    [
        ("$ + $", 25_000_000),
        ("b64encode($)", 37_500_000),
        ("replace($, 'a', 'aaaaaaaaaa')", 5_000_000),
    ],
)
def test_text_may_grow_to_50_million_characters(value, expression, longest):
    assert len(value(expression, "a" * longest)) == 50_000_000
    with pytest.raises(ExpressionError, match="50,000,000 characters"):
        value(expression, "a" * (longest + 1))


@pytest.mark.parametrize(("expression", "one"), [("split($, '')", "a"), ("$[*]", [0])])
def test_5_million_values_may_be_split_off_or_visited(value, expression, one):
    assert len(value(expression, one * 5_000_000)) == 5_000_000
    with pytest.raises(ExpressionError, match=r"5,000,000 (parts|values)"):
        value(expression, one * 5_000_001)


@pytest.mark.parametrize(("expression", "count"), [("$[?($[@:])]", 2_500), ("$..*", 5_000_001)])
def test_filters_and_descents_count_their_visits(value, expression, count):
    with pytest.raises(ExpressionError, match="5,000,000 values"):
        value(expression, [0] * count)


def test_a_pattern_cannot_run_away(value):
    assert value("$ =~ '^(a+)+$'", "a" * 100_000 + "!") is False
    with pytest.raises(TemplateSyntaxError, match="bad regular expression"):
        value("$ =~ '((a{1000}){1000}){1000}'")
    assert value("$ =~ $", "a" * 10_000) is True
    with pytest.raises(ExpressionError, match="10,000 characters"):
        value("$ =~ $", "a" * 10_001)


SHAPES = ["(#)", "-#", "!#", "abs(#)", "1**#", "$[#]", "$[?(#)]", "$[?#]", "0?0:(#)", "1?#:0"]
SHAPES += [
    "0||(#)",
    "$[?@&&#]",
    "$[#+@.length]",
    "$[*][@[#]]",
    "$[?0?0:#]",
    "$[*][(@[#]):]",
    "$[*][@+#]",
    "$[@.*[#]]",
]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_depth_compiles_or_is_refused(shape):
    compile_template("{{" + nested(shape, 7) + "}}")
    with pytest.raises(TemplateSyntaxError, match="levels deep"):  # noqa: PT012
        for times in range(8, 92):
            compile_template("{{" + nested(shape, times) + "}}")
    with pytest.raises(TemplateSyntaxError, match=r"levels deep|10,000 characters"):
        compile_template("{{" + nested(shape, 2000) + "}}")


def test_long_is_not_deep(value):
    assert value("+".join(["$"] * 1000), 1) == 1000
    assert value("||".join(f"$=={n}" for n in range(500)), 499) is True
    assert value("".join(f"$=={n}?{-n}:" for n in range(500)) + "0", 499) == -499
    assert value("$" + "[0]" * 1000 + "==null", []) is True


@pytest.mark.parametrize("piece", ["{", "{{ ", "{{'", "\\'", "{{\"'"])
def test_scanning_is_linear(piece):
    assert not has_expression("{{'" + piece * 100_000)


def test_what_holds_itself_is_refused(value):
    loop, other = [], []
    loop += [loop, loop]
    other += [other, other]
    with pytest.raises(TemplateSyntaxError, match="100 levels"):
        compile_template(loop)
    for expression in ("$..a", "string($)", "$[0] == $[1]"):
        with pytest.raises(ExpressionError, match="nested"):
            value(expression, [loop, other])


@pytest.mark.parametrize(
    ("expression", "data"),
    [
        ("string($)", lambda: ["a" * 50_000_001]),
        ("$ + 'a'", lambda: "a" * 50_000_000),
        ("split($, ',')", lambda: "," * 5_000_000),
    ],
)
def test_the_last_part_counts_towards_a_limit(value, expression, data):
    with pytest.raises(ExpressionError, match=r"50,000,000 characters|5,000,000 parts"):
        value(expression, data())
