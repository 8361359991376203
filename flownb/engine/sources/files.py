"""Files that can be read again. Nothing is kept of them, and no work is done for each record."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, compress
from typing import Any

from flownb.engine.record.loops import LoopRecord
from flownb.engine.record.run import RunRecord
from flownb.engine.record.status import ONLY_PENDING
from flownb.engine.sources.base import Found, Reading, Source, Taker
from flownb.engine.sources.contents import Feed
from flownb.engine.sources.matching import CannotResume
from flownb.errors import say
from flownb.files import reading as files

PUTS_OFF_INTERRUPTS = True


class FileSource(Source):
    origin: files.Records
    _pass: files.Reading | None = None
    _stamp: files.Stamp | None = None  # of the furthest that any run has read
    _stamped = 0
    _read = 0

    def __init__(self, origin: files.Records, reading: Reading) -> None:
        super().__init__(origin, reading)
        self.keeps_inputs = False

    @property
    def fraction(self) -> float | None:
        return self._pass.fraction if self._pass else None

    def start(self, record: LoopRecord) -> None:
        record.status, record.inputs, record.outputs = bytearray(), {}, {}

    def take_over(self, record: LoopRecord, loop: Taker, *, by_position: bool) -> Found:
        old = record.source
        stamp = old.stamp() if isinstance(old, FileSource) else None
        if not isinstance(old, FileSource) or not (
            stamp and _without_results(self.origin, loop.whole_run).continues(stamp)
        ):
            raise CannotResume(
                f"{self.origin!r} is not the file that was read before, or has changed since, and "
                "there is no telling which records differ. Put the old file back, or run the "
                "flow afresh."
            )
        self._stamp, self._stamped = stamp, max(old._stamped, old._read)
        return Found(len(record.status), None)

    def stamp(self) -> files.Stamp | None:
        return self._pass.stamp() if self._pass and self._read >= self._stamped else self._stamp

    def feed(self, loop: Taker) -> Feed:
        return chain.from_iterable(self._stretches(loop))

    def _stretches(self, loop: Taker) -> Iterator[Feed]:
        status, limit = loop.record.status, self.reading.limit
        try:
            self._pass = _open_for_run(self.origin, run := loop.whole_run)
            for chunk in self._pass.chunks():
                _pass_on_narrow_columns(self._pass, run)
                start = self._read
                if (total := self._pass.total) is not None:
                    self.whole = total
                    self.total = total if limit is None else min(total, limit)
                bad = chunk if isinstance(chunk, files.BadRecord) else None
                records = [chunk] if bad else chunk[: None if limit is None else limit - start]
                if loop.stop.abandoned:
                    return
                seen = start < len(status)
                self._read += len(records)
                status += bytes(max(0, self._read - len(status)))
                if bad and records:
                    loop.fail_unreadable(start, bad.error, bad.text)
                    if loop.stops:
                        return
                elif seen:
                    todo = status[start : self._read].translate(ONLY_PENDING)
                    yield compress(enumerate(records, start), todo)
                else:
                    yield enumerate(records, start)
                if loop.halted:
                    return
                if self._read == limit:
                    break
        except Exception as error:
            self.error = error
        else:
            del status[self._read :]  # a bad last line may have been taken out since
            self.total = self._read

    def close(self) -> None:
        if self._pass:
            self._pass.close()


def records_for_run(records: files.Records, run: RunRecord) -> Iterator[Any]:
    """For a step of that run that reads them itself. A bad one raises."""
    with _open_for_run(records, run) as reading:
        for chunk in reading.chunks():
            if isinstance(chunk, files.BadRecord):
                raise chunk.error
            _pass_on_narrow_columns(reading, run)
            yield from chunk


def _without_results(records: files.Records, run: RunRecord) -> files.Records:
    targets = [file.path for file in run.files.values()]
    return records.without_results(targets) if targets else records


def _open_for_run(records: files.Records, run: RunRecord) -> files.Reading:
    if run.files and (run.is_trial or records.has_several_files):
        for path in records.sources_among([file.path for file in run.files.values()]):
            if run.is_trial:
                raise ValueError(f"a trial would write over its source, {path}. Rename that file.")
            say(
                f"{path} is one of the files that are read, and the results will replace it. If "
                "it holds older results, stop this run and delete it."
            )
    return _without_results(records, run).open()


def _pass_on_narrow_columns(reading: files.Reading, run: RunRecord) -> None:
    if run.files and (columns := reading.narrow_columns):
        for file in run.files.values():
            file.narrow(columns)
