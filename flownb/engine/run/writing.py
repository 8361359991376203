"""Runs a Writer: puts each message in the run's file, at its place in input order."""

from __future__ import annotations

import os
from collections.abc import Callable
from itertools import repeat
from pathlib import Path
from typing import Any

from flownb.engine.calls.context import Tools
from flownb.engine.calls.signals import Deferred
from flownb.engine.concurrency.waiting import Cancelled
from flownb.engine.define.component import Writer
from flownb.engine.record.failure import Failed
from flownb.engine.record.groups import UNPAIRED
from flownb.engine.record.status import OK_OTHER
from flownb.engine.run.item import ItemRun, LoopRun
from flownb.engine.run.row_keys import key_at, keys_in, with_key
from flownb.engine.run.step import WiredStep
from flownb.engine.sources.base import source_in
from flownb.engine.sources.files import records_for_run
from flownb.engine.sources.matching import CannotResume
from flownb.engine.values.tables import narrow_columns_of
from flownb.errors import counted, say
from flownb.files.outputs import is_same_file, partial_of, sample_of
from flownb.files.reading import Records
from flownb.files.writing import CannotStore, OrderedFile
from flownb.files.writing.values import VALUE_COLUMN


class WritingStep:
    """A Writer's part of the plan. If it *spreads*, each message is a list of records."""

    def __init__(self, step: WiredStep, writer: Writer, *, spreads: bool) -> None:
        self.step, self._spreads = step, spreads
        self._path, self._format = writer.path, writer.format
        self._sheet, self._guards = writer.sheet, writer.guards
        self._keeps_older_file = writer.keeps_older_file

    def open(self, top: LoopRun) -> None:
        """Before any step is called, so that a bad path costs no work."""
        try:
            top.run.files[self.step.number] = self._file(top)
        except Exception as error:
            raise Failed(self.step.failure(error, None, top, 0)) from None

    def _file(self, top: LoopRun) -> OrderedFile:
        record = top.run.record
        path = self._path.expanduser().absolute()
        if record.is_trial:
            path = sample_of(path)
        shared = next((f for f in record.files.values() if is_same_file(f.path, path)), None)
        if shared is None and any(counts.finished > 0 for counts in record.earlier.values()):
            raise CannotResume(f"the run was writing to another file than {path}")
        file = OrderedFile(path, self._format, sheet=self._sheet, guards=self._guards)
        if shared is None:
            record.files[str(path)] = file
            return file
        file.close()
        if file.form != shared.form:
            raise ValueError(
                f"this run already writes {path} with another format=, sheet= or guards=. "
                "Give the same, or name another file."
            )
        return shared

    def receive(self, message: Any, at: ItemRun) -> Any:
        run, number = at.loop.run, self.step.number
        run.tally.received[number] += 1
        file, stop = run.files[number], run.stop
        at.wrote = at.reached = True
        end_part = at.begin_split() if self._spreads else None
        is_lazy = type(message) is Records
        try:
            records = message if self._spreads else (message,)
            keys = keys_in(message, at) if self._spreads else repeat(key_at(at))
            records = records_for_run(message, run.record) if is_lazy else records
            for record, key in zip(records, keys, strict=False):
                if key is not None:
                    record = self._with_key(record, key, run.tools)
                if stop.requested and stop.is_overdue():
                    raise Cancelled
                try:
                    file.put((*at.rank, at.visit(number)), record)
                except CannotStore as error:
                    run.tools.halt(self.step.name, str(error))
                    if is_lazy:  # the rest may not fit in memory, and can be read again
                        raise Deferred from None
                if end_part:
                    end_part()
        except Exception as error:
            return self.step.fail(error, message, at)
        run.tally.finished[number] += 1
        return None

    def _with_key(self, record: Any, key: Any, tools: Tools) -> Any:
        if key != UNPAIRED:
            return with_key(record, key)
        if self.step.name not in (told := tools.own(set[str])):
            told.add(self.step.name)
            say(
                f"{self.step.name}: a result made of several rows has no index to write. Give the "
                "step batch= in place of a batch before it, or loop over reset_index()."
            )
        return record

    def taker(self, port: str, sender: LoopRun) -> Callable[[Any, int, Any], None]:
        """``receive`` for the items of fused code."""
        number, loop = self.step.number, sender
        put, path, status = loop.run.files[number].put, loop.record.path, loop.record.status
        has_keys = bool(loop.record.source.index_fields) or key_at(loop.outer) is not None

        def take(message: Any, index: int, item: Any) -> None:
            if has_keys or type(message) is Records:
                loop.run.tally.uncount(number)
                return ItemRun(loop, index, item).deliver(self.receive, message)
            try:
                put((*path, index, number), message)
            except CannotStore as error:
                loop.run.tools.halt(self.step.name, str(error))
            status[index] = OK_OTHER
            return None

        return take

    def publish(self, top: LoopRun, *, is_partial: bool) -> None:
        """An older file may be the source, or paid for, so a partial result does not erase it."""
        record, file = top.run.record, top.run.files[self.step.number]
        for inside in record.root.insides.values():
            for source in (source_in(loop) for loop in inside.loops.values()):
                narrow = {} if source.table is None else narrow_columns_of(source.table)
                is_of_rows = source.columns is not None
                file.narrow(
                    narrow
                    if is_of_rows
                    else dict(zip([VALUE_COLUMN], narrow.values(), strict=False))
                )
        aside = partial_of(Path(os.path.realpath(file.path)), record.id)
        stays = f"{self.step.name}: some items failed, so {file.path} is left as it was."
        if is_partial and file.path.exists() and file.is_empty():
            say(f"{stays} There was nothing to write.")
            return
        if is_partial and self._keeps_older_file and not record.is_trial:
            path, count = file.publish_partial(aside)
        else:
            path, count = file.path, file.publish()
        record.written[str(path)] = count
        if path == aside:
            say(
                f"{stays} The partial result, {counted(count, 'record')}, is in {aside}. Resume "
                'to finish the file, or give on_partial="replace".'
            )
        else:
            aside.unlink(missing_ok=True)
