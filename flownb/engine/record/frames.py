"""A failure's frames hold all that its step had in hand, so most failures let go of that."""

from __future__ import annotations

import traceback

FAILURES_WITH_FRAMES = 5


def clear_variables(error: BaseException) -> None:
    """Its traceback can still be read."""
    if error.__cause__ is error.__context__ is None and not isinstance(error, BaseExceptionGroup):
        return traceback.clear_frames(error.__traceback__)
    waiting, seen = [error], set()
    while waiting:
        if id(error := waiting.pop()) not in seen:
            seen.add(id(error))
            traceback.clear_frames(error.__traceback__)
            waiting += filter(None, (error.__cause__, error.__context__))
            waiting += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return None
