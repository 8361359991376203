"""Makes widgets, and closes them together: ipywidgets keeps each one alive until it is closed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets
from ipyevents import Event
from ipywidgets import Widget

from flownb.canvas.private import new_widget, with_classes

HIDDEN = "flow-hidden"


class Parts:
    """Widgets with one lifetime. Their looks come from classes, so they share layout and style."""

    def __init__(self) -> None:
        self._layout = ipywidgets.Layout()
        self._styles: dict[type, Widget] = {}
        self._made: list[Widget] = []

    def own(self, widget: Widget) -> Widget:
        self._made.append(widget)
        return widget

    def make(self, kind: type[Widget], classes: str = "", **traits: Any) -> Widget:
        if tip := traits.pop("tooltip", None):  # in ipywidgets 7, only buttons have that name
            traits["tooltip" if hasattr(kind, "tooltip") else "description_tooltip"] = tip
        if hasattr(kind, "style"):
            style = kind.style.klass
            if style not in self._styles:
                self._styles[style] = style()
            traits["style"] = self._styles[style]
        return self.own(new_widget(kind, layout=self._layout, **with_classes(classes), **traits))

    def html(self, markup: str = "", classes: str = "") -> Widget:
        return self.make(ipywidgets.HTML, classes, value=markup)

    def box(self, children: Sequence[Widget], classes: str) -> Widget:
        return self.make(ipywidgets.Box, classes, children=children)

    def button(self, action: str, press: Callable[[], object], **traits: Any) -> Widget:
        """A button with the class ``flow-ACTION``, by which the extension finds it."""
        button = self.make(ipywidgets.Button, f"flow-{action}", **traits)
        button.on_click(lambda _: press())
        return button

    def events(
        self, source: Widget, take: Callable[[dict[str, Any]], object], **traits: Any
    ) -> Any:
        events = self.own(new_widget(Event, source=source, **traits))
        events.on_dom_event(take)
        return events

    def choice(
        self, options: Sequence[Any], choose: Callable[[Any], object] | None = None, **traits: Any
    ) -> Widget:
        dropdown = self.make(ipywidgets.Dropdown, options=options, **traits)
        if choose:
            on_change(dropdown, choose)
        return dropdown

    def close(self) -> None:
        for widget in (*reversed(self._made), *self._styles.values(), self._layout):
            widget.close()
        self._made.clear()


def on_change(widget: Widget, take: Callable[[Any], object]) -> None:
    widget.observe(lambda change: take(change.new), "value")


def set_class(widget: Widget, name: str, present: bool) -> None:
    (widget.add_class if present else widget.remove_class)(name)


def show(widget: Widget, shown: bool) -> None:
    set_class(widget, HIDDEN, not shown)
