"""Runs a Writer: puts each message in the run's file, at its place in input order."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from flownb.engine.concurrency.waiting import Cancelled
from flownb.engine.define.component import Writer
from flownb.engine.record.failure import Failed
from flownb.engine.record.status import OK_OTHER
from flownb.engine.run.item import ItemRun, LoopRun
from flownb.engine.run.step import WiredStep
from flownb.engine.sources.matching import CannotResume
from flownb.files.reading import Records


class WritingStep:
    """A Writer's part of the plan. If it *spreads*, each message is a list of records."""

    def __init__(self, step: WiredStep, writer: Writer, *, spreads: bool) -> None:
        self.step, self._spreads = step, spreads
        self._path, self._format = writer.path, writer.format

    def open(self, top: LoopRun) -> None:
        """Before any step is called, so that a bad path costs no work."""
        from flownb.files.writing import OrderedFile

        record = top.run.record
        path = self._path.expanduser().absolute()
        if record.is_trial:
            path = path.with_name(
                re.sub(r"(\.[^.]+)?(\.gz)?$", r".sample\g<0>", path.name, count=1, flags=re.I)
            )
        if str(path) not in record.files:
            try:
                if any(counts.finished > 0 for counts in record.earlier.values()):
                    raise CannotResume(f"the run was writing to another file than {path}")
                record.files[str(path)] = OrderedFile(path, self._format)
            except Exception as error:
                raise Failed(self.step.failure(error, None, top, 0)) from None
        top.run.files[self.step.number] = record.files[str(path)]

    def receive(self, message: Any, at: ItemRun) -> Any:
        run, number = at.loop.run, self.step.number
        run.tally.received[number] += 1
        put, stop = run.files[number].put, run.stop
        at.wrote = at.reached = True
        end_part = at.begin_split() if self._spreads else None
        try:
            for record in message if self._spreads or type(message) is Records else (message,):
                if stop.requested and stop.is_overdue():
                    raise Cancelled
                put((*at.rank, at.visit(number)), record)
                if end_part:
                    end_part()
        except Exception as error:
            return self.step.fail(error, message, at)
        run.tally.finished[number] += 1
        return None

    def taker(self, port: str, sender: LoopRun) -> Callable[[Any, int, Any], None]:
        """``receive`` for the items of fused code."""
        number, loop = self.step.number, sender
        put, path, status = loop.run.files[number].put, loop.record.path, loop.record.status

        def take(message: Any, index: int, item: Any) -> None:
            if type(message) is Records:
                loop.run.tally.uncount(number)
                return ItemRun(loop, index, item).deliver(self.receive, message)
            put((*path, index, number), message)
            status[index] = OK_OTHER
            return None

        return take
