"""The picture under the mouse: pan, zoom, clicks, and wires dragged from port to port."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from flownb.canvas.geometry import Point
from flownb.canvas.layout import NOTEBOOK_WIDTH, Layout, layout
from flownb.canvas.paint import Surface, View
from flownb.canvas.scene import Scene, Target, build_scene
from flownb.canvas.shapes import Shape, loose_wire
from flownb.canvas.theme import LIGHT, Theme
from flownb.canvas.widget.haste import hurry
from flownb.canvas.widget.parts import Parts
from flownb.engine import Snapshot
from flownb.graph.model import Graph

TALL, TALLEST = 900, 2400
TALL_FLOW_ZOOM = 0.8
LEAST_ZOOM, MOST_ZOOM = 0.1, 4
AROUND_THE_PICTURE = 80  # the toolbar, and some room
CLICK_SLACK = 4  # pixels that the mouse may move and still click
PORTS = ("in_port", "out_port")


@dataclass(frozen=True)
class Page:
    """What the JupyterLab extension says of the page. Without the extension, the defaults."""

    theme: Theme = LIGHT
    width: int = NOTEBOOK_WIDTH
    has_extension: bool = False
    height: int = 800  # of what is in view
    hears_while_busy: bool = False  # clicks come on a subshell


@dataclass
class _Drag:
    start: Point
    view: View
    target: Target | None
    now: Point | None = None  # set once it is more than a click

    @property
    def port(self) -> Target | None:
        return self.target if self.target and self.target.kind in PORTS else None


def _arrange(graph: Graph, width: int) -> Layout:
    """A flow that would be tall gets longer rows, and is shown smaller."""
    plain = layout(graph, width)
    return plain if plain.height <= TALL else layout(graph, width / TALL_FLOW_ZOOM)


class Board:
    """Any thread may call its methods.

    *on_click* gets what was clicked. *on_wire* gets the port that a drag began on, and what it
    ended on.
    """

    def __init__(
        self,
        parts: Parts,
        graph: Graph,
        page: Page,
        on_click: Callable[[Target | None], None],
        on_wire: Callable[[Target, Target | None], None],
    ) -> None:
        self._page, self._on_click, self._on_wire = page, on_click, on_wire
        self._lock = threading.RLock()
        self._layout = _arrange(graph, page.width)
        self.scene: Scene = build_scene(self._layout)
        self._moved_view: View | None = None
        self._drag: _Drag | None = None
        self._is_fitted = False
        self._surface = Surface(*self.size)
        parts.own(self._surface.widget.layout)
        parts.own(self._surface)
        # The canvas lets the mouse through to this box: ipycanvas would swallow the wheel, and
        # send the kernel every move.
        self.widget = parts.box([self._surface.widget], "flow-board")
        buttons = ["mousedown", "mouseup", "mouseleave"]
        parts.events(self.widget, self.handle, watched_events=buttons)
        self._motion = parts.events(self.widget, self.handle, wait=30)
        self._watch_motion()

    @property
    def view(self) -> View:
        return self._moved_view or self._fitted(self._first_zoom)

    @property
    def is_cut_off(self) -> bool:
        """Whether the flow is too tall to show whole at a size that can be read."""
        return self._layout.height * self._first_zoom > TALLEST

    @property
    def _first_zoom(self) -> float:
        by_height = max(200, self._page.height - AROUND_THE_PICTURE) / self._layout.height
        return min(1, self._page.width / self._layout.width, by_height if self._is_fitted else 1)

    def show(
        self, graph: Graph, snapshot: Snapshot | None, selected: Target | None, page: Page
    ) -> None:
        with self._lock:
            before, self._page = self._page, page
            if graph is not self._layout.graph or page.width != before.width:
                self._layout = _arrange(graph, page.width)
            self._resize()
            self.scene = build_scene(self._layout, snapshot, selected)
            self._watch_motion()
            self._paint()

    def fit(self) -> None:
        """Show the whole flow, in no more height than the window has."""
        with self._lock:
            self._moved_view, self._is_fitted = None, True
            self._resize()
            self._paint()

    def forget_view(self) -> None:
        self._moved_view, self._is_fitted = None, False

    def _resize(self) -> None:
        if self.size != (self._surface.width, self._surface.height):
            self._surface.resize(*self.size)

    def zoom(self, factor: float, about: Point | None = None) -> None:
        with self._lock:
            x, y = about or (self._surface.width / 2, self._surface.height / 2)
            view = self.view
            zoom = min(MOST_ZOOM, max(LEAST_ZOOM, view.zoom * factor))
            fixed_x, fixed_y = view.to_scene(x, y)
            self._moved_view = View(x - fixed_x * zoom, y - fixed_y * zoom, zoom)
            self._paint()

    def handle(self, event: dict[str, Any]) -> None:
        """Take one of the browser's mouse events."""
        scale = self._surface.width / (event["boundingRectWidth"] or 1)
        point = event["relativeX"] * scale, event["relativeY"] * scale
        drag = self._drag
        match event["type"]:
            case "wheel":
                self.zoom(math.exp(-max(-60, min(60, event["deltaY"])) / 300), point)
            case "mousedown" if event["button"] == 0:
                hurry()
                self._drag = _Drag(point, self.view, self._hit(point))
            case "mousemove" if drag:
                self._move(drag, point)
            case "mouseup" if drag:
                self._move(drag, point)
                self._drag = None
                if drag.now is None:
                    self._on_click(drag.target)
                elif drag.port:
                    self._on_wire(drag.port, self._hit(point))
            case "mouseleave":
                self._drag = None
        self._watch_motion()
        self._paint()

    def _move(self, drag: _Drag, point: Point) -> None:
        if drag.now is None and math.dist(point, drag.start) <= CLICK_SLACK:
            return
        drag.now = point
        if not drag.port:
            dx, dy = point[0] - drag.start[0], point[1] - drag.start[1]
            self._moved_view = replace(drag.view, x=drag.view.x + dx, y=drag.view.y + dy)

    def _watch_motion(self) -> None:
        # A watched wheel stops scrolling the page, unless the extension is there to let it by.
        wanted = {"wheel": self._page.has_extension, "mousemove": self._drag is not None}
        self._motion.watched_events = [name for name in wanted if wanted[name]]

    def _hit(self, point: Point) -> Target | None:
        return self.scene.hit(*self.view.to_scene(*point))

    @property
    def size(self) -> tuple[int, int]:
        return self._page.width, min(TALLEST, math.ceil(self._layout.height * self._first_zoom))

    def _fitted(self, zoom: float) -> View:
        return View(round((self._page.width - self._layout.width * zoom) / 2), 0, zoom)

    def _paint(self) -> None:
        with self._lock:
            drag, view = self._drag, self.view
            overlay: tuple[Shape, ...] = ()
            if drag and drag.port and drag.now:
                ends = view.to_scene(*drag.start), view.to_scene(*drag.now)
                overlay = loose_wire(*(ends if drag.port.kind == "out_port" else ends[::-1]))
            self._surface.paint(self.scene, self._page.theme, view, overlay)
