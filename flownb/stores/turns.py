"""Lets one call at a time work on a key of a store, over all runs and processes."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

POLL_SECONDS = 0.02

# Closing any handle of a file drops all the process's locks on it, so each file has only one.
_of_store: weakref.WeakValueDictionary[tuple[Path, int], Turns] = weakref.WeakValueDictionary()
_opening = threading.Lock()


class Turns:
    """``running`` is for this process. For the others, each key locks one byte of a file."""

    def __init__(self, path: Path) -> None:
        self.running: dict[Any, Any] = {}
        self._handle: int | None = None
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                self._handle = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
                weakref.finalize(self, os.close, self._handle)

    @classmethod
    def of(cls, store: Path) -> Turns:
        with _opening:
            name = store, os.getpid()
            return _of_store.get(name) or _of_store.setdefault(
                name, cls(store.with_suffix(".lock"))
            )

    def lock(self, key: bytes, sleep: Callable[[float], None]) -> bool:
        """False if the system has no such locks. A process that dies gives up its own."""
        while self._handle is not None:
            import fcntl

            try:
                fcntl.lockf(self._handle, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _byte_of(key))
            except OSError as error:
                if error.errno not in (errno.EACCES, errno.EAGAIN):
                    break
                sleep(POLL_SECONDS)
            else:
                return True
        return False

    def unlock(self, key: bytes) -> None:
        import fcntl

        assert self._handle is not None
        fcntl.lockf(self._handle, fcntl.LOCK_UN, 1, _byte_of(key))


def _byte_of(key: bytes) -> int:
    return int.from_bytes(key[-7:])
