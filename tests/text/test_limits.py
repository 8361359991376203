"""The limits of a flow's text, at the numbers that docs/reference/limits.md gives."""

import pytest

from flownb import DefinitionError, Flow


def indented(lines):
    return "".join(f"{' ' * depth}{line}\n" for depth, line in enumerate(lines))


def levels(count):
    """Blocks within blocks, as loops would meet their own limit first."""
    return indented([*(["str:", ".error:"] * count)[:count], "str"])


@pytest.mark.parametrize(
    ("text_of", "most", "words"),
    [
        (lambda count: "str #".ljust(count, "x"), 1_000_000, "1,000,000"),
        (lambda count: "str\n" * count, 5_000, "5,000 steps"),
        (lambda count: "a = str\nb = str\n" + "a -> b\n" * count, 10_000, "10,000 wire lines"),
        (lambda count: f"print({'1,' * count})", 1_000, "1,000 arguments"),
        (
            lambda count: "fork:\n" + "".join(f" .p{n}:\n  pass\n" for n in range(count)),
            256,
            "256 blocks",
        ),
        (
            lambda count: "fork\n---\nstr\n" + "".join(f"fork.p{n} -> str\n" for n in range(count)),
            256,
            "256 ports",
        ),
        (levels, 64, "64 levels"),
        (lambda count: indented(["each:"] * count + ["str"]), 32, "32 deep"),
        (lambda count: "array_split\n" * count, 32, "32 deep"),
        (lambda count: "map" + "(" * count + "1" + ")" * count, 100, "100 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_most_parses_and_one_more_is_refused(text_of, most, words):
    assert Flow.parse(text_of(most)).graph.steps
    with pytest.raises(DefinitionError, match=words):
        Flow.parse(text_of(most + 1))


def test_the_last_200_edits_can_be_undone():
    flow = Flow.parse("edit_0 = str")
    for count in range(201):
        flow.rename_step(f"edit_{count}", f"edit_{count + 1}")
    assert [flow.undo() for _ in range(201)] == [True] * 200 + [False]
    assert list(flow.graph.steps) == ["edit_1"]
