"""A flow under a notebook's cell: the canvas, a picture that is saved, and the tables."""

# mypy: allow-untyped-calls

from __future__ import annotations

import contextvars
import signal
import threading
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import DisplayHandle, clear_output, display

from flownb.canvas.private import view_of
from flownb.canvas.scene import Scene, build_scene
from flownb.canvas.widget.board import Page
from flownb.canvas.widget.canvas import FlowCanvas
from flownb.canvas.widget.toolbar import Doing
from flownb.errors import DefinitionError
from flownb.notebook.background import Background
from flownb.notebook.browser import ask
from flownb.notebook.job import Job
from flownb.notebook.jobs import JobsByName
from flownb.notebook.results import results_of
from flownb.notebook.still import Still
from flownb.notebook.tracebacks import PlainErrors, place_in_cells, text_of
from flownb.run import Run

Action = Callable[[], Run | None]
OUT_OF_DATE = "This output is out of date: {} has been run again since."


class CanvasView:
    """*owns_output* says that the cell shows nothing else, so a button's run may replace it all.

    *spare* is the canvas that this cell had for a flow of the same name.
    """

    canvas: FlowCanvas
    _background: Background | None = None
    _late: tuple[DisplayHandle, DisplayHandle] | None = None  # for the tables and the error
    _shown: weakref.ref[Any] | None = None  # the record that its tables are of
    _is_out_of_date = False
    may_be_lost = False  # a page that was loaded since may not have its widgets

    def __init__(
        self,
        shell: InteractiveShell,
        names: JobsByName,
        job: Job,
        page: Page,
        cell_id: str | None,
        owns_output: bool,
        spare: FlowCanvas | None = None,
    ) -> None:
        self.job, self.cell_id, self.owns_output = job, cell_id, owns_output
        self._shell, self._names = shell, names
        loop = getattr(getattr(shell, "kernel", None), "io_loop", None)
        self._main_loop = getattr(loop, "asyncio_loop", None)
        self._lock = threading.RLock()
        self._open(page, spare)

    # Showing

    def _open(self, page: Page, spare: FlowCanvas | None = None, doing: Doing = None) -> None:
        self._still = Still(self.job.cell.name, self.cell_id)
        css = self._still.canvas_class, self._still.canvas_style
        if spare:
            spare.hand_to(self.job.flow, self, page)
        self.canvas = spare or FlowCanvas(self.job.flow, self, page, *css, doing)
        self._display()

    def _display(self) -> None:
        self._context = contextvars.copy_context()  # by this, output finds its cell
        self._late, self._shown, self._is_out_of_date = None, None, False
        display({**view_of(self.canvas.widget), "text/plain": ""}, raw=True)
        self._still.display(self._scene(), self.canvas.page.theme)

    def show(self) -> None:
        self.canvas.catch_up()
        if not self.job.is_running:
            self._show_results(self.job.flow.last)

    def show_again(self) -> None:
        """With new widgets, in the output that is now being made. The old ones may be lost."""
        with self._lock:
            old = self.canvas
            self._open(old.page, doing=old.doing)
            self.canvas.take_over_from(old)
            if self.canvas.doing:
                self._make_room_for_the_end()
            elif self.job.flow.server is None:
                self.show()

    def _make_room_for_the_end(self) -> None:
        """By then, output that is not an update could go anywhere, or nowhere."""
        self._late = DisplayHandle(), DisplayHandle()
        for handle in self._late:
            handle.display({"text/plain": ""}, raw=True)

    def _scene(self) -> Scene:
        remark = OUT_OF_DATE.format(self.job.cell.name) * self._is_out_of_date
        return build_scene(self.canvas.board.scene.layout, self.canvas.snapshot, remark=remark)

    def _update_still(self) -> None:
        page = self.canvas.page
        update = self._still.update_by_extension if page.has_extension else self._still.update
        self._context.copy().run(update, self._scene(), page.theme)

    def _show_results(self, run: Run | None) -> None:
        if run:
            self._shown = weakref.ref(run.record)
            show = display if self._late is None else self._late[0].update
            show(results_of(run, self.job.cell.name), raw=True)

    def look(self, latest: Run | None) -> None:
        """*latest* is the last run of the flow that now has this name. Cheap if nothing is new."""
        self.canvas.notice_runs()
        if self._background:
            self._background.look()
        is_overtaken = self._shown and latest and latest.record is not self._shown()
        if is_overtaken and not (self._is_out_of_date or self.is_active):
            self._is_out_of_date = True
            self.canvas.refresh()
            self._update_still()

    @property
    def is_under_its_source(self) -> bool:
        return self.job.link is not None and self.job.link.cell_id == self.cell_id

    @property
    def is_active(self) -> bool:
        return bool(self.canvas.doing) or self.job.flow.server is not None

    # Running

    def perform(self, action: Action) -> None:
        """In the background, if the cell's first line says so."""
        earlier = self.job.flow.last
        self.canvas.begin("background" if self.job.cell.background else "running")
        if self.canvas.doing == "background":
            self._make_room_for_the_end()
            self._background = Background(self.job.flow, action, partial(self._end, earlier, None))
            return self._background.start()
        try:
            run = action()
        except BaseException as error:
            self._end(earlier, None, error)
            raise
        return self._end(earlier, run, None)

    def _end(self, earlier: Run | None, run: Run | None, error: BaseException | None) -> None:
        with self._lock:
            flow, self._background = self.job.flow, None
            self.canvas.end()
            # Not by the extension: the cell may be saved or exported as soon as it has ended.
            self._context.copy().run(self._still.update, self._scene(), self.canvas.page.theme)
            # While the flow serves, its last run may be any trigger's.
            if flow.last is not earlier:
                self._show_results(run if flow.server else flow.last)
            if error is not None and self._late:
                self._late[1].update({"text/plain": text_of(self._shell, error)}, raw=True)

    def ask_later(self, question: str, _: bool) -> bool:
        anyway = partial(self._press, partial(self.job.resume, lambda *_: True))
        self.canvas.ask(question, {"Resume": anyway, "Cancel": lambda: None})
        return False

    # What the canvas asks of it

    @property
    def can_resume(self) -> bool:
        return self.job.can_resume

    @property
    def has_typed_text(self) -> bool:
        return self.job.has_typed_text

    @property
    def notice(self) -> str:
        if self._is_out_of_date:
            return OUT_OF_DATE.format(self.job.cell.name)
        if self.job.has_typed_text and not self.is_active:
            return "The cell has changed. The picture follows at your next click on it."
        return ""

    def take_up_cell(self) -> None:
        if self.canvas.page.has_extension:
            self.job.take_up_cell()
        self._names.bind(self.job)

    def with_cells_named(self, traceback: str) -> str:
        return place_in_cells(self._shell, traceback, self.job.cell)

    def run(self) -> None:
        self._when_ready(self._ask_and_run)

    def _ask_and_run(self) -> None:
        start = partial(self._press, self.job.start)
        if self.job.cell.resume:
            self._press(partial(self.job.resume_or_start, self.ask_later))
        elif question := self.job.question():
            self.canvas.ask(question, {"Resume": self.resume, "Start fresh": start})
        else:
            start()

    def resume(self) -> None:
        self._when_ready(partial(self._press, partial(self.job.resume, self.ask_later)))

    def send(self, port: str, message: Any) -> None:
        self._when_ready(partial(self._press, partial(self.job.send, port, message)))

    @property
    def _loop_to_hand_to(self) -> Any:
        """The main thread's, unless this is that thread."""
        return None if threading.current_thread() is threading.main_thread() else self._main_loop

    def _when_ready(self, go: Callable[[], None]) -> None:
        """On the main thread, as the cell would, and with the cell's text as it is then."""
        if loop := self._loop_to_hand_to:
            if self.canvas.page.has_extension:
                self.canvas.say("The kernel is busy. This starts once it is free.")
            loop.call_soon_threadsafe(self._when_ready, go, context=self._context.copy())
            return
        try:
            if self.job.flow.server is None:
                self.take_up_cell()
        except DefinitionError as error:
            self.canvas.say(f"Not run: {error}")
        else:
            self.canvas.refresh()
            go()

    def stop(self) -> None:
        if self.canvas.doing != "running":  # that one is interrupted
            self.job.stop()
            self.stopped()

    def stopped(self) -> None:
        self.canvas.catch_up()
        self._update_still()

    def edited(self) -> None:
        self._update_still()
        link, canvas, source = self.job.link, self.canvas, self.job.source()

        def answered(written: bool) -> None:
            reason = "The cell no longer holds this flow, so it was left alone. The edited flow:"
            canvas.offer(reason, "" if written else source)

        if link and canvas.page.has_extension:
            link.write(source, self.cell_id, answered)
        else:
            canvas.offer("To keep your edits, copy this into the cell:", source)

    def _press(self, action: Action) -> None:
        """Run with the output under the cell."""

        def start(reply: Mapping[str, Any]) -> None:
            context = contextvars.copy_context() if reply.get("done") else self._context.copy()
            work = partial(self._perform_pressed, action)
            if loop := self._loop_to_hand_to:
                loop.call_soon_threadsafe(work, context=context)
            else:
                context.run(work)

        if self.canvas.page.has_extension:
            # The browser then knows that the kernel is busy, and listens for the output even if
            # the page has been reloaded.
            ask("output", {"cell": self.cell_id if self.owns_output else None}, start, on_main=True)
        else:
            start({})

    def _perform_pressed(self, action: Action) -> None:
        if self.canvas.is_closed or self.canvas.doing:
            return
        if self.owns_output:
            clear_output(wait=True)
            self._display()
        self._is_out_of_date = False
        # Between requests, the kernel ignores interrupts.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with PlainErrors(self._shell):
                self.perform(action)
        except (Exception, KeyboardInterrupt):
            self._shell.showtraceback()
        finally:
            signal.signal(signal.SIGINT, handler)
            self.canvas.forget_presses()
