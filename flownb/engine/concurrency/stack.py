"""Raises Python's recursion limit for as long as any run needs it."""

from __future__ import annotations

import sys
import threading

FRAMES_A_STEP = 16
FEW_STEPS = 20  # these fit in any usual limit

_lock = threading.Lock()
_claims: dict[int, int] = {}
_own_limit = 0


class StackRoom:
    steps = 0

    def ensure(self, steps: int) -> None:
        global _own_limit
        self.steps += steps
        if self.steps > FEW_STEPS:
            with _lock:
                _own_limit = _own_limit if _claims else sys.getrecursionlimit()
                _claims[id(self)] = self.steps * FRAMES_A_STEP
                sys.setrecursionlimit(_own_limit + max(_claims.values()))

    def release(self) -> None:
        if self.steps > FEW_STEPS:
            with _lock:
                del _claims[id(self)]
                sys.setrecursionlimit(_own_limit + max(_claims.values(), default=0))
