"""A flow in a shell that cannot draw: a progress bar, and the tables as text."""

from __future__ import annotations

from collections.abc import Callable

from IPython.core.interactiveshell import InteractiveShell

from flownb.notebook.background import Background
from flownb.notebook.job import Job
from flownb.notebook.results import results_of
from flownb.notebook.tracebacks import text_of
from flownb.progress import progress_bar


class TextView:
    def __init__(self, shell: InteractiveShell, job: Job) -> None:
        self._shell, self.job = shell, job

    def show(self) -> None:
        print(self.job.flow.to_text().rstrip())
        self.show_results()

    def perform(self, action: Callable[[], object]) -> None:
        flow = self.job.flow
        earlier = flow.last
        if self.job.cell.background:
            return Background(flow, action, self._end).start()
        try:
            with progress_bar(flow.graph, lambda: None if flow.last is earlier else flow.last):
                action()
        finally:
            if flow.server is not None:
                address = f" at {flow.server.url}" if flow.server.url else ""
                print(f"Serving{address}. To stop: %flow stop {self.job.cell.name}")
            elif flow.last is not earlier:
                self.show_results()
        return None

    def _end(self, error: BaseException | None) -> None:
        self.show_results()
        if error is not None:
            print(text_of(self._shell, error))

    def ask_later(self, question: str, default: bool) -> None:
        """Nobody can answer."""

    def show_results(self) -> None:
        if run := self.job.flow.last:
            print(results_of(run, self.job.cell.name)["text/plain"])
