"""The step that waits."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from pydantic import Field

from flownb.engine import BuiltInSettings, Component, Emit, Permanent, function_or_template
from flownb.steps.registry import register

if TYPE_CHECKING:
    from flownb.engine import Context


@register
class Delay(Component):
    """Waits, then passes the message on. An interrupt ends the wait."""

    tags = ("time",)
    splits = may_block = False

    class Settings(BuiltInSettings):
        seconds: Any = Field(
            description="How long to wait: a number, a timedelta, an expression or a function."
        )

    def on_settings(self, settings: Settings) -> None:
        reader = function_or_template(settings.seconds)
        if reader.template and not reader.template.spans:
            _as_seconds(settings.seconds)
        self._seconds = reader

    def templates(self) -> Sequence[Any]:
        return [self._seconds.template] if self._seconds.template else []

    def handle(self, ctx: Context, port: str, message: Any) -> Emit:
        ctx.sleep(_as_seconds(self._seconds(message, ctx)))
        return Emit("out", message)


def _as_seconds(value: Any) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    is_number = isinstance(seconds, numbers.Real) and not isinstance(seconds, bool)
    if not (is_number and 0 <= seconds < math.inf):
        raise Permanent(f"seconds must be a number, 0 or more, not {value!r:.80}")
    return float(seconds)
