import random
import re

import pytest

import flownb
from flownb.errors import DefinitionError
from flownb.text.document import Document
from tests.text.support import LETTERS, these, wires
from tests.text.test_wiring import lines

NAMES = {**LETTERS, **{name: lambda text, name=name: text + name for name in "abcd"}}
ROUTE = "each(['']):; >>route(p=lambda _: True):; >>>>.p:"
# The text round the steps, and their indentation.
PLACES = {
    "body": ("each(['']):; {}; collect", 1),
    "open body": ("each(['']):; {}", 1),
    "nested": ("each([['']]):; >>each:; {}; >>collect; collect", 2),
    "top": ("map(lambda _: ''); {}", 0),
    "block": (ROUTE + "; {}; >>f; collect", 3),
    "last block": (ROUTE + "; {}; collect", 3),
}


def text_of(place, order):
    around, depth = PLACES[place]
    return lines(around.format("; ".join(">>" * depth + name for name in order)))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("place", PLACES)
def test_steps_are_put_in_another_order_by_their_wires(place, seed):
    rng = random.Random(seed)
    order = rng.sample("abc", 3)
    flow = flownb.Flow.parse(text_of(place, "abc"), NAMES)
    wanted = wires(flownb.Flow.parse(text_of(place, order), NAMES))
    # As a user would: add what is missing or delete what is too much, until the picture is right.
    for _ in range(40):
        wrong = sorted(wire for wire in wires(flow) ^ wanted if not wire.endswith(">"))
        if not wrong:
            break
        wire = rng.choice(wrong)
        try:
            (flow.connect if wire in wanted else flow.disconnect)(*wire.split(">"))
        except DefinitionError:
            continue
    assert wires(flow) == wanted, flow.to_text()
    outputs = flow.run().outputs()
    assert re.findall(r"'([abc]+)'", str(outputs.values.tolist())) == ["".join(order)]


@pytest.mark.parametrize(
    ("before", "edits", "after"),
    [
        ("each:; >>a; collect; ---; b", "+a>b", "each:; >>a; >>b; collect"),
        ("b; ---; each:; >>a; collect", "+a>b", "each:; >>a; >>b; collect"),
        ("each:; >>pass; collect; ---; b; c", "+each>b", "each:; >>b; >>c; collect"),
        ("b; ---; a", "+a>b", "a; b"),
        ("each:; >>a  # one; >># two; >>b; collect", "+each>b -a>b +b>a -each>a",
         "each:; >># two; >>b; >>a  # one; collect"),
        ("each:; >>a; >>b; collect", "-each>a -a>b +each>b +b>a", "each:; >>b; >>a; collect"),
        ("each:; >>a; >>c; collect; ---; b", "+a>b +b>c -a>c", "each:; >>a; >>b; >>c; collect"),
        ("each:; >>a; collect; ---; b; a -> b", "-a>collect", "each:; >>a; >>b; collect"),
        ("each:; >>a; collect; ---; b; a -> b with retry=1", "-a>collect",
         "each:; >>a; >>b; collect; a -> b with retry=1"),
    ],
)  # fmt: skip
def test_the_text_follows_the_wires(before, edits, after):
    flow = Document(lines(before), LETTERS)
    for edit in edits.split():
        (flow.connect if edit[0] == "+" else flow.disconnect)(*edit[1:].split(">"))
    assert flow.to_text() == lines(after)


def test_a_side_step_adds_no_results_until_it_is_wired_to_collect():
    flow = flownb.Flow.parse(lines("each(['']):; >>a; >>b; collect; ---; c"), NAMES)
    flow.connect("a", "c")
    assert flow.run().value == ["ab"]
    flow.connect("c", "collect")
    assert sorted(flow.run().value) == ["ab", "ac"]
    flow.disconnect("b", "collect")
    assert flow.run().value == ["ac"]


def test_a_handler_keeps_its_way_out_when_a_step_is_wired_after_its_owner():
    flow = Document(lines("each:; >>a:; >>>>.error:; >>>>>>b; collect; ---; c"), LETTERS)
    flow.connect("a", "c")
    assert wires(flow) == these("each>a a.error>b b>collect a>c c>collect collect>")


def test_cutting_a_cycle_leaves_the_way_into_it():
    flow = Document(lines("a; b; c; d; d -> b"), LETTERS)
    flow.disconnect("c", "d")
    assert wires(flow) == these("a>b d>b b>c c>")
