"""A flow as the notebook knows it: under a name, with the options of its cell."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from flownb.errors import FlowError
from flownb.text.cell import Cell

if TYPE_CHECKING:
    from flownb.flow import Flow
    from flownb.notebook.browser import CellLink
    from flownb.run import Run


@dataclass(eq=False)
class Job:
    flow: Flow
    cell: Cell
    names: dict[str, Any]
    # It outlasts a new text of the flow, and a message that is sent by hand.
    last_whole_run: Run | None = None
    link: CellLink | None = None

    def catch_up(self) -> None:
        run = self.flow.last
        if run and run.record.entry is None:
            self.last_whole_run = run

    @property
    def run_to_resume(self) -> Run | None:
        self.catch_up()
        whole = self.last_whole_run
        return whole if _has_work_left(whole) else self.flow.last or whole

    @property
    def can_resume(self) -> bool:
        return _has_work_left(self.run_to_resume)

    def start(self) -> None:
        """Run from the start, or serve, as the cell's first line says."""
        message = self.cell.message(self.names)
        with self.cell.numbering():
            if self.cell.serve:
                self._serve()
            else:
                self.flow.run(message, limit=self.cell.limit, durable=self.cell.durable)

    def _serve(self) -> None:
        try:
            self.flow.serve(durable=self.cell.durable)
        except OSError as error:
            raise FlowError(f"{self.cell.name} cannot serve: {error}") from None

    def resume(self) -> None:
        run = self.run_to_resume
        with self.cell.numbering():
            self.flow.resume(run)
        if run is not None and run.status == "ok":
            print(f"Nothing was left to do. To start afresh: %flow run {self.cell.name}")

    def send(self, port: str, message: Any) -> Run:
        self.catch_up()
        with self.cell.numbering():
            return self.flow.send(port, message)

    def stop_serving(self) -> None:
        if self.flow.server is not None:
            self.flow.server.stop()


def _has_work_left(run: Run | None) -> bool:
    return run is not None and run.status in ("partial", "failed", "cancelled")
