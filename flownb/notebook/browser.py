"""The kernel's side of the JupyterLab extension."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import comm

from flownb.canvas.layout import NOTEBOOK_WIDTH
from flownb.canvas.private import follow_the_browser, new_id
from flownb.canvas.theme import DARK, LIGHT
from flownb.canvas.widget.board import Page

NARROWEST, WIDEST = 320, 1600
_BORDERS = 12


class Report(NamedTuple):
    """What the extension says of the notebook, before each click and as cells change."""

    page: Page
    texts: Mapping[str, str]  # by id, of the cells that hold a flow or a canvas
    canvases: Mapping[str, list[str]]  # likewise, the ids of the widgets in their outputs
    removed: list[str]
    added: list[str]  # a cell that has been moved is among them
    is_first: bool  # since the page was loaded


def on_report(take: Callable[[Report], None]) -> None:
    def report(said: Mapping[str, Any]) -> None:
        room = int(said["width"]) - _BORDERS
        width = min(WIDEST, max(NARROWEST, room)) if room > 0 else NOTEBOOK_WIDTH
        page = Page(DARK if said["dark"] else LIGHT, width, True, said["height"], said["subshell"])
        lists = (said[name] for name in ("texts", "canvases", "removed", "added", "first"))
        take(Report(page, *lists))

    answer("page", report)


def answer(target: str, reply_to: Callable[[Mapping[str, Any]], Any]) -> None:
    """Answer each of the extension's questions of that kind."""

    def opened(channel: Any, message: dict[str, Any]) -> None:
        reply = None
        try:
            reply = reply_to(message["content"]["data"])
        finally:
            channel.close({"reply": reply})

    comm.get_comm_manager().register_target(f"flownb.{target}", opened)


def tell(target: str, news: dict[str, Any]) -> None:
    comm.create_comm(target_name=f"flownb.{target}", data=news).close()


def ask(
    target: str,
    request: dict[str, Any],
    answered: Callable[[Mapping[str, Any]], None],
    *,
    on_main: bool = False,
) -> None:
    """*answered* gets the extension's reply, later: *on_main*, only once the kernel is free."""
    comm_id = new_id("main-" * on_main)
    channel = comm.create_comm(target_name=f"flownb.{target}", data=request, comm_id=comm_id)
    follow_the_browser(channel)

    def replied(message: dict[str, Any]) -> None:
        channel.close()
        answered(message["content"]["data"])

    channel.on_msg(replied)
    channel.on_close(lambda _: answered({}))


def in_output_of(cell_id: str, show: Callable[[], object]) -> None:
    """What *show* displays replaces that cell's output."""

    def answered(reply: Mapping[str, Any]) -> None:
        if reply.get("done"):
            show()

    ask("output", {"cell": cell_id}, answered)


@dataclass
class CellLink:
    """The cell that is a flow's source. A flow with none has no *cell_id*, and gets one."""

    cell_id: str | None
    text: str  # that it holds, or will once the writes under way are made
    _replaced: list[str] = field(default_factory=list)  # by each of those

    def note(self, text: str) -> None:
        """The browser says that the cell holds this."""
        if text not in self._replaced:
            self.text = text

    def write(self, text: str, below: str | None, answered: Callable[[bool], None]) -> None:
        """If the cell has gone, a new one is made *below* that one."""
        self.cell_id = self.cell_id or str(uuid.uuid4())
        request = {"cell": self.cell_id, "expected": self.text, "text": text, "below": below}
        self._replaced.append(self.text)
        self.text = text

        def replied(reply: Mapping[str, Any]) -> None:
            del self._replaced[0]
            self.text = reply.get("typed", self.text)
            answered(bool(reply.get("done")))

        ask("edit", request, replied)
