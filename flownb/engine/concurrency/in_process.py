"""The far side of the pool: what each of its processes does."""

from __future__ import annotations

import contextlib
import importlib
import io
import mmap
import multiprocessing
import os
import pickle
import signal
import sys
from collections.abc import Iterable
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic
from typing import Any

import cloudpickle

from flownb.engine.concurrency.lifeline import hang_on
from flownb.engine.concurrency.unpacking import Arrivals, Imports, Parcel

# The shared memory has how many calls have finished, when the next one began, how many pickled
# messages have been taken up, and then the results.
FINISHED, BEGAN, CALLED, HEADER_BYTES = 0, 1, 2, 24


class CallFailed(Exception):
    """A call has no result, through no error of its function."""


class NotSent(CallFailed):
    pass


class NotSentBack(CallFailed):
    pass


class LastResult(BaseException):
    """A function raises this to give its result, and have no more of the bundle called."""


def share(path: Path) -> tuple[mmap.mmap, Any]:
    """The file as memory, and its header as numbers."""
    with path.open("r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)
    return memory, memoryview(memory)[:HEADER_BYTES].cast("d")


class _Printed(io.TextIOBase):
    """Only the other side knows which cell to print under."""

    def __init__(self, stream: str, printed: list[tuple[str, str]]) -> None:
        self._stream, self._printed = stream, printed

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() takes text, not {type(text).__name__}")
        self._printed.append((self._stream, text))
        return len(text)


class Server:
    def __init__(self, pipe: Connection, path: Path) -> None:
        self._pipe = pipe
        self._memory, self._header = share(path)
        self._printed: list[tuple[str, str]] = []
        self._function: Any = None
        self._imports, self._arrivals = Imports(), Arrivals(in_own_process=True)

    @classmethod
    def serve(cls, pipe: Connection, lifeline: Connection, path: Path) -> None:
        hang_on(lifeline)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the run decides what an interrupt ends
        multiprocessing.current_process().daemon = False  # or the step could start no processes
        server = cls(pipe, path)
        sys.stdout, sys.stderr = (_Printed(name, server._printed) for name in ("stdout", "stderr"))
        with contextlib.suppress(EOFError, OSError):
            pipe.send(())
            while True:
                pipe.send(server._answer(*pipe.recv()))

    def _answer(
        self, task: tuple[Any, ...] | None, until: float, are_pickled: bool, requests: list[Any]
    ) -> tuple[list[bytes], CallFailed | None]:
        results: list[bytes] = []
        try:
            if task is not None:
                self._take_up(*task)
            loaded = map(self._load, requests) if are_pickled else requests
            self._call_each(self._function, loaded, until, results)
        except NotSentBack as error:
            return results, error
        except Exception as error:  # the function itself raises none
            return results, NotSent(f"{type(error).__name__}: {error}")
        return results, None

    def _load(self, request: bytes) -> Any:
        self._header[CALLED] += 1
        return pickle.loads(request)

    def _take_up(self, task: bytes, parcels: list[Parcel], surroundings: tuple[Any, ...]) -> None:
        folder, variables, path = surroundings
        if variables != os.environ:
            os.environ.clear()
            os.environ.update(variables)
        sys.path[:] = path
        importlib.invalidate_caches()
        with contextlib.suppress(OSError):
            os.chdir(folder)
        if task not in self._arrivals and self._imports.refresh(parcels, (folder, path)):
            self._arrivals = Arrivals(in_own_process=True)
        self._function = self._arrivals.function(task, parcels)

    def _call_each(
        self, function: Any, requests: Iterable[Any], until: float, results: list[bytes]
    ) -> None:
        save: Any = self._memory.write
        header, printed = self._header, self._printed
        self._memory.seek(HEADER_BYTES)
        for finished, request in enumerate(requests, 1):
            try:
                result = function(request)
            except LastResult as last:
                result, save = last.args[0], _no_room
            if printed:
                self._pipe.send(printed[:])
                printed.clear()
            try:
                data = pickle.dumps(result)
            except Exception:
                data = _by_value(result)
            results.append(data)
            try:
                save(data)
            except ValueError:  # the pipe brings it at once
                return
            header[FINISHED] = finished
            header[BEGAN] = now = monotonic()
            if now > until:
                return


def _no_room(_: bytes) -> int:
    raise ValueError


def _by_value(result: Any) -> bytes:
    try:
        return cloudpickle.dumps(result)  # type: ignore[no-any-return]
    except Exception as error:
        raise NotSentBack(str(error)) from None
