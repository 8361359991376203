"""What a run leaves for a resume, and how a resume takes that up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

from flownb.engine.define.arguments import digest_of_settings
from flownb.engine.define.binding import FunctionBinding
from flownb.engine.define.collector import Sieve
from flownb.engine.plan.plan import Plan
from flownb.engine.record.run import Progress
from flownb.engine.record.snapshot import Status
from flownb.engine.run.making import Making, kept_from_before, seconds_at_stake
from flownb.engine.run.resume import Resume
from flownb.engine.run.state import RunState
from flownb.engine.run.undoing import after_unfinished_run
from flownb.engine.sources.base import source_in
from flownb.engine.sources.matching import WouldRepeat, refuse_other_arguments
from flownb.errors import say
from flownb.graph.model import SETTINGS_PORT, Graph, Step
from flownb.identity.values import is_same

NOTED_AFTER_SECONDS = 0.05  # a quicker run that ends well takes no note of its code


class Resuming(NamedTuple):
    previous: Handover
    force: bool = False  # even if that does costly work again
    message: tuple[Any, ...] = ()  # a new one, if there is one


class Handover:
    _is_noted = False
    _arguments: Mapping[str, bytes] = {}  # as the run left them, of the steps whose may change
    _code_at_the_start: Mapping[str, str] = {}

    def __init__(self, plan: Plan, run: RunState) -> None:
        self._plan, self._run, self._record = plan, run, run.record

    def take_up(self, resuming: Resuming) -> None:
        """The earlier run stays as it is. Raises WouldRepeat."""
        previous, record, run = resuming.previous, self._record, self._run
        graph, old, earlier = record.graph, previous._record, previous.progress()
        making = Making(graph)
        self._code_at_the_start = making.code
        seconds = {} if resuming.force else seconds_at_stake(earlier, making)
        changed = [name for name, step in graph.steps.items() if previous._differs_from(step)]
        refuse_other_arguments(changed, _done_again_with(changed, graph), seconds)
        record.carry_over(old)
        record.follow(earlier)
        run.tools.once.update(previous._run.tools.once)
        run.memo.carry_over(previous._run.memo)
        if resuming.message and not is_same(old.message, resuming.message[0]):
            record.message = resuming.message[0]
            run.memo.take_new_message()
        for name in changed:
            for step in (name, *graph.downstream(name)) if graph.scopes[name] is None else ():
                run.memo.forget(graph.numbers[step])
        run.resume = Resume(record, making, seconds)
        run.resume.reopen_unfinished(previous._plan.most_workers, changed)

    def _differs_from(self, step: Step) -> bool:
        """In the data among that step's arguments. A wire's settings are the run's own doing."""
        graph, name = self._record.graph, step.name
        old = graph.steps[name].binding
        is_sieve = isinstance(getattr(old, "component", None), Sieve)
        if (step.role != "step" and not is_sieve) or (
            old is step.binding and name not in self._arguments
        ):
            return False
        if any(wire.target == name and wire.target_port == SETTINGS_PORT for wire in graph.wires):
            return False
        as_left = self._arguments.get(name) or digest_of_settings(old)
        return as_left != digest_of_settings(step.binding)

    def progress(self) -> Progress:
        """If the run took no note of its code, its plan still has the functions."""
        progress, graph = self._record.progress(), self._record.graph
        if self._is_noted or self._record.is_durable:
            return progress
        functions = {
            name: work.function
            for name, call in self._plan.wiring.calls.items()
            if (work := call.own.work) and work.core is None
            if isinstance(graph.steps[name].binding, FunctionBinding)
        }
        own = Making(graph, functions).code, progress.counts.ok + progress.counts.dropped
        return progress._replace(made_with=[*progress.made_with, own])

    def leave(self, status: Status) -> None:
        """As the run ends."""
        record, run, plan = self._record, self._run, self._plan
        if status != "ok":
            is_refusal = record.failure and isinstance(record.failure.error, WouldRepeat)
            record.was_refused = bool(is_refusal) and not run.has_called_steps()
            if record.was_refused:
                return
            if plan.wiring.editing:
                after_unfinished_run(record.root, plan.most_workers)
        elif record.entry or (record.files and not self._can_write_again()):
            record.is_final = not record.is_durable
            run.memo.clear()
            for file in record.files.values():
                file.close()
            return
        if not record.is_durable:
            self._note_data()
            is_quick = perf_counter() - record.started < NOTED_AFTER_SECONDS and not run.watch
            if run.resume or not (record.entry or (is_quick and status == "ok")):
                self._note_code()

    def _can_write_again(self) -> bool:
        """A file's records are kept on disk for a resume only if its sources fit in memory."""
        record, wiring = self._record, self._plan.wiring
        outermost = {name for name, scope in record.graph.scopes.items() if scope is None}
        loops = [loop for name in outermost & wiring.loops.keys() for loop in record.runs_of(name)]
        if record.is_durable or not all(map(wiring.remembers, outermost & wiring.calls.keys())):
            return False
        return bool(loops) and all(loop.source.in_memory for loop in loops)

    def _note_data(self) -> None:
        record, plan = self._record, self._plan
        for name in plan.edited_elsewhere:
            for loop in record.runs_of(name):
                source_in(loop).contents.note_left(loop.status, by_its_loop=False)
        if sent_place := self._run.tools.sent_place:
            names = list(record.graph.steps)
            record.sent_place = {*record.sent_place, *(names[step] for step in sent_place)}
        if steps := plan.with_changing_arguments:
            self._arguments = {step.name: digest_of_settings(step.binding) for step in steps}

    def _note_code(self) -> None:
        record, resume = self._record, self._run.resume
        kept = resume.kept if resume else 0
        if resume and (before := record.made_with[-1][1]):
            record.kept_share = min(1.0, kept / before)
        if text := kept_from_before(record.made_with, self._code_at_the_start, kept):
            say(text)
        counts = record.outermost_counts()
        own = Making(record.graph).code, counts.ok + counts.dropped
        record.made_with, self._is_noted = [*record.made_with, own], True


def _done_again_with(steps: Sequence[str], graph: Graph) -> set[str]:
    """An item starts again at its body's first step."""
    outermost = [[step, *graph.enclosing(step)][-1] for step in steps]
    return {each for step in outermost for each in (step, *graph.downstream(step))}
