"""What many objects of one kind hold, one level deep."""

from __future__ import annotations

import functools
import gc
import operator
from collections.abc import Sequence
from itertools import chain, islice, repeat
from typing import Any

from flownb.engine.values.containers import DICT, Container, Keyed, are_scalars

MANY = 64  # from so many objects on, work on all of them at once repays its set-up
SHORT_ROW = 32


class Layer:
    """It has a copy of each object's contents."""

    def __init__(self, container: Container, objects: list[Any], contents: list[Any]) -> None:
        self.container, self.objects, self.contents = container, objects, contents

    def columns(self) -> Sequence[Sequence[Any]]:
        """All their parts that may change, among others. Those in one column tend to be alike."""
        is_keyed = isinstance(self.container, Keyed)
        if is_keyed and are_scalars(gc.get_referents(*self.contents)):  # at C's speed
            return ()
        return _unless_scalars(list(self.container.parts(self.contents)))

    def is_unchanged(self) -> bool:
        return self.container.still_hold(self.objects, self.contents)


class _Flattened(Layer):
    """Dicts or lists, end to end. A copy of each would be one more for the collector to walk."""

    def __init__(self, container: Container, objects: list[Any]) -> None:
        self.container, self.objects = container, objects
        keys = chain.from_iterable(objects) if container is DICT else ()
        # In one call, so that no other thread's edit comes between the three.
        parts: Any = map(len, objects), keys, container.parts(objects)
        self._sizes, self._keys, self._values = map(list, parts)

    @functools.cached_property
    def contents(self) -> list[Any]:  # type: ignore[override]
        is_dict = self.container is DICT
        parts = zip(self._keys, self._values, strict=True) if is_dict else iter(self._values)
        return list(map(dict if is_dict else list, map(islice, repeat(parts), self._sizes)))

    def columns(self) -> Sequence[Sequence[Any]]:
        sizes, values = self._sizes, self._values
        width = sizes[0]
        is_nested = width <= SHORT_ROW and not are_scalars(values[:width])
        if is_nested and sizes.count(width) == len(sizes):
            return _unless_scalars(*(values[place::width] for place in range(width)))
        return _unless_scalars(values)

    def is_unchanged(self) -> bool:
        return (
            list(map(len, self.objects)) == self._sizes
            and all(map(operator.is_, self._values, self.container.parts(self.objects)))
            and all(map(operator.is_, self._keys, chain.from_iterable(self.objects)))
        )


def _unless_scalars(*columns: list[Any]) -> list[list[Any]]:
    return [column for column in columns if not are_scalars(column)]


def layer_of(container: Container, objects: list[Any], *, is_top: bool) -> Layer:
    first = objects[0]
    if len(objects) >= MANY and type(first) in (dict, list):
        # The collector passes over flat rows, and copies of them are the quickest to compare.
        are_flat_rows = is_top and container is DICT and are_scalars(first.values())
        if not are_flat_rows:
            return _Flattened(container, objects)
    return Layer(container, objects, container.read_all(objects))
