"""One run of a plan, from its first message to its status."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

from flownb.engine.calls.context import Tools
from flownb.engine.calls.counting import count
from flownb.engine.calls.signals import Deferred
from flownb.engine.concurrency.interrupts import InterruptGuard
from flownb.engine.concurrency.stack import FEW_STEPS, StackRoom
from flownb.engine.concurrency.waiting import GRACE_SECONDS, Promise, Stop
from flownb.engine.concurrency.workers import Workers
from flownb.engine.handover import Handover, Resuming
from flownb.engine.plan.hooks import attach
from flownb.engine.plan.plan import Plans, Start
from flownb.engine.record.failure import Failed
from flownb.engine.record.run import RunRecord
from flownb.engine.record.snapshot import Sample, Snapshot, Status
from flownb.engine.run.item import ItemRun, LoopRun
from flownb.engine.run.memo import Memo
from flownb.engine.run.plugin import Journal, Plugin
from flownb.engine.run.state import RunState
from flownb.engine.run.watch import Watch

if TYPE_CHECKING:
    import asyncio


class Execution:
    """Made, then run once. A resume leaves the one that it goes on from as it is.

    *entry* is a step and port to send the message to, in place of the first step of each chain.
    *event_loop* is the caller's, for async steps; the run itself must then be on another thread.
    A *journal* is also one of the *plugins*.
    """

    _is_complete = False

    def __init__(
        self,
        plans: Plans,
        message: Any = None,
        limit: int | None = None,
        entry: tuple[str, str] | None = None,
        plugins: Sequence[Plugin] = (),
        watchers: Sequence[Callable[[], None]] = (),
        event_loop: asyncio.AbstractEventLoop | None = None,
        journal: Journal | None = None,
        resuming: Resuming | None = None,
    ) -> None:
        mode = bool(plugins), journal is not None, event_loop is not None, bool(watchers)
        plan = self._plan = plans.plan(*mode)
        self._plugins, self._journal = plugins, journal
        self._ending = threading.Lock()
        self.ended = Promise()
        record = self.record = RunRecord(plan.graph, message, limit, entry, plan.legs)
        record.bare_steps, record.only_adds_fields = plan.bare_steps, plan.only_adds_fields
        stop = self.stop = Stop()
        tools = Tools(stop, Workers(stop, event_loop), record.tally)
        run = self._run = RunState(record, tools, Memo(record))
        if journal is not None:
            record.id, record.is_durable = journal.run_id, True
        if watchers:
            run.watch = Watch(watchers, plan.quick)
            tools.sampled = run.watch.sampled
        self.handover = Handover(plan, run)
        if resuming is not None:
            self.handover.take_up(resuming)
        self._top = ItemRun(LoopRun(run, record.root, None, record.message), 0, None)
        self._top.outputs = record.outputs

    def run(self) -> None:
        """Returns when the run has its status, whatever happens in it."""
        stop, top = self.stop, self._top
        leave_plugins = room = None
        with InterruptGuard(stop) as guard:
            tie = stop.follow_enclosing_run()
            try:
                stop.listeners.add(self._halt_all)
                self._run.tools.on_halt = self._halt_all
                if self._plan.depth > FEW_STEPS:
                    (room := StackRoom()).ensure(self._plan.depth)
                start = self._plan.start(self.record.entry)
                if self._plugins:
                    leave_plugins = contextlib.ExitStack()
                    for plugin in self._plugins:
                        leave_plugins.enter_context(plugin.around_run(self.record, stop))
                    attach(self._plugins, self._journal, self._plan.wiring, start.reached, top)
                self._send_first_messages(start)
                if top.failure is None and not (top.loop.deferred or self._run.tools.halted):
                    stop.check()
                    if self.record.files:
                        self._publish(start)
                self._is_complete = not stop.requested
            except BaseException as error:
                guard.armed = False
                stop.because_of(error)
                self._run.tools.workers.let_calls_finish()
            finally:
                guard.armed = False
                try:
                    self.finish()
                    if leave_plugins is not None:
                        leave_plugins.close()
                finally:
                    stop.stop_following(tie)
                    if room is not None:
                        room.release()
                    self.ended.keep()
        if self.record.tally.counted:  # for the step that runs this flow, if one does
            count(**self.record.totals_counted(own=True))

    def wait(self, seconds: float) -> bool:
        """From another thread. Whether it has ended."""
        return Stop().wait(self.ended, seconds)

    def cancel(self) -> None:
        """From another thread. Returns once it has ended, with any stuck call left behind."""
        self.stop.request()
        if not self.wait(GRACE_SECONDS + 0.1):
            self.finish()
            self.wait(GRACE_SECONDS)  # it may only be closing its files
            self.ended.keep()

    def _send_first_messages(self, start: Start) -> None:
        top, run = self._top, self._run
        try:
            for writer in start.writers:
                writer.open(top.loop)
            for number, send in enumerate(start.sends, 1):
                if top.failure is None and run.tools.halted is None:
                    run.stop.check()
                    top.source = None
                    is_last = number == len(start.sends)
                    send(run.record.message if is_last else run.memo.copy_for_chain(number), top)
        except Failed as failed:
            top.fail(failed.failure)
        except Deferred:
            top.defer()
        if top.loop.collectors:
            top.loop.end_holding()
        top.delivering = False
        top.settle()
        if run.resume is not None and top.failure is None and run.tools.halted is None:
            run.resume.drop_stale_groups(run.record.root)

    def _publish(self, start: Start) -> None:
        top, is_partial = self._top, self._status(stopped=False) == "partial"
        for writer in {self._run.files[each.step.number]: each for each in start.writers}.values():
            try:
                writer.publish(top.loop, is_partial=is_partial)
            except Exception as error:
                top.fail(writer.step.failure(error, None, top.loop, 0))

    def _halt_all(self, _: object = None) -> None:
        for loop in (self._top.loop, *self._run.running):
            loop.halt()

    def finish(self) -> None:
        """Give the run its status. Whatever is still going after this leaves no mark."""
        record, run, stop = self.record, self._run, self.stop
        with self._ending:
            if record.status != "running":
                return
            stopped = stop.requested and not self._is_complete
            stop.abandon()
            for loop in list(run.running):  # left behind in a call, so it cannot say so itself
                loop.record.seconds += perf_counter() - (loop.started or perf_counter())
            stop.listeners.clear()
            run.tools.on_halt, record.halt = None, run.tools.halted
            record.still_running = run.tools.workers.close()
            record.failure, record.interruption = self._top.failure, stop.cause
            status = self._status(stopped)
            self.handover.leave(status)
            run.resume = None
            self._top.loop.crossings = None  # they point back at it
            record.seconds = perf_counter() - record.started
            record.status = status

    def _status(self, stopped: bool) -> Status:
        if stopped:
            return "failed" if isinstance(self.stop.cause, Exception) else "cancelled"
        if self._top.failure is not None or self.record.halt is not None:
            return "failed"
        for name, totals in self.record.totals.items():
            if name is not None and totals.has_unfinished_items():
                return "partial"
        return "partial" if self._top.loop.deferred else "ok"

    def snapshot(self) -> Snapshot:
        """The counts at this moment. Cheap, and safe from any thread."""
        watch = self._run.watch
        gates = dict(self._run.tools.gates)
        held_back = {
            key if isinstance(key, str) else key[0]: state
            for key, gate in gates.items()
            if (state := gate.state)
        }
        pause = max((gate.pause for gate in gates.values()), default=0)
        snapshot = self.record.snapshot(watch.probed if watch else None, held_back, pause)
        if snapshot.status == "running":
            # Fused code comes up for air, to be timed and to hand in its counts.
            if watch is not None:
                watch.look_again()
            for loop in list(self._run.running):
                loop.attention = True
        return snapshot

    @property
    def has_done_work(self) -> bool:
        run = self._run
        return run.has_called_steps() if self.record.is_durable else bool(run.memo.fresh)

    def forget(self, step: str) -> None:
        """Have a resume call that step again, if it is outside any loop."""
        self._run.memo.forget(self.record.graph.numbers[step])

    def samples(self, name: str) -> list[Sample]:
        """The first messages of a step, or of a wire, in a run that was watched."""
        return list(self._run.watch.samples.get(name, ())) if self._run.watch else []
