"""One flow's canvas: it follows the flow's runs, and turns clicks into the flow's own methods."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from html import escape
from importlib.resources import files
from typing import Any

from flownb.canvas.targets import Target
from flownb.canvas.widget.board import Board, Page
from flownb.canvas.widget.panels import build_panel
from flownb.canvas.widget.parts import Parts, set_class, show
from flownb.canvas.widget.protocols import FlowLike, Host, RunLike
from flownb.canvas.widget.question import Question
from flownb.canvas.widget.status import serving_line, status_line
from flownb.canvas.widget.toolbar import Activity, Toolbar
from flownb.engine import Snapshot
from flownb.errors import DefinitionError
from flownb.graph.model import Graph
from flownb.masking import mask_text
from flownb.progress import SAMPLE_SECONDS, Pace, Sampler

STYLE = files(__package__).joinpath("style.css").read_text("utf-8")
ZOOM_STEP = 1.25
# Presses made while the kernel was busy all arrive as soon as it is free.
QUEUED_PRESS_SECONDS = 0.25
FORMS = ("add", "send", "edit")


class FlowCanvas:
    def __init__(
        self, flow: FlowLike, host: Host, page: Page, css_class: str = "", css: str = ""
    ) -> None:
        self.flow, self._host, self.page = flow, host, page
        self.selected: Target | None = None
        self._panel_page, self._panel_shows = "", self._moment()
        self._lock = threading.RLock()
        self._is_running = self.is_closed = False
        self._sampler: Sampler | None = None
        self._drawn_at = 0.0
        self._noticed: object = None
        self._pressed, self._pressed_at = "", 0.0
        self._pace: tuple[RunLike, Pace] | None = None
        self._panel_parts: Parts | None = None

        self._parts = parts = Parts()
        self.board = board = Board(parts, flow.graph, page, self._clicked, self._wired)
        presses: dict[str, Callable[[], object]] = {
            "run": partial(self._once, "run", host.run),
            "resume": partial(self._once, "resume", host.resume),
            "stop": host.stop_serving,
            "add": partial(self._open, "add"),
            "send": partial(self._open, "send"),
            "undo": partial(self._step_through, flow.undo),
            "redo": partial(self._step_through, flow.redo),
            "zoom-out": partial(board.zoom, 1 / ZOOM_STEP),
            "zoom-in": partial(board.zoom, ZOOM_STEP),
            "fit": board.fit,
        }
        self._toolbar = Toolbar(parts, presses)
        self._more = parts.html("The flow goes on. Drag the picture, or press Fit.", "flow-more")
        self._problem = parts.html("", "flow-problem flow-hidden")
        self._offer = parts.html("", "flow-offer flow-hidden")
        self._panel = parts.box([], "flow-panel flow-column flow-hidden")
        self._question = Question(parts)
        top = [parts.html(f"<style>{STYLE}{css}</style>", "flow-hidden"), self._toolbar.widget]
        top += [self._question.widget, board.widget]
        below = [self._more, self._problem, self._offer, self._panel]
        self.widget = parts.box([*top, *below], f"flow-live flow-column {css_class}")
        self.refresh()

    @property
    def run(self) -> RunLike | None:
        """The flow's last run, unless steps or wires have been edited since."""
        return self._run_of(self.flow.graph)

    def _run_of(self, graph: Graph) -> RunLike | None:
        run = self.flow.last
        return run if run and (run.graph is graph or _shape(run.graph) == _shape(graph)) else None

    def refresh(self, page: Page | None = None) -> None:
        """Show the flow as it is now. Only what has changed is sent to the browser."""
        with self._lock:
            if self.is_closed:
                return
            self.page = page or self.page
            graph = self.flow.graph  # once, as another thread may be editing the flow
            run = self._run_of(graph)
            snapshot = run.snapshot() if run else None
            self.board.show(graph, snapshot, self.selected, self.page)
            show(self._more, self.board.is_cut_off)
            self._toolbar.offer(
                self.flow,
                self._activity,
                can_resume=self._activity == "idle" and self._host.can_resume,
                can_interrupt=self.page.has_extension,
            )
            self._toolbar.status.value = self._status_line(run, snapshot)
            set_class(self.widget, "flow-dark", self.page.theme.name == "dark")
            self._drawn_at = time.monotonic()

    def notice_runs(self) -> None:
        """Follow a run that Python code has started. Cheap while there is none."""
        run = self.flow.last
        now = run and (weakref.ref(run), run.status)
        if not self._sampler and (now != self._noticed or self._activity == "watching"):
            self._noticed = now
            self.refresh()

    @property
    def _activity(self) -> Activity:
        if self._is_running:
            return "running"
        if self.flow.server is not None:
            return "serving"
        run = self.flow.last
        return "watching" if run and run.status == "running" else "idle"

    def forget_presses(self) -> None:
        """Say that the kernel is free again, so that a repeat queued behind a press is ignored."""
        self._pressed_at = time.monotonic()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Draw live while the block runs the flow, or starts serving it."""
        self._is_running = True
        self._drawn_at = 0.0  # so that the first step draws the first frame
        try:
            self.say("")
            self._question.close()
            self._follow(True)
            yield
        finally:
            self._is_running = False
            self.catch_up()

    def catch_up(self) -> None:
        """Take up whatever has been done to the flow: runs, edits, serving or its end."""
        self._follow(self._activity in ("running", "serving"))
        # A form is left alone: the user may be typing in it.
        is_stale = self._panel_page not in FORMS and self._panel_shows != self._moment()
        if is_stale or not self._has(self.selected):
            self.select(self.selected, self._panel_page)
        self.refresh()

    def select(self, target: Target | None, page: str = "") -> None:
        """Highlight *target* and open a page of the panel for it. None and ``""`` close it."""
        if not self._has(target) or (page == "send" and not self.flow.graph.steps):
            target, page = None, ""
        self.selected, self._panel_page, self._panel_shows = target, page, self._moment()
        earlier, self._panel_parts = self._panel_parts, Parts() if target or page else None
        parts = self._panel_parts
        self._panel.children = build_panel(parts, self, target, page) if parts else []
        show(self._panel, parts is not None)
        if earlier:
            earlier.close()
        self.refresh()

    def edit(self, change: Callable[[], object]) -> bool:
        """Make a change to the flow's text, or say why not. True if it was made."""
        if self._activity != "idle":
            self.say("Stop the flow before you edit it.")
            return False
        try:
            change()
        except DefinitionError as error:
            self.say(f"Not changed: {error.reason}")
            return False
        self.say("")
        self._question.close()
        self.catch_up()
        self._host.edited()
        return True

    def send(self, port: str, message: Any) -> None:
        self._once("send", partial(self._host.send, port, message))

    def say(self, problem: str) -> None:
        self._problem.value = escape(mask_text(problem))
        show(self._problem, bool(problem))

    def ask(self, question: str, answers: Mapping[str, Callable[[], object]]) -> None:
        self._question.ask(question, answers)

    def offer(self, reason: str = "", text: str = "") -> None:
        """Offer the edited cell's *text* to copy. With no *text*, take the offer back."""
        self._offer.value = text and f"{escape(reason)}<pre>{escape(text)}</pre>"
        show(self._offer, bool(text))

    def close(self) -> None:
        self._follow(False)
        with self._lock:
            self.is_closed = True
            self._parts.close()
            if self._panel_parts:
                self._panel_parts.close()

    def _follow(self, live: bool) -> None:
        if live and not self._sampler:
            self.flow.watchers.append(self._before_slow_step)
            self._sampler = Sampler(self._sample)
        elif self._sampler and not live:
            self.flow.watchers.remove(self._before_slow_step)
            self._sampler.stop()
            self._sampler = None

    def _sample(self) -> None:
        if time.monotonic() - self._drawn_at > SAMPLE_SECONDS / 2:
            self.refresh()

    def _before_slow_step(self) -> None:
        # A step that holds the GIL would freeze the sampler on a frame from before it began.
        if time.monotonic() - self._drawn_at > SAMPLE_SECONDS:
            self._drawn_at = time.monotonic()
            self.refresh()

    def _status_line(self, run: RunLike | None, snapshot: Snapshot | None) -> str:
        line = ""
        if run and snapshot:
            if self._pace is None or self._pace[0] is not run:
                self._pace = run, Pace(run.graph)
            line = status_line(snapshot, self._pace[1].measure(snapshot))
        server = self.flow.server
        return line if server is None else serving_line(server.url, server.counts, line)

    def _moment(self) -> tuple[object, ...]:
        run = self.run
        return self.flow.graph, run, run and run.status

    def _has(self, target: Target | None) -> bool:
        graph = self.flow.graph
        if target and target.kind == "wire":
            return any(wire.id == target.name for wire in graph.wires)
        return target is None or target.name in graph.steps

    def _once(self, action: str, start: Callable[[], None]) -> None:
        now = time.monotonic()
        repeats = action == self._pressed and now - self._pressed_at < QUEUED_PRESS_SECONDS
        if not repeats and self._activity in ("idle", "serving"):
            self._pressed, self._pressed_at = action, now
            start()

    def _open(self, page: str) -> None:
        self.select(self.selected, "" if page == self._panel_page else page)

    def _step_through(self, history: Callable[[], bool]) -> None:
        if self.edit(history):
            self.select(self.selected, self._panel_page)

    def _clicked(self, target: Target | None) -> None:
        self.say("")
        pages = {"out_port": "add", "in_port": "send"}
        self.select(target, pages.get(target.kind, "") if target else "")

    def _wired(self, start: Target, end: Target | None) -> None:
        if end is None or end.kind in ("loop", "wire"):
            if start.kind == "out_port":
                self.select(start, "add")
        elif end.kind == start.kind:
            self.say("A wire goes from an out-port to an in-port.")
        elif end.name != start.name or end.port:
            ends = [f"{each.name}.{each.port}" if each.port else each.name for each in (start, end)]
            self.edit(
                partial(self.flow.connect, *(ends if start.kind == "out_port" else ends[::-1]))
            )


def _shape(graph: Graph) -> tuple[list[str], set[str]]:
    return list(graph.steps), {wire.id for wire in graph.wires}
