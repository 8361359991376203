"""``flownb.count``.

Saying which step is running would cost every call more than a plain step does. So ``count`` looks
up the stack for a frame whose module has ``counts_in(frame)``, and only work that goes to another
thread or task is told.
"""

from __future__ import annotations

import math
import numbers
import sys
import threading
from collections.abc import Mapping
from contextvars import ContextVar
from decimal import Decimal
from types import FrameType

Counted = dict[str, float]
OWN_COLUMNS = ("calls", "reused", "refused", "seconds")
MOST_NAMES = 100
COUNTED: ContextVar[Counted | None] = ContextVar("flownb_counted", default=None)
_adding = threading.Lock()


def count(**amounts: float) -> None:
    """Add to the running step's totals, as in ``count(tokens=812)``. Outside a flow, do nothing."""
    counted, frame = None, sys._getframe(1)
    while counted is None and (frame := frame.f_back) is not None:  # type: ignore[assignment]
        counted = _counts_in(frame)
    if (counted := COUNTED.get() if counted is None else counted) is not None:
        add_counts(counted, {name: amount_of(name, each) for name, each in amounts.items()})


def _counts_in(frame: FrameType) -> Counted | None:
    is_ours = frame.f_globals.get("CALLS_USERS_CODE")
    find = frame.f_globals.get("counts_in") if is_ours else None
    return find(frame) if find else None


def amount_of(name: object, amount: object) -> float:
    if not isinstance(name, str) or name in OWN_COLUMNS:
        raise ValueError(
            f"{name!r} cannot be counted, as flownb has its own {', '.join(OWN_COLUMNS)}. "
            "Give another name, such as tokens"
        )
    if isinstance(amount, bool) or not isinstance(amount, numbers.Real | Decimal):
        mend = " Where a reply may lack it, write: or 0" if amount is None else ""
        raise TypeError(f"{name} needs a number, not {amount!r}.{mend}")
    if not 0 <= float(amount) < math.inf:
        raise ValueError(f"{name} needs a finite number, 0 or more, not {amount!r}")
    return int(amount) if isinstance(amount, numbers.Integral) else float(amount)


def add_counts(counted: Counted, amounts: Mapping[str, float]) -> None:
    with _adding:
        if len(counted) + len(amounts) > MOST_NAMES and len(counted.keys() | amounts) > MOST_NAMES:
            raise ValueError(
                f"a step counts at most {MOST_NAMES} names, each a column of run.usage"
            )
        for name, amount in amounts.items():
            counted[name] = counted.get(name, 0) + amount
