"""A run, as users see it."""

from __future__ import annotations

import linecache
import math
import re
import sys
import weakref
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, cast

from flownb.engine import (
    CannotResume,
    Execution,
    Failure,
    RunRecord,
    Sample,
    Snapshot,
    Status,
    WouldRepeat,
    advice_on,
    answer_in,
    carrying,
    describe,
    is_output,
    mark_of,
    output_scope,
)
from flownb.errors import FlowError, RepeatError, Stop
from flownb.graph.difference import difference
from flownb.graph.model import END, Graph
from flownb.masking import fit_to_print, mask_text

if TYPE_CHECKING:
    import pandas as pd

    from flownb.stores.columns import AddedColumns


class Owner(Protocol):
    """A flow, as far as its runs go."""

    name: str

    def to_text(self) -> str: ...
    def resume(self, run: Run, *, force: bool = ...) -> Run: ...
    def resume_hint(self, run: Run) -> str: ...
    def added_columns(self, graph: Graph) -> AddedColumns: ...
    def note_credentials(self) -> None: ...
    def twin(self) -> Owner: ...


class Run:
    """What one run of a flow did. Its tables can be read while it runs, and after it has failed."""

    is_awaited = False

    def __init__(self, flow: Owner, record: RunRecord, execution: Execution | None = None) -> None:
        # A flow holds its last run. If the run held the flow too, the two and all their results
        # would outlast a cell that is run again, until Python's next full collection.
        self._flow = weakref.ref(flow)
        self._stand_in = flow.twin()
        self.record = record
        self._execution = execution  # a stored run that was opened has none

    @property
    def flow(self) -> Owner:
        return self._flow() or self._stand_in

    @property
    def execution(self) -> Execution:
        assert self._execution is not None
        return self._execution

    def again_in(self, flow: Owner) -> Run:
        """The same results, as a run of *flow*."""
        return Run(flow, self.record, self._execution)

    def __repr__(self) -> str:
        loops = self.snapshot().loops
        outermost = [state for name, state in loops.items() if self.graph.scopes[name] is None]
        counts = [
            f"{count:,} {word}"
            for word in ("ok", "dropped", "failed", "pending")
            if (count := sum(getattr(state, word) for state in outermost))
        ]
        return f"<Run of {self.flow.name}: {', '.join([self.status, *counts])}>"

    @property
    def id(self) -> str:
        """The same through every resume."""
        return self.record.id

    @property
    def graph(self) -> Graph:
        return self.record.graph

    @property
    def status(self) -> Status:
        """``running``; then ``ok``, ``partial`` (with failed items), ``failed``, ``cancelled``."""
        return self.record.status

    @property
    def value(self) -> Any:
        """What left the last step: a list if it sent several, None if nothing."""
        results = self.record.results()
        return results if len(results) > 1 else results[0] if results else None

    def outputs(self, name: str | None = None) -> pd.DataFrame:
        """What left the body of the last outermost loop, in input order; with no loop, the flow.

        With ``"step.port"``: the messages of a step ``with keep=True``, of a loop's ``done``, or
        of the ``out`` of a loop over data in memory. Raises ValueError for any other.
        """
        from flownb.tables.outputs import outputs_table

        return outputs_table(self.record, name)

    def table(self) -> Any:
        """Every row of the last outermost loop's source, with its results and its status beside it.

        It is of pandas, Polars or Arrow, as the source is. Raises ValueError where results cannot
        be paired with items, or the items were not kept.
        """
        from flownb.tables.beside import table_beside

        return table_beside(self.record, self.flow.added_columns(self.graph).note)

    @property
    def done(self) -> pd.DataFrame:
        """A row for each run of each loop."""
        from flownb.tables.summaries import done_table

        return done_table(self.record)

    @property
    def items(self) -> pd.DataFrame:
        """A row for each item of each loop."""
        from flownb.tables.summaries import items_table

        return items_table(self.record)

    @property
    def errors(self) -> pd.DataFrame:
        """A row for each failure. ``input`` is what the step got; ``message`` is masked."""
        from flownb.tables.summaries import errors_table

        return errors_table(self.record)

    @property
    def handled(self) -> pd.DataFrame:
        """As ``errors``, for the first 1,000 failures that this run's ``.error`` blocks took."""
        from flownb.tables.summaries import handled_table

        return handled_table(self.record)

    @property
    def nodes(self) -> pd.DataFrame:
        """A row for each step. After a resume it counts the work of that resume alone."""
        from flownb.tables.summaries import nodes_table

        return nodes_table(self.record)

    @property
    def reused(self) -> dict[str, int]:
        """That column of ``usage``, for each step that has any."""
        return {name: each.reused for name, each in self.record.usage().items() if each.reused}

    @property
    def usage(self) -> pd.DataFrame:
        """For each step: its calls, those reused and refused, their seconds, and its counts."""
        from flownb.tables.summaries import usage_table

        return usage_table(self.record)

    @property
    def written(self) -> dict[str, int]:
        """The number of records in each file that ``write`` has finished."""
        return dict(self.record.written)

    @property
    def still_running(self) -> list[str]:
        """The calls that had not returned when the run ended. Their results are thrown away."""
        return list(self.record.still_running)

    @property
    def has_outputs(self) -> bool:
        """False when nothing can leave the body, as when all goes to ``write``."""
        graph, scope = self.graph, output_scope(self.graph)
        exits = (END, graph.closers.get(scope or ""))
        return any(
            wire.target in exits
            and is_output(graph, wire)
            and graph.scope_of_port(wire.source, wire.source_port) == scope
            for wire in graph.wires
        )

    @property
    def has_done_work(self) -> bool:
        """False for a resume that found nothing new."""
        return not self.record.is_final and self.execution.has_done_work

    @property
    def resume_hint(self) -> str:
        """The line to type to go on."""
        return self.flow.resume_hint(self)

    def resume(self, *, force: bool = False) -> Run:
        """A new Run that does the failed, pending and new items, and holds all the results."""
        return self.flow.resume(self, force=force)

    def wait(self, timeout: float | None = None) -> Run:
        """Return this run, or raise, as ``flow.run()`` would have. An interrupt leaves it going.

        Raises TimeoutError if it has not ended after *timeout* seconds.
        """
        self.is_awaited = True
        if self._execution and not self._execution.wait(math.inf if timeout is None else timeout):
            self.is_awaited = False
            raise TimeoutError(f"{self.flow.name} is still running after {timeout:g} s")
        if error := self.error():
            raise error
        return self

    def stop(self) -> None:
        """Cancel it, as an interrupt does, and return once it has ended."""
        if self._execution and self.status == "running":
            self._execution.cancel()

    def snapshot(self) -> Snapshot:
        """The counts at this moment. Cheap, and safe from any thread."""
        return (self._execution or self.record).snapshot()

    def samples(self, name: str) -> list[Sample]:
        """The first messages of a step, or of a wire, in a run that was watched."""
        return self._execution.samples(name) if self._execution else []

    def forget_cached(self, step: str | None, failed: bool) -> None:
        """Have a resume ask the cache again for the steps outside loops, or for that one."""
        failure = self.record.failure
        if self._execution is None or (failed and (failure is None or failure.from_inner_loop)):
            return
        for name, each in self.graph.steps.items():
            if "cache" in each.binding.options and step in (None, name):
                self._execution.forget(name)

    def error(self) -> BaseException | None:
        """What a failed or cancelled run raises."""
        record = self.record
        if self.status != "ok":
            self.flow.note_credentials()
        if self.status == "cancelled" or record.interruption is not None:
            error = record.interruption or KeyboardInterrupt()
            for note in self._notes():
                error.add_note(note)
            return error
        if record.failure is None and record.halt is not None:
            return self._halt_error(*record.halt)
        return None if record.failure is None else self._flow_error(record.failure)

    def _halt_error(self, step: str, why: str, cause: BaseException | None) -> FlowError:
        lines = [f"{step} stopped the run: {why}"]
        if cause is not None and not isinstance(cause, Stop):
            lines.append(f"The last error: {type(cause).__name__}: {_clipped(describe(cause))}")
        says_how = "--resume" in why  # a resume under the same text would stop again
        lines += self._notes(None if says_how else "To go on")
        error = FlowError(mask_text("\n".join(lines)), self, step)
        error.__cause__, error.retried = cause and _fit_to_print(cause), True
        return error

    def _notes(self, going_on: str | None = "To go on") -> list[str]:
        calls = Counter(self.still_running)
        listed = ", ".join(f"{n} of {call}" if n > 1 else call for call, n in calls.items())
        running = [f"Still running, with the results to be thrown away: {listed}."] if calls else []
        has_begun = any(step.finished > step.failed for step in self.snapshot().steps.values())
        kept = "What has finished is kept. " if has_begun else ""
        hint = f"{going_on}: {self.resume_hint}" if going_on else ""
        return [*running, *filter(None, [(kept + hint).strip()])]

    def _mending_the_cell(self, failure: Failure) -> str | None:
        """A resume looks functions up again, but a step's arguments are in the text."""
        graph, step = self.graph, self.graph.steps.get(failure.step)
        if step is None or not step.arguments or not self.resume_hint.startswith("%flow"):
            return None
        mended = replace(step, arguments=f"None, {step.arguments}")
        if difference(graph, replace(graph, steps={**graph.steps, step.name: mended})):
            return (
                f"If an argument of {step.name} is wrong, mend it and run the cell again, as no "
                "resume takes a changed argument. That starts from the beginning, and repeats all "
                "finished work that has no cache= or once=."
            )
        return (
            f"If the slip is in the cell, mend it and run it as: %%flow {self.flow.name} --resume"
        )

    def _flow_error(self, failure: Failure) -> FlowError:
        cause = failure.error
        if isinstance(cause, CannotResume):
            return refusal(failure.step, cause, self)
        where = "" if failure.index is None else f" at index {failure.index}"
        where += f" (parent {failure.parent})" if failure.parent else ""
        where += f" after {failure.attempts} tries" if failure.attempts > 1 else ""
        heading = f"{failure.step} failed{where}{_users_line(cause)}"
        lines = [f"{heading}: {type(cause).__name__}: {_clipped(describe(cause))}"]
        advice = advice_on(failure, self.graph, self.flow.to_text())
        mending = self._mending_the_cell(failure)
        lines += filter(None, [advice, mending])
        lines += self._notes("With the cell as it is, to go on" if mending else "To go on")
        retryable = bool(mark_of(cause))
        error = FlowError(mask_text("\n".join(lines)), self, failure.step, failure.index, retryable)
        error.retried = failure.retried or getattr(cause, "retried", False) is True
        error.__cause__ = _fit_to_print(cause)
        return error


def refusal(who: str, cause: CannotResume, run: Run | None) -> FlowError:
    error = FlowError(f"{who} cannot resume: {cause}", run, who)
    if isinstance(cause, WouldRepeat):
        error = RepeatError(str(error), run, who)
        error.what = cause.what
    error.__suppress_context__ = True
    return error


def _fit_to_print(cause: BaseException) -> BaseException:
    shown = fit_to_print(cause)
    return shown if shown is cause else carrying(cast(Exception, shown), answer_in(cause))


def _clipped(text: str, length: int = 2000) -> str:
    return (
        text if len(text) <= length else f"{mask_text(text)[:length]}... (all of it is in errors)"
    )


def _users_line(error: BaseException) -> str:
    """Where the step's own function was, unless it is a library's."""
    traceback = error.__traceback__
    if traceback is None:  # one from another process is text, and its cause
        found = re.search(r'File ".+", line (\d+), in .+\n    (.+)', str(error.__cause__ or ""))
        return f", in line {found[1]} ({mask_text(found[2])[:100]})" if found else ""
    frame, number = traceback.tb_frame, traceback.tb_lineno
    package = (frame.f_globals.get("__name__") or "").partition(".")[0]
    if package in sys.stdlib_module_names or "site-packages" in frame.f_code.co_filename:
        return ""
    line = linecache.getline(frame.f_code.co_filename, number).strip()
    return f", in line {number}" + (f" ({mask_text(line)[:100]})" if line else "")
