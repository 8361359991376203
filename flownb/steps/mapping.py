"""The step that makes one message of another."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from flownb.engine import BuiltInSettings, Transform, function_or_template, shape_of
from flownb.steps.registry import register


@register
class Map(Transform):
    """Sends what a function makes of the message, or a message built from a template."""

    class Settings(BuiltInSettings):
        function: Any = Field(description="Any callable, such as a lambda; or a template.")

    tags = ("transform",)

    def on_settings(self, settings: Any) -> None:
        self.reader = function_or_template(settings.function)
        self.splits = self.reader.template is None and shape_of(settings.function).is_generator
