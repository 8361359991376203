"""Stores each finished call of a step, and answers the same call from the journal in a resume."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any, cast

import xxhash

from flownb.durable.attempt import Attempt
from flownb.durable.marks import Mark
from flownb.durable.notes import of_any_size
from flownb.engine import (
    PASSED_ON,
    RAISED,
    Call,
    Cancelled,
    ComponentBinding,
    Context,
    Emitted,
    Entry,
    FunctionBinding,
    ItemRun,
    Memory,
    Outcome,
    OutOfTries,
    Switch,
    Transform,
    make_like,
    private_copy,
    remembering,
    shape_of,
    work_may_edit,
)
from flownb.files.reading import Records
from flownb.graph.model import Step
from flownb.identity.values import IMMUTABLE, Unreadable, is_ours
from flownb.stores.database import StoreError, sealed
from flownb.stores.pickling import PROTOCOL, Unloadable, Unstorable

STRETCH_ENTRIES, STRETCH_BYTES = 1024, 1 << 20


def is_worth_storing(step: Step) -> bool:
    """False for work that has no effects and gives the same result again."""
    binding = step.binding
    if not binding.options.keys().isdisjoint(("once", "cache")) or not isinstance(
        binding, ComponentBinding
    ):
        return True
    component = binding.component
    if is_ours(type(component)) and component.name in ("read", "debug"):
        return False
    if isinstance(component, Transform):
        return component.reader.template is None
    if isinstance(component, Switch):
        return any(test.template is None for test, _ in component.cases)
    return True


def validates_what_arrives(step: Step) -> bool:
    """A model may fill in a new id or the time, so such a step is known by its raw message."""
    binding = step.binding
    if not isinstance(binding, FunctionBinding) or "map" in binding.options:
        return False
    return binding.schema is not None or "schema" in binding.options


def _takes_context(step: Step) -> bool:
    binding = step.binding
    if isinstance(binding, FunctionBinding):
        return binding.shape.context_parameter is not None or "module" in binding.options
    component = getattr(binding, "component", None)
    if isinstance(component, Transform):
        return shape_of(component.reader.function).context_parameter is not None
    return not isinstance(component, Switch)


@dataclass(slots=True)
class _Call:
    """One message at one step."""

    given: Any  # all that the step is handed and may edit: the message, and its context's item
    ctx: Context
    at: ItemRun
    mark: Mark
    key: bytes
    is_first: bool  # no wire's retry has brought it here again
    before: bytes  # the digests of *given*
    after: bytes | None = None
    row: int = 0


class StoredStep(Memory):
    """One step in one attempt. Called in place of the step's own work."""

    def __init__(self, attempt: Attempt, step: Step, work: Call, emits: bool) -> None:
        self._attempt, self._step = attempt, step
        self._database, self._pickles = attempt.database, attempt.pickles
        self._marks, self._digest = attempt.marks, attempt.digest
        self._remembered = remembering(work, lambda _: self, emits=emits)
        graph = attempt.record.graph
        self._may_edit = work_may_edit(step.binding)
        self._sees_item, self._fields_of_item, self._place = _takes_context(step), None, set[str]()
        if (
            self._sees_item
            and not attempt.knows_items_by_index
            and "module" not in step.binding.options
        ):
            reads = attempt.making.reads(step)
            self._fields_of_item, self._place = reads.fields_of_item, set(reads.place)
            self._sees_item = "item" in reads.place and (
                reads.fields_of_item is not None or self._may_edit
            )
        self._is_in_a_loop = graph.scopes[step.name] is not None
        self._validates = validates_what_arrives(step)
        self.passes_on = not self._validates
        self._loops_before = sorted(graph.upstream(step.name).intersection(graph.loops))
        self._handles_errors = bool(graph.wires_from(step.name, "error"))
        targets = {wire.target for wire in graph.wires_from(step.name, "out")}
        self._feeds_loops = bool(targets) and targets.issubset(graph.loops)
        self._state = attempt.state_of(step)
        self._port = attempt.next_in_port(step)
        self._component = getattr(step.binding, "component", None)
        self._settings = getattr(self._component, "settings", None)
        self._arguments = attempt.arguments_of(step)
        self._asking: dict[Context, _Call] = {}
        self._bytes_emitted = 0

    def __call__(self, message: Any, ctx: Context) -> Any:
        call = self._asking[ctx] = self._call_of(message, ctx, cast(ItemRun, ctx.at))
        given = call.given
        may_edit = self._may_edit and call.mark.is_users and type(given) not in IMMUTABLE
        as_it_came = _copy_of(given) if may_edit else None
        try:
            self._attempt.items.open(call.at.loop)
            return self._remembered(message, ctx)
        except StoreError as error:
            raise self._attempt.stop(error) from None
        except Unloadable as error:
            reason = (
                f"a stored result of {self._step.name} cannot be loaded: {error}. Define or "
                "install what it needs, then resume."
            )
            raise self._attempt.stop(StoreError(reason)) from None
        except (Unstorable, Unreadable) as error:
            raise Unstorable(
                f"a durable run cannot store what this step sent ({error}). Send values that "
                "pickle takes, with their classes defined at the top level."
            ) from None
        finally:
            del self._asking[ctx]
            if as_it_came is not None and call.after != call.before:
                self._note_edit(call, as_it_came)

    def _call_of(self, message: Any, ctx: Context, at: ItemRun) -> _Call:
        given, item = message, at.item
        if self._sees_item and item is not message:
            # Reading all of a large item for each of its parts would take the square of the time.
            if self._fields_of_item is not None and type(item) is dict:
                item = {name: item[name] for name in self._fields_of_item if name in item}
            given = message, item
        try:
            mark, before = self._marks.of(at), self._digest(given)
        except Unreadable as error:
            raise Unstorable(
                f"a durable run cannot tell this input from another ({error}). Send plain data, "
                "and give the step a connection or the like as an argument."
            ) from None
        if ctx.in_journal is None:  # an input of a batch comes a second time, with the others
            arrived = mark.arrived if self._validates else None
            key = self._key(mark, arrived or before, ctx.visit)
            ctx.visit = int.from_bytes(key)  # so that a changed input gets another `ctx.key`
            ctx.in_journal = key, self._attempt.is_first_use(key)
        return _Call(given, ctx, at, mark, *ctx.in_journal, before)

    def _key(self, mark: Mark, given: bytes, visit: int) -> bytes:
        if self._component is not None and self._component.settings is not self._settings:
            self._settings = self._component.settings  # a wire has changed them
            self._arguments = self._attempt.digest_of_settings(self._step)
        text = b"%b%b%b%d.%d" % (mark.digest, given, self._arguments, visit, self._port)
        if mark.inner_work:
            for loop in self._loops_before:
                if work := mark.inner_work.get(loop):
                    text += b" %d" % work
        return xxhash.xxh3_128_digest(text)

    def ask(self, message: Any, ctx: Context) -> tuple[Any, Any]:
        call = self._asking[ctx]
        return call.key, call

    def find(self, key: bytes, asked: _Call) -> Outcome | None:
        if not (asked.is_first and (stored := self._attempt.look_up(key, asked.at))):
            return None
        asked.row = stored[0]
        return stored[1][1:]

    def reused(self, asked: _Call, outcome: Outcome, message: Any, ctx: Context) -> Any:
        _, edit, how, _, value = outcome
        self._note_work(asked)
        if edit is not None:
            edited, digest = edit
            make_like(asked.given, edited)
            if self._digest(asked.given) != digest:  # it cannot be changed from outside
                message = edited if asked.given is message else edited[0]
        if how == RAISED:
            asked.mark.handled.append(asked.row)
            raise OutOfTries(self._pickles.unpack_error(value[0]), value[1])
        return message

    def store(self, key: bytes, asked: _Call, emitted: Emitted | None, *ending: Any) -> None:
        if asked.ctx.tools.stop.abandoned:
            raise Cancelled
        if self._is_source(asked.given if ending[0] == PASSED_ON else ending[2]):
            return
        given = asked.given
        asked.after = asked.before if type(given) in IMMUTABLE else self._digest(given)
        edit = None if asked.after == asked.before else (given, asked.after)
        data = self._pickles.dumps((self._place_seen(asked), emitted, edit, *ending))
        if not self._attempt.are_arguments_noted:
            self._attempt.note_arguments()
        # Outside a loop, a result may be all the items of one.
        stored = sealed(data) if self._is_in_a_loop else of_any_size(self._database, data)
        asked.row = self._insert(key, stored)
        if asked.is_first:
            self._note_work(asked)

    def _place_seen(self, call: _Call) -> Any:
        """A result stands only where what it has read of its place is the same."""
        parent, at = self._marks.parent_seen(call.at), call.at
        read = {"index"} if call.ctx.place_was_sent else self._place
        if read.isdisjoint(("index", "total")) or self._attempt.knows_items_by_index:
            return parent
        return parent, at.index if "index" in read else None, at.total if "total" in read else None

    def failed(self, key: bytes, asked: _Call, emitted: Emitted | None, error: Exception) -> None:
        if self._handles_errors and not isinstance(error, Unstorable | Unloadable):
            cause, tries = (
                (error.error, error.attempts) if isinstance(error, OutOfTries) else (error, 1)
            )
            self.store(key, asked, emitted, RAISED, None, (self._pickles.pack_error(cause), tries))
            asked.mark.handled.append(asked.row)

    def _note_work(self, call: _Call) -> None:
        self._marks.add_work(call.at, call.mark, call.key)
        mark: Mark | None = call.mark if "cache" in self._step.binding.options else None
        while mark is not None:
            mark.cached.append(call.row)
            mark = mark.outer if mark.outer and mark.outer.outer else None

    def _is_source(self, result: Any) -> bool:
        """An iterator for a loop is made again by a resume, as a loop's own source is."""
        return (
            type(result) not in IMMUTABLE
            and self._feeds_loops
            and isinstance(result, Iterator | AsyncIterator | Records)
        )

    def _insert(self, key: bytes, data: bytes) -> int:
        if self._state is None:
            return self._database.write("INSERT INTO steps VALUES (?, ?)", key, data)
        with self._database.transaction():
            self._state.save()
            return self._database.write("INSERT INTO steps VALUES (?, ?)", key, data)

    def freeze(self, value: Any) -> bytes:
        data = self._pickles.dumps(value)
        self._bytes_emitted += len(data)
        return data

    def put_away(self, entries: list[Entry]) -> int | None:
        """What a long generator yields goes to the journal in stretches, so memory stays flat."""
        if len(entries) < STRETCH_ENTRIES and self._bytes_emitted < STRETCH_BYTES:
            return None
        self._bytes_emitted = 0
        stretch = sealed(pickle.dumps(entries, PROTOCOL))
        return self._database.write("INSERT INTO steps (data) VALUES (?)", stretch)

    def entries(self, emitted: Emitted) -> Iterator[Entry]:
        for row in (*emitted[0], None):
            for port, data, parts, failed in emitted[1] if row is None else self._stretch(row):
                yield port, self._pickles.loads(data), parts, failed

    def _stretch(self, row: int) -> list[Entry]:
        found = self._database.rows("SELECT data FROM steps WHERE rowid = ?", row)
        if not found:
            raise self._database.damaged("a part of a step's result is missing")
        return pickle.loads(self._database.unsealed(found[0][0]))  # type: ignore[no-any-return]

    def _note_edit(self, call: _Call, as_it_came: Any) -> None:
        with contextlib.suppress(Unreadable):
            if (after := call.after or self._digest(call.given)) != call.before:
                self._attempt.leftovers.note_edit(call.given, as_it_came, after)


def _copy_of(value: Any) -> Any:
    with contextlib.suppress(TypeError):
        return private_copy(value)
    return None
