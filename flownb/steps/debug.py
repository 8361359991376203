"""The step that shows what passes through it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from flownb.engine import Component, Emit
from flownb.graph.model import CONTROL_PORT
from flownb.masking import mask
from flownb.steps.registry import register

if TYPE_CHECKING:
    from flownb.engine import Context


@register
class Debug(Component):
    """Shows the latest message on the canvas, with credentials hidden, and passes it on."""

    tags = ("inspect",)
    splits = may_block = False

    def handle(self, ctx: Context, port: str, message: Any) -> Emit:
        ctx.emit(CONTROL_PORT, mask(message, copy=True))
        return Emit("out", message)
