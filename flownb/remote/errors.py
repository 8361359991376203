"""The errors of hops."""

from __future__ import annotations

from typing import Any

from flownb.engine import Permanent, Retryable


class ModuleError(Exception):
    """A hop failed for a reason other than the step's own work."""


class ModuleUnavailable(ModuleError, Retryable):
    """No worker answered."""


class ModuleRefusal(ModuleError, Permanent):
    """The hop cannot be made as it is."""


class ContextWanted(ModuleRefusal):
    """The step takes a Context, so its sender is to send again with the item's place."""


class TooDeep(ModuleRefusal):
    """Hops within hops have passed the limit."""


class PartialResult(Permanent):
    """A signal's run has ended without its failed items. *value* is what the others gave."""

    def __init__(self, reason: str, value: Any) -> None:
        super().__init__(reason)
        self.value = value


def too_large(module: str, what: str, size: int, limit: int) -> ModuleRefusal:
    return ModuleRefusal(
        f"module {module}: {what} takes {size:,} bytes, past the size limit of {limit:,}. "
        "Send it in parts, or send a path or a URL in its place."
    )
