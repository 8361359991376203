"""The canvas's panels and mouse handling, without a browser."""

import bisect
import re
import sys
import threading

import httpx
import ipywidgets
import pytest
from ipywidgets.widgets.widget import _instances
from pydantic import BaseModel

import flownb
from flownb.canvas.targets import Target
from flownb.canvas.widget.board import Page
from flownb.canvas.widget.canvas import FlowCanvas
from flownb.canvas.widget.frames import Excerpt
from flownb.canvas.widget.status import duration
from flownb.steps.registry import BUILT_IN_MODULES


class Order(BaseModel):
    size: int


def price(order: Order, rate=2, rounded: bool = False):
    """Prices <an> order."""
    if order.size < 0:
        raise ValueError("<script> & token=hunter2hunter2")
    return order.size * rate


class Host:
    can_resume = has_typed_text = False
    notice = ""

    def __init__(self, flow):
        self.flow, self.edits, self.runs = flow, 0, 0

    def run(self):
        self.runs += 1

    def resume(self): ...
    def stop(self): ...
    def take_up_cell(self): ...

    def with_cells_named(self, traceback):
        return traceback

    def send(self, port, message):
        self.flow.send(port, message)

    def edited(self):
        self.edits += 1


class Hand:
    """Works a canvas as the browser would."""

    def __init__(self, text, **names):
        self.flow = flownb.Flow.parse(text, {"price": price, **names})
        self.host = Host(self.flow)
        self.canvas = FlowCanvas(self.flow, self.host, Page())

    def run(self):
        self.canvas.begin("running")
        try:
            self.flow.run()
        finally:
            self.canvas.end()

    def widgets(self, within=None):
        widget = within or self.canvas.widget
        if "flow-hidden" not in widget._dom_classes:
            yield widget
            for child in getattr(widget, "children", ()):
                yield from self.widgets(child)

    def find(self, name):
        return next(
            widget
            for widget in self.widgets()
            if name == getattr(widget, "description", "") or f"flow-{name}" in widget._dom_classes
        )

    @property
    def html(self):
        return "".join(w.value for w in self.widgets() if isinstance(w, ipywidgets.HTML))

    def mouse(self, kind, point, **more):
        board = self.canvas.board
        if isinstance(point, Target):
            point = board.view.to_surface(*board.scene.place_of(point))
        # As on a page that shrinks the canvas to half its width.
        place = {"relativeX": point[0] / 2, "relativeY": point[1] / 2}
        board.handle(
            {"type": kind, "button": 0, "boundingRectWidth": board.size[0] / 2, **place, **more}
        )

    def click(self, *target):
        self.drag(Target(*target), Target(*target))

    def drag(self, start, end):
        self.mouse("mousedown", start)
        self.mouse("mouseup", end)


@pytest.fixture
def hand():
    before, hands = len(_instances), []

    def make(text, **names):
        hands.append(Hand(text, **names))
        return hands[-1]

    yield make
    for each in hands:
        each.canvas.close()
        assert not each.flow.watchers
    assert len(_instances) == before


PRICING = 'each(orders, on_error="continue"):\n    price with retry=0\ncollect'
ORDERS = [{"size": -1 if n % 10 == 3 else n, "password": "hunter2hunter2"} for n in range(25)]


def test_a_step_shows_its_schema_counts_and_samples(hand):
    hand = hand(PRICING, orders=ORDERS)
    hand.run()
    hand.click("step", "price")
    for fact in ("Prices &lt;an&gt; order.", "in: Order", "&quot;integer&quot;", "retry=0"):
        assert fact in hand.html
    assert "25 received · 22 sent · 3 failed" in hand.html
    assert "a message" in hand.html
    assert "{'size': 2, 'password': '***'}" in hand.html
    assert "hunter2" not in hand.html


def test_a_failure_shows_its_input_and_traceback_as_text(hand):
    hand = hand(PRICING, orders=ORDERS)
    hand.run()
    hand.click("failure", "price")
    assert "in price" in hand.html
    assert "ValueError: &lt;script&gt; &amp; token=***" in hand.html
    assert "<script>" not in hand.html
    assert "hunter2" not in hand.html


def test_a_loops_items_are_filtered_and_paged(hand):
    hand = hand(PRICING, orders=ORDERS)
    hand.run()
    hand.click("loop", "each")
    assert [label for label, _ in hand.find("statuses").options] == ["all 25", "ok 22", "failed 3"]
    hand.find("page").value = 3
    assert "21 to 25 of 25" in hand.html
    hand.canvas.catch_up()
    assert "21 to 25 of 25" in hand.html
    hand.find("statuses").value = "failed"
    assert hand.html.count(">failed</td>") == 3
    assert "Traceback" in hand.html


def test_an_outer_item_opens_on_the_failure_inside_it(hand):
    hand = hand(
        'each([[{"size": 1}], [{"size": 1}, {"size": -7}]], on_error="continue"):\n'
        "    inner = each:\n        price"
    )
    hand.run()
    hand.click("loop", "each")
    hand.find("statuses").value = "failed"
    assert "<pre>{&#x27;size&#x27;: -7}</pre>" in hand.html


def test_a_failure_outside_any_loop_opens(hand):
    hand = hand("map({'size': -1})\nprice")
    with pytest.raises(flownb.FlowError):
        hand.run()
    hand.click("failure", "price")
    assert "Traceback" in hand.html


def test_a_wire_shows_its_template_before_and_after_and_is_edited(hand):
    hand = hand('a = map({"n": 4})\nprice\na -> price with map={"size": "{{$.n}}"}')
    hand.run()
    hand.click("wire", "a.out -> price.in")
    assert "{{$.n}}" in hand.html
    assert "<td>{'n': 4}</td>" in hand.html
    assert "<td>{'size': 4}</td>" in hand.html
    hand.find("Edit").click()
    hand.find("retry").value = "2"
    assert hand.flow.to_text().rstrip().endswith("retry=2")
    hand.find("delete").click()
    assert "a.out -> price.in" not in [wire.id for wire in hand.flow.graph.wires]


def test_a_form_comes_from_the_signature_and_each_field_is_one_edit(hand):
    hand = hand("price  # dear\n")
    hand.click("step", "price")
    hand.find("Edit").click()
    hand.find("rounded").value = "True"
    hand.find("timeout").value = "5"
    assert hand.flow.to_text() == "price(rounded=True) with timeout=5  # dear\n"
    hand.find("timeout").value = "-1"
    assert "Not changed: timeout: needs a finite number above 0" in hand.html
    hand.find("undo").click()
    assert hand.find("timeout").value == ""
    hand.find("redo").click()
    assert (hand.find("timeout").value, hand.host.edits) == ("5", 4)


def test_an_argument_and_an_option_of_one_name_stay_apart(hand):
    hand = hand("price")
    hand.canvas.select(Target("step", "price"), "edit")
    argument, option = (w for w in hand.widgets() if getattr(w, "description", "") == "rate")
    argument.value, option.value = "3", "20"
    assert hand.flow.to_text().strip() in ("price(3) with rate=20", "price(rate=3) with rate=20")


def test_the_palette_finds_functions_data_and_built_ins(hand):
    hand = hand("", orders=ORDERS, merge=lambda x: x, step=flownb.step, number=3)
    hand.find("add").click()
    codes = [code for _, code in hand.find("entries").options]
    assert codes[:4] == ["map(merge)", "price", "each(orders)", "each"]
    hand.find("search").value = "WHERE"
    assert hand.find("entries").value == "where"
    hand.find("search").value = "collect"
    hand.find("confirm").click()
    assert "Not changed" in hand.html
    assert hand.flow.to_text() == ""


def test_a_wire_dropped_on_nothing_adds_a_step_on_that_port(hand):
    hand = hand("price")
    hand.drag(Target("out_port", "price", "error"), (3, 3))
    hand.find("search").value = "print"
    hand.find("confirm").click()
    assert hand.flow.to_text() == "price:\n    .error:\n        print"


def test_a_wire_is_dragged_either_way_and_a_bad_one_is_refused(hand):
    hand = hand("str\n---\nlen")
    hand.drag(Target("out_port", "str", "out"), Target("out_port", "len", "out"))
    assert "from an out-port to an in-port" in hand.html
    hand.drag(Target("in_port", "len", "in"), Target("step", "str"))
    assert hand.flow.run(1234).value == 4
    hand.drag(Target("out_port", "str", "out"), Target("in_port", "len", "in"))
    assert "already" in hand.html


def test_steps_are_wrapped_in_a_loop(hand):
    hand = hand("price\nstr\nprint\n", orders=ORDERS)
    hand.click("step", "price")
    hand.find("Wrap in loop").click()
    hand.find("through").value, hand.find("over").value = "str", "each(orders)"
    hand.find("confirm").click()
    assert hand.flow.to_text() == "each(orders):\n    price\n    str\ncollect\nprint\n"


def test_counts_go_with_an_edit(hand):
    hand = hand(PRICING, orders=ORDERS)
    hand.run()
    assert "25 items · 3 failed" in hand.html
    hand.canvas.edit(lambda: hand.flow.set_options("price", {"retry": "1"}))
    assert "25 items" not in hand.html


def test_nothing_is_edited_during_a_run(hand):
    hand = hand("price")
    hand.canvas.begin("running")
    assert not hand.canvas.edit(lambda: hand.flow.remove_step("price"))
    assert list(hand.flow.graph.steps) == ["price"]


def test_the_send_box_takes_json_only(hand):
    hand = hand("map({'size': 0})\nprice")
    hand.click("in_port", "price", "in")
    text = next(w for w in hand.widgets() if isinstance(w, ipywidgets.Textarea))
    text.value = "{size: 4}"
    hand.find("confirm").click()
    assert "not JSON" in hand.html
    text.value = '{"size": 4}'
    hand.find("confirm").click()
    assert hand.flow.last.value == 8


def test_a_double_click_on_run_runs_once(hand, monkeypatch):
    monkeypatch.setattr("flownb.canvas.widget.canvas.QUEUED_PRESS_SECONDS", 60)
    hand = hand("price")
    hand.find("run").click()
    hand.find("run").click()
    assert hand.host.runs == 1


def test_zoom_keeps_the_point_under_the_mouse_and_fit_shows_all(hand):
    hand = hand("\n".join(["str"] * 200))
    assert "The flow goes on" in hand.html
    board = hand.canvas.board
    under = board.view.to_scene(100, 80)
    hand.mouse("wheel", (100, 80), deltaY=-50)
    assert board.view.zoom > 1
    assert board.view.to_scene(100, 80) == pytest.approx(under)
    hand.find("fit").click()
    assert board.scene.height * board.view.zoom == pytest.approx(board.size[1])


def test_a_flow_taller_than_2_400_pixels_is_cut_off(hand):
    def is_cut_off(steps):
        return "The flow goes on" in hand("str\n" * steps).html

    least = bisect.bisect_left(range(200), True, key=is_cut_off)
    fits, too_tall = (hand("str\n" * steps).canvas.board for steps in (least - 1, least))
    assert 2_300 < fits.scene.height * fits.view.zoom <= fits.size[1] <= 2_400
    assert too_tall.scene.height * too_tall.view.zoom > too_tall.size[1] == 2_400


def test_a_table_says_exactly_what_it_leaves_out():
    from pandas import DataFrame

    for rows, columns, left_out in [
        (20, 20, ""),
        (21, 1, "11 rows"),
        (1, 21, "1 column"),
        (500, 50, "490 rows and 30 columns"),
    ]:
        excerpt = Excerpt.of(DataFrame([["x"] * columns] * rows))
        assert excerpt.left_out == left_out
        shown = (rows if rows <= 20 else 10) * min(columns, 20)
        assert excerpt.html().count("<td>x</td>") == shown


def test_awkward_values_still_show():
    from pandas import DataFrame

    class Rude:
        def __repr__(self):
            raise RuntimeError

    values = [Rude(), 10**5000, [10**5000], "\ud800", "x" * 10**6, list(range(10**6)), None, b"\0"]
    excerpt = Excerpt.of(DataFrame({"value": values, 7: 1.5}, dtype=object))
    assert len(excerpt.html().encode()) < 3000
    assert "<Rude>" in excerpt.text()


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(2e-5, "20 µs"), (0.25, "250 ms"), (3.14, "3.1 s"), (125, "2 min 5 s"), (7500, "2 h 5 min")],
)
def test_durations_are_short(seconds, text):
    assert duration(seconds) == text


def test_a_signals_button_sends_its_message(hand):
    hand = hand('signal({"size": 21})\nprice')
    hand.click("step", "signal")
    assert hand.find("control").description == "Send"
    hand.find("control").click()
    assert hand.flow.last.value == 42


def test_every_page_of_every_built_in_opens(hand):
    for name in set(BUILT_IN_MODULES) - {"collect", "merge", "join"}:
        one = hand("")
        one.canvas.edit(lambda one=one, name=name: one.flow.add_step(name))
        for step in one.flow.graph.steps:
            for page in ("about", "edit", "wrap", "add", "send"):
                one.canvas.select(Target("step", step), page)
                assert one.find("close")
        assert name in one.flow.graph.steps


def test_a_frame_is_drawn_before_the_first_step_begins(hand):
    made = hand("peek", peek=lambda _: made.html)
    made.run()
    assert ">Running<" in made.flow.last.value


def test_a_run_that_python_has_started_is_shown_and_bars_edits_and_a_second_run(hand):
    def peek(_):
        made.canvas.notice_runs()
        made.canvas.send("peek.in", None)
        return made.html, made.canvas.edit(lambda: made.flow.remove_step("peek"))

    made = hand("peek", peek=peek)
    html, was_edited = made.flow.run().value
    assert (">Running<" in html, was_edited) == (True, False)
    made.canvas.notice_runs()
    assert ">Done<" in made.html
    assert made.find("run")


def test_a_served_flows_failure_still_shows_after_a_later_run(hand):
    hand = hand('http_server\nprice with map="{{$.body}}"')
    with hand.flow.serve() as server:
        for size in (-1, 1):
            httpx.post(server.url, json={"size": size}, trust_env=False)
        hand.canvas.refresh()
        assert server.counts == {"failed": 1, "ok": 1}
        assert re.search(r"http_server: 2 runs, <b[^>]*>1 failed</b>", hand.html)


def test_a_frame_can_be_drawn_after_python_has_removed_the_selected_step(hand):
    hand = hand("str\nlen")
    hand.run()
    hand.click("step", "len")
    hand.flow.remove_step("len")
    hand.canvas.notice_runs()
    assert list(hand.canvas.board.scene.layout.graph.steps) == ["str"]


def test_the_form_sets_the_cache_and_the_panel_counts_what_it_reused(hand):
    hand = hand("each([{'size': 1}, {'size': 1}]):\n    price\n")
    hand.canvas.select(Target("step", "price"), "edit")
    hand.find("cache").value = "True"
    assert hand.flow.to_text().endswith("price with cache=True\n")
    hand.run()
    hand.canvas.select(Target("step", "each"))
    hand.canvas.select(Target("step", "price"))
    assert "1 reused" in hand.html


def test_a_click_leaves_the_switch_interval_as_it_was(hand):
    def timers():
        return [each for each in threading.enumerate() if each.name == "flownb-haste"]

    for timer in timers():
        timer.join()
    usual = sys.getswitchinterval()
    hand("price").click("step", "price")
    assert sys.getswitchinterval() < usual
    for timer in timers():
        timer.join()
    assert sys.getswitchinterval() == usual
