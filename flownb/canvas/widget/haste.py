"""Answering a click beside steps that keep Python busy.

The answer is dozens of messages, and after each one its thread would wait 5 ms for the GIL.
"""

from __future__ import annotations

import sys
import threading

SWITCH_SECONDS, FOR_SECONDS = 0.0002, 1.0
_hurrying = threading.Lock()


def hurry() -> None:
    """Have threads take turns sooner, for a moment."""
    usual = sys.getswitchinterval()
    if usual <= SWITCH_SECONDS or not _hurrying.acquire(blocking=False):
        return
    sys.setswitchinterval(SWITCH_SECONDS)
    own = sys.getswitchinterval()

    def relax() -> None:
        if sys.getswitchinterval() == own:  # else the user has set it since
            sys.setswitchinterval(usual)
        _hurrying.release()

    timer = threading.Timer(FOR_SECONDS, relax)
    timer.name, timer.daemon = "flownb-haste", True
    timer.start()
