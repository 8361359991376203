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
from flownb.durable.files import JOURNAL, RunFile, belongs_to, find, heading_of, run_files
from flownb.durable.once import StoredOnce
from flownb.durable.shape import pack_graph, unpack_graph
from flownb.durable.steps import StoredStep, is_worth_storing, validates_what_arrives
from flownb.engine import (
    Call,
    Claim,
    GroupRun,
    Hold,
    ItemRun,
    Journal,
    Lazy,
    Memory,
    Path,
    RunRecord,
    Send,
    Stop,
    difference,
)
from flownb.errors import FlowError, say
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
    try:
        stored = Pickles(flow.names).dumps(message)
    except Unstorable as error:
        raise FlowError(
            f"{flow.name} cannot run durably: its input, a {type(message).__name__}, cannot be "
            f"stored ({error}). Give it a list, or make the items in the loop: each(records())."
        ) from None
    return RunJournal(flow, RunFile.new(flow.name), message, limit, stored)


def take_up(flow: FlowLike, run_id: str | None) -> Journal:
    """The journal of that run, or of the flow's latest unfinished one, to run the flow against.

    Raises FlowError, saying why, if there is none, it is still going, or the flow has changed.
    """
    try:
        file = find(run_id) if run_id else _latest_unfinished(flow)
        file.lock().close()  # it is taken for good once the run starts
        with file.open() as database:
            limit = heading_of(database).limit
            ((shape, message, entry),) = database.rows("SELECT shape, message, entry FROM run")
            if reason := difference(unpack_graph(database.unsealed(shape)), flow.graph):
                raise StoreError(
                    f"{reason} since the run {file.run_id}, so old results may not fit. Undo "
                    "that, or run it afresh."
                )
            message = Pickles(flow.names).loads(database.unsealed(message))
    except Unloadable as error:
        raise FlowError(
            f"{flow.name} cannot resume: its input cannot be loaded: {error}. Define or install "
            "what it needs, then resume."
        ) from None
    except StoreError as error:
        raise FlowError(f"{flow.name} cannot resume: {error}") from None
    journal = RunJournal(flow, file, message, limit)
    journal.entry = entry and tuple(entry.split("."))
    return journal


def _latest_unfinished(flow: FlowLike) -> RunFile:
    has_any = False
    for file in run_files(flow.name):
        with file.open() as database:
            # One with no format was killed before its first step.
            if database.version and belongs_to(database, flow.folder):
                if heading_of(database).status != "ok":
                    return file
                has_any = True
    if has_any:
        raise StoreError("there is no run to resume: each of its stored runs has finished.")
    raise StoreError(
        f"there is no run to resume. It has not run in this process, and {home()} holds no "
        f"durable run of a flow with that name in {flow.folder}."
    )


class RunJournal(Journal):
    """With *stored_message* it is of a new run, whose file is made when the run starts."""

    _attempt: Attempt
    _top: ItemRun | None = None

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
                self._attempt = attempt = Attempt(record, stop, run, database, pickles)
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
            limit = None if self.limit is None else int(self.limit)
            row = (
                flow.name,
                limit,
                *shape,
                sealed(self._stored_message),
                self.entry and ".".join(self.entry),
            )
            insert = "INSERT INTO run VALUES (?, 'running', 0, ?, NULL, ?, ?, ?, ?, ?)"
            first = insert, *row, os.fsencode(flow.folder)
            database = files.enter_context(
                Database(self._file.path, JOURNAL, creates=True, first=first)
            )
            self._stored_message = None
        if steps := [step for step in graph.steps.values() if "once" in step.binding.options]:
            keys = files.enter_context(open_keys(flow.name))
            self._once = {step.name: self._stored_once(step, keys, pickles) for step in steps}
        return database, pickles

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

    def _guarded(self, action: Callable[..., None], *arguments: Any) -> None:
        try:
            action(*arguments)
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

    def claim(self, hold: Hold, message: Any) -> Claim | None:
        return self._attempt.groups.claim(hold, message)

    def group_formed(self, group: GroupRun) -> None:
        self._guarded(self._attempt.groups.formed, group)

    def delivered(self, at: ItemRun) -> None:
        if not at.loop.stop.abandoned:
            self._guarded(self._attempt.items.delivered, at)
