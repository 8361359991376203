"""A shell's flows and the canvases that show them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from flownb.canvas.widget.board import Page
from flownb.errors import suggest
from flownb.flow import Flow
from flownb.notebook.browser import CellLink, on_page
from flownb.notebook.job import Job
from flownb.notebook.output import CanvasView
from flownb.notebook.terminal import TextView
from flownb.progress import Sampler
from flownb.text.cell import Cell, name_problem, parse_cell

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo


class Workspace:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._kernel = getattr(shell, "kernel", None)
        self._jobs: dict[str, Job] = {}
        self.views: list[CanvasView] = []
        self._page = Page()
        self._lookout: Sampler | None = None
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)
        if self._kernel:
            on_page(self._follow_page)

    def define(self, line: str, text: str) -> Job:
        """Bind a ``%%flow`` cell's name to its flow. After a mistake, the name is as it was."""
        names = self._shell.user_ns
        cell_id, source = self._current_cell()
        header = re.search(rf"^[ \t]*%%flow[ \t]*{re.escape(line.strip())}.*", source, re.MULTILINE)
        heading = source[: header.end()] if header else f"%%flow {line}"
        cell = parse_cell(f"{heading}\n{text}")
        if cell.name in names and not isinstance(names[cell.name], Flow):
            kind = type(names[cell.name]).__name__
            reason = f"{cell.name} is a {kind} of yours, which the flow would replace"
            raise cell.error(f"{reason}. Give the flow another name.", cell.name)

        earlier = self.job(cell.name) if cell.name in names else None
        replaced = [
            job
            for job in self._jobs.values()
            if job is earlier or (cell_id and job.link and job.link.cell_id == cell_id)
        ]
        for job in replaced:
            job.stop_serving()
        self._close(lambda view: view.job in replaced)
        with cell.numbering():
            flow = Flow.parse(text, names, name=cell.name)
        link = CellLink(cell_id, heading, [source] if header else [])
        names[cell.name] = flow
        if earlier is not None:
            flow.history = earlier.flow.history
        job = self._jobs[cell.name] = Job(flow, cell, names, link)
        job.look_for_a_stored_run()
        return job

    def job(self, name: str, *, create: bool = False) -> Job:
        """The flow that *name* holds. With *create*, a new name gets an empty one."""
        names = self._shell.user_ns
        if create and name not in names:
            if problem := name_problem(name):
                raise UsageError(problem)
            names[name] = Flow.parse("", names, name=name)
        if not isinstance(flow := names.get(name), Flow):
            if name in names:
                raise UsageError(f"{name} is a {type(flow).__name__}, not a flow.")
            flows = [each for each in names if isinstance(names[each], Flow)]
            hint = suggest(name, flows) or " Run its %%flow cell first; --no-run only defines it."
            raise UsageError(f"there is no flow named {name}.{hint}")
        if name not in self._jobs or self._jobs[name].flow is not flow:
            self._jobs[name] = Job(flow, Cell(f"%%flow {name}", flow.to_text(), 1, name), names)
        return self._jobs[name]

    def view(self, job: Job) -> CanvasView | TextView:
        """Begin to show *job* under the running cell."""
        if not self._kernel:
            return TextView(job)
        cell_id, source = self._current_cell()
        is_one_line = re.fullmatch(r"\s*%flow\b.*\s*", source) is not None
        if job.link is None:
            replaces = is_one_line and source.split()[1] == "edit"
            job.link = CellLink(cell_id, job.cell.header, [source] if replaces else [])
        owns_output = is_one_line or source.lstrip().startswith("%%flow")
        self._close(lambda view: view.job is job and view.cell_id == cell_id)
        self.views.append(CanvasView(self._shell, job, self._page, cell_id, owns_output))
        self._lookout = self._lookout or Sampler(self._notice_runs)
        return self.views[-1]

    def _notice_runs(self) -> None:
        for view in list(self.views):
            view.canvas.notice_runs()

    def _current_cell(self) -> tuple[str | None, str]:
        """The running cell's id, where the frontend sends one, and its whole text."""
        request = self._kernel.get_parent() if self._kernel else {}
        return request.get("metadata", {}).get("cellId"), request.get("content", {}).get("code", "")

    def _close(self, is_over: Callable[[CanvasView], bool]) -> None:
        for view in list(filter(is_over, self.views)):
            self.views.remove(view)
            view.canvas.close()

    def _before_cell(self, info: ExecutionInfo) -> None:
        if info.cell_id:
            self._close(lambda view: view.cell_id == info.cell_id)

    def _after_cell(self, _: object) -> None:
        names = self._shell.user_ns
        self._jobs = {name: job for name, job in self._jobs.items() if names.get(name) is job.flow}
        self._close(lambda view: view.job not in self._jobs.values())
        for view in self.views:
            view.canvas.catch_up()
        if self._lookout and not self.views:
            self._lookout.stop()
            self._lookout = None

    def _follow_page(self, page: Page) -> None:
        self._page = page
        for view in self.views:
            view.canvas.refresh(page)
