"""The record of one run. Its tables, badges and summaries are all read from this."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from flownb.engine.record.counts import Leg, LoopTotals, StepCounts, Tally, Usage
from flownb.engine.record.failure import Failure, Halt
from flownb.engine.record.groups import GroupOutputs
from flownb.engine.record.loops import Counts, LoopRecord, SourceFacts
from flownb.engine.record.snapshot import Snapshot, Status, StepState
from flownb.engine.record.status import Path
from flownb.graph.model import Graph
from flownb.graph.walks import upstream_first

if TYPE_CHECKING:
    from flownb.files.writing import OrderedFile

_THE_FLOW = SourceFacts()
_NONE = StepCounts()
MOST_HANDLED = 1000


class Progress(NamedTuple):
    """How far a run has come, with the runs that it resumes."""

    status: str
    counts: Counts  # of its outermost loops
    seconds: Mapping[str, float]  # of each step's calls that have returned
    elapsed: float
    made_with: Sequence[tuple[Mapping[str, str], int]]
    failed_before: int | None
    counted: Mapping[str, float] = {}


class RunRecord:
    """*entry* is the step and port that got the message, if not the first step of each chain."""

    status: Status = "running"
    failure: Failure | None = None
    interruption: BaseException | None = None  # what stopped it, other than a failed step
    seconds = 0.0
    is_durable = False
    is_resume = False  # of a run in this process
    was_refused = False  # it is a resume that has done nothing
    is_final = False  # it has ended well, and kept nothing for a resume
    is_superseded = False  # by a resume
    still_running: Sequence[str] = ()
    earlier: Mapping[str, StepCounts] = {}  # what stands of the runs that this one resumes
    earlier_seconds: Mapping[str, float] = {}  # of each step's finished calls in those
    earlier_elapsed = 0.0
    earlier_counted: Mapping[str, float] = {}
    kept_share = 1.0  # of the earlier runs' finished items
    halt: Halt | None = None
    bare_steps: Set[str] = frozenset()  # each message is one call of theirs
    only_adds_fields = False  # to the rows of its loops, and all by `into=`
    own_columns: Callable[[], Collection[Any]] = tuple  # that this flow's `table()` has added
    to_redo: Sequence[tuple[Path, int]] = ()  # finished items that its resume must do again
    latest_failures: Sequence[Failure] = ()  # in a run that is watched
    handled: Sequence[tuple[LoopRecord, int, Failure]] = ()  # the first that error blocks took
    stored_usage: Mapping[str, Usage] | None = None
    sent_place: Set[str] = frozenset()  # the steps whose module was told where their items are
    # The code of each run so far, with how many items had finished by its end.
    made_with: Sequence[tuple[Mapping[str, str], int]] = ()
    failed_before: int | None = None  # how many items had, if it is a resume

    def __init__(
        self,
        graph: Graph,
        message: Any = None,
        limit: int | None = None,
        entry: tuple[str, str] | None = None,
        legs: Sequence[Leg] = (),
    ) -> None:
        self.graph, self.message, self.limit, self.entry = graph, message, limit, entry
        self.id = os.urandom(8).hex()
        self.started = perf_counter()
        self.lock = threading.RLock()  # for settling items that several threads have a part in
        self.tally = Tally(len(graph.steps), legs)
        # All at once: two threads that each made a loop's would lose what one had counted.
        self.totals = {name: LoopTotals() for name in (None, *graph.loops)}
        self.failed_steps: set[str] = set()
        self.controls: dict[str, Any] = {}  # the last state that each step sent on _control
        self.files: dict[str, OrderedFile] = {}  # the results that `write` has taken, by path
        self.written: dict[str, int] = {}
        self.outputs: list[Any] = []  # what has left the flow, other than in a group
        root = self.root = LoopRecord(None, (), ())
        root.source, root.status, root.inputs, root.outputs = (
            _THE_FLOW,
            bytearray(1),
            (None,),
            [None],
        )

    def carry_over(self, old: RunRecord) -> None:
        """Make this the record of a resume of *old*, which stays as it is."""
        self.message, self.limit, self.entry = old.message, old.limit, old.entry
        self.id, self.files, self.root = old.id, old.files, old.root.copy()
        self.earlier = old._work_that_stands()
        self.sent_place, self.to_redo = old.sent_place, old.to_redo
        self.only_adds_fields &= old.only_adds_fields
        self.tally.fields_put.update(old.tally.fields_put)
        self.is_resume = old.is_superseded = True

    @property
    def is_trial(self) -> bool:
        """It covers only some of a loop's items, so it must not replace a real run's file."""
        in_a_body = self.entry is not None and self.graph.scopes[self.entry[0]] is not None
        return self.limit is not None or in_a_body

    def results(self) -> list[Any]:
        """What left the flow."""
        if self.root.groups:
            return self.outputs + GroupOutputs(self.root.groups).values()
        return self.outputs.copy()

    def runs_of(self, loop: str) -> list[LoopRecord]:
        """In input order."""
        if self.graph.scopes[loop] is not None:
            return [record for record in self.root.with_all_inside() if record.name == loop]
        inside = [each for _, each in self.root.ordered_insides()]
        return [run for each in inside for run in list(each.loops.values()) if run.name == loop]

    def follow(self, earlier: Progress) -> None:
        self.earlier_seconds, self.earlier_elapsed = earlier.seconds, earlier.elapsed
        self.earlier_counted = earlier.counted
        self.made_with, self.failed_before = earlier.made_with, earlier.counts.failed

    def progress(self) -> Progress:
        seconds = perf_counter() - self.started if self.status == "running" else self.seconds
        times = self.seconds_by_step(), self.earlier_elapsed + seconds
        return Progress(
            self.status,
            self.outermost_counts(),
            *times,
            self.made_with,
            self.failed_before,
            self.totals_counted(),
        )

    def seconds_by_step(self) -> dict[str, float]:
        """What the calls that returned took, here and in the runs that this one resumes."""
        own = zip(self.graph.steps, self.tally.seconds, strict=True)
        return {name: seconds + self.earlier_seconds.get(name, 0.0) for name, seconds in own}

    def totals_counted(self, *, own: bool = False) -> dict[str, float]:
        """Over all steps, and unless *own* the runs that this one resumes."""
        totals = {} if own else dict(self.earlier_counted)
        for counted in list(self.tally.counted.values()):
            for name, amount in list(counted.items()):
                totals[name] = totals.get(name, 0) + amount
        return totals

    def usage(self) -> Mapping[str, Usage]:
        """Of each step that calls something."""
        if self.stored_usage is not None:
            return self.stored_usage
        tally, usage = self.tally, {}
        for number, (name, counts) in enumerate(self.counts().items()):
            if self.graph.steps[name].role == "step":
                made = counts.finished - counts.reused - tally.not_called[number]
                kept = round(max(0, self.earlier.get(name, _NONE).finished) * self.kept_share)
                usage[name] = Usage(
                    made if name in self.bare_steps else tally.calls[number],
                    counts.reused + kept,
                    tally.refused[number],
                    tally.seconds[number] + tally.wasted[number],
                    dict(tally.counted.get(number, {})),
                )
        return usage

    def note_handled(self, loop: LoopRecord, index: int, failure: Failure) -> None:
        if len(self.handled) < MOST_HANDLED:
            with self.lock:
                self.handled = [*self.handled, (loop, index, failure)]

    def outermost_counts(self) -> Counts:
        loops = [self.totals[name] for name in self.graph.outermost_loops]
        states = [loop.state(more_runs_may_come=False) for loop in loops]
        return Counts(*(sum(getattr(state, name) for state in states) for name in Counts._fields))

    def counts(self) -> dict[str, StepCounts]:
        return dict(zip(self.graph.steps, self.tally.by_step(), strict=True))

    def snapshot(
        self,
        probed: Callable[[str, int], tuple[int, float | None]] | None = None,
        held_back: Mapping[str, str] = {},
        pause: float = 0,
    ) -> Snapshot:
        """*probed* is that of the run's Watch, if it has one."""
        status, graph = self.status, self.graph
        steps = {}
        for name, counts in self.counts().items():
            earlier = self.earlier.get(name, _NONE)
            working, seconds = probed(name, self._calls(name, counts)) if probed else (0, None)
            steps[name] = StepState(
                counts.received,
                counts.sent,
                counts.dropped + earlier.dropped,
                counts.failed,
                counts.retries,
                counts.finished + max(0, earlier.finished),
                working if status == "running" else 0,
                seconds,
                self.controls.get(name),
                counts.reused,
                held_back.get(name),
            )
        is_over = status in ("ok", "partial")
        loops = {
            name: self.totals[name].state(
                more_runs_may_come=not is_over and graph.scopes[name] is not None
            )
            for name in graph.loops
        }
        seconds = perf_counter() - self.started if status == "running" else self.seconds
        failed = frozenset(self.failed_steps)
        counted = self.totals_counted()
        return Snapshot(status, seconds, steps, loops, failed, counted, pause, self.limit)

    def _calls(self, step: str, counts: StepCounts) -> int:
        is_batched = "batch" in self.graph.steps[step].binding.options
        return self.tally.calls[self.graph.numbers[step]] if is_batched else counts.finished

    def forget_writes(self, path: Path, *, deep: bool) -> None:
        for file in self.files.values():
            file.forget(path, deep=deep)

    def discard(self, record: LoopRecord) -> None:
        """Take a loop's run out of this run, with all inside it."""
        self.forget_writes(record.path, deep=True)
        for inner in record.walk():
            self.totals[inner.name].remove(inner)
            self.count_packed(inner, -1)

    def count_packed(self, record: LoopRecord, sign: int) -> None:
        for (name, column), count in record.packed.totals.items() if record.packed else ():
            self.totals[name].add_packed(column, sign * count)

    def _work_that_stands(self) -> dict[str, StepCounts]:
        """What each step in a loop has finished and dropped for good, through all its resumes."""
        graph, counts = self.graph, self.counts()
        finished = {name: 0 for name, scope in graph.scopes.items() if scope is not None}
        dropped = {}
        for name in finished:
            own, earlier = counts[name], self.earlier.get(name, _NONE)
            dropped[name] = earlier.dropped + own.dropped
            # An item that ended in this step starts again, so the steps before it see it twice.
            failed = 0 if graph.wires_from(name, "error") else own.failed
            finished[name] += earlier.finished + own.finished - failed
            closes = graph.steps[name].role in ("collect", "merge")
            if again := failed + (0 if closes else own.received - own.finished):
                for before in _always_before(graph, name):
                    finished[before] -= again
        return {name: StepCounts(dropped=dropped[name], finished=n) for name, n in finished.items()}


def _always_before(graph: Graph, step: str) -> list[str]:
    """The steps of the same body that each message to *step* has been through."""
    scope = graph.scopes[step]

    def is_reached_without(skipped: str) -> bool:
        links = {name: [] if name == skipped else after for name, after in graph.followers.items()}
        return step in upstream_first([str(scope)], links)

    inside = [name for name in graph.upstream(step) - {step} if graph.scopes[name] == scope]
    return [name for name in inside if not is_reached_without(name)]
