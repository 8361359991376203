"""An iterator may fill one object anew for each item. Each item must still keep its own content."""

from __future__ import annotations

import functools
from types import CodeType
from typing import Any

from flownb.engine.values.containers import FIXED, OPAQUE, TUPLE, container_of
from flownb.engine.values.copies import private_copy
from flownb.identity.code import operations
from flownb.identity.parameters import all_operations, stores_into_something
from flownb.identity.values import IMMUTABLE

_REFILLS = frozenset({"append", "extend", "clear", "update", "pop", "add", "fill", "readinto"})


class Distinct:
    """Where its code shows that it does, each item is a copy.

    Otherwise that shows only at the second item, when the first has gone on as the object itself.
    The object then has the first item's content at all times, but for the iterator's own turns.
    """

    _last: Any = None  # the object that it gave last
    _container = FIXED
    _as_sent: Any = None
    _as_its_own: Any = None  # what the iterator had in it

    def __init__(self, iterator: Any) -> None:
        code = getattr(iterator, "gi_code", None) or getattr(iterator, "ag_code", None)
        self._copies = code is not None and _refills_what_it_yields(code)

    def before_next(self) -> None:
        if (last := self._last) is not None:
            self._as_sent = self._container.read(last)
            if self._as_its_own is not None:
                self._container.write(last, self._as_its_own)

    def of(self, item: Any, *, others_read_on: bool = False) -> Any:
        """*others_read_on* if other threads may have had the last item meanwhile."""
        if type(item) in IMMUTABLE:
            self.at_the_end()
            return item
        if self._copies:
            return private_copy(item)
        container = container_of(type(item))
        own = item
        if container is TUPLE:  # as from `enumerate`
            own = next((each for each in item if type(each) not in IMMUTABLE), None)
            container = container_of(type(own))
        is_known = self._as_its_own is not None
        if own is not self._last or own is None:
            if is_known:
                self.at_the_end()
                self._as_its_own = None
            is_container = container not in (FIXED, OPAQUE, TUPLE)
            self._last, self._container = own if is_container else None, container
            return item
        if not is_known and container.still_hold([own], [self._as_sent]):
            return item
        if others_read_on and not is_known:
            raise ValueError(
                f"it gives one {type(own).__name__} again and again with new content, while other "
                "items are at work on it. Give a copy each time, or leave out parallel=."
            )
        item, self._as_its_own = private_copy(item), container.read(own)
        self.at_the_end()
        return item

    def at_the_end(self) -> None:
        if self._as_its_own is not None:
            self._container.write(self._last, self._as_sent)


@functools.lru_cache(maxsize=256)
def _refills_what_it_yields(code: CodeType) -> bool:
    """Whether it edits something, and yields a variable that the loop around never sets."""
    names = {op.value for op in all_operations(code) if op.name == "LOAD_ATTR"}
    if not stores_into_something(code) and _REFILLS.isdisjoint(names):
        return False
    ops, _ = operations(code)
    loops = [(op.value, end) for end, op in enumerate(ops) if "BACKWARD" in op.name]
    for place, op in enumerate(ops):
        loaded = ops[place - 1 - ("ASYNC_GEN_WRAP" in ops[place - 1].name)]
        around = [(end - start, start, end) for start, end in loops if start <= place <= end]
        if (
            op.name == "YIELD_VALUE"
            and around
            and loaded.name in ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL")
        ):
            _, start, _ = min(around)
            end = max(end for first, end in loops if first == start)
            stored = {each.value for each in ops[start:end] if each.name.startswith("STORE_")}
            if loaded.value not in stored:
                return True
    return False
