"""The errors of hops."""

from __future__ import annotations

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


def too_large(module: str, what: str, size: int, limit: int) -> ModuleRefusal:
    return ModuleRefusal(
        f"module {module}: {what} takes {size:,} bytes, past the size limit of {limit:,}. "
        "Send it in parts, or send a path or a URL in its place."
    )
