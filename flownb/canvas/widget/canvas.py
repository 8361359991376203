"""One flow's canvas: it follows the flow's runs, and turns clicks into the flow's own methods."""

from __future__ import annotations

import contextlib
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from html import escape
from importlib.resources import files
from typing import Any

from flownb.canvas.targets import Target
from flownb.canvas.widget.board import Board, Page
from flownb.canvas.widget.details import describe_latest
from flownb.canvas.widget.haste import hurry
from flownb.canvas.widget.panels import Panel
from flownb.canvas.widget.parts import Parts, set_class, show
from flownb.canvas.widget.protocols import FlowLike, Host, RunLike
from flownb.canvas.widget.question import Question
from flownb.canvas.widget.serving import run_to_show, snapshot_of
from flownb.canvas.widget.status import serving_line, status_line
from flownb.canvas.widget.toolbar import Activity, Doing, Toolbar
from flownb.engine import Snapshot
from flownb.errors import DefinitionError, listed
from flownb.graph.model import Graph
from flownb.masking import mask_text
from flownb.progress import SAMPLE_SECONDS, Pace, Sampler

STYLE = files(__package__).joinpath("style.css").read_text("utf-8")
ZOOM_STEP = 1.25
# Presses made while the kernel was busy all arrive as soon as it is free.
QUEUED_PRESS_SECONDS = 0.25
LATEST_SECONDS = 0.5
FORMS = ("add", "send", "edit")


class FlowCanvas:
    _said = ""
    _server: Any = None  # the flow's, also once it has stopped, until another run

    def __init__(
        self,
        flow: FlowLike,
        host: Host,
        page: Page,
        css_class: str = "",
        css: str = "",
        doing: Doing = None,
    ) -> None:
        self.flow, self.host, self.page, self.doing = flow, host, page, doing
        self.selected: Target | None = None
        self._panel_page, self._panel_shows = "", self._moment()
        self._lock = threading.RLock()
        self.is_closed = False
        self._sampler: Sampler | None = None
        self._drawn_at, self._latest_at = 0.0, time.monotonic()
        self._noticed: object = None
        self._pressed, self._pressed_at = "", 0.0
        self._pace: tuple[RunLike, Pace] | None = None
        self._open_panel: Panel | None = None
        self._refused: dict[str, str] = {}  # the fields of its form, and why

        self._parts = parts = Parts()
        self.board = board = Board(parts, flow.graph, page, self._clicked, self._wired)
        presses: dict[str, Callable[[], object]] = {
            "run": partial(self._once, "run", lambda: self.host.run()),
            "resume": partial(self._once, "resume", lambda: self.host.resume()),
            "stop": lambda: self.host.stop(),
            "add": partial(self._open, "add"),
            "send": partial(self._open, "send"),
            "undo": partial(self._step_through, lambda: self.flow.undo()),
            "redo": partial(self._step_through, lambda: self.flow.redo()),
            "zoom-out": partial(board.zoom, 1 / ZOOM_STEP),
            "zoom-in": partial(board.zoom, ZOOM_STEP),
            "fit": self._fit,
        }
        self._toolbar = Toolbar(parts, presses)
        self._notice = parts.html("", "flow-notice flow-hidden")
        self._latest = parts.html("", "flow-latest flow-hidden")
        self._problem = parts.html("", "flow-problem flow-hidden")
        self._offer = parts.html("", "flow-offer flow-hidden")
        self._panel = parts.box([], "flow-panel flow-column flow-hidden")
        self._question = Question(parts)
        top = [parts.html(f"<style>{STYLE}{css}</style>", "flow-hidden"), self._toolbar.widget]
        top += [self._notice, self._problem, self._question.widget, board.widget]
        below = [self._offer, self._panel, self._latest]
        self.widget = parts.box([*top, *below], f"flow-live flow-column {css_class}")
        self.refresh()

    @property
    def run(self) -> RunLike | None:
        """The flow's last run, unless it has been edited since."""
        return self._run_of(self.flow.graph)

    def _run_of(self, graph: Graph) -> RunLike | None:
        run = self.flow.last
        return run if run and (run.graph is graph or run.graph == graph) else None

    def run_for(self, name: str) -> RunLike | None:
        """The one to show of that step or wire."""
        return run_to_show(self._server, name) if self._server else self.run

    @property
    def snapshot(self) -> Snapshot | None:
        graph = self.flow.graph
        return self._snapshot_of(graph, self._run_of(graph))

    def _snapshot_of(self, graph: Graph, run: RunLike | None) -> Snapshot | None:
        last = self.flow.last
        if self.flow.server is not None or (last and not (run and run.record.entry)):
            self._server = self.flow.server
        if self._server:
            return snapshot_of(self._server, graph)
        return run.snapshot() if run else None

    def refresh(self, page: Page | None = None) -> None:
        """Show the flow as it is now. Only what has changed is sent to the browser."""
        with self._lock:
            if self.is_closed:
                return
            self.page, activity = page or self.page, self._activity
            graph = self.flow.graph  # once, as another thread may be editing the flow
            snapshot = self._snapshot_of(graph, run := self._run_of(graph))
            self.board.show(graph, snapshot, self.selected, self.page)
            self._toolbar.offer(
                self.flow,
                activity,
                can_resume=activity == "idle" and self.host.can_resume,
                can_interrupt=self.page.has_extension,
            )
            self._toolbar.status.value = self._status_line(run, snapshot)
            self._show_notice(activity, snapshot)
            self._show_latest(run if snapshot and snapshot.status == "running" else None)
            set_class(self.widget, "flow-dark", self.page.theme.name == "dark")
            self._drawn_at = time.monotonic()

    def _show_notice(self, activity: Activity, snapshot: Snapshot | None) -> None:
        is_deaf = activity == "running" and not self.page.hears_while_busy
        set_class(self.widget, "flow-deaf", is_deaf)
        notices = [self.host.notice]
        if is_deaf and snapshot and snapshot.seconds > 1:
            notices.append("Clicks are dropped while this kernel is busy. Try --background.")
        if self.board.is_cut_off:
            notices.append("The flow goes on. Drag the picture, or press Fit.")
        self._notice.value = escape(" ".join(filter(None, notices)))
        show(self._notice, any(notices))

    def _show_latest(self, run: RunLike | None) -> None:
        now = time.monotonic()
        if run is None:
            self._latest.value, self._latest_at = "", now
        elif now - self._latest_at > LATEST_SECONDS:
            with contextlib.suppress(RuntimeError):  # a step is editing one of them
                self._latest.value = describe_latest(run)
            self._latest_at = now + 20 * (time.monotonic() - now)  # large ones must not slow it
        show(self._latest, bool(self._latest.value))

    def notice_runs(self) -> None:
        """Follow a run that Python code has started. Cheap while there is none."""
        run = self.flow.last
        now = run and (weakref.ref(run), run.status)
        if not self._sampler and (now != self._noticed or self._activity == "watching"):
            self._noticed = now
            self.refresh()

    @property
    def _activity(self) -> Activity:
        if self.doing:
            return self.doing
        if self.flow.server is not None:
            return "serving"
        run = self.flow.last
        return "watching" if run and run.status == "running" else "idle"

    def forget_presses(self) -> None:
        """Say that the kernel is free again, so that a repeat queued behind a press is ignored."""
        self._pressed_at = time.monotonic()

    def begin(self, doing: Doing) -> None:
        """Draw live until ``end``, while the host runs the flow or starts serving it."""
        self.doing, self._server = doing, None
        self._drawn_at = 0.0  # so that the first step draws the first frame
        self._latest_at = time.monotonic()
        self.say("")
        self._question.close()
        self._follow(True)

    def end(self) -> None:
        self.doing = None
        self.catch_up()

    def take_over_from(self, old: FlowCanvas) -> None:
        self._server = old._server
        self.catch_up()
        old.close()

    def hand_to(self, flow: FlowLike, host: Host, page: Page) -> None:
        """Be as a new canvas would, which costs far less than making its widgets."""
        with self._lock:
            self.flow, self.host, self.page = flow, host, page
            self._server = self._pace = self._noticed = None
            self.say("")
            self.offer()
            self._question.close()
            self.board.forget_view()
            self.select(None)

    def follow(self, flow: FlowLike) -> None:
        """In place of its own, which is idle."""
        self.flow = flow
        self.catch_up()

    def catch_up(self) -> None:
        """Take up whatever has been done to the flow: runs, edits, serving or its end."""
        self._follow(self._activity not in ("idle", "watching"))
        # A form is left alone: the user may be typing in it.
        is_stale = self._panel_page not in FORMS and self._panel_shows != self._moment()
        if self._open_panel and (is_stale or not self._has(self.selected)):
            self.select(self.selected, self._panel_page)
        else:
            self.refresh()

    def select(self, target: Target | None, page: str = "") -> None:
        """Highlight *target* and open a page of the panel for it. None and ``""`` close it."""
        if (target or page) and self._activity != "idle":
            hurry()
        with self._lock:
            if not self._has(target) or (page == "send" and not self.flow.graph.steps):
                target, page = None, ""
            self.selected, self._panel_page, self._panel_shows = target, page, self._moment()
            earlier, self._open_panel = self._open_panel, None
            if (target or page) and not self.is_closed:
                self._open_panel = Panel(self, target, page)
            self._panel.children = self._open_panel.widgets if self._open_panel else []
            show(self._panel, self._open_panel is not None)
            self._refused.clear()
            if earlier:
                earlier.close()
            self.refresh()

    def renamed(self, step: str) -> None:
        self.selected = Target("step", step)
        if self._open_panel:
            self._open_panel.renamed(self.selected)

    def note_refusal(self, field: str, is_refused: bool) -> None:
        self._refused.pop(field, None)
        if is_refused:
            self._refused[field] = self._said

    @property
    def _is_kernel_busy(self) -> bool:
        """The extension sends a click to another thread only then."""
        return self.page.has_extension and threading.current_thread() is not threading.main_thread()

    def edit(self, change: Callable[[], object]) -> bool:
        """Make a change to the text of the flow's cell, or say why not. True if it was made."""
        if self._activity != "idle":
            self.say("Stop the flow before you edit it.")
            return False
        if self._is_kernel_busy:
            self.say("Not changed: the kernel is busy with another cell.")
            return False
        try:
            self.host.take_up_cell()
        except DefinitionError as error:
            self.say(f"Not changed, as the cell has a mistake: {error}")
            return False
        try:
            change()
        except DefinitionError as error:
            self.say(f"Not changed: {error.reason}")
            self.catch_up()
            return False
        self.say("")
        self._question.close()
        self.catch_up()
        self.host.edited()
        return True

    def send(self, port: str, message: Any) -> None:
        self._once("send", partial(self.host.send, port, message))

    def say(self, problem: str) -> None:
        self._said = problem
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
            if self._open_panel:
                self._open_panel.close()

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
        if server := self._server:
            is_over = server is not self.flow.server
            return serving_line(server.url, server.counts_by_trigger, is_over=is_over)
        if not (run and snapshot):
            return ""
        if self._pace is None or self._pace[0] is not run:
            self._pace = run, Pace(run.graph)
        return status_line(snapshot, self._pace[1].measure(snapshot))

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
        if self._refused:
            first = f"Not run: mend or clear {listed(sorted(self._refused))} first."
            self.say("\n".join([first, *self._refused.values()]))
        elif not repeats and self._activity in ("idle", "serving"):
            self._pressed, self._pressed_at = action, now
            start()

    def _fit(self) -> None:
        self.board.fit()
        self.refresh()

    def _look_at_cell(self) -> None:
        """So that what opens is of its text."""
        self.say("")
        if self.host.has_typed_text and self._activity == "idle" and not self._is_kernel_busy:
            try:
                self.host.take_up_cell()
            except DefinitionError as error:
                self.say(f"The cell has a mistake, so this is the flow as it was: {error}")

    def _open(self, page: str) -> None:
        self._look_at_cell()
        self.select(self.selected, "" if page == self._panel_page else page)

    def _step_through(self, history: Callable[[], bool]) -> None:
        if self.edit(history):
            self.select(self.selected, self._panel_page)

    def _clicked(self, target: Target | None) -> None:
        self._look_at_cell()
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
                lambda: self.flow.connect(*(ends if start.kind == "out_port" else ends[::-1]))
            )
