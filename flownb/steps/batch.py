"""The step that turns messages into lists."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from flownb.engine import BuiltInSettings, Collector
from flownb.steps.registry import register


@register
class Batch(Collector):
    """Holds messages and sends them as lists, in input order. The last list may be shorter."""

    class Settings(BuiltInSettings):
        size: int | None = Field(None, ge=1, description="The most messages in a list.")
        seconds: float | None = Field(
            None, gt=0, allow_inf_nan=False, description="The longest that a message is held."
        )

    def on_settings(self, settings: Any) -> None:
        if settings.size is None and settings.seconds is None:
            raise ValueError("it needs a size, or seconds=, or both. For example: batch(50)")
        self.size, self.seconds = settings.size or 0, settings.seconds

    def add(self, port: str, key: Any, handle: Any) -> None:
        if len(self.held) == self.size:
            self.send(self.held)
