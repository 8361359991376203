"""The panel under the picture: which one a selection gets, and the buttons along its top."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from html import escape

from ipywidgets import Widget

from flownb.canvas.targets import Target
from flownb.canvas.widget.details import describe_step, describe_wire
from flownb.canvas.widget.forms import step_form, wire_form
from flownb.canvas.widget.items import Failures, Items
from flownb.canvas.widget.palette import palette, wrapper
from flownb.canvas.widget.parts import Parts, set_class
from flownb.canvas.widget.protocols import Desk, RunLike
from flownb.canvas.widget.send import control_buttons, send_box

Pages = dict[str, tuple[str, Callable[[], Widget]]]  # each with its tab's label
_TITLES = {"add": "Add a step", "send": "Send a message"}


class Panel:
    """One page for a target that is in the flow. The page ``""`` is its most useful one."""

    def __init__(self, desk: Desk, target: Target | None, page: str) -> None:
        self._desk, self._parts, self._top_parts = desk, Parts(), Parts()
        self.page = page
        if page == "add":
            body = palette(self._parts, desk, target)
        elif page == "send":
            body = send_box(self._parts, desk, target)
        else:
            assert target
            pages = _pages_of(self._parts, desk, target)
            page = page or ("items" if target.kind in ("loop", "step") else "failures")
            self.page = page if page in pages else "about"
            body = pages[self.page][1]()
        self._top = self._parts.box(self._top_for(target), "flow-row flow-top")
        self.widgets = self._top, body

    def renamed(self, target: Target) -> None:
        """The form stays, as the user may be typing in it."""
        earlier, self._top_parts = self._top_parts, Parts()
        self._top.children = self._top_for(target)
        earlier.close()

    def _top_for(self, target: Target | None) -> list[Widget]:
        parts, desk = self._top_parts, self._desk
        if self.page in _TITLES:
            return _top(parts, desk, _TITLES[self.page])
        assert target
        if target.kind == "wire":
            title, buttons = target.name.replace("->", "→"), []

            def remove() -> None:
                desk.flow.disconnect(*target.name.split(" -> "))
        else:
            title = target.name
            buttons = control_buttons(parts, desk, desk.flow.graph.steps[title])

            def remove() -> None:
                desk.flow.remove_step(target.name)

        tabs = []
        for name, (label, _) in _pages_of(parts, desk, target).items():
            tabs.append(parts.button("tab", partial(desk.select, target, name), description=label))
            set_class(tabs[-1], "flow-chosen", name == self.page)
        delete = parts.button("delete", lambda: desk.edit(remove), icon="trash", tooltip="Delete")
        return _top(parts, desk, title, tabs, [*buttons, delete])

    def close(self) -> None:
        self._parts.close()
        self._top_parts.close()


def _top(
    parts: Parts,
    desk: Desk,
    title: str,
    tabs: list[Widget] | None = None,
    buttons: list[Widget] | None = None,
) -> list[Widget]:
    close = parts.button("close", lambda: desk.select(None), icon="times", tooltip="Close")
    heading, gap = parts.html(escape(title), "flow-title"), parts.html("", "flow-gap")
    return [heading, *(tabs or []), gap, *(buttons or []), close]


def _pages_of(parts: Parts, desk: Desk, target: Target) -> Pages:
    graph, name, run = desk.flow.graph, target.name, desk.run_for(target.name)
    pages: Pages = {}
    if target.kind == "wire":
        wire = next(wire for wire in graph.wires if wire.id == name)
        pages["about"] = "About", lambda: parts.html(describe_wire(wire, graph, run))
    else:
        step = graph.steps[name]
        pages["about"] = "About", lambda: parts.html(describe_step(step, run))
        if run and step.role == "loop":
            pages["items"] = "Items", lambda: Items(parts, run, name, desk.host).widget
    if run and _has_failures(run, name):
        pages["failures"] = "Failures", lambda: Failures(parts, run, name, desk.host).widget
    if target.kind == "wire":
        pages["edit"] = "Edit", lambda: wire_form(parts, desk, wire)
        return pages
    pages["edit"] = "Edit", lambda: step_form(parts, desk, step)
    if step.role not in ("collect", "merge", "trigger"):
        pages["wrap"] = "Wrap in loop", lambda: wrapper(parts, desk, step)
    return pages


def _has_failures(run: RunLike, name: str) -> bool:
    was_handled = any(failure.step == name for *_, failure in run.record.handled)
    return was_handled or name in run.record.failed_steps
