"""Every use of the private names of ipywidgets and of ipycanvas, whose version is pinned for it.

``hold_canvas`` shares one unlocked buffer among all canvases, and leaves a canvas blank after a
page reload. So each canvas has a manager of its own, and a frame is sent to it as one message.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import msgspec
from ipycanvas.canvas import COMMANDS, Canvas, _CanvasManager
from ipywidgets import widget_serialization

Command = tuple[int, tuple[Any, ...]]


def with_classes(names: str) -> dict[str, list[str]]:
    """A widget's CSS classes, as a trait: ``add_class`` would cost a further message for each."""
    return {"_dom_classes": names.split()}


def new_id(kind: str = "") -> str:
    """For a comm. By its start, the extension knows which messages need not wait for a cell."""
    return f"flownb-{kind}{os.urandom(12).hex()}"


def follow_the_browser(comm: Any) -> None:
    """ipykernel 7.4 would hand its messages to the shell that last sent on it, busy or not."""
    comm._reply_subshell_for = lambda _, asked_for: asked_for


def new_widget(kind: type[Any], **traits: Any) -> Any:
    widget = kind(model_id=new_id(), **traits)
    follow_the_browser(widget.comm)
    return widget


def view_of(widget: Any) -> dict[str, Any]:
    """What an output holds to show *widget*. ipywidgets 7 has no method that gives it."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": view}


def new_canvas(**traits: Any) -> Canvas:
    return new_widget(Canvas, _canvas_manager=_CanvasManager(), **traits)


def close_canvas(canvas: Canvas) -> None:
    canvas._canvas_manager.close()
    canvas.layout.close()
    canvas.close()


def call(method: str, *arguments: Any) -> Command:
    """A call of a method of the browser's 2D context."""
    return COMMANDS[method], arguments


def assign(attribute: str, value: Any) -> Command:
    """Sets an attribute of the context, named as on ``Canvas``."""
    return COMMANDS["set"], (Canvas.ATTRS[attribute], value)


def encode(commands: list[Command]) -> bytes:
    """A piece of a frame, which can be kept and sent again."""
    return msgspec.json.encode(commands)[1:-1]


def send_frame(canvas: Canvas, pieces: Iterable[bytes]) -> None:
    switch = encode([call("switchCanvas", widget_serialization["to_json"](canvas, None))])
    frame = b"[%b]" % b",".join([switch, *pieces])
    canvas._canvas_manager.send({"shape": [len(frame)], "dtype": "uint8"}, buffers=[frame])
