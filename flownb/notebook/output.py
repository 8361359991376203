"""A flow under a notebook's cell: the canvas, a picture that is saved, and the tables."""

# mypy: allow-untyped-calls

from __future__ import annotations

import asyncio
import contextvars
import signal
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import clear_output, display

from flownb.canvas.scene import Scene, build_scene
from flownb.canvas.widget.board import Page
from flownb.canvas.widget.canvas import FlowCanvas
from flownb.notebook.browser import ask
from flownb.notebook.job import Job
from flownb.notebook.results import results_of
from flownb.notebook.still import Still
from flownb.notebook.tracebacks import PlainErrors
from flownb.run import Run


class CanvasView:
    """*owns_output* says that the cell shows nothing else, so a button's run may replace it all."""

    def __init__(
        self, shell: InteractiveShell, job: Job, page: Page, cell_id: str | None, owns_output: bool
    ) -> None:
        self.job, self.cell_id = job, cell_id
        self._shell, self._owns_output = shell, owns_output
        self._main_loop = asyncio.get_event_loop()
        self._still = Still(job.cell.name, cell_id)
        self.canvas = FlowCanvas(
            job.flow, self, page, self._still.canvas_class, self._still.canvas_style
        )
        self._display()

    def show(self) -> None:
        self.canvas.catch_up()
        self._show_results(self.job.flow.last)

    def perform(self, action: Callable[[], Run | None]) -> None:
        flow = self.job.flow
        earlier, run = flow.last, None
        try:
            with self.canvas.running():
                run = action()
        finally:
            self._update_still()
            # While the flow serves, its last run may be any trigger's.
            if flow.last is not earlier:
                self._show_results(run if flow.server else flow.last)

    @property
    def can_resume(self) -> bool:
        return self.job.can_resume

    def run(self) -> None:
        start = partial(self._press, self.job.start)
        if question := self.job.question():
            self.canvas.ask(question, {"Resume": self.resume, "Start fresh": start})
        else:
            start()

    def resume(self) -> None:
        def ask(question: str, _: bool) -> bool:
            anyway = partial(self._press, partial(self.job.resume, lambda *_: True))
            self.canvas.ask(question, {"Resume": anyway, "Cancel": lambda: None})
            return False

        self._press(partial(self.job.resume, ask))

    def send(self, port: str, message: Any) -> None:
        self._press(partial(self.job.send, port, message))

    def stop_serving(self) -> None:
        if self.job.flow.server is not None:
            self.job.stop_serving()
            self.canvas.catch_up()
            self._update_still_between_runs()

    def edited(self) -> None:
        self._update_still_between_runs()
        link, canvas = self.job.link, self.canvas
        assert link
        source = link.source(self.job.flow.to_text())

        def answered(written: bool) -> None:
            reason = "The cell has changed since it ran, so it was left alone. The edited flow:"
            canvas.offer(reason, "" if written else source)

        if canvas.page.has_extension:
            link.write(source, answered)
        else:
            canvas.offer("To keep your edits, copy this into the cell:", source)

    def _display(self) -> None:
        self._context = contextvars.copy_context()  # by this, output finds its cell
        display({**self.canvas.widget._repr_mimebundle_(), "text/plain": ""}, raw=True)
        self._still.display(self._scene(), self.canvas.page.theme)

    def _scene(self) -> Scene:
        run = self.canvas.run
        return build_scene(self.canvas.board.scene.layout, run.snapshot() if run else None)

    def _update_still(self) -> None:
        self._still.update(self._scene(), self.canvas.page.theme)

    def _update_still_between_runs(self) -> None:
        if self.canvas.page.has_extension:
            self._still.update_by_extension(self._scene(), self.canvas.page.theme)
        else:
            self._update_still()

    def _show_results(self, run: Run | None) -> None:
        if run:
            display(results_of(run, self.job.cell.name), raw=True)

    def _press(self, action: Callable[[], Run | None]) -> None:
        """Run as the cell would: on the main thread, with the output under the cell."""

        def start(has_fresh_output: bool) -> None:
            context = contextvars.copy_context() if has_fresh_output else self._context.copy()
            work = partial(self._perform_pressed, action)
            if threading.current_thread() is threading.main_thread():
                context.run(work)
            else:
                self._main_loop.call_soon_threadsafe(work, context=context)

        if self._owns_output and self.canvas.page.has_extension:
            # After a page reload, the browser no longer listens for the cell's first request.
            ask("output", {"cell": self.cell_id}, start)
        else:
            start(False)

    def _perform_pressed(self, action: Callable[[], Run | None]) -> None:
        if self.canvas.is_closed:
            return
        if self._owns_output:
            clear_output(wait=True)
            self._display()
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
