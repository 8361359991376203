import itertools

import pytest

from flownb.canvas.layout import layout
from flownb.engine import Component
from flownb.graph.model import Port
from tests.canvas.drawn import CYCLE, NESTED, SMALL, graph_of


def test_a_small_loop_is_one_straight_line():
    laid = layout(graph_of(SMALL))
    boxes = list(laid.boxes.values())
    assert all(a.right < b.x and a.y == b.y for a, b in itertools.pairwise(boxes))
    assert [len(points) for points in laid.routes.values()] == [2, 2, 2]


@pytest.mark.parametrize(("text", "loop"), [(SMALL, "each"), (NESTED, "each_2")])
def test_the_dashed_line_arches_over_the_body(text, loop):
    laid = layout(graph_of(text))
    _, left, right, _ = laid.closers[loop]
    outline = laid.outlines[loop]
    assert left[0] < outline.x < outline.right < right[0]
    assert left[1] == right[1] < outline.y


def test_branches_are_stacked_in_text_order():
    boxes = layout(graph_of(NESTED)).boxes
    assert boxes["fork"].y == boxes["get_weather"].y < boxes["map"].y < boxes["flights_from"].y


@pytest.mark.parametrize("max_width", [400, 900])
def test_a_long_chain_wraps_like_lines_of_text(max_width):
    laid = layout(graph_of("work\n" * 50), max_width)
    places = [(box.y, box.x) for box in laid.boxes.values()]
    assert places == sorted(places)
    assert max_width - 150 < laid.width <= max_width


def test_a_chain_longer_than_the_recursion_limit():
    assert layout(graph_of("work\n" * 1200)).width <= 900


def test_nested_loops_fit_a_notebook():
    assert layout(graph_of(NESTED)).width <= 900


def test_each_chain_starts_a_line_of_its_own():
    boxes = layout(graph_of("a = work\nb = work\n---\nc = work")).boxes
    assert boxes["c"].x == boxes["a"].x
    assert boxes["c"].y > boxes["a"].bottom


def test_the_wire_that_closes_a_cycle_goes_back_under_the_steps():
    laid = layout(graph_of(CYCLE))
    (points,) = [points for wire, points in laid.routes.items() if wire.target == "fetch"]
    assert points[-1][0] < points[0][0]
    assert max(y for _, y in points) > max(box.bottom for box in laid.boxes.values())


def test_ports_sit_on_their_declared_sides():
    class Compass(Component):
        ports = (
            Port.input("west"),
            Port.input("north", side="top"),
            Port.output("east"),
            Port.output("south", side="bottom"),
        )

    laid = layout(graph_of("compass = Compass", Compass=Compass))
    box = laid.boxes["compass"]
    places = {key[1]: laid.port_place("compass", key) for key in laid.cards["compass"].sockets}
    assert set(places) == {"west", "north", "east", "south", "error"}
    assert (places["west"][0], places["east"][0]) == (box.x, box.right)
    assert (places["north"][1], places["south"][1]) == (box.y, box.bottom)


@pytest.mark.parametrize(
    ("text", "details"),
    [
        ("work\nwork", ()),
        ("clean = work", ("work",)),
        ("work(3) with retry=2", ("3", "retry=2")),
        ("where(lambda row: row > 2)", ("row > 2",)),
        ('where("{{$.delay > 15}}")', ("$.delay > 15",)),
        ('work("earthquakes.json", at="features")', ('"earthquakes.json",', 'at="features"')),
        ("work(\n    1,\n    2,\n)", ("1, 2,",)),
        ('work(token="sk-12345")', ('token="***"',)),
    ],
)
def test_what_a_card_says_under_its_name(text, details):
    assert list(layout(graph_of(text)).cards.values())[-1].details == details
