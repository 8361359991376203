"""A layout and a moment of a run as one list of shapes, which is also what a click is tested on."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from flownb.canvas import draw_steps, draw_wires
from flownb.canvas.geometry import Point, distance_to_line
from flownb.canvas.layout import Layout
from flownb.canvas.lettering import fit
from flownb.canvas.progress import Progress, badges, loops_counted_in, progress
from flownb.canvas.shapes import Box, Shape, Text, trace
from flownb.canvas.targets import Target
from flownb.canvas.theme import Ink
from flownb.engine import Snapshot, StepState
from flownb.errors import counted
from flownb.graph.model import Wire

__all__ = ["Scene", "Target", "badges", "build_scene"]

_PORT_REACH = 9
_WIRE_REACH = 6
_IDLE = StepState()


@dataclass(frozen=True, eq=False)
class Scene:
    layout: Layout
    shapes: tuple[Shape, ...]  # back to front
    marked: frozenset[str] = frozenset()  # the steps and wires that have a failure marker

    @property
    def width(self) -> float:
        return self.layout.width

    @property
    def height(self) -> float:
        return self.layout.height

    def hit(self, x: float, y: float) -> Target | None:
        """The frontmost thing at a point of the scene."""
        layout, point = self.layout, (x, y)
        for name, box in layout.boxes.items():
            if box.grown(_PORT_REACH).holds(point):
                near = min(self._handles(name), key=lambda h: math.dist(h[1], point), default=None)
                if near and math.dist(near[1], point) <= _PORT_REACH:
                    return near[0]
                if box.holds(point):
                    return Target("step", name)
        for wire in layout.routes:
            if wire.id in self.marked and math.dist(_marker_of(layout, wire), point) <= _PORT_REACH:
                return Target("wire", wire.id)
        distances = {w.id: distance_to_line(point, trace(way)) for w, way in layout.routes.items()}
        if min(distances.values(), default=math.inf) <= _WIRE_REACH:
            return Target("wire", min(distances, key=distances.__getitem__))
        for loop in reversed(list(layout.outlines)):
            if layout.outlines[loop].holds(point):
                return Target("loop", loop)
        return None

    def place_of(self, target: Target) -> Point:
        """A point that hits *target*. Raises KeyError if the picture does not have it."""
        layout, name = self.layout, target.name
        match target.kind:
            case "step":
                return layout.boxes[name].center
            case "loop":
                outline = layout.outlines[name]
                return outline.right - draw_wires.OUTLINE_RADIUS, outline.y + 6
            case "wire":
                return draw_wires.middle_of(layout, {wire.id: wire for wire in layout.routes}[name])
            case _:
                return dict(self._handles(name))[target]

    def _handles(self, name: str) -> Iterator[tuple[Target, Point]]:
        for key in self.layout.cards[name].sockets:
            target = Target("in_port" if key[0] == "in" else "out_port", name, key[1])
            yield target, self.layout.port_place(name, key)
        if name in self.marked:
            yield Target("failure", name), draw_steps.marker_place(self.layout.boxes[name])


class _Stock:
    """What stays the same from one frame of a layout to the next."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._cards: dict[tuple[str, Ink | None, bool], list[Shape]] = {}
        self.counted_in = loops_counted_in(layout.graph)
        self.outlines = list(draw_wires.outline_shapes(layout))
        # Where wires share a stretch, the plain one lies on top and every sign stays readable.
        ordered = sorted(
            layout.routes, key=lambda w: (bool(w.option_texts), w.source_port != "error")
        )
        self.wires = [s for wire in ordered for s in draw_wires.wire_shapes(layout, wire)]

    def card(self, name: str, mood: Ink | None, selected: bool) -> list[Shape]:
        key = name, mood, selected
        if key not in self._cards:
            self._cards[key] = list(draw_steps.card_shapes(self._layout, *key))
        return self._cards[key]


_stock = lru_cache(maxsize=4)(_Stock)


def build_scene(
    layout: Layout,
    snapshot: Snapshot | None = None,
    selected: Target | None = None,
    remark: str = "",
) -> Scene:
    """The picture of *layout*, with the counts of *snapshot* and *selected* highlighted.

    A *remark* stands in its corner, in place of the one that a trial has.
    """
    if not layout.cards:
        return Scene(layout, tuple(_hint(layout)))
    stock = _stock(layout)
    shapes = [*stock.outlines, *stock.wires, *_highlight(layout, selected)]
    chosen = selected.name if selected and selected.kind not in ("loop", "wire") else None
    if snapshot is None:
        shapes += [s for name in layout.cards for s in stock.card(name, None, name == chosen)]
        return Scene(layout, tuple(shapes))

    counts = progress(stock.counted_in, snapshot)
    for name, box in layout.boxes.items():
        state = snapshot.steps.get(name, _IDLE)
        failed = name in snapshot.failed_steps
        working = state.working > 0 and snapshot.status == "running"
        shapes += stock.card(name, "red" if failed else "blue" if working else None, name == chosen)
        if name in counts:
            ink = _badge_ink(counts[name], state, snapshot, failed)
            shapes += draw_steps.progress_shapes(box, counts[name], ink)
        has_counts = state.failed or state.retries or state.reused or state.dropped
        if has_counts or state.held_back or state.control is not None:
            shapes += draw_steps.note_shapes(layout.cards[name], box, state)
        if failed:
            shapes += draw_steps.failure_shapes(draw_steps.marker_place(box))
    for wire in layout.routes:
        if wire.id in snapshot.failed_steps:
            shapes += draw_steps.failure_shapes(_marker_of(layout, wire))
    if remark or snapshot.limit is not None:
        text = remark or f"Trial of {counted(snapshot.limit or 0, 'item')}"
        shapes.append(
            Text(fit(text, layout.width - 12, 10.5, bold=True), 6, 12, 10.5, "amber", True)
        )
    return Scene(layout, tuple(shapes), snapshot.failed_steps)


def _marker_of(layout: Layout, wire: Wire) -> Point:
    x, y = draw_wires.middle_of(layout, wire)
    return x, y - 18


def _badge_ink(count: Progress, state: StepState, snapshot: Snapshot, failed: bool) -> Ink:
    if snapshot.status == "running":
        return "blue" if state.finished or state.working or count.fraction else "grey"
    if failed:
        return "red"
    return "green" if state.finished and snapshot.status in ("ok", "partial") else "grey"


def _highlight(layout: Layout, selected: Target | None) -> Iterator[Shape]:
    if selected and selected.kind == "loop" and selected.name in layout.outlines:
        yield Box(layout.outlines[selected.name], draw_wires.OUTLINE_RADIUS, None, "blue", 2)
    if selected and selected.kind == "wire":
        for wire in layout.routes:
            if wire.id == selected.name:
                yield from draw_wires.wire_shapes(layout, wire, selected=True)


def _hint(layout: Layout) -> Iterator[Shape]:
    x, y = layout.width / 2, layout.height / 2
    yield Text("This flow has no steps yet", x, y - 4, 14, bold=True, align="middle")
    yield Text("Add a step, or type one in the cell.", x, y + 16, 12, "muted", align="middle")
