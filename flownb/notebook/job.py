"""A flow as the notebook knows it: under a name, with the options of its cell."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from flownb.errors import DefinitionError, FlowError, RepeatError, say
from flownb.graph.difference import difference
from flownb.history import Standing, has_work_left, stored_whole_run
from flownb.text.cell import Cell, is_flow_cell, parse_cell
from flownb.text.namespace import Namespace
from flownb.text.picking import is_dotted_name, only_picks_from_data

if TYPE_CHECKING:
    from flownb.flow import Flow
    from flownb.notebook.browser import CellLink
    from flownb.run import Run

Ask = Callable[[str, bool], bool | None]  # a question and its default; None if nobody can answer


@dataclass(eq=False)
class Job:
    flow: Flow
    cell: Cell
    names: dict[str, Any]
    link: CellLink | None = None
    waiting: Standing | None = None  # an unfinished stored run, in a kernel that has had no run
    is_a_copy: bool = False  # made for a canvas, and not by running its cell

    # Its cell

    @property
    def has_typed_text(self) -> bool:
        """Whether its cell says anything else than it was last known to."""
        return self.link is not None and self._taken_up not in (None, self.link.text)

    def __post_init__(self) -> None:
        self._taken_up = self.link.text if self.link else None

    def take_up_cell(self) -> None:
        """Make the flow what its cell now says. Raises DefinitionError."""
        if self.link is None or not self.link.cell_id:
            return
        if is_flow_cell(text := self.link.text):
            cell = parse_cell(text)
            if cell.name != self.cell.name:
                raise cell.error(f"the cell is now that of {cell.name}, so run it", cell.name)
            with cell.numbering():
                self.flow.retype(cell.text)
            self.cell, self._taken_up = cell, text
        elif self.has_typed_text:
            raise DefinitionError(f"the cell no longer starts with %%flow {self.cell.name}")

    def source(self) -> str:
        """The cell's text for the flow as it is now."""
        old = self.link.text if self.link else ""
        before = old[: old.index("%%flow")] if is_flow_cell(old) else ""
        heading = before[: before.rfind("\n") + 1] + self.cell.header
        body = self.flow.to_text().removesuffix("\n")
        ending = "\n" if old.endswith("\n") else ""
        self._taken_up = (f"{heading}\n{body}" if body else heading) + ending
        return self._taken_up

    def copy(self, name: str, link: CellLink | None) -> Job:
        """Nothing is evaluated, and no name is bound."""
        flow = self.flow.copy(name)
        if name == self.cell.name:
            flow.history = self.flow.history
        twin = Job(
            flow, dataclasses.replace(self.cell, name=name), self.names, link, is_a_copy=True
        )
        twin._taken_up = self._taken_up
        return twin

    def renamed(self) -> Job | None:
        """A copy, if its cell now gives the flow another name."""
        with contextlib.suppress(DefinitionError):
            if self.link and self.has_typed_text and is_flow_cell(self.link.text):
                name = parse_cell(self.link.text).name
                if name != self.cell.name:
                    link, self.link = self.link, None
                    return self.copy(name, link)
        return None

    # Its runs

    def _running(self) -> list[Run]:
        flow = self.flow
        runs = {flow.history.whole, flow.history.aside, flow.last}
        return [run for run in runs if run and run.status == "running" and not run.record.entry]

    @property
    def is_running(self) -> bool:
        return bool(self._running())

    @property
    def still_running(self) -> str:
        return f"{self.cell.name} is still running. Wait, or stop it: %flow stop {self.cell.name}"

    def stop(self) -> None:
        self.stop_serving()
        for run in self._running():
            run.stop()

    def look_for_a_stored_run(self) -> None:
        flow = self.flow
        stored = None if flow.history.whole or self.cell.serve else stored_whole_run(flow)
        self.waiting = flow.history.standing(flow) if has_work_left(stored) else None
        if stored and self.waiting and not self.cell.resume:
            say(
                f"A stored run waits, with {self.waiting.done}: {stored.name}. "
                f"To go on: %flow resume {self.cell.name}"
            )

    @property
    def can_resume(self) -> bool:
        history = self.flow.history
        left = [run.graph for run in (history.aside, history.whole) if run and has_work_left(run)]
        if history.whole is None and self.waiting and has_work_left(self.waiting.progress):
            left.append(self.waiting.graph)
        return any(
            graph is self.flow.graph or not difference(graph, self.flow.graph) for graph in left
        )

    def question(self) -> str | None:
        """What to ask before a fresh start, if that would throw costly work away."""
        cell, flow, whole = self.cell, self.flow, self.flow.history.whole
        if (
            cell.fresh
            or cell.serve
            or cell.limit is not None
            or (whole and not has_work_left(whole))
        ):
            return None
        last = flow.history.standing(flow) if whole else self.waiting
        if last is None or not last.is_costly or last.has_mended_nothing:
            return None
        if difference(last.graph, flow.graph):
            return None
        stays_in_memory = cell.durable and whole is not None and not whole.record.is_durable
        return (
            "That run is not durable, nor will its resume be. " * stays_in_memory
            + last.question(cell.name)
        )

    def start(self) -> None:
        """Run from the start, or serve, as the cell's first line says."""
        flow, message = self.flow, self.cell.message(self.names)
        with self.cell.numbering():
            if self.cell.serve:
                return self._serve()
            if self.cell.limit is None and flow.history.whole is None:
                flow.history.set_aside(flow)
            run = flow.prepare(message, limit=self.cell.limit, durable=self.cell.durable)
            flow.history.of_cells.add(run.id)
            flow.execute(run)
        return None

    def _serve(self) -> None:
        try:
            self.flow.serve(durable=self.cell.durable)
        except OSError as error:
            raise FlowError(f"{self.cell.name} cannot serve: {error}") from None

    def resume_or_start(self, ask: Ask) -> None:
        """``--resume``. A trial goes on only with a trial, and any other run only with its like."""
        flow, cell = self.flow, self.cell
        run, aside = flow.history.whole, flow.history.aside
        if cell.limit is not None:
            run = aside if aside and aside.record.limit == cell.limit else None
        if run is None and (cell.limit is not None or stored_whole_run(flow) is None):
            return self.start()
        if run is not None and cell.durable and not run.record.is_durable:
            raise FlowError(
                f"{cell.name} cannot resume durably: its last run is only in memory. Take out "
                "--durable to go on with it, or write --fresh for --resume to start a durable one."
            )
        return self._go_on(run, ask)

    def resume(self, ask: Ask) -> None:
        self._go_on(self.flow.history.to_resume(self.flow), ask)

    def _go_on(self, run: Run | None, ask: Ask) -> None:
        flow, message = self.flow, self._input_for(run)
        if run is None and (stored := stored_whole_run(flow)):
            flow.history.of_cells.add(stored.file.run_id)
        with self.cell.numbering():
            try:
                resumed = flow.go_on(run, message=message)
            except RepeatError as error:
                what = f"{self.cell.name}: {error.what}."
                if (answer := ask(f"{what}\nResume all the same?", False)) is None:
                    raise
                if not answer:
                    return
                run = run if error.run is None or error.run.record.was_refused else error.run
                resumed = flow.go_on(run, force=True, message=message)
        if run is not None and run.status == "ok" and not resumed.has_done_work:
            print(f"Nothing was left to do. To start afresh: %flow run {self.cell.name}")

    def _input_for(self, run: Run | None) -> tuple[Any, ...]:
        """``--input`` is looked at again, as a loop's source is."""
        text = self.cell.input
        if text is None or (run and run.id not in self.flow.history.of_cells):
            return ()
        tree, namespace = ast.parse(text, mode="eval").body, Namespace(self.names)
        is_defined = not is_dotted_name(tree) or namespace.knows(text.partition(".")[0].strip())
        if is_defined and only_picks_from_data(tree, namespace):
            return (self.cell.message(self.names),)
        say(f"{self.cell.name}: going on with the input that it had.")
        return ()

    def send(self, port: str, message: Any) -> Run:
        with self.cell.numbering():
            return self.flow.send(port, message)

    def stop_serving(self) -> None:
        if self.flow.server is not None:
            self.flow.server.stop()
