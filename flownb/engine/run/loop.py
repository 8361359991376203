"""The one loop, behind ``each``, ``array_iterator`` and ``array_split``."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

from flownb.engine.calls.signals import Deferred
from flownb.engine.concurrency.waiting import Cancelled
from flownb.engine.define.component import Looping
from flownb.engine.record.failure import Failed
from flownb.engine.record.loops import LoopRecord
from flownb.engine.run.bundles import BundledStep, Bundles
from flownb.engine.run.columns import leave_out_own_columns
from flownb.engine.run.item import ItemRun, LoopRun, Send
from flownb.engine.run.parallel import failed_last, run_in_parallel
from flownb.engine.run.sieving import SievingStep
from flownb.engine.run.step import QUICK_ITEMS, Fused, WiredStep
from flownb.engine.run.stopping import within_budget
from flownb.engine.run.undoing import after_loop
from flownb.engine.sources.base import Reading, Source, source_in
from flownb.engine.sources.choose import source_of
from flownb.engine.sources.contents import Feed
from flownb.engine.values.containers import are_scalars
from flownb.engine.values.saved import Saved
from flownb.errors import say
from flownb.graph.model import CONTROL_PORT


class Loop:
    """A loop step's part of the plan."""

    def __init__(
        self, step: WiredStep, kind: Looping, reading: Reading, *, awaits: bool, feeds_groups: bool
    ) -> None:
        self._step, self._kind, self._reading = step, kind, reading
        self._awaits, self._feeds_groups = awaits, feeds_groups
        self.done: Send | None = None
        self.collect: Send | None = None
        self.collect_number = 0
        self.results_may_be_edited = False  # by the steps after its collect
        self.fused: Fused | None = None
        self.bundled: Sequence[BundledStep] = ()
        self.sieves: list[SievingStep] = []  # that its items come to
        self._body = step.outlets["out"]
        self._progress = step.outlets.get(CONTROL_PORT)
        self.parallel = kind.parallel  # as planned, though a wire may change it

    def run(self, message: Any, at: ItemRun) -> Any:
        tally, number = at.loop.run.tally, self._step.number
        tally.received[number] += 1
        loop = self._run_items(message, at, self._work)
        if loop is None:
            return None
        tally.finished[number] += 1
        answer = None if self.collect is None else self._collect(self.collect, loop, at)
        if self.done is not None:
            tally.sent[number] += 1
            done = self.done(self._kind.done(loop.record), at)
            answer = done if answer is None else answer
        return answer

    def _collect(self, collect: Send, loop: LoopRun, at: ItemRun) -> Any:
        record = loop.record
        results = record.results()
        loop.run.tally.received[self.collect_number] += len(results) - 1  # it counts the list
        if not self.results_may_be_edited or are_scalars(results):
            return collect(results, at)
        saved = Saved(results[:])  # a resume may send them again
        record.as_sent = record.as_sent or saved
        try:
            return collect(results, at)
        finally:
            if not at.holds and record.as_sent is saved and saved.is_unchanged():
                record.as_sent = None

    def run_one(self, send: Send, message: Any, at: ItemRun) -> list[Any]:
        """Run part of the body for one message from outside. Gives what left the body."""

        def work(feed: Feed, loop: LoopRun) -> None:
            for index, item in feed:
                ItemRun(loop, index, item).deliver(send, item)

        loop = self._run_items(message, at, work, [message])
        return loop.record.results() if loop else []

    def _run_items(
        self,
        message: Any,
        at: ItemRun,
        work: Callable[[Feed, LoopRun], None],
        items: list[Any] | None = None,
    ) -> LoopRun | None:
        started = perf_counter()
        try:
            loop, source = self._open(message, at, items)
        except Exception as error:
            return self._step.fail(error, message, at)  # type: ignore[no-any-return]
        run, record = loop.run, loop.record
        totals = run.record.totals[record.name]
        totals.running += 1
        loop.started = started
        run.running.add(loop)
        try:
            if run.stop.requested:
                raise Cancelled
            if run.tools.halted is not None:
                raise Deferred
            for sieve in self.sieves if run.resume else ():  # it has work even if nothing comes
                sieve.running_in(loop if sieve.loop == record.name else at.within(sieve.loop).loop)
            feed = source.feed(loop)
            if run.resume is not None and not self._feeds_groups:  # which keep to input order
                feed = failed_last(feed, run.resume.failed_before.get(record), source)
            if run.hooks.feed is not None:
                feed = run.hooks.feed(feed, loop, not self._feeds_groups)
            if loop.parallel == 1:
                work(feed, loop)
            else:
                if self.bundled:
                    loop.bundles = Bundles(self.bundled, loop, source.any_thread_may_read)
                run_in_parallel(work, feed, loop)
            if loop.collectors:
                loop.end_holding()
            if loop.parallel > 1 and not loop.halted:
                loop.let_outer_collectors_catch_up()
            record.closed = not (loop.halted or loop.failure or source.error or loop.deferred)
            loop.bundles = loop.crossings = None  # they point back at it
        finally:
            run.running.discard(loop)
            totals.running -= 1
            source.close()
            if not run.stop.abandoned:
                record.seconds += perf_counter() - started
                totals.close(record)
            if source.reading.may_edit and source.contents.can_change and not run.stop.requested:
                after_loop(record, feeds_groups=self._feeds_groups)
        if loop.failure is not None:
            raise Failed(loop.failure.passed_up())
        if loop.halted:
            raise Cancelled if run.stop.requested or run.tools.halted is None else Deferred
        if source.error is not None:
            return self._step.fail(source.error, message, at)  # type: ignore[no-any-return]
        if source.reading.limit is not None:  # a trial's items are counted over all the loop's runs
            left = run.trial_left[self._step.name] = source.reading.limit - len(record.status)
            at.has_enough = not left
        if loop.deferred:
            raise Deferred
        if source.reading.inner and not source.keeps_inputs and not record.failures:
            source.let_go(record)
        if run.resume is not None:
            run.resume.drop_stale_groups(record)
        return loop

    def _open(self, message: Any, at: ItemRun, items: list[Any] | None) -> tuple[LoopRun, Source]:
        outer, kind, name = at.loop, self._kind, self._step.name
        run, visit, loops = outer.run, at.visit(self._step.number), at.inside.loops
        path = (*at.path, visit)
        old = loops.get(visit)
        if old is not None and not old.status:
            run.record.discard(loops.pop(visit))
            old = None
        if items is not None:
            value, context = items, None
        elif old is not None and self._keeps_its_source(old):
            value, context = source_in(old).origin, old.context
        elif run.hooks.source is not None:
            unpack = functools.partial(kind.unpack, message, at)
            value, context = run.hooks.source(path, kind.lazy, unpack)
        else:
            value, context = kind.unpack(message, at)
        reading = self._reading
        if run.record.limit is not None and not reading.inner:
            reading = reading._replace(limit=run.trial_left.get(name, run.record.limit))
        made_earlier = kind.lazy.is_name if kind.lazy else value is run.record.message
        source = source_of(value, reading, was_made_earlier=made_earlier)
        if source.columns and not reading.inner:
            leave_out_own_columns(source, name, run)
        if run.hooks.meet is not None:
            run.hooks.meet(name, path, source)
        parent = () if outer.outer is None else (*outer.record.parent, at.index)
        record = old or LoopRecord(name, path, parent)
        loop = LoopRun(run, record, at, message, kind.stops, kind.parallel, self._awaits)
        if old is None:
            source.start(record)
            record.source, record.context = source, context
            loops[visit] = record
            run.record.totals[name].open(record)
        if not (old and run.resume) or run.resume.take_over(loop, source, context, loop.parent):
            run.memo.fresh.add(name)
        if kind.max_errors is not None:
            loop.max_errors = kind.max_errors
        if kind.budget:
            loop.budget = kind.budget
        if kind.wraps_items:
            loop.envelope = kind.envelope(record)
        if not source.reading.keeps_inputs:
            loop.packs = True
        return loop, source

    def _keeps_its_source(self, old: LoopRecord) -> bool:
        """Data is looked at again, as a function is. Other work is not done twice."""
        lazy, source = self._kind.lazy, source_in(old)
        if lazy is None or source.reading.text != lazy.text or lazy.repeats_no_work():
            return False
        if (can_go_on := source.can_go_on(old)) and source.in_memory and not source.reading.inner:
            say(f"{old.name}: going on with the data that {lazy.text} gave before.")
        return can_go_on

    def _work(self, feed: Feed, loop: LoopRun) -> None:
        """What each worker does."""
        if loop.budget:
            feed = within_budget(feed, loop.budget, loop)
        try:
            self._work_through(feed, loop)
        except Deferred:  # out of fused code, as the run has halted
            loop.deferred = True

    def _work_through(self, feed: Feed, loop: LoopRun) -> None:
        run, fused = loop.run, self.fused
        if fused is None or run.hooks.see_each_hop or loop.parallel != self.parallel:
            for index, item in feed:
                if loop.halted:
                    return
                self._run_item(loop, index, item)
            return
        if run.resume is not None and (loop.record.insides or loop.record.spent):
            feed = self._untouched(feed, loop)
        while True:
            is_watched = run.watch is not None and run.watch.wants(fused.steps)
            loop.attention = is_watched or loop.is_unbundled
            if loop.halted:
                loop.attention = True  # for the other workers, whatever was just written
                break
            entry = fused.run(feed, loop) if fused.timed is None else self._timed(fused, feed, loop)
            if entry is None or loop.halted:
                break
            self._run_item(loop, *entry)
        if self.bundled:
            loop.bundles.finish()

    def _timed(self, fused: Fused, feed: Feed, loop: LoopRun) -> Any:
        """Calls are timed until they prove quick. Then they only share the time that they take."""
        tally, number = loop.run.tally, self._step.number
        if tally.quick[number] <= QUICK_ITEMS:
            assert fused.timed is not None
            return fused.timed(feed, loop)
        started = perf_counter() - sum(tally.seconds)
        try:
            entry = fused.run(feed, loop)
        finally:
            share = max(0.0, perf_counter() - sum(tally.seconds) - started) / len(fused.calling)
            for step in fused.calling:
                tally.seconds[step] += share
                if denied := loop.run.denied.get(step):  # this time shows no success since
                    loop.run.denied[step] = denied[0], denied[1] + share
        if entry is not None:  # someone is looking
            tally.quick[number] = 0
        return entry

    def _untouched(self, feed: Feed, loop: LoopRun) -> Feed:
        """Fused code knows nothing of what an earlier run left in an item, so it gets none such."""
        record = loop.record
        for index, item in feed:
            if loop.halted:
                return
            if index in record.insides or index in record.spent:
                self._run_item(loop, index, item)
            else:
                yield index, item

    def _run_item(self, loop: LoopRun, index: int, item: Any) -> None:
        loop.run.tally.sent[self._step.number] += 1
        message = item if loop.envelope is None else loop.envelope(index, item)
        ItemRun(loop, index, item).deliver(self._body, message)
        if self._progress is not None:
            assert loop.outer is not None
            try:
                self._progress(loop.record.progress(), loop.outer)
            except Failed as failed:
                loop.failure = loop.failure or failed.failure
                loop.halt()
