"""The inspectors that go through a run's rows: a loop's items, and a step's failures."""

from __future__ import annotations

import re
from html import escape
from typing import TYPE_CHECKING, Any

import ipywidgets
from ipywidgets import Widget

from flownb.canvas.widget.details import describe_failure, facts, muted
from flownb.canvas.widget.frames import as_table, brief, has_a_label, in_full
from flownb.canvas.widget.parts import Parts, on_change, show
from flownb.canvas.widget.protocols import Host, RunLike

if TYPE_CHECKING:
    from pandas import DataFrame

PAGE_ROWS = 10
STATUSES = ("ok", "dropped", "failed", "pending")


class Rows:
    """A table a page at a time, with one row of it opened."""

    columns: tuple[str, ...]

    def __init__(self, parts: Parts, *filters: Widget) -> None:
        self._table = parts.html("", "flow-pick")
        self._range, self._opened = parts.html(), parts.html()
        self._hint = parts.html(muted("Click a row to open it."))
        self._page_number = parts.make(ipywidgets.BoundedIntText, "flow-page", min=1, value=1)
        parts.events(self._table, self._clicked, watched_events=["click"])
        on_change(self._page_number, lambda _: self._turn())
        self._pager = parts.box([parts.html(muted("page")), self._page_number], "flow-row")
        bar = [*filters, self._hint, parts.html("", "flow-gap"), self._range, self._pager]
        children = [parts.box(bar, "flow-row"), self._table, self._opened]
        self.widget = parts.box(children, "flow-column flow-rows")

    def describe(self, row: dict[Any, Any]) -> str:
        raise NotImplementedError

    def fill(self, frame: DataFrame, *, open_first: bool) -> None:
        self._frame, self._opens_first = frame, open_first
        self._page_number.max = max(1, -(-len(frame) // PAGE_ROWS))
        self._page_number.value = 1
        show(self._pager, len(frame) > PAGE_ROWS)
        self._turn()

    def _turn(self) -> None:
        start = (self._page_number.value - 1) * PAGE_ROWS
        page = self._frame.iloc[start : start + PAGE_ROWS]
        self._rows = page.to_dict("records")
        self._shown = [name for name in self.columns if _says_something(name, self._rows)]
        extent = f"{start + 1:,} to {start + len(page):,} of {len(self._frame):,}"
        self._range.value = muted(f"{extent} ·" if len(self._frame) > PAGE_ROWS else "")
        self._open(0 if self._rows and self._opens_first else None)

    def _clicked(self, event: dict[str, Any]) -> None:
        row = re.fullmatch(r"flow-at-(\d+)", event["target"].get("className") or "")
        if row and int(row[1]) < len(self._rows):
            self._open(int(row[1]))

    def _open(self, place: int | None) -> None:
        lines = ["".join(f"<th>{name}</th>" for name in self._shown)]
        for at, row in enumerate(self._rows):
            texts = ("" if row[name] is None else escape(brief(row[name])) for name in self._shown)
            lines.append("".join(f'<td class="flow-at-{at}">{text}</td>' for text in texts))
        body = "".join(
            f"<tr{' class=flow-chosen-row' * (at == place)}>{line}</tr>"
            for at, line in enumerate(lines, -1)
        )
        self._table.value = as_table(f"<table>{body}</table>") if self._rows else ""
        self._opened.value = "" if place is None else self.describe(self._rows[place])


class Failures(Rows):
    """Of a step or a wire, with those that an error block has handled."""

    columns = ("parent", "index", "label", "handled", "type", "message", "attempts", "input")

    def __init__(self, parts: Parts, run: RunLike, step: str, host: Host) -> None:
        from flownb.tables.summaries import failures_of

        super().__init__(parts)
        self._host = host
        self.fill(failures_of(run.record, step), open_first=True)

    def describe(self, row: dict[Any, Any]) -> str:
        return describe_failure(row, self._host.with_cells_named)


class Items(Rows):
    columns = ("parent", "index", "label", "status", "input", "output", "error")

    def __init__(self, parts: Parts, run: RunLike, loop: str, host: Host) -> None:
        self._run, self._loop, self._host = run, loop, host
        items = run.items
        self._items = items[items["loop"] == loop]
        counts = self._items["status"].value_counts()
        options = [(f"{each} {counts[each]:,}", each) for each in STATUSES if counts.get(each)]
        options.insert(0, (f"all {len(self._items):,}", ""))
        statuses = parts.make(ipywidgets.ToggleButtons, "flow-statuses", options=options)
        on_change(statuses, self._filter)
        super().__init__(parts, statuses)
        self._filter("")

    def _filter(self, status: str) -> None:
        items = self._items
        chosen = items[items["status"] == status] if status else items
        self.fill(chosen, open_first=status == "failed")

    def describe(self, row: dict[Any, Any]) -> str:
        if row["status"] == "failed" and (failure := self._failure_of(row)):
            return describe_failure(failure, self._host.with_cells_named)
        output = in_full(row["output"]) if row["status"] == "ok" else ""
        return facts({"Status": row["status"], "Input": in_full(row["input"]), "Output": output})

    def _failure_of(self, item: dict[Any, Any]) -> dict[Any, Any] | None:
        """The item's own failure, or else the first in a loop inside it."""
        errors = self._run.errors
        own = errors[(errors["loop"] == self._loop) & (errors["index"] == item["index"])]
        inner = errors[errors["loop"].isin(self._run.graph.body(self._loop))]
        for rows, parent in ((own, item["parent"]), (inner, (*item["parent"], item["index"]))):
            for place, candidate in enumerate(rows["parent"]):
                if candidate[: len(parent)] == parent:
                    return rows.iloc[place].to_dict()
        return None


def _says_something(column: str, rows: list[dict[Any, Any]]) -> bool:
    if column == "label":
        return any(map(has_a_label, rows))
    return column not in ("parent", "handled") or any(row[column] for row in rows)
