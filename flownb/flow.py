"""A flow, as users see it."""

from __future__ import annotations

import contextlib
import functools
import numbers
import os
import sys
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from flownb.engine import (
    GRACE_SECONDS,
    CannotRefresh,
    CannotResume,
    Execution,
    Journal,
    MustGoBack,
    Plans,
    Plugin,
    Resuming,
    in_a_thread,
    interrupting_async_steps,
)
from flownb.errors import DefinitionError, FlowError, say, suggest
from flownb.graph.difference import difference
from flownb.graph.model import Graph
from flownb.history import History
from flownb.masking import remember_credentials_among
from flownb.run import Run, refusal
from flownb.stores.folders import folder_of, script_of
from flownb.text.document import Document

if TYPE_CHECKING:
    from flownb.stores.columns import AddedColumns
    from flownb.triggers import Server

UNNAMED = "flow"
_OF_A_RUN = {
    "status",
    "value",
    "outputs",
    "table",
    "done",
    "items",
    "errors",
    "handled",
    "nodes",
    "usage",
}


class Flow(Document):
    """A parsed flow. It can be run any number of times; each run starts fresh."""

    last: Run | None = None
    """The latest run, from the moment it starts, also after a failure or an interrupt."""
    server: Server | None = None
    _plans: Plans | None = None

    def __init__(self, text: str, names: Mapping[str, Any], name: str | None = None) -> None:
        _note_credentials(names)
        super().__init__(text, names, name or UNNAMED)
        self._is_named, self._script = bool(name), script_of(names)
        self.folder = folder_of(self._script)
        """Its cached results, ``once=`` keys and stored runs are this folder's."""
        # While there are any, runs keep samples and times, and call each before a slow step.
        self.watchers: list[Callable[[], None]] = []
        self.listeners: list[tuple[str, Callable[..., Any]]] = []

    @functools.cached_property
    def history(self) -> History:
        return History()

    @classmethod
    def parse(
        cls, text: str, names: Mapping[str, Any] | None = None, name: str | None = None
    ) -> Self:
        """Make a flow of *text*, with its functions and data from *names*, such as ``globals()``.

        Raises DefinitionError for any mistake that shows without running.
        """
        return cls(text, {} if names is None else names, name)

    def __repr__(self) -> str:
        return f"<Flow {self.name}: {len(self.graph.steps)} steps>"

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            hint = f". Its latest run has: {self.name}.last.{name}" if name in _OF_A_RUN else ""
            raise AttributeError(f"a Flow has no {name}{hint}")

    def run(
        self,
        message: Any = None,
        *,
        limit: int | None = None,
        durable: bool = False,
        wait: bool = True,
    ) -> Run:
        """Send *message* to the first step of each chain, and return when all has finished.

        *limit* makes it a trial of the first items of each outermost loop. A *durable* run can be
        resumed from another process; with *wait* off, it leaves its module hops pending for a
        resume to gather. Raises FlowError if the run fails, and KeyboardInterrupt again after an
        interrupt.
        """
        return self.execute(self.prepare(message, limit=limit, durable=durable, wait=wait))

    def start(
        self,
        message: Any = None,
        *,
        limit: int | None = None,
        durable: bool = False,
        wait: bool = True,
    ) -> Run:
        """``run`` on a thread of its own. It returns at once: see ``Run.wait`` and ``Run.stop``."""
        run = self.prepare(message, limit=limit, durable=durable, wait=wait)

        def work() -> None:
            run.execution.run()
            if run.status == "failed" and not run.is_awaited:
                say(f"{self.name} has failed: {run.error()}")

        in_a_thread(work, run.execution.ended)
        return run

    async def arun(
        self, message: Any = None, *, limit: int | None = None, durable: bool = False
    ) -> Run:
        """``run`` that can be cancelled, leaves the event loop free, and runs async steps on it."""
        import asyncio

        loop = asyncio.get_running_loop()
        run = self.prepare(message, limit=limit, durable=durable, event_loop=loop)
        ended = asyncio.Event()

        def work() -> None:
            try:
                run.execution.run()
            finally:
                if not loop.is_closed():
                    loop.call_soon_threadsafe(ended.set)

        # Python must be free to exit: async steps never end on a loop that has been left.
        in_a_thread(work)
        try:
            with interrupting_async_steps(run.execution.stop):
                while not ended.is_set():  # a kernel's interrupt does not wake a sleeping loop
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(ended.wait(), 0.2)
        except asyncio.CancelledError:
            run.execution.stop.request()
            try:
                await asyncio.wait([loop.create_task(ended.wait())], timeout=GRACE_SECONDS + 0.1)
            finally:
                ended.set()
                run.execution.finish()
            raise
        return _outcome(run)

    def resume(self, run: Run | None = None, *, force: bool = False) -> Run:
        """Do what *run* left failed or pending, and the items that its source has gained.

        By default that is the last run, but neither a trial nor a ``send`` hides an unfinished one.
        It may be a run of an earlier text of this flow, with other options but the same steps and
        wires. Raises FlowError, saying why, if it cannot be resumed, or if that would do costly
        work again and there is no *force*.
        """
        return self.go_on(run or self.history.to_resume(self), force=force)

    def go_on(self, run: Run | None, *, force: bool = False, message: tuple[Any, ...] = ()) -> Run:
        """With no *run*, the stored one. *message* has a new input, if there is one."""
        before = self.last, self.history.whole, self.history.aside
        try:
            if run is None or run.record.is_durable:
                resumed = self.prepare_stored(run.id if run else None, force=force, message=message)
            elif reason := self._why_not_resume(run):
                raise FlowError(f"{self.name} cannot resume: {reason}.", run)
            elif run.record.is_final:
                say(f"{self.name} has finished, and kept nothing to compare its source with.")
                self.last = run.again_in(self)
                return self.last
            else:
                resumed = self.prepare(resuming=Resuming(run.execution.handover, force, message))
        except CannotResume as cause:
            raise refusal(self.name, cause, run) from None
        resumed.execution.run()
        failure = resumed.record.failure
        if resumed.record.to_redo and resumed.status == "failed" and failure is None:
            return self.go_on(resumed, force=True)
        if failure and isinstance(failure.error, MustGoBack):
            return self.go_on(resumed, force=True)
        if resumed.record.was_refused:
            self.last, self.history.whole, self.history.aside = before
            if run is not None:
                run.record.is_superseded = False
        return _outcome(resumed)

    @property
    def previous(self) -> Run | None:
        """The costly run that a fresh start has replaced, with its tables and its ``resume()``."""
        if (previous := self.history.previous) is None:
            return None
        run = previous.open()
        return run if run.flow is self or difference(run.graph, self.graph) else run.again_in(self)

    def _why_not_resume(self, run: Run) -> str | None:
        if run.status == "running":
            return "that run has not ended"
        if run.record.is_superseded and run.record.files:
            return "that run was resumed before, and its file went with it. Resume the latest one"
        reason = difference(run.graph, self.graph)
        return reason and f"{reason}, so old results may not fit. Undo that, or run it afresh"

    def send(self, target: str, message: Any = None) -> Run:
        """Give *message* to ``"step.port"`` as a signal from outside: no wire's template applies.

        A step inside a loop gets it as the loop's only item.
        """
        return self.execute(self.prepare(message, entry=self.entry_of(target)))

    def entry_of(self, target: str) -> tuple[str, str]:
        """The step and in-port that ``"step.port"`` names."""
        name, _, port = target.partition(".")
        steps = self.graph.steps
        if name not in steps:
            raise DefinitionError(f"{self.name} has no step {name!r}.{suggest(name, steps)}")
        ports = [each.name for each in steps[name].inputs]
        port = port or ports[0]
        if port not in ports:
            hint = suggest(port, ports) or f" It has {', '.join(ports)}."
            raise DefinitionError(f"{name} has no in-port {port!r}.{hint}")
        return name, port

    def serve(self, *, durable: bool = False) -> Server:
        """Start the flow's triggers without blocking, in place of any that it is serving."""
        from flownb.triggers import Server

        if self.server is not None:
            self.server.stop()
        self.server = Server(self, durable=durable)
        return self.server

    def on(self, event: str, callback: Callable[..., Any]) -> None:
        """Call *callback* with each *event* of this flow's runs, on the thread it happens in."""
        from flownb.tracing import listener

        self.listeners.append(listener(event, callback))

    def clear_cache(self, step: str | None = None, failed: bool = False) -> int:
        """Forget the cached results of each step, or of one. Gives how many there were.

        With *failed*, only those that the last run's failed items have used.
        """
        from flownb.cache import cached_steps, clear_cache

        if step is not None and step not in self.graph.steps:
            known = {row["step"] for row in cached_steps(self.folder) if row["flow"] == self.name}
            if step not in known:
                raise ValueError(
                    f"{self.name} has no step {step!r}.{suggest(step, self.graph.steps)}"
                )
        for run in filter(None, (self.history.whole, self.history.aside)):
            run.forget_cached(step, failed)
        return clear_cache(self.folder, self.name, step, failed=failed)

    @property
    def script_if_unnamed(self) -> str | None:
        """The name of its script, or ``""``, if that is all there is to tell it from others."""
        if self._is_named or self.name != UNNAMED:
            return None
        return "" if self._script is None else self._script.name

    def to_svg(self) -> str:
        """The picture, with the counts of the last run."""
        from flownb.canvas.svg import to_svg

        last = self.last if self.last and self.last.graph == self.graph else None
        return to_svg(self.graph, last.snapshot() if last else None)

    def prepare(
        self,
        message: Any = None,
        *,
        limit: int | None = None,
        durable: bool = False,
        wait: bool = True,
        journal: Journal | None = None,
        **how: Any,
    ) -> Run:
        """A run that has not started. *how* is as for Execution."""
        if not (wait or durable):
            raise ValueError("wait=False needs durable=True, or the results could not be gathered")
        if limit is not None and (not isinstance(limit, numbers.Integral) or limit < 0):
            raise ValueError(f"limit is a number of items, 0 or more, not {limit!r}")
        plans, is_resume = self._refreshed_plans(), journal is not None or "resuming" in how
        if durable:
            from flownb.durable import begin

            journal = begin(self, message, limit)
            journal.entry = how.get("entry")
        if limit is None and not how.get("entry") and not is_resume and self.history.may_be_costly:
            self.history.set_aside(self)
        execution = Execution(
            plans,
            message,
            limit,
            plugins=self._plugins(journal, plans.options, wait),
            journal=journal,
            watchers=tuple(self.watchers),
            **how,
        )
        self.last = run = Run(self, execution.record, execution)
        execution.record.own_columns = functools.partial(_own_columns, weakref.ref(run))
        self.history.note(run)
        return run

    def _refreshed_plans(self) -> Plans:
        plans = self._plans
        if plans is None or plans.graph is not self.graph:
            plans = self._plans = Plans(self.graph)
        try:
            plans.refresh()
        except CannotRefresh as gone:
            step, error = gone.step, gone.__cause__
            if isinstance(error, DefinitionError):
                raise error from None
            source = self.to_text().splitlines()[step.line - 1]
            column = max(0, source.find(step.callee))
            raise DefinitionError(f"{step.name}: {error}", step.line, column, source) from None
        return plans

    def prepare_stored(
        self, run_id: str | None = None, *, force: bool = False, message: tuple[Any, ...] = ()
    ) -> Run:
        """A resume, not yet started, of that stored run or of the latest one."""
        from flownb.durable import take_up

        self._refreshed_plans()
        try:
            journal = take_up(self, run_id, force=force, message=message)
        except CannotResume as cause:
            raise refusal(self.name, cause, None) from None
        return self.prepare(
            journal.message, limit=journal.limit, journal=journal, entry=journal.entry
        )

    def execute(self, run: Run) -> Run:
        """Run a prepared run on this thread."""
        run.execution.run()
        return _outcome(run)

    def copy(self, name: str) -> Self:
        """A flow of the same text, whose edits and runs are its own. Nothing is evaluated."""
        twin = self.twin()
        twin.name, twin.listeners, twin._plans = name, [], None
        twin._earlier, twin._undone = self._earlier.copy(), self._undone.copy()
        return twin

    def added_columns(self, graph: Graph) -> AddedColumns:
        from flownb.stores.columns import AddedColumns

        return AddedColumns(None if self.name == UNNAMED else self.name, self.folder, graph)

    def note_credentials(self) -> None:
        _note_credentials(self.names)

    def twin(self) -> Self:
        """The same flow, with no run and no one watching."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), last=None, server=None, watchers=[])
        vars(twin).pop("history", None)
        return twin

    def _plugins(self, journal: Journal | None, options: set[str], wait: bool) -> list[Plugin]:
        plugins: list[Plugin] = [] if journal is None else [journal]
        if "cache" in options:
            from flownb.cache import Caching

            plugins.append(Caching(self.name, self.folder, self.names))
        if "module" in options:
            from flownb.remote import Modules

            plugins.append(Modules(self.name, durable=journal is not None, wait=wait))
        if self.listeners or "opentelemetry.trace" in sys.modules:
            from flownb.tracing import observers

            plugins += observers(self.name, self.listeners)
        return plugins

    def resume_hint(self, run: Run) -> str:
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        if shell is not None and shell.user_ns.get(self.name) is self:
            return f"%flow resume {self.name}"
        return f"{self.name}.resume()"


def _note_credentials(names: Mapping[str, Any]) -> None:
    """So that they are hidden in an error that repeats one, whatever it looks like."""
    remember_credentials_among(os.environ)
    if isinstance(names, dict):
        remember_credentials_among(names)


def _own_columns(running: weakref.ref[Run]) -> list[Any]:
    run = running()
    return run.flow.added_columns(run.graph).known() if run else []


def _outcome(run: Run) -> Run:
    if error := run.error():
        raise error
    return run
