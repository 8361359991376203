"""Line icons, about 14 pixels across, drawn round the origin."""

import re
from typing import cast

from flownb.canvas.shapes import Segment
from flownb.canvas.theme import Ink
from flownb.graph.model import Role, Step

ICON_WEIGHT = 1.5

_RING = "M0 -6.5C3.6 -6.5 6.5 -3.6 6.5 0C6.5 3.6 3.6 6.5 0 6.5C-3.6 6.5 -6.5 3.6 -6.5 0"
_RING += "C-6.5 -3.6 -3.6 -6.5 0 -6.5"
_TRAY = "M-6 2L-6 6L6 6L6 2"
_PATHS = {
    "function": "M4.5 -6Q1 -7.5 .5 -3L-.5 3Q-1 7.5 -4.5 6M-3.5 -1.5L4 -1.5",
    "loop": "M-6 0Q-6 -4 -2 -4L6 -4M3.5 -6.5L6 -4L3.5 -1.5"
    "M6 1Q6 4.5 2 4.5L-6 4.5M-3.5 2L-6 4.5L-3.5 7",
    "list": "M-3 -6L-6 -6L-6 6L-3 6M3 -6L6 -6L6 6L3 6M-2 -2L2 -2M-2 2L2 2",
    "fork": "M-6.5 0L-2 0C1 0 0 -4.5 3 -4.5L6.5 -4.5M-2 0C1 0 0 4.5 3 4.5L6.5 4.5",
    "merge": "M6.5 0L2 0C-1 0 0 -4.5 -3 -4.5L-6.5 -4.5M2 0C-1 0 0 4.5 -3 4.5L-6.5 4.5",
    "choice": "M0 -6.5L6.5 0L0 6.5L-6.5 0L0 -6.5",
    "funnel": "M-6.5 -5.5L6.5 -5.5L1.5 .5L1.5 6L-1.5 4.5L-1.5 .5L-6.5 -5.5",
    "stack": "M0 -6L6.5 -2.5L0 1L-6.5 -2.5L0 -6M-6.5 2L0 5.5L6.5 2",
    "bolt": "M1.5 -7L-5 1L0 1L-1.5 7L5 -1L0 -1L1.5 -7",
    "braces": "M-2.5 -5Q-4.5 -5 -4.5 -3Q-4.5 0 -6 0Q-4.5 0 -4.5 3Q-4.5 5 -2.5 5"
    "M2.5 -5Q4.5 -5 4.5 -3Q4.5 0 6 0Q4.5 0 4.5 3Q4.5 5 2.5 5",
    "retry": "M4.2 1.5C3 5.5 -4.5 5.5 -4.5 0C-4.5 -5 2 -6 4 -2M4.5 -5L4.5 -1.5L1 -1.5",
    "clock": _RING + "M0 -3.5L0 0L2.5 2",
    "barred": _RING + "M-4.5 4.5L4.5 -4.5",
    "globe": _RING + "M-6.5 0L6.5 0M0 -6.5Q-5 0 0 6.5Q5 0 0 -6.5",
    "eye": "M-7 0Q0 -9 7 0Q0 9 -7 0M0 -1L1 0L0 1L-1 0L0 -1",
    "load": _TRAY + "M0 2L0 -6M-3 -3L0 -6L3 -3",
    "save": _TRAY + "M0 -6L0 2M-3 -1L0 2L3 -1",
    "alert": "M0 -3.8L0 .6M0 3.6L0 3.8",
}

ICONS = {
    name: tuple(
        cast(Segment, (verb, tuple(map(float, numbers.split()))))
        for verb, numbers in re.findall(r"([MLQC])([^MLQC]+)", path)
    )
    for name, path in _PATHS.items()
}

_BY_ROLE: dict[Role, tuple[str, Ink]] = {
    "step": ("function", "blue"),
    "loop": ("loop", "violet"),
    "collect": ("list", "violet"),
    "fork": ("fork", "teal"),
    "merge": ("merge", "teal"),
    "holder": ("stack", "amber"),
    "trigger": ("bolt", "green"),
}
_BY_CALLEE: dict[str, tuple[str, Ink]] = {
    "where": ("funnel", "teal"),
    "unique": ("funnel", "teal"),
    "route": ("choice", "teal"),
    "drop": ("barred", "grey"),
    "map": ("braces", "blue"),
    "http_request": ("globe", "blue"),
    "delay": ("clock", "grey"),
    "debug": ("eye", "grey"),
    "read": ("load", "green"),
    "write": ("save", "green"),
}


def emblem(step: Step) -> tuple[str, Ink]:
    """The icon and the accent that say what kind of step this is."""
    return _BY_CALLEE.get(step.callee.removeprefix("flownb."), _BY_ROLE[step.role])
