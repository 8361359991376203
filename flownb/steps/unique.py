"""The step that drops repeats."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from flownb.engine import BuiltInSettings, Sieve, key_reader
from flownb.steps.registry import register


@register
class Unique(Sieve):
    """Drops repeats, and keeps the first in input order. A dropped item is no failure."""

    class Settings(BuiltInSettings):
        key: Any = Field(
            None,
            description='A field name, a list of them, a function or an "{{expression}}". '
            "Left out: the whole message.",
        )

    tags = ("filter",)

    def on_settings(self, settings: Any) -> None:
        key = settings.key
        if isinstance(key, list | tuple) and key:
            if not all(isinstance(name, str) and "{{" not in name for name in key):
                raise ValueError(f"a list holds the names of fields, as in ['a', 'b'], not {key!r}")
            fields = [key_reader(name).function for name in key]
            self.key = lambda message: [field(message) for field in fields]
        else:
            self.key = key
            if key is not None:
                key_reader(key)  # a wrong key shows now
