"""Works out what a resume must do again, in its own copy of the record."""

from __future__ import annotations

import ast
import math
import threading
from array import array
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import compress
from time import monotonic
from typing import Any

from flownb.engine.record.groups import Group
from flownb.engine.record.loops import LoopRecord
from flownb.engine.record.run import RunRecord
from flownb.engine.record.status import PENDING, UNFINISHED, Path
from flownb.engine.sources.base import CannotResume, Source, Taker, source_in
from flownb.graph.model import Graph, Step
from flownb.identity.values import IMMUTABLE, fingerprint, is_same

NOTING_SECONDS = 0.15  # an interrupt must return promptly


class MustGoBack(CannotResume):
    """The record now says what else to do again, so one more resume does it."""


def difference(old: Graph, new: Graph) -> str | None:
    """Why results of *old* cannot be given to *new*, if they cannot."""
    if list(old.steps) != list(new.steps):
        odd = [
            name for name in (*old.steps, *new.steps) if (name in old.steps) != (name in new.steps)
        ]
        return f"its steps have changed ({', '.join(odd) or 'their order'})"
    for name, step in new.steps.items():
        if _identity(old.steps[name]) != _identity(step):
            return f"the step {name} has changed"
    odd = sorted({wire.id for wire in old.wires} ^ {wire.id for wire in new.wires})
    return f"its wires have changed ({odd[0]})" if odd else None


def _identity(step: Step) -> tuple[str, str]:
    # A loop's source is compared item by item. A lambda or a template is a function, which may
    # be fixed; and how a holder cuts makes no result wrong.
    free = step.role in ("loop", "holder") or "lambda" in step.arguments or "{{" in step.arguments
    return step.callee, "" if free else ast.dump(ast.parse(f"f({step.arguments}\n)"))


def note_items_as_left(root: LoopRecord, *, in_a_hurry: bool) -> threading.Thread | None:
    """Fingerprint the items of a run that is not complete, to see later if the user edits them.

    *in_a_hurry*, what takes too long is left to a thread, which a resume must wait for.
    """
    noting = _note_a_few_at_a_time(root)
    deadline = monotonic() + (NOTING_SECONDS if in_a_hurry else math.inf)
    for _ in noting:
        if monotonic() > deadline:
            thread = threading.Thread(target=deque, args=(noting, 0), name="flownb", daemon=True)
            thread.start()
            return thread
    return None


def _note_a_few_at_a_time(root: LoopRecord, few: int = 32) -> Iterator[None]:
    for record in root.walk():
        inputs = record.inputs
        if type(inputs) in (dict, range) or IMMUTABLE.issuperset(map(type, inputs)):
            continue
        source_in(record).as_left = prints = array("Q")
        for start in range(0, len(record.status.rstrip(b"\0")), few):
            prints.extend(map(fingerprint, inputs[start : start + few]))
            yield


class Resume:
    """Makes items pending again, with all that their old results went into."""

    def __init__(self, run: RunRecord) -> None:
        self._run = run
        self._records = {record.path: record for record in run.root.walk()}
        self._owners = {
            inner.path: (record, slot)
            for record in self._records.values()
            for slot, inside in record.insides.items()
            for inner in inside.loops.values()
        }
        self._groups: dict[tuple[Path, Path], Group] = {}  # by their loop's path and their own
        self._groups_of: dict[tuple[Path, int], list[tuple[LoopRecord, Group]]] = defaultdict(list)
        for record in self._records.values():
            for group in record.all_groups():
                self._groups[record.path, group.path] = group
                for member in group.members:
                    self._groups_of[member].append((record, group))
        self._taken_over: set[Path] = set()
        self._touched: set[Path] = set()
        self._todo: list[tuple[LoopRecord, int | Group]] = []

    def reopen_unfinished(self, most_workers: int) -> None:
        totals = self._run.totals
        for record in self._records.values():
            totals[record.name].open(record)
            self._run.count_packed(record, 1)
            started = len(record.status.rstrip(b"\0")) + most_workers
            unfinished = record.status[:started].translate(UNFINISHED)
            for index in compress(range(started), unfinished):
                self._clear(record, index)
            if 1 in unfinished or not record.closed:
                self._redo_owner(record)
            self._reopen_groups(record)
        self._todo.append((self._run.root, 0))  # the top of the flow is always walked again
        self._redo_all()
        for record in self._records.values():
            totals[record.name].close(record)
        for each in totals.values():
            state = each.state(more_runs_may_come=True)
            each.carried = state.total - state.pending

    def _reopen_groups(self, record: LoopRecord) -> None:
        """If an unfinished one has run loops or has parts in use, all keep their members."""
        groups = record.all_groups()
        self._todo += [(record, group) for group in groups if group.is_provisional]
        unfinished = [group for group in groups if not group.is_finished]
        keeps = any(group.spent or group.path in record.insides for group in unfinished)
        for group in unfinished:
            if not group.is_provisional:
                self._clear_group(record, group)
                if not (keeps and (group.spent or group.number in group.table.unfinished)):
                    group.remove()

    def take_over(self, loop: Taker, source: Source, context: Any, parent: Any) -> bool:
        """Carry a loop's old record over to *source*, reopening each item that is not the same.

        Says whether the loop has anything to do.
        """
        record = loop.record
        changed, remaining = source.take_over(record, loop)
        saw = record.saw_entered
        if not is_same(record.context, context) or (saw and not is_same(saw[0], parent)):
            changed = list(range(remaining))
        elif source.in_memory:
            changed = [index for index in changed if not _mended_in_place(record, source, index)]
        changed += range(remaining, len(record.status))
        self._run.totals[record.name].open(record)
        was_closed, record.closed = record.closed, False
        in_time = not changed or self._reopen_changed(record, changed)
        self._taken_over.add(record.path)
        del record.status[remaining:]
        if type(record.outputs) is list:
            del record.outputs[remaining:]
        try:
            source.adopt(record)
        finally:
            record.source, record.context = source, context
        if not in_time:
            raise MustGoBack(
                "items have changed whose partners are in an earlier loop. Resume again"
            )
        return bool(changed) or not was_closed or PENDING in record.status

    def replace(self, record: LoopRecord, group: Group) -> dict[int, bool]:
        """Put a new *group* in the place of any old one with its path. Gives its used parts."""
        old = self._groups.get(place := (record.path, group.path))
        self._groups[place] = group
        if old is None:
            return {}
        spent = old.spent
        old.remove()
        return spent

    def spend(self, loop: Path, slot: int | Path, visit: int, reached: bool) -> None:
        """A group has used a part of an item, or of a group, that has not come again."""
        if isinstance(slot, int):
            self._records[loop].spent.setdefault(slot, {})[visit] = reached
        elif group := self._group_at(loop, slot):
            group.table.spent.setdefault(group.number, {})[visit] = reached

    def drop_stale_groups(self, record: LoopRecord) -> None:
        """Forget the groups of an earlier run that were not formed again, and the loops in them."""
        for table in record.groups:
            for number in {*table.unfinished, *table.spent}:
                if all(map(self._has_finished, Group(table, number).members)):
                    Group(table, number).remove()
        if slots := {slot for slot in record.insides if not isinstance(slot, int)}:
            for slot in slots - {group.path for group in record.all_groups()}:
                self._discard_inside(record, slot)

    def _has_finished(self, member: tuple[Path, int]) -> bool:
        record, index = self._records.get(member[0]), member[1]
        return bool(record and not any(record.status[index : index + 1].translate(UNFINISHED)))

    def _group_at(self, loop: Path, path: Path) -> Group | None:
        group = self._groups.get((loop, path))
        return None if group is None or group.is_removed else group

    def _discard_inside(self, record: LoopRecord, slot: int | Path) -> None:
        for inner in record.insides.pop(slot).loops.values():
            self._run.discard(inner)

    def _reopen_changed(self, record: LoopRecord, indexes: list[int]) -> bool:
        """Forget all about these items. False if that undid work in a loop that is past."""
        self._touched.clear()
        changed, depth = set(indexes), len(record.path)
        self._todo += [(record, at) for at in record.all_groups() if at.path[depth] in changed]
        for index in indexes:
            record.versions[index] = record.versions.get(index, 0) + 1
            self._todo.append((record, index))
        self._redo_all()
        for slot in list(record.insides):
            if (slot if isinstance(slot, int) else slot[depth]) in changed:
                self._discard_inside(record, slot)
        return self._touched.isdisjoint(self._taken_over - {record.path})

    def _redo_all(self) -> None:
        while self._todo:
            record, what = self._todo.pop()
            if isinstance(what, int):
                record.spent.pop(what, None)
                groups = self._groups_of.pop((record.path, what), ())
                self._todo += [(host, group) for host, group in groups if not group.is_removed]
                if what < len(record.status):
                    self._clear(record, what)
                self._touched.add(record.path)
            elif not what.is_removed:
                self._clear_group(record, what)
                what.remove()
                self._todo += [
                    (self._records[path], index)
                    for path, index in what.members
                    if path in self._records
                ]
            self._redo_owner(record)

    def _redo_owner(self, record: LoopRecord) -> None:
        """The item, or group, around *record* must be gone into again, if it has gone past it."""
        if record.path not in self._owners:
            return
        owner, slot = self._owners[record.path]
        if isinstance(slot, int):
            if owner.name is not None and (record.closed or not UNFINISHED[owner.status[slot]]):
                self._todo.append((owner, slot))
        elif (group := self._group_at(owner.path, slot)) and (record.closed or group.is_finished):
            self._todo.append((owner, group))

    def _clear(self, record: LoopRecord, index: int) -> None:
        self._run.totals[record.name].open(record)
        record.reopen(index)
        for inner in record.unpack(index):
            self._run.discard(inner)
        self._run.forget_writes((*record.path, index), deep=False)
        if index in record.insides:
            record.insides[index].kept = []

    def _clear_group(self, record: LoopRecord, group: Group) -> None:
        if group.path in record.insides:
            record.insides[group.path].kept = []
        for rank in group.ranks if self._run.files else ():
            self._run.forget_writes(rank, deep=False)


def _mended_in_place(record: LoopRecord, source: Source, index: int) -> bool:
    """An unfinished item that the user has edited is run anyway, and what it finished stands.

    That is unless its inner items read it, as their parent.
    """
    same_object = source_in(record).old_item(record, index) is source.items[index]  # type: ignore[attr-defined]
    loops = record.insides[index].loops.values() if index in record.insides else ()
    was_read = any(inner.saw_entered or inner.context is not None for inner in loops)
    if same_object and record.status[index] == PENDING and not was_read:
        record.versions[index] = record.versions.get(index, 0) + 1
        return True
    return False
