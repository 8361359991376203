from xml.etree import ElementTree

import pytest

from flownb.canvas.layout import layout
from flownb.canvas.svg import to_svg
from flownb.canvas.theme import DARK, LIGHT, TINTS
from flownb.engine import LoopState, StepState
from tests.browser.lab import chromium
from tests.canvas.drawn import NESTED, graph_of, moment

DRAWING_TAGS = {"svg", "style", "defs", "rect", "path", "use", "text"}


def texts(svg):
    elements = [
        (e.tag.partition("}")[2], e.text) for e in ElementTree.fromstring(svg.encode()).iter()
    ]
    assert {tag for tag, _ in elements} <= DRAWING_TAGS
    return [text for tag, text in elements if tag == "text"]


def test_it_names_every_step_and_is_the_same_each_time():
    svg = to_svg(graph_of(NESTED))
    assert set(graph_of(NESTED).steps) <= set(texts(svg))
    assert svg == to_svg(graph_of(NESTED))


@pytest.mark.parametrize("value", ["<script>x</script>", "a & b &amp;", "]]></text>", "地震 😀"])
def test_markup_in_arguments_and_values_stays_text(value):
    svg = to_svg(graph_of(f'work("{value}")\ndebug'), moment({"debug": StepState(control=value)}))
    assert texts(svg) == ["work", f'"{value}"', "debug", value]


def test_characters_that_xml_forbids_or_that_reorder_text_are_replaced():
    snapshot = moment({"debug": StepState(control="a\x00\x1b\ud800\u202e\uffffb")})
    assert texts(to_svg(graph_of("debug"), snapshot))[-1] == "a" + "\ufffd" * 5 + "b"


def test_a_credential_is_hidden_before_its_line_is_cut():
    svg = to_svg(graph_of(f'work("https://example.org/{"x" * 900}?api_key=zq9zq9zq9")'))
    assert "zq9" not in svg


def test_two_hundred_steps_leave_room_in_a_saved_notebook():
    graph = graph_of("each(rows):\n" + "    work with retry=3\n" * 198 + "collect")
    steps = {name: StepState(finished=1_000_000) for name in graph.steps}
    svg = to_svg(
        graph, moment(steps, {"each": LoopState(total=1_000_000, total_is_known=True)}, "ok")
    )
    assert len(svg) * 4 / 3 < 160_000  # as base64


def luminance(color):
    channels = [int(color[i : i + 2], 16) / 255 for i in (1, 3, 5)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("theme", [LIGHT, DARK], ids=lambda theme: theme.name)
def test_all_text_has_the_contrast_that_wcag_asks_for(theme):
    grounds = ["page", "card", "frame", "inner_frame", "red_tint"]
    pairs = [(ink, ground) for ink in ("text", "muted", "red", "amber") for ground in grounds]
    for pair in [*pairs, *TINTS.items()]:
        dark, light = sorted(luminance(theme.colors[ink]) for ink in pair)
        assert (light + 0.05) / (dark + 0.05) >= 4.5, pair


def test_in_a_browser_no_label_outgrows_its_card():
    names = ["W" * 60, "flights_from", "fill_first_trip_list", "地震" * 20, "Землетрясение" * 3]
    graph = graph_of("\n".join(f'{name} = work("{name}", "{name}")' for name in names))
    with chromium() as browser:
        page = browser.new_page()
        page.set_content(to_svg(graph))
        spans = page.evaluate(
            """[...document.querySelectorAll('text')].map(text => text.getBBox())
                .map(box => [box.x, box.x + box.width, box.y + box.height / 2])"""
        )
    boxes = layout(graph).boxes.values()
    assert len(spans) >= 2 * len(names)
    for left, right, y in spans:
        assert any(box.holds((left, y)) and box.holds((right + 4, y)) for box in boxes)
