"""The canvases of one notebook, kept in step with its cells as they run, move and go."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import InteractiveShell

from flownb.canvas.widget.board import Page
from flownb.canvas.widget.canvas import FlowCanvas
from flownb.errors import say
from flownb.flow import Flow
from flownb.notebook.browser import CellLink, Report, answer, in_output_of, on_report
from flownb.notebook.job import Job
from flownb.notebook.jobs import JobsByName
from flownb.notebook.output import CanvasView
from flownb.notebook.servers import ServersByCell
from flownb.notebook.terminal import TextView
from flownb.notebook.titles import Title
from flownb.progress import Sampler
from flownb.text.cell import is_flow_cell, parse_cell

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo


class Workspace:
    """A cell whose flow has lost its name keeps its canvas and its job."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._kernel = getattr(shell, "kernel", None)
        self.jobs = JobsByName(shell)
        self.views: list[CanvasView] = []
        self._cleared: list[CanvasView] = []  # at work, in a cell that is being run again
        self._spares: dict[tuple[str | None, str], FlowCanvas] = {}  # idle, in that cell
        self._being_copied: set[str] = set()  # cells, whose own canvas may be on its way
        self._page, self._title = Page(), Title()
        self._lookout: Sampler | None = None
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)
        if self._kernel:
            self._servers = ServersByCell(shell)
            on_report(self._follow_notebook)
            answer("check", self._slips_in)

    def define(self, line: str, text: str) -> Job:
        """Bind a ``%%flow`` cell's name to its flow. After a mistake, all is as it was."""
        names = self._shell.user_ns
        cell_id, source = self._current_cell()
        header = re.search(rf"^[ \t]*%%flow[ \t]*{re.escape(line.strip())}.*", source, re.MULTILINE)
        heading = source[: header.end()] if header else f"%%flow {line}"
        cell = parse_cell(f"{heading}\n{text}")
        self.jobs.check_name(cell)
        with cell.numbering():
            flow = Flow.parse(text, names, name=cell.name)
        for job in {view.job for view in self.views}:
            if cell_id and job.link and job.link.cell_id == cell_id:
                job.stop_serving()
        job = Job(flow, cell, names, CellLink(cell_id, source) if header else None)
        self.jobs.bind(job)
        job.look_for_a_stored_run()
        return job

    def stop(self, job: Job) -> None:
        job.stop()
        for view in self.views:
            if view.job is job:
                view.stopped()

    # Views

    def view(self, job: Job) -> CanvasView | TextView:
        """Begin to show *job* under the running cell."""
        if not self._kernel:
            return TextView(self._shell, job)
        cell_id, source = self._current_cell()
        is_one_line = re.fullmatch(r"\s*%flow\b.*\s*", source) is not None
        if job.link is None:
            replaces = is_one_line and source.split()[1] == "edit"
            job.link = CellLink(cell_id, source) if replaces else CellLink(None, "")
        self._close(lambda view: view.job is job and view.cell_id == cell_id and not view.is_active)
        return self._add(job, cell_id, owns_output=is_one_line or is_flow_cell(source))

    def _add(self, job: Job, cell_id: str | None, *, owns_output: bool) -> CanvasView:
        earlier = self._spares.pop((cell_id, job.cell.name), None)
        view = CanvasView(self._shell, self.jobs, job, self._page, cell_id, owns_output, earlier)
        self.views.append(view)
        self._lookout = self._lookout or Sampler(self._look)
        return view

    def _look(self) -> None:
        views = list(self.views)
        for view in views:
            named = self.jobs.holder_of_name(view.job) or view.job
            view.look(named.flow.last)
        if self._page.has_extension:
            self._title.follow(view.job.flow for view in views)

    def _current_cell(self) -> tuple[str | None, str]:
        """The running cell's id, where the frontend sends one, and its whole text."""
        request = self._kernel.get_parent() if self._kernel else {}
        return request.get("metadata", {}).get("cellId"), request.get("content", {}).get("code", "")

    def _close(self, is_over: Callable[[CanvasView], bool]) -> None:
        for view in list(filter(is_over, self.views)):
            self.views.remove(view)
            view.canvas.close()

    def _before_cell(self, info: ExecutionInfo) -> None:
        cell_id = getattr(info, "cell_id", None)
        if not cell_id:
            return
        for view in [view for view in self.views if view.cell_id == cell_id]:
            place = cell_id, view.job.cell.name
            is_sound = self._page.has_extension and not (view.may_be_lost or view.is_active)
            if is_sound and place not in self._spares:
                self.views.remove(view)
                self._spares[place] = view.canvas
        self._close(lambda view: view.cell_id == cell_id and not view.is_active)
        self._cleared = [view for view in self.views if view.cell_id == cell_id]

    def _after_cell(self, _: object) -> None:
        cleared, self._cleared = self._cleared, []
        self.jobs.forget_rebound()
        while self._spares:
            self._spares.popitem()[1].close()
        self._close(lambda view: view in cleared and not view.is_active)
        for view in filter(cleared.__contains__, self.views):  # it must stay in sight
            doing = "serving" if view.job.flow.server else "running"
            say(f"{view.job.cell.name} is still {doing}, as it was before.")
            view.show_again()
        self._look()
        self._close(lambda view: not (view.is_active or self._has_a_source(view)))
        for view in self.views:
            view.canvas.catch_up()
        if self._lookout and not self.views:
            self._lookout.stop()
            self._lookout = None

    def _has_a_source(self, view: CanvasView) -> bool:
        job = view.job
        if (named := self.jobs.holder_of_name(job)) is job:
            return True
        is_wanted = named is not None or job.is_a_copy
        return is_wanted and self._page.has_extension and view.is_under_its_source

    # What the browser reports

    def _follow_notebook(self, report: Report) -> None:
        self._page = report.page
        for cell_id in report.removed:
            self._servers.stop_those_of(cell_id)
        for view in list(self.views):
            link = view.job.link
            if link and link.cell_id and link.cell_id in report.texts:
                link.note(report.texts[link.cell_id])
            if view.cell_id in report.removed and view.job.flow.server is not None:
                self._stop_unless_in_sight(view, report.removed)
        self._follow_copies(report)
        for view in list(self.views):
            if view.is_under_its_source and not view.is_active and (renamed := view.job.renamed()):
                view.job = renamed
                view.canvas.follow(renamed.flow)
        for view in list(self.views):
            view.canvas.refresh(report.page)
            view.may_be_lost |= report.is_first
            # The browser has then stopped listening for its output.
            is_cut_off = report.is_first or view.cell_id in report.added
            if is_cut_off and view.is_active and view.cell_id in report.texts:
                in_output_of(str(view.cell_id), view.show_again)

    def _stop_unless_in_sight(self, view: CanvasView, removed: list[str]) -> None:
        others = (each for each in self.views if each.job is view.job)
        if view.is_under_its_source or all(each.cell_id in removed for each in others):
            self.stop(view.job)

    def _follow_copies(self, report: Report) -> None:
        """A copy of a cell shows the very same widget. It needs a canvas of its own."""
        by_widget = {view.canvas.widget.model_id: view for view in self.views}
        self._being_copied.intersection_update(report.canvases)
        for cell_id, widgets in report.canvases.items():
            for view in filter(None, map(by_widget.get, widgets)):
                is_a_copy = view.cell_id not in (None, cell_id) and view.owns_output
                if is_a_copy and cell_id not in self._being_copied:
                    self._copy(view, cell_id, report.texts[cell_id])

    def _copy(self, view: CanvasView, cell_id: str, text: str) -> None:
        job = view.job
        if view.is_under_its_source:
            job = job.copy(job.cell.name, CellLink(cell_id, text))
        self._being_copied.add(cell_id)
        in_output_of(cell_id, lambda: self._add(job, cell_id, owns_output=True))

    def _slips_in(self, question: Mapping[str, Any]) -> list[dict[str, Any]]:
        from flownb.text.checking import slips_in

        return [slip._asdict() for slip in slips_in(question["text"], self._shell.user_ns)]
