import pytest

from flownb import Flow
from flownb.canvas.layout import layout
from flownb.canvas.scene import Target, badges, build_scene
from flownb.canvas.shapes import Box, Icon, Path, Text
from flownb.engine import LoopState, StepState
from tests.canvas.drawn import CYCLE, NESTED, SMALL, graph_of, moment


def scene_of(text, snapshot=None, selected=None):
    return build_scene(layout(graph_of(text)), snapshot, selected)


def words(scene):
    return [shape.text for shape in scene.shapes if isinstance(shape, Text)]


def edge_of(scene, step):
    box = scene.layout.boxes[step]
    return next(s.stroke for s in scene.shapes if isinstance(s, Box) and s.rect == box)


@pytest.mark.parametrize(
    ("finished", "loop", "expected"),
    [
        (297, LoopState(total=1707, total_is_known=True), {"work": "297/1,707"}),
        (9, LoopState(total=7, total_is_known=True), {"work": "7/7"}),
        (0, LoopState(total=0, total_is_known=True), {"work": "0/0"}),
        (297, LoopState(total=300), {"work": "297"}),
        (297, LoopState(total=300, fraction=0.426), {"each": "42% read", "work": "297"}),
    ],
)
def test_badges(finished, loop, expected):
    snapshot = moment({"work": StepState(finished=finished)}, {"each": loop})
    assert badges(graph_of(SMALL), snapshot) == expected
    assert set(expected.values()) <= set(words(scene_of(SMALL, snapshot)))


@pytest.mark.parametrize("ahead", [0, 10])
def test_the_total_behind_a_filter_falls_as_items_are_dropped(ahead):
    steps = {"where": StepState(finished=50), "work": StepState(finished=20)}
    loop = LoopState(1, 100, ok=20 + ahead, dropped=30, pending=50 - ahead, total_is_known=True)
    shown = badges(graph_of(SMALL), moment(steps, {"each": loop}))
    assert shown == {"where": "50/100", "work": "20/70"}


@pytest.mark.parametrize("parallel", [1, 4])
def test_a_finished_run_counts_toward_the_items_that_came_to_each_step(parallel):
    flow = Flow.parse(
        f'each(range(100), parallel={parallel}, on_error="continue"):\n'
        '    where("{{$ < 40}}")\n'
        "    invert = map(lambda n: 1 / n)\n"
        '    route(large="{{$ > 0.1}}"):\n'
        "        .large:\n"
        "            str\n"
        "    repr\n",
        {},
    )
    assert badges(flow.graph, flow.run().snapshot()) == {
        "where": "100/100",
        "invert": "40/40",
        "route": "39/39",
        "str": "9/9",
        "repr": "39/39",
    }


def test_there_are_no_badges_before_a_run():
    assert badges(graph_of(SMALL), None) == {}


@pytest.mark.parametrize("regroup", ["split", "batch(2)"])
def test_after_a_split_or_a_batch_a_step_no_longer_counts_items(regroup):
    graph = graph_of(
        f"each(rows):\n    cut = {regroup}\n    each:\n        work\n    collect\n    work\ncollect"
    )
    steps = {name: StepState(finished=12) for name in graph.steps}
    loops = {
        "each": LoopState(total=20, total_is_known=True),
        "each_2": LoopState(total=30, total_is_known=True),
    }
    assert badges(graph, moment(steps, loops)) == {
        "cut": "12/20",
        "each_2": "12",
        "work": "12/30",
        "collect": "12",
        "work_2": "12",
    }


@pytest.mark.parametrize(("text", "step"), [(SMALL, "work"), (NESTED, "get_weather")])
@pytest.mark.parametrize(
    ("count", "shown"), [(2, "2"), (99_999, "99,999"), (654_321, "654k"), (1_290_000, "1.2M")]
)
def test_drops_failures_and_retries_all_show_in_full(text, step, count, shown):
    state = StepState(dropped=count, failed=count, retries=count)
    assert {f"{shown} dropped", f"{shown} failed", f"{shown} retries"} <= set(
        words(scene_of(text, moment({step: state})))
    )


def test_the_failed_step_is_red_and_the_working_one_blue():
    scene = scene_of(SMALL, moment({"where": StepState(working=1)}, failed=["work"]))
    assert [edge_of(scene, name) for name in ("each", "where", "work")] == [
        "card_edge",
        "blue",
        "red",
    ]


def test_nothing_is_marked_as_working_once_the_run_has_ended():
    scene = scene_of(SMALL, moment({"where": StepState(working=1)}, status="cancelled"))
    assert edge_of(scene, "where") == "card_edge"


@pytest.mark.parametrize(
    ("state", "shown"),
    [
        ({"password": "hunter2!"}, "{'password': '***'}"),
        ("two\nlines", "two lines"),
        (0, "0"),
        pytest.param(10**5000, "<int>", id="huge"),
    ],
)
def test_a_components_state_shows_in_short(state, shown):
    assert shown in words(scene_of("debug", moment({"debug": StepState(control=state)})))


def test_a_large_state_is_cut():
    scene = scene_of("debug", moment({"debug": StepState(control=list(range(10_000)))}))
    _, first, second = words(scene)
    assert first.startswith("[0, 1, 2")
    assert "…" in second


def test_only_ports_that_matter_are_named():
    named = words(scene_of(NESTED))
    assert {"weather", "late", "busy", "default", "done"} <= set(named)
    assert named.count("error") == 1
    assert not {"in", "out", "_control", "_settings"} & set(named)


def test_special_wires_look_different():
    def strokes(scene):
        return {(shape.stroke, shape.dashed) for shape in scene.shapes if isinstance(shape, Path)}

    assert strokes(scene_of(NESTED)) == {("wire", False), ("red", False), ("violet", True)}
    cycle = scene_of(CYCLE)
    assert strokes(cycle) == {("wire", False), ("special_wire", False)}
    assert {"braces", "retry"} <= {shape.name for shape in cycle.shapes if isinstance(shape, Icon)}


@pytest.mark.parametrize("text", [NESTED, CYCLE])
def test_everything_can_be_hit_and_selected(text):
    laid = layout(graph_of(text))
    snapshot = moment(failed=["route"])
    scene = build_scene(laid, snapshot)
    targets = [
        *(Target("step", name) for name in laid.boxes),
        *(Target("loop", name) for name in laid.outlines),
        *(Target("wire", wire.id) for wire in laid.routes),
        Target("failure", "route"),
        Target("in_port", "route", "in"),
        Target("out_port", "route", "default"),
        Target("out_port", "route", "error"),
    ]
    for target in targets:
        assert scene.hit(*scene.place_of(target)) == target
        assert build_scene(laid, snapshot, target).shapes != scene.shapes
    assert scene.hit(1, 1) is None


@pytest.mark.parametrize("kind", ["step", "loop", "wire", "failure", "in_port"])
def test_a_selection_that_an_edit_removed_is_ignored(kind):
    gone = Target(kind, "gone")
    scene = scene_of(SMALL, selected=gone)
    assert scene.shapes == scene_of(SMALL).shapes
    with pytest.raises(KeyError):
        scene.place_of(gone)


def test_an_empty_flow_shows_a_hint():
    scene = scene_of("")
    assert words(scene)[0] == "This flow has no steps yet"
    assert scene.hit(scene.width / 2, scene.height / 2) is None
