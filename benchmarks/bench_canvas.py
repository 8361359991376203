"""What the picture costs: drawing a flow, and running one while it is drawn live."""

import time
from functools import partial
from unittest.mock import Mock

from benchmarks.harness import Case
from flownb import Flow
from flownb.canvas.layout import layout
from flownb.canvas.paint import Surface
from flownb.canvas.scene import build_scene
from flownb.canvas.svg import to_svg
from flownb.canvas.widget.board import Page
from flownb.canvas.widget.canvas import FlowCanvas

FRAME_SECONDS = 0.1  # the canvas is sampled ten times a second

TEN_STEPS = """\
each(rows):
    fork:
        .left:
            same with retry=3:
                .error:
                    same
        .right:
            each(rows):
                where(lambda row: row > 0)
            collect
    merge
    same
collect
"""
THREE_PLAIN_STEPS = "each(rows):\n    same\n    same\n    same\ncollect\n"


def same(message):
    return message


def parse(text, rows):
    return Flow.parse(text, {"same": same, "rows": list(range(rows))})


def lay_out_and_paint(graph, snapshot):
    scene = build_scene(layout(graph), snapshot)
    surface = Surface(scene.width, scene.height)
    surface.paint(scene)
    surface.close()


def write_svg(graph, snapshot):
    to_svg(graph, snapshot)


def run_unseen(flow):
    return len(flow.run().value)


def run_live(flow, canvas):
    canvas.begin("running")
    try:
        return run_unseen(flow)
    finally:
        canvas.end()


def cases():
    for tens in (1, 20):
        flow = parse(TEN_STEPS * tens, rows=3)
        picture = flow.graph, flow.run().snapshot()
        yield Case(
            f"lay out and paint {len(flow.graph.steps)} steps",
            len(flow.graph.steps),
            ours={"api": partial(lay_out_and_paint, *picture)},
            peers={"a 100 ms frame": partial(time.sleep, FRAME_SECONDS)},
            goal=1,
            context={"as SVG": partial(write_svg, *picture)},
        )

    items = 1_000_000
    seen, unseen = parse(THREE_PLAIN_STEPS, items), parse(THREE_PLAIN_STEPS, items)
    canvas = FlowCanvas(seen, Mock(notice=""), Page())
    yield Case(
        "a run with the canvas live",
        items,
        ours={"api": partial(run_live, seen, canvas)},
        peers={"with no canvas": partial(run_unseen, unseen)},
        goal=1 / 1.05,
    )
    canvas.close()
