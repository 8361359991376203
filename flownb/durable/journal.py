"""Starts a stored run, or takes one up, and joins it to the engine."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import pathlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

from flownb.durable.attempt import Attempt
from flownb.durable.files import JOURNAL, RunFile, find, heading_of
from flownb.durable.latest import progress_in, stored_runs_of, to_resume
from flownb.durable.leftovers import Leftovers
from flownb.durable.notes import Notes, of_any_size, whole
from flownb.durable.once import StoredOnce
from flownb.durable.shape import pack_graph, unpack_graph
from flownb.durable.steps import StoredStep, is_worth_storing, validates_what_arrives
from flownb.engine import (
    Call,
    Claim,
    Feed,
    GroupRun,
    Hold,
    ItemRun,
    Journal,
    Lazy,
    LoopRun,
    Making,
    Memory,
    Path,
    Progress,
    RunRecord,
    Send,
    Source,
    Stop,
    digest_of_settings,
    refuse_other_arguments,
    seconds_at_stake,
)
from flownb.errors import FlowError, say
from flownb.graph.difference import difference
from flownb.graph.model import Graph, Step
from flownb.stores.database import Database, StoreError, home, sealed
from flownb.stores.keys import StepKeys, open_keys
from flownb.stores.pickling import Pickles, Unloadable, Unstorable
from flownb.stores.turns import Turns


class FlowLike(Protocol):
    name: str
    names: Mapping[str, Any]
    last: Any
    folder: pathlib.Path

    @property
    def script_if_unnamed(self) -> str | None: ...
    @property
    def graph(self) -> Graph: ...

    def to_text(self) -> str: ...


def begin(flow: FlowLike, message: Any, limit: int | None) -> Journal:
    """The journal of a new run. Raises FlowError if *message* cannot be stored."""
    return RunJournal(flow, RunFile.new(flow.name), message, limit, _pickled(flow, message))


def _pickled(flow: FlowLike, message: Any) -> bytes:
    try:
        return Pickles(flow.names).dumps(message)
    except Unstorable as error:
        raise FlowError(
            f"{flow.name} cannot run durably: its input, a {type(message).__name__}, cannot be "
            f"stored ({error}). Give it a list, or make the items in the loop: each(records())."
        ) from None


def take_up(
    flow: FlowLike, run_id: str | None, *, force: bool = False, message: tuple[Any, ...] = ()
) -> Journal:
    """The journal of that run, or of the flow's latest one, to run the flow against.

    *message* has a new input, if there is one. Raises FlowError, saying why, if there is no such
    run, it is still going, or the flow has changed; and WouldRepeat, unless there is *force*.
    """
    try:
        file = find(run_id) if run_id else _latest(flow)
        file.lock().close()  # it is taken for good once the run starts
        with file.open() as database:
            heading = heading_of(database)
            ((shape, stored, entry),) = database.rows("SELECT shape, message, entry FROM run")
            if reason := difference(unpack_graph(database.unsealed(shape)), flow.graph):
                raise StoreError(
                    f"{reason} since the run {file.run_id}, so old results may not fit. Undo "
                    "that, or run it afresh."
                )
            given = message[0] if message else Pickles(flow.names).loads(whole(database, stored))
            earlier = progress_in(database, heading.status)
            seconds = {} if force else seconds_at_stake(earlier, Making(flow.graph))
            _refuse_other_arguments(flow.graph, file, Notes(database), seconds)
    except Unloadable as error:
        raise FlowError(
            f"{flow.name} cannot resume: its input cannot be loaded: {error}. Define or install "
            "what it needs, then resume."
        ) from None
    except StoreError as error:
        raise FlowError(f"{flow.name} cannot resume: {error}") from None
    journal = RunJournal(flow, file, given, heading.limit)
    journal.entry, journal.has_new_message = entry and tuple(entry.split(".")), bool(message)
    journal.earlier, journal.seconds_at_stake = earlier, seconds
    return journal


def _refuse_other_arguments(
    graph: Graph, file: RunFile, notes: Notes, seconds: Mapping[str, float]
) -> None:
    known = Leftovers.of(file.run_id).arguments
    changed = [
        name
        for name, before in (notes.get("arguments", {}) if seconds else {}).items()
        if digest_of_settings(graph.steps[name].binding) not in (before, *known.get(name, ()))
    ]
    again = {step for name in changed for step in (name, *graph.downstream(name))}
    refuse_other_arguments(changed, again, seconds)


def _latest(flow: FlowLike) -> RunFile:
    if (stored := to_resume(stored_runs_of(flow.name, flow.folder))) is None:
        raise StoreError(
            f"there is no run to resume. It has not run in this process, and {home()} holds no "
            f"durable run of a flow with that name in {flow.folder}."
        )
    say(f"Resuming {stored.name}.")
    return stored.file


class RunJournal(Journal):
    """With *stored_message* it is of a new run, whose file is made when the run starts."""

    _attempt: Attempt
    _top: ItemRun | None = None
    earlier: Progress | None = None
    seconds_at_stake: Mapping[str, float] = {}
    has_new_message = False

    def __init__(
        self,
        flow: FlowLike,
        file: RunFile,
        message: Any,
        limit: int | None,
        stored_message: bytes | None = None,
    ) -> None:
        self.run_id, self.message, self.limit = file.run_id, message, limit
        self._flow, self._file, self._stored_message = flow, file, stored_message
        self._once: dict[str, Any] = {}

    @contextlib.contextmanager
    def around_run(self, record: RunRecord, stop: Stop) -> Iterator[None]:
        last = self._flow.last
        run = last if last is not None and last.record is record else None
        with contextlib.ExitStack() as files:
            try:
                database, pickles = self._open(record.graph, files)
                self._attempt = attempt = Attempt(
                    record, stop, run, database, pickles, self.earlier, self.seconds_at_stake
                )
                if self.has_new_message:  # now that it is as it came
                    self._store_message(database, _pickled(self._flow, self.message))
            except StoreError as error:
                raise FlowError(f"{self._flow.name} cannot run: {error}", run) from None
            try:
                yield
            finally:
                try:
                    attempt.end(self._flow.name, self._top)
                except StoreError as error:
                    attempt.report(error)

    def _open(self, graph: Graph, files: contextlib.ExitStack) -> tuple[Database, Pickles]:
        flow, pickles = self._flow, Pickles(self._flow.names)
        files.enter_context(contextlib.closing(self._file.lock()))
        shape = (flow.to_text(), sealed(pack_graph(graph)))
        if self._stored_message is None:
            database = files.enter_context(self._file.open())
            database.write("UPDATE run SET text = ?, shape = ?", *shape)
        else:
            database = files.enter_context(self._create(shape, self._stored_message))
            self._stored_message = None
        if steps := [step for step in graph.steps.values() if "once" in step.binding.options]:
            keys = files.enter_context(open_keys(flow.name))
            self._once = {step.name: self._stored_once(step, keys, pickles) for step in steps}
        return database, pickles

    def _create(self, shape: tuple[str, bytes], message: bytes) -> Database:
        """A journal that could not be made, as on a full disk, is not left behind."""
        limit, entry = self.limit and int(self.limit), self.entry and ".".join(self.entry)
        row = self._flow.name, limit, *shape, entry, os.fsencode(self._flow.folder)

        def fill(database: Database) -> None:
            database.write(
                "INSERT INTO run VALUES (?, 'running', 0, ?, NULL, ?, ?, NULL, ?, ?)", *row
            )
            self._store_message(database, message)

        try:
            return Database(self._file.path, JOURNAL, creates=True, fill=fill)
        except StoreError:
            for path in (*self._file.parts(), self._file.lock_path):
                path.unlink(missing_ok=True)
            raise

    @staticmethod
    def _store_message(database: Database, message: bytes) -> None:
        database.write("UPDATE run SET message = ?", of_any_size(database, message))

    def _stored_once(self, step: Step, keys: Database, pickles: Pickles) -> StoredOnce:
        flow, script = self._flow, self._flow.script_if_unnamed
        own = StepKeys(keys, step.name, flow.folder, script)
        for folder in own.taken_over:
            say(f"{step.name}: {folder} is gone, so this folder takes over its once= keys.")
        return StoredOnce(step, own, Turns.of(keys.path), pickles, has_name=script is None)

    def memory(self, option: str, step: Step, port: str) -> Memory | None:
        return self._once[step.name] if option == "once" else None

    def begin(self, top: ItemRun) -> None:
        self._top = top

    def _guarded(self, action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return action(*arguments)
        except StoreError as error:
            raise self._attempt.stop(error) from None

    def wrap_work(self, step: Step, call: Call, emits: bool) -> Call:
        if not is_worth_storing(step):
            return call
        try:
            return StoredStep(self._attempt, step, call, emits)
        except (StoreError, Unloadable) as error:
            reason = f"the state of {step.name} cannot be loaded: {error}"
            raise self._attempt.stop(StoreError(reason)) from None

    def wrap_hop(self, step: Step, receive: Send) -> Send:
        if step.role == "loop":
            return functools.partial(self._run_loop, step, receive)
        if not validates_what_arrives(step):
            return receive

        def arrive(message: Any, at: ItemRun) -> Any:
            self._attempt.marks.note_arrival(message, at)
            return receive(message, at)

        return arrive

    def _run_loop(self, step: Step, receive: Send, message: Any, at: ItemRun) -> Any:
        loops = at.inside.loops
        earlier = len(loops)
        try:
            return receive(message, at)
        finally:
            if not at.loop.stop.abandoned:
                new = max(0, len(loops) - earlier)
                for record in list(itertools.islice(reversed(loops.values()), new)):
                    if record.name == step.name:
                        self._guarded(self._attempt.items.close, record, at)

    def source(
        self, path: Path, lazy: Lazy | None, unpack: Callable[[], tuple[Any, Any]]
    ) -> tuple[Any, Any]:
        return self._attempt.leftovers.source(path, lazy, unpack)

    def meet(self, loop: str, path: Path, source: Source) -> None:
        if sources := self._attempt.sources:
            self._guarded(sources.meet, loop, path, source)

    def feed(self, feed: Feed, loop: LoopRun, may_reorder: bool) -> Feed:
        sources = self._attempt.sources
        return self._guarded(sources.feed, feed, loop, may_reorder) if sources else feed

    def claim(self, hold: Hold, message: Any) -> Claim | None:
        return self._attempt.groups.claim(hold, message)

    def group_formed(self, group: GroupRun) -> None:
        self._guarded(self._attempt.groups.formed, group)

    def delivered(self, at: ItemRun) -> None:
        if not at.loop.stop.abandoned:
            self._guarded(self._attempt.items.delivered, at)

    def released(self, at: ItemRun) -> None:
        if not at.loop.stop.abandoned:
            self._guarded(self._attempt.items.released, at)
