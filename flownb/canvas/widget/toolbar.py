"""The buttons above the picture, and which of them a flow's state offers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal

from flownb.canvas.widget.parts import Parts, set_class, show
from flownb.canvas.widget.protocols import FlowLike

Doing = Literal["running", "background"] | None  # what its own cell or buttons have started
Activity = Literal["idle", "running", "background", "serving", "watching"]  # the last: another's

_BUTTONS = {  # the icon, the label and the tooltip
    "run": ("play", "Run", "Run from the start"),
    "resume": ("forward", "Resume", "Run only what is left"),
    "stop": ("stop", "Stop", None),
    "add": ("plus", "Step", "Add a step"),
    "send": ("paper-plane", "", "Send a message"),
    "undo": ("undo", "", "Undo"),
    "redo": ("redo", "", "Redo"),
    "zoom-out": ("search-minus", "", "Zoom out"),
    "zoom-in": ("search-plus", "", "Zoom in"),
    "fit": ("expand", "", "Fit"),
}


class Toolbar:
    def __init__(self, parts: Parts, presses: Mapping[str, Callable[[], object]]) -> None:
        self._buttons = {
            action: parts.button(action, presses[action], icon=icon, description=label, tooltip=tip)
            for action, (icon, label, tip) in _BUTTONS.items()
        }
        self._state: object = None
        self.status = parts.html("", "flow-status flow-gap")
        buttons = list(self._buttons.values())
        # Stop is away from Run and Resume, so that a double click on it cannot land on them.
        self.widget = parts.box([*buttons[:2], self.status, *buttons[2:]], "flow-row flow-toolbar")

    def offer(
        self, flow: FlowLike, activity: Activity, *, can_resume: bool, can_interrupt: bool
    ) -> None:
        has_steps = bool(flow.graph.steps)
        state = activity, can_resume, can_interrupt, flow.can_undo, flow.can_redo, has_steps
        if state == self._state:
            return
        self._state = state
        buttons, busy = self._buttons, activity != "idle"
        show(buttons["run"], not busy)
        show(buttons["resume"], can_resume)
        show(buttons["stop"], busy)
        set_class(buttons["stop"], "flow-interrupts", activity == "running" and can_interrupt)
        unreachable = activity == "running" and not can_interrupt
        buttons["stop"].tooltip = "Interrupt the kernel to stop" if unreachable else ""
        disabled = {
            "run": not has_steps,
            "stop": unreachable,
            "add": busy,
            "send": activity not in ("idle", "serving") or not has_steps,
            "undo": busy or not flow.can_undo,
            "redo": busy or not flow.can_redo,
        }
        for action, is_disabled in disabled.items():
            buttons[action].disabled = is_disabled
