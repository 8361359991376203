"""What it costs to lay a flow out and paint it."""

import time
from functools import partial

from benchmarks.harness import Case, seeded
from flownb import Flow
from flownb.canvas.layout import layout
from flownb.canvas.paint import Surface
from flownb.canvas.scene import build_scene
from flownb.canvas.svg import to_svg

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


def same(message):
    return message


def lay_out_and_paint(graph, snapshot):
    scene = build_scene(layout(graph), snapshot)
    surface = Surface(scene.width, scene.height)
    surface.paint(scene)
    surface.close()


def write_svg(graph, snapshot):
    to_svg(graph, snapshot)


def drawn_text(count):
    """About so many steps, in lines, forks and loops that nest as they are drawn."""
    random, lines = seeded(f"steps {count}"), []
    while len(lines) < count:
        depth = random.randint(0, 4)
        lines += [f"{'    ' * level}each(rows):" for level in range(depth)]
        body = ["same"] * random.randint(1, 4)
        if branches := random.choice((0, 2, 5)):
            body += [
                "fork:",
                *(f"    .b{n}:\n{'    ' * (depth + 2)}same" for n in range(branches)),
                "merge",
            ]
        lines += ["    " * depth + line for line in body]
        lines += [f"{'    ' * level}collect" for level in reversed(range(depth))]
    return "\n".join(lines)


def cases():
    for count in (10, 200):
        texts = {"blocks": TEN_STEPS * (count // 10), "a line": "same\n" * count}
        for shape, text in (texts | {"drawn": drawn_text(count)}).items():
            flow = Flow.parse(text, {"same": same, "rows": [1, 2]})
            picture = flow.graph, flow.run().snapshot()
            yield Case(
                f"lay out and paint about {count} steps",
                len(flow.graph.steps),
                ours={"api": partial(lay_out_and_paint, *picture)},
                peers={"a 100 ms frame": partial(time.sleep, FRAME_SECONDS)},
                goal=1,
                context={"as SVG": partial(write_svg, *picture)},
                shape=shape,
            )
