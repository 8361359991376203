"""Notes what some values hold, at any depth, so that edits to them can be seen and undone."""

from __future__ import annotations

import copy
import functools
import threading
from collections import abc
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from flownb.engine.values.containers import (
    DICT,
    LIST,
    OPAQUE,
    TUPLE,
    Container,
    are_scalars,
    can_change,
    container_of,
)
from flownb.engine.values.layers import MANY, SHORT_ROW, Layer, layer_of
from flownb.identity.values import UNKNOWN, fingerprint

Ids = abc.Container[int]
_NOTHING: set[int] = set()
_UNCHECKED_PARTS = 128  # for each value, so many may be read with no look for repeats
Part = tuple[Any, Container, Any]  # an object, its kind of container, and its contents


class Saved:
    """It works on a whole level of nesting at a time, which keeps a long list of rows quick.

    It does not go into what is in any of *shared*, by id, nor without *bulky* into arrays and
    tables.
    """

    is_whole = True  # nothing in it can change unseen
    _skipped_some = False

    def __init__(self, values: Sequence[Any], *shared: Ids, bulky: bool = True) -> None:
        self._values = values
        self._layers: list[Layer] = []
        self.left_alone: set[int] = set()
        seen: set[int] = set()
        spare = _UNCHECKED_PARTS * len(values)
        columns, shared = [values], tuple(filter(None, shared))
        for column in columns:  # which grows, by the level below
            known = () if column is values else shared
            for kind in can_change(every := set(map(type, column))):
                container = container_of(kind)
                if container is OPAQUE or (container.is_bulky and not bulky):
                    self.is_whole = False
                    continue
                found: list[Any] = [*column] if len(every) == 1 else _of_kind(kind, column)
                size = sum(map(len, found)) if kind is dict or kind is list else spare
                # To read a small object twice is cheaper than to look for repeats, within a bound.
                if size < spare and not known and _seem_small_and_distinct(found, size):
                    spare -= size
                elif not (found := self._new_among(found, seen, known)):
                    continue
                elif len(found) < MANY and kind is list:  # its items are as good as values
                    spare = max(spare, _UNCHECKED_PARTS * sum(map(len, found)))
                self._layers.append(layer := layer_of(container, found, is_top=column is values))
                columns += layer.columns()

    @classmethod
    def of_flat(cls, value: Any, container: Container) -> Saved:
        """The same, quicker, for a dict or a list of numbers and strings."""
        saved = object.__new__(cls)
        saved._values, saved._layers = (value,), [Layer(container, [value], [value.copy()])]
        saved.left_alone = _NOTHING
        return saved

    def _new_among(self, found: list[Any], seen: set[int], shared: Sequence[Ids]) -> list[Any]:
        ids = set(map(id, found))
        skipped = {at for some in shared for at in filter(some.__contains__, ids)}
        if len(ids) < len(found) or skipped or not seen.isdisjoint(ids):
            self._skipped_some = True
            self.left_alone.update(skipped)
            ids = ids.difference(seen, skipped)
            found = [each for at, each in {id(each): each for each in found}.items() if at in ids]
        seen |= ids
        return found

    @functools.cached_property
    def parts(self) -> dict[int, Part]:
        return {
            id(each): (each, layer.container, content)
            for layer in self._layers
            for each, content in zip(layer.objects, layer.contents, strict=True)
        }

    def _has_repeats(self) -> bool:
        objects = [each for layer in self._layers for each in layer.objects]
        return self._skipped_some or len(set(map(id, objects))) < len(objects)

    @functools.cached_property
    def shared(self) -> set[int]:
        """The ids of what several of the values hold."""
        owned: set[int] = set()
        shared: set[int] = set()
        for value in self._values if len(self._values) > 1 and self._has_repeats() else ():
            parts, met = self._parts_of(value, owned)
            owned.update(id(part) for part, _, _ in parts)
            shared.update(met)
        return shared

    def _parts_of(self, value: Any, skipping: Ids) -> tuple[list[Part], list[int]]:
        """And the ids of those that it skipped."""
        found: dict[int, Part] = {}
        parts, todo, skipped = self.parts, [value], []
        while todo:
            if (at := id(todo.pop())) in parts and at not in found:
                if at in skipping:
                    skipped.append(at)
                else:
                    _, container, content = found[at] = parts[at]
                    todo += container.parts([content])
        return list(found.values()), skipped

    def _own_parts(self, value: Any) -> list[Part]:
        return self._parts_of(value, self.left_alone or self.shared)[0]

    @property
    def has_parts(self) -> bool:
        return bool(self._layers)

    def is_unchanged(self) -> bool:
        return all(layer.is_unchanged() for layer in self._layers)

    def edited_among(self, places: list[int]) -> list[int]:
        """Of the values at those places."""
        values, top = self._values, self._layers[0]
        if len(self._layers) == 1 and len(top.objects) == len(values):  # so they are in line
            objects, contents = ([each[at] for at in places] for each in (values, top.contents))
            is_unchanged = top.container.still_hold(objects, contents)
        else:
            is_unchanged = self.is_unchanged()
        return [] if is_unchanged else [at for at in places if self.changed_parts(values[at])]

    def changed_parts(self, value: Any) -> list[Part]:
        """Of one of the values, but for what it shares with others."""
        parts = self._own_parts(value)
        return [part for part in parts if not part[1].still_hold([part[0]], [part[2]])]

    def restore(self, value: Any) -> None:
        for target, container, content in self.changed_parts(value):
            container.write(target, content)

    def copy_of(self, value: Any, *, whole: bool = False) -> Any:
        """As it was. What it shares with the other values is copied only if *whole*."""
        parts = self._parts_of(value, ())[0] if whole else self._own_parts(value)
        return _twins(parts, value).get(id(value), value)

    def stand_ins(self, value: Any) -> dict[int, Any]:
        """A copy of each part that a copy can stand in for, by the id of the part."""
        return _twins([part for part in self._own_parts(value) if not part[1].has_identity], value)


def _of_kind(kind: type, values: Sequence[Any]) -> list[Any]:
    return [value for value in values if type(value) is kind]


def _seem_small_and_distinct(objects: list[Any], size: int) -> bool:
    is_worth_it = len(objects) >= MANY and size <= SHORT_ROW * len(objects)
    return is_worth_it and len(set(map(id, objects[:MANY]))) == MANY


def _twins(parts: list[Part], whole: Any) -> dict[int, Any]:
    tuples = {id(part) for part, container, _ in parts if container is TUPLE}
    others = [part for part in parts if part[1] is not TUPLE]
    twins = {id(at): copy.copy(content if kind.is_bulky else at) for at, kind, content in others}

    def twin_of(part: Any) -> Any:
        if id(part) in tuples and id(part) not in twins:
            twins[id(part)] = tuple.__new__(type(part), map(twin_of, part))
        return twins.get(id(part), part)

    for part, container, content in others:
        container.write(twins[id(part)], container.mapped(content, twin_of))
    twin_of(whole)
    return twins


def copy_of_data(value: Any) -> Any:
    """A copy of all the containers in it. Any other object, such as a client, stays itself."""
    return Saved([value]).stand_ins(value).get(id(value), value)


def fingerprint_here(value: Any) -> int:
    """``fingerprint``, but a part that has none, such as a lock, counts by which object it is."""
    if (found := fingerprint(value)) != UNKNOWN:
        return found
    container = container_of(type(value))
    if container is OPAQUE or container.is_bulky:
        return id(value)
    saved = Saved([value])
    return fingerprint(
        [
            kind.mapped(content, lambda part: id(part) in saved.parts or _own_print(part))
            for _, kind, content in saved.parts.values()
            if not kind.is_bulky
        ]
    )


def _own_print(part: Any) -> int:
    return fingerprint(part) or id(part)


class Sharing:
    """Saves one value after another, and leaves alone what turns up in several of them.

    Undoing an edit to that would undo the other items' too, and it may be large.
    """

    def __init__(self) -> None:
        self._holders: dict[int, Saved] = {}
        self._last: Saved | None = None
        self._lock = threading.Lock()

    def save(self, value: Any, known: Ids = ()) -> Saved:
        if type(value) is dict and are_scalars(value.values()):
            return Saved.of_flat(value, DICT)
        if type(value) is list and are_scalars(value):
            return Saved.of_flat(value, LIST)
        saved = Saved([value], self._holders, known)
        inner = _inner_ids(saved)
        with self._lock:
            for at in saved.left_alone:
                if (holder := self._holders.get(at)) is not None:
                    holder.left_alone.add(at)
            self._holders.update(dict.fromkeys(inner, saved))
        return saved

    def release(self, saved: Saved) -> None:
        """Its objects are still known until the next is released."""
        if saved.left_alone is _NOTHING:
            return
        with self._lock:
            last, self._last = self._last, saved
            for at in _inner_ids(last) if last else ():
                if self._holders.get(at) is last:
                    del self._holders[at]


def _inner_ids(saved: Saved) -> Iterable[int]:
    inner = chain.from_iterable(layer.objects for layer in saved._layers[1:])
    return [*map(id, inner), *saved.left_alone]
