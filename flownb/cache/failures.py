"""Which results a run's failed items have used, so that those can be asked for again."""

from __future__ import annotations

import threading
from typing import Any

from flownb.engine import HELD, PENDING, GroupRun, ItemRun

FEW = 512


class UsedResults:
    """It lets go of each as its item ends well, so a long run stays small."""

    def __init__(self) -> None:
        self._unsettled: list[tuple[Any, bytes]] = []
        self._failed: list[bytes] = []
        self._limit = FEW
        self._lock = threading.Lock()

    def note(self, at: Any, key: bytes) -> None:
        self._unsettled.append((at, key))
        if len(self._unsettled) > self._limit and self._lock.acquire(blocking=False):
            try:
                self._settle()
            finally:
                self._lock.release()

    def of_failed_items(self) -> list[bytes]:
        with self._lock:
            self._settle()
            return self._failed + [key for at, key in self._unsettled if _has_failed(at)]

    def _settle(self) -> None:
        noted = self._unsettled[:]
        del self._unsettled[: len(noted)]
        for entry in noted:
            at = outermost = entry[0]
            while (outer := outermost.loop.outer) is not None and outer.loop.outer is not None:
                outermost = outer
            record = outermost.loop.record
            if type(outermost) is GroupRun:
                is_open = outermost.failure is None and not outermost.group.is_finished
            else:
                is_open = record.status[outermost.index] in (PENDING, HELD)
            if is_open:
                self._unsettled.append(entry)
            elif (record.failures or at is not outermost or at.failure) and _has_failed(at):
                self._failed.append(entry[1])
        self._limit = 2 * len(self._unsettled) + FEW


def _has_failed(at: ItemRun) -> bool:
    """Whether it, or an item around it, has failed for another reason than an item inside it."""
    while True:
        own = at.loop.record.failures.get(at.index)
        failure = at.failure if type(at) is GroupRun or own is None else own[0]
        if failure is not None and not failure.from_inner_loop:
            return True
        outer = at.loop.outer
        if outer is None or (outer.loop.outer is None and type(outer) is not GroupRun):
            return False
        at = outer
