"""The size of each step's card, its wording, and where its ports sit."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from flownb.canvas.geometry import Point
from flownb.canvas.lettering import break_in_two, fit, text_width
from flownb.graph.model import Port, Side, Step
from flownb.masking import mask_text

TITLE_SIZE, DETAIL_SIZE, LABEL_SIZE = 13, 10.5, 10
TEXT_LEFT, TEXT_RIGHT = 42, 10
HALF_HEADER = 27  # the main ports sit this far below the header's top: on the card's spine
BADGE_ROOM = 12  # kept clear above a card
NOTES_ROOM = 32  # and below it, for two lines of counts

_NARROWEST, _WIDEST = 104, 184
_WIDEST_TITLE, _WIDEST_LABEL = 600, 72
_ROW, _STRIP, _LEAD, _ERROR_INSET = 18, 12, 10, 16
_LAMBDA_HEAD = re.compile(r"^lambda [\w, ]+:\s*")
_WHOLE_EXPRESSION = re.compile(r"""(["'])\{\{ *([^{}]*)\}\}\1""")

PortKey = tuple[str, str]  # direction and name


class Socket(NamedTuple):
    """A port on a card. *at* is measured from the left end of the card's spine."""

    port: Port
    at: Point
    label: str  # empty for the main way in or out
    wired: bool

    @property
    def is_error_outlet(self) -> bool:
        """Nearly every step has one, so it takes no room on the card."""
        return (self.port.direction, self.port.name, self.port.side) == ("out", "error", "bottom")


@dataclass(frozen=True)
class Card:
    step: Step
    title: str
    details: tuple[str, ...]
    width: int
    top: int  # from the spine, so negative
    bottom: int
    sockets: Mapping[PortKey, Socket]

    @property
    def note_space(self) -> tuple[float, int]:
        """The width and the number of lines that are free under the card."""
        drops = [s.at[0] for s in self.sockets.values() if s.wired and s.port.side == "bottom"]
        return (min(drops) - 8, 3) if drops else (self.width + 16, 2)

    def lead(self, key: PortKey) -> list[Point]:
        """The way from a port round the card: to its left for an in-port, else to its right."""
        port, (x, y), _, _ = self.sockets[key]
        home, edge = ("left", 0) if port.direction == "in" else ("right", self.width)
        if port.side == home:
            return [(x, y)]
        detours = [other for other, socket in self.sockets.items() if _goes_round(socket)]
        reach = _LEAD + 6 * detours.index(key)
        if port.side == "bottom":
            level = self.bottom + NOTES_ROOM + 4 + reach
            return [(x, y), (x, level), (edge, level)]
        level = self.top - BADGE_ROOM - reach
        if port.side == "top":
            return [(x, y), (x, level), (edge, level)]
        aside = x + (reach if port.side == "right" else -reach)
        return [(x, y), (aside, y), (aside, level), (edge, level)]


def _goes_round(socket: Socket) -> bool:
    home = "left" if socket.port.direction == "in" else "right"
    return socket.wired and socket.port.side != home


def measure(step: Step, wired: Collection[PortKey]) -> Card:
    """The card of *step*, whose *wired* ports have wires."""
    room = _WIDEST - TEXT_LEFT - TEXT_RIGHT
    title = fit(step.name, _WIDEST_TITLE, TITLE_SIZE, bold=True)
    room = max(room, math.floor(text_width(title, TITLE_SIZE, True)))
    details = tuple(fit(line, room, DETAIL_SIZE) for line in _details(step, room))
    widths = [text_width(title, TITLE_SIZE, True), *(text_width(d, DETAIL_SIZE) for d in details)]
    wording = room if step.callee == "debug" else max(widths)  # a message will show under it

    plain: list[Port] = []
    named: dict[Side, list[Socket]] = {"left": [], "right": [], "top": [], "bottom": []}
    for port in step.ports:
        label = fit(port.name, _WIDEST_LABEL, LABEL_SIZE)
        socket = Socket(port, (0, 0), label, (port.direction, port.name) in wired)
        if socket.is_error_outlet or (port.name, port.side) in (("in", "left"), ("out", "right")):
            plain.append(port)
        elif socket.wired or not port.is_system:
            named[port.side].append(socket)

    spans = {side: [text_width(s.label, LABEL_SIZE) + 12 for s in named[side]] for side in named}
    width = 2 * math.ceil(
        max(
            _NARROWEST,
            TEXT_LEFT + wording + TEXT_RIGHT,
            max(spans["left"], default=0) + max(spans["right"], default=0) + 8,
            sum(spans["top"]) + 96,  # the badge shares the top edge
            sum(spans["bottom"]) + 16 + _ERROR_INSET,
        )
        / 2
    )
    rows = max(len(named["left"]), len(named["right"]))
    first_row = 31 if len(details) > 1 else 24
    top = -HALF_HEADER - _STRIP * bool(named["top"])
    bottom = max(HALF_HEADER, first_row + _ROW * rows - 5) + _STRIP * bool(named["bottom"])

    sockets = []
    for side, members in named.items():
        for index, socket in enumerate(members):
            along = round(8 + sum(spans[side][:index]) + spans[side][index] / 2)
            row = first_row + _ROW * index
            places = {
                "left": (0, row),
                "right": (width, row),
                "top": (along, top),
                "bottom": (width - _ERROR_INSET - along, bottom),
            }
            sockets.append(socket._replace(at=places[side]))
    for port in plain:
        at = {"in": (0, 0), "out": (width, 0), "error": (width - _ERROR_INSET, bottom)}[port.name]
        sockets.append(Socket(port, at, "", (port.direction, port.name) in wired))
    by_key = {(str(socket.port.direction), socket.port.name): socket for socket in sockets}
    return Card(step, title, details, width, top, bottom, by_key)


def _details(step: Step, room: float) -> list[str]:
    """At most two lines: what it calls, unless its name says so, and its options."""
    call = _LAMBDA_HEAD.sub("", mask_text(step.arguments).strip())
    call = _WHOLE_EXPRESSION.sub(r"\2", call)
    if not re.fullmatch(rf"{re.escape(step.callee.rpartition('.')[2])}(_\d+)?", step.name):
        call = f"{step.callee}({call})" if call else step.callee
    options = ", ".join(f"{name}={text}" for name, text in step.option_texts.items())
    lines = [line for line in (call, mask_text(options)) if line]
    return break_in_two(lines[0], room, DETAIL_SIZE) if len(lines) == 1 else lines
