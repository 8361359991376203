"""Works out what a resume must do again, in its own copy of the record."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any

from flownb.engine.record.groups import Group
from flownb.engine.record.loops import LoopRecord
from flownb.engine.record.moving import Move
from flownb.engine.record.run import RunRecord
from flownb.engine.record.status import DROPPED, PENDING, UNFINISHED, Path
from flownb.engine.run.making import Making, leave_out_new_columns
from flownb.engine.sources.base import Found, Source, Taker, source_in
from flownb.engine.sources.files import FileSource
from flownb.engine.sources.matching import CannotResume, Places, fields_of, refuse_if_costly
from flownb.identity.values import is_same


class MustGoBack(CannotResume):
    """The record now says what else to do again, so one more resume does it."""


class Resume:
    """Makes items pending again, with all that their old results went into.

    It refuses to do much of the *seconds* again that each step's finished calls have taken.
    """

    def __init__(self, run: RunRecord, making: Making, seconds: Mapping[str, float]) -> None:
        self._run, self._making, self._seconds = run, making, seconds
        self._records: dict[Path, LoopRecord] = {}
        self._owners: dict[Path, tuple[LoopRecord, int | Path]] = {}
        self._groups: dict[tuple[Path, Path], Group] = {}  # by their loop's path and their own
        self._groups_of: dict[tuple[Path, int], list[tuple[LoopRecord, Group]]] = defaultdict(list)
        self._index(run.root.walk())
        self._taken_over: set[Path] = set()
        self._touched: set[Path] = set()
        self._todo: list[tuple[LoopRecord, int | Group]] = []
        self._position_read: dict[str, set[str]] = {}
        self.kept = 0  # finished items of outermost loops
        self.failed_before: dict[LoopRecord, set[int]] = {}

    def _index(self, records: Iterable[LoopRecord]) -> None:
        for record in records:
            self._records[record.path] = record
            for slot, inside in record.insides.items():
                self._owners.update({inner.path: (record, slot) for inner in inside.loops.values()})
            for group in record.all_groups():
                self._groups[record.path, group.path] = group
                for member in group.members:
                    self._groups_of[member].append((record, group))

    def _unindex(self, records: Iterable[LoopRecord]) -> None:
        for record in records:
            self._records.pop(record.path, None)
            for group in record.all_groups():
                self._groups.pop((record.path, group.path), None)
            for index in range(record.begun):
                self._groups_of.pop((record.path, index), None)

    def reopen_unfinished(self, most_workers: int, steps_to_redo: Iterable[str]) -> None:
        totals = self._run.totals
        for record in self._records.values():
            totals[record.name].open(record)
            self._run.count_packed(record, 1)
            started = len(record.status.rstrip(b"\0")) + most_workers
            record.begun = min(len(record.status), max(record.begun, started))
            if record.failures:
                self.failed_before[record] = set(record.failures)
            unfinished = record.status[:started].translate(UNFINISHED)
            for index in compress(range(started), unfinished):
                self._clear(record, index)
            if 1 in unfinished or not record.closed:
                self._redo_owner(record)
            self._reopen_groups(record)
        for step in steps_to_redo:
            self._reopen_work_of(step)
        self._todo += [(self._records[loop], index) for loop, index in self._run.to_redo]
        self._run.to_redo = ()
        self._todo.append((self._run.root, 0))  # the top of the flow is always walked again
        self._redo_all()
        for record in self._records.values():
            totals[record.name].close(record)
        for each in totals.values():
            state = each.state(more_runs_may_come=True)
            each.carried = state.total - state.pending

    def _reopen_work_of(self, step: str) -> None:
        graph, root = self._run.graph, self._run.root
        loops, before = set(graph.enclosing(step)), graph.upstream(step)
        self._todo += [(root, group) for group in root.all_groups() if group.table.step in before]
        for record in self._records.values():
            if record.name in loops:
                record.names = record.names.after({})
                self._todo += [(record, index) for index in range(record.begun)]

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
        """Carry a loop's old record over to *source*: each item that is still there, to its place.

        Says whether the loop has anything to do.
        """
        record, in_time = loop.record, True
        found = self._find_items(loop, source, context, parent)
        places = found.places
        is_as_it_was = places is None or (
            len(places) == record.begun and all(old == new for old, new in places.items())
        )
        if not is_as_it_was and not source.reading.inner:
            self._refuse_if_costly(record, found)
        self._run.totals[record.name].open(record)
        was_closed, record.closed = record.closed, False
        if places is not None and (found.mended or not is_as_it_was):
            in_time = self._rearrange(record, places, found)
        elif places is not None:
            record.resize(found.size)
        has_work = not is_as_it_was or not was_closed or PENDING in record.status
        if has_work or source.reading.inner:  # so the steps after it run again
            record.take_back_later_edits()
        self._taken_over.add(record.path)
        self.kept += 0 if source.reading.inner else record.status.translate(UNFINISHED).count(0)
        try:
            source.adopt(record, places or {})
        finally:
            record.source, record.context = source, context
        if not in_time:
            raise MustGoBack(
                "items have changed whose partners are in an earlier loop. Resume again"
            )
        return has_work

    def _find_items(self, loop: Taker, source: Source, context: Any, parent: Any) -> Found:
        record, old = loop.record, source_in(loop.record)
        name, saw = str(record.name), record.saw_entered
        if isinstance(old, FileSource) and not isinstance(source, FileSource):
            raise CannotResume(
                "it read a file before, and keeps nothing to compare other items with"
            )
        leave_out_new_columns(source, old.columns, name, self._making)
        if name not in self._position_read:
            graph, on_modules = self._run.graph, self._run.sent_place
            sent = {"index" for step in on_modules if graph.scopes[step] == name}
            self._position_read[name] = self._making.position_read_in(name) | sent
        read = self._position_read[name]
        found = source.take_over(record, loop, by_position="index" in read)
        is_other_total = (
            "total" in read and None not in (old.total, source.total) and old.total != source.total
        )
        if (
            is_other_total
            or not is_same(record.context, context)
            or (saw and not is_same(saw[0], parent))
        ):
            return found._replace(places={}, mended=())
        # What an edited item has finished stands, unless its inner items read it, as their parent.
        for index in found.mended:
            loops = record.insides[index].loops.values() if index in record.insides else ()
            if found.places and any(each.saw_entered or each.context is not None for each in loops):
                del found.places[index]
        return found

    def _refuse_if_costly(self, record: LoopRecord, found: Found) -> None:
        places, unfinished = found.places or {}, record.status.translate(UNFINISHED)
        lost = sum(not unfinished[index] for index in range(record.begun) if index not in places)
        new = (
            found.size
            - len(places)
            - (unfinished.count(1) - sum(map(unfinished.__getitem__, places)))
        )
        old, body = source_in(record).contents.items, self._run.graph.body(str(record.name))
        seconds = sum(self._seconds.get(step, 0.0) for step in body)
        refuse_if_costly(
            seconds,
            unfinished.count(0),
            min(lost, max(0, new)),
            lambda: [fields_of(list(rows)[: len(old)]) for rows in (old, found.items)],
        )

    def _rearrange(self, record: LoopRecord, places: Places, found: Found) -> bool:
        """Forget the items that have gone. False if that undid work in a loop that is past."""
        moved = {old for old, new in places.items() if old != new}
        # An unfinished group knows its members by their old places.
        for inner in record.walk() if moved else ():
            for index in range(inner.begun):
                if (*inner.path, index)[len(record.path)] in moved:
                    groups = self._groups_of.get((inner.path, index), ())
                    self._todo += [each for each in groups if not each[1].is_finished]
        in_time = self._forget(record, [i for i in range(record.begun) if i not in places])
        record.names = record.names.after(
            {i: at for i, at in places.items() if i not in found.mended}
        )
        if failed := self.failed_before.get(record):
            self.failed_before[record] = {places[index] for index in failed if index in places}
        if moved:
            self._move(record, Move(record, places), found.size)
        else:
            record.resize(found.size)
        record.begun = max(places.values(), default=-1) + 1
        return in_time

    def _move(self, record: LoopRecord, move: Move, size: int) -> None:
        hosts, at = [], record
        while at.path in self._owners:
            at = self._owners[at.path][0]
            hosts += [at] * any(map(move.reaches, at.groups))
        self._unindex(record.walk())
        move.items(size)
        for host in hosts:
            for slot, inside in host.insides.items():
                if not isinstance(slot, int) and move.path(slot) != slot:
                    for inner in [each for loop in inside.loops.values() for each in loop.walk()]:
                        move.within(inner, is_in_an_item=False)
            move.groups(host)
        if hosts:
            for index in (self._records, self._owners, self._groups, self._groups_of):
                index.clear()
        self._index((self._run.root if hosts else record).walk())
        for file in self._run.files.values():
            file.move(record.path, move.path)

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

    def drop(self, record: LoopRecord, index: int) -> bool:
        """Take back a finished item's results, unless others have a part in them."""
        if self._groups_of.get((record.path, index)) or index in record.insides:
            return False
        self._clear(record, index)
        record.status[index] = DROPPED
        return True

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

    def _forget(self, record: LoopRecord, indexes: list[int]) -> bool:
        self._touched.clear()
        gone, depth = set(indexes), len(record.path)
        self._todo += [(record, at) for at in record.all_groups() if at.path[depth] in gone]
        for index in indexes:
            inside = record.insides[index].loops.values() if index in record.insides else ()
            self._todo += [
                (at, i)
                for loop in inside
                for at in loop.walk()
                for i in range(at.begun)
                if (at.path, i) in self._groups_of
            ]
            self._todo.append((record, index))
        self._redo_all()
        for slot in list(record.insides):
            if (slot if isinstance(slot, int) else slot[depth]) in gone:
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
