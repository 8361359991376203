"""A step with a bare ``except:`` catches an interrupt. What it then gives is no result.

To look after every call would slow every call. So once an interrupt has been raised, Python's trace
hook watches the step's own frame, and raises it again if that frame ends in any other way.
"""

from __future__ import annotations

import dis
import sys
from types import FrameType
from typing import Any

_GIVES = {code for name, code in dis.opmap.items() if "RETURN_" in name or name == "YIELD_VALUE"}


def is_ours(frame: FrameType) -> bool:
    return (frame.f_globals.get("__name__") or "").partition(".")[0] == "flownb"


def keep_from_being_swallowed(frame: FrameType | None) -> None:
    """By the nearest function, from *frame* outward, that the engine has called."""
    while frame and frame.f_back and (is_ours(frame) or not _is_the_engines(frame.f_back)):
        frame = frame.f_back
    if frame is None or frame.f_back is None:
        return
    is_on_its_way = False

    def watch(frame: FrameType, event: str, detail: Any) -> Any:
        nonlocal is_on_its_way
        if event == "exception":
            is_on_its_way = not issubclass(detail[0], Exception)
        elif event == "return":
            sys.settrace(before)
            if not is_on_its_way or frame.f_code.co_code[frame.f_lasti] in _GIVES:
                raise KeyboardInterrupt
        return watch

    before = None if sys.gettrace() is _trace_nothing else sys.gettrace()
    frame.f_trace = watch
    sys.settrace(_trace_nothing)


def _is_the_engines(frame: FrameType) -> bool:
    return (frame.f_globals.get("__name__") or "").startswith("flownb.engine")


def _trace_nothing(*_: Any) -> None:
    pass
