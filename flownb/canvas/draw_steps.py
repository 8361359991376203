"""The shapes of one step: its card, and what a run adds to it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from flownb.canvas.geometry import Point, Rect
from flownb.canvas.icons import emblem
from flownb.canvas.layout import Layout
from flownb.canvas.layout.cards import (
    DETAIL_SIZE,
    LABEL_SIZE,
    TEXT_LEFT,
    TITLE_SIZE,
    Card,
    Socket,
)
from flownb.canvas.lettering import break_in_two, fit, text_width
from flownb.canvas.progress import Progress
from flownb.canvas.shapes import Box, Icon, Shape, Text, dot
from flownb.canvas.theme import TINTS, Ink
from flownb.engine import StepState
from flownb.masking import mask

CARD_RADIUS = 9
MARKER_RADIUS = 8
_NOTE_SIZE, _NOTE_GAP = 10.5, 8
_BADGE_SIZE = 10
_LINE = 12


def card_shapes(layout: Layout, name: str, mood: Ink | None, selected: bool) -> Iterator[Shape]:
    """*mood* is the colour of the card's edge: red once failed, blue while working."""
    card, box = layout.cards[name], layout.boxes[name]
    x, y = layout.spine(name)
    if selected:
        yield Box(box.grown(3.5), CARD_RADIUS + 3, None, "blue", 2)
    elif mood == "blue":
        yield Box(box.grown(3), CARD_RADIUS + 3, "glow")
    else:
        yield Box(box._replace(y=box.y + 2), CARD_RADIUS, "shadow")
    fill: Ink = "red_tint" if mood == "red" else "card"
    yield Box(box, CARD_RADIUS, fill, mood or "card_edge", 1.5 if mood else 1)

    icon, accent = emblem(card.step)
    yield Box(Rect.around((x + 22, y), 13), 7, "red" if mood == "red" else TINTS[accent])
    yield Icon(icon, (x + 22, y), "on_solid" if mood == "red" else accent)
    baseline = y + (4.5, -2.5, -7)[len(card.details)]
    yield Text(card.title, x + TEXT_LEFT, baseline, TITLE_SIZE, bold=True)
    for line, detail in enumerate(card.details):
        yield Text(detail, x + TEXT_LEFT, baseline + 13.5 + _LINE * line, DETAIL_SIZE, "muted")
    for key, socket in card.sockets.items():
        if selected or socket.wired or not socket.is_error_outlet:
            yield from _port_shapes(socket, layout.port_place(name, key))


def _port_shapes(socket: Socket, at: Point) -> Iterator[Shape]:
    port, (x, y) = socket.port, at
    is_error = port.name == "error"
    ink: Ink = "red" if is_error else "wire"
    if not socket.wired:
        yield dot(at, 3, "card", ink)
    elif port.direction == "out":  # a wired in-port is its wire's arrowhead
        yield dot(at, 3.5, ink)
    if socket.is_error_outlet and socket.wired:
        yield Text(port.name, x + 6, y + 15, LABEL_SIZE, "red")
    elif socket.label:
        label = Text(socket.label, x, y + 3.5, LABEL_SIZE, "red" if is_error else "muted")
        yield {
            "left": label._replace(x=x + 9),
            "right": label._replace(x=x - 9, align="end"),
            "top": label._replace(y=y + 14, align="middle"),
            "bottom": label._replace(y=y - 7, align="middle"),
        }[port.side]


def marker_place(box: Rect) -> Point:
    return box.x + 1, box.y + 1


def failure_shapes(at: Point) -> Iterator[Shape]:
    yield dot(at, MARKER_RADIUS, "red", "card")
    yield Icon("alert", at, "on_solid")


def progress_shapes(box: Rect, progress: Progress, ink: Ink) -> Iterator[Shape]:
    """The badge on a card's top edge, and a bar along its foot while there is more to come."""
    width = 2 * math.ceil(text_width(progress.text, _BADGE_SIZE) / 2) + 12
    pill = Rect(max(box.x + 11, box.right - 8 - width), box.y - 10, width, 16)
    yield Box(pill, 8, TINTS[ink], "card")
    yield Text(progress.text, pill.center[0], pill.y + 11.5, _BADGE_SIZE, ink, True, "middle")
    if ink == "blue" and progress.fraction:
        length = max(3, round((box.width - 2 * CARD_RADIUS) * progress.fraction))
        yield Box(Rect(box.x + CARD_RADIUS, box.bottom - 4, length, 2.5), 1.25, ink)


def note_shapes(card: Card, box: Rect, state: StepState) -> Iterator[Shape]:
    """Under a card: what went wrong, was reused or dropped, and the step's own state."""
    counts: list[tuple[int, str, Ink]] = [
        (state.failed, "failed", "red"),
        (state.retries, "retry" if state.retries == 1 else "retries", "amber"),
        (state.reused, "reused", "blue"),
        (state.dropped, "dropped", "muted"),
    ]
    notes = [(f"{_short_count(count)} {word}", ink) for count, word, ink in counts if count]
    notes = [("slowed", "amber"), *notes] if state.held_back else notes
    room, lines = card.note_space
    if state.control is not None:
        parts = break_in_two(_as_text(state.control), room, _NOTE_SIZE)
        notes += [(part, "text") for part in parts]
    used, line = 0.0, 0
    for note, ink in notes:
        if used and line + 1 < lines and used + text_width(note, _NOTE_SIZE) > room:
            used, line = 0, line + 1
        if room - used < 3 * _NOTE_SIZE:
            return
        text = fit(note, room - used, _NOTE_SIZE)
        yield Text(text, box.x + 4 + used, box.bottom + 15 + _LINE * line, _NOTE_SIZE, ink)
        used += round(text_width(text, _NOTE_SIZE)) + _NOTE_GAP


def _short_count(count: int) -> str:
    if count < 100_000:
        return f"{count:,}"
    return f"{count // 1000}k" if count < 1_000_000 else f"{count // 100_000 / 10:,}M"


def _as_text(value: Any) -> str:
    shown = mask(value)
    try:
        return str(shown)
    except ValueError:  # an integer with too many digits to print
        return f"<{type(value).__name__}>"
