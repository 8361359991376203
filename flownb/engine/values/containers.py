"""How to read the contents of each kind of container, and how to write them back."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

from flownb.identity.libraries import is_users_class
from flownb.identity.values import IMMUTABLE, fingerprint

_FIXED = (str, bytes, int, float, enum.Enum, range, frozenset, type, FunctionType)
_FIXED_PACKAGES = frozenset({"datetime", "decimal", "fractions", "uuid", "pathlib", "zoneinfo"})
_UNSET = object()


class Container:
    """A list or a deque. *Contents* are one level deep: they hold the parts themselves."""

    is_bulky = False  # so its contents are a copy of its data
    has_identity = False  # it is hashed by that, so a copy cannot stand in for it
    read: Callable[[Any], Any] = list

    def read_all(self, objects: list[Any]) -> list[Any]:
        return list(map(self.read, objects))

    def parts(self, contents: list[Any]) -> Iterator[Any]:
        return chain.from_iterable(contents)

    def mapped(self, content: Any, change: Callable[[Any], Any]) -> Any:
        return list(map(change, content))

    def write(self, target: Any, content: Any) -> None:
        target.clear()
        target.extend(content)

    def still_hold(self, objects: list[Any], contents: list[Any]) -> bool:
        """Whether each has the very parts that it had."""
        if list(map(len, objects)) != list(map(len, contents)):
            return False
        return all(map(operator.is_, self.parts(objects), self.parts(contents)))


class _Tuple(Container):
    read = staticmethod(lambda value: value)

    def still_hold(self, objects: list[Any], contents: list[Any]) -> bool:
        return True


class _Set(Container):
    read: Callable[[Any], Any] = set

    def parts(self, contents: list[Any]) -> Iterator[Any]:
        return iter(())

    def mapped(self, content: Any, change: Callable[[Any], Any]) -> Any:
        return content

    def write(self, target: Any, content: Any) -> None:
        target.clear()
        target.update(content)

    def still_hold(self, objects: list[Any], contents: list[Any]) -> bool:
        now, then = ([set(map(id, each)) for each in sets] for sets in (objects, contents))
        return now == then  # by identity, as 1 equals 1.0


class _Bytes(_Set):
    is_bulky = True
    read = bytearray

    def still_hold(self, objects: list[Any], contents: list[Any]) -> bool:
        return objects == contents

    def write(self, target: Any, content: Any) -> None:
        target[:] = content


class Keyed(Container):
    """A dict, or anything else whose contents are one."""

    read: Callable[[Any], Any] = staticmethod(dict.copy)

    def as_dicts(self, objects: list[Any]) -> list[Any]:
        """Their contents, which need not be copies."""
        return objects

    def parts(self, contents: list[Any]) -> Iterator[Any]:
        return chain.from_iterable(map(dict.values, contents))

    def mapped(self, content: Any, change: Callable[[Any], Any]) -> Any:
        return {key: change(part) for key, part in content.items()}

    def write(self, target: Any, content: Any) -> None:
        target.clear()
        for key, part in content.items():  # a Counter's `update` would add
            target[key] = part

    def still_hold(self, objects: list[Any], contents: list[Any]) -> bool:
        objects = self.as_dicts(objects)
        keys = chain.from_iterable(objects), chain.from_iterable(contents)
        return super().still_hold(objects, contents) and all(map(operator.is_, *keys))


class _OtherDict(Keyed):
    read = staticmethod(lambda value: dict(value.items()))

    def as_dicts(self, objects: list[Any]) -> list[Any]:
        return self.read_all(objects)


class _Fields(_OtherDict):
    """Of a dataclass, a pydantic model, a namespace, or a plain object of the user's own class."""

    def __init__(self, kind: type) -> None:
        self.has_identity = kind.__hash__ is object.__hash__  # type: ignore[comparison-overlap]
        members = [each for base in kind.__mro__ for each in vars(base).items()]
        self._slots = [
            name
            for name, member in members
            if type(member) is MemberDescriptorType
            and name not in ("__dict__", "__pydantic_fields_set__")
        ]
        self._is_all_in_a_dict = not self._slots and "__dict__" in dict(members)

    def read(self, value: Any) -> dict[str, Any]:
        content = dict(getattr(value, "__dict__", ()))
        for name in self._slots:
            if (part := getattr(value, name, _UNSET)) is not _UNSET:
                content[name] = part
        return content

    def read_all(self, objects: list[Any]) -> list[Any]:
        if self._is_all_in_a_dict:
            return DICT.read_all(self.as_dicts(objects))
        return super().read_all(objects)

    def as_dicts(self, objects: list[Any]) -> list[Any]:
        return list(map(vars, objects)) if self._is_all_in_a_dict else self.read_all(objects)

    def write(self, target: Any, content: Any) -> None:
        fields = dict(content)
        for name in fields.keys() & self._slots:
            object.__setattr__(target, name, fields.pop(name))
        if hasattr(target, "__dict__"):
            super().write(vars(target), fields)


class _Array(Container):
    is_bulky = True
    read = staticmethod(operator.methodcaller("copy"))

    def parts(self, contents: list[Any]) -> Iterator[Any]:
        return chain.from_iterable(each.flat for each in contents if each.dtype == object)

    def mapped(self, content: Any, change: Callable[[Any], Any]) -> Any:
        is_of_objects = content.dtype == object
        return sys.modules["numpy"].frompyfunc(change, 1, 1)(content) if is_of_objects else content

    def write(self, target: Any, content: Any) -> None:
        if target.flags.writeable and target.shape == content.shape:
            target[...] = content

    def still_hold(self, objects: list[Any], contents: list[Any]) -> bool:
        return list(map(fingerprint, objects)) == list(map(fingerprint, contents))


class _Table(Container):
    """A DataFrame or a Series."""

    is_bulky = True

    def read(self, value: Any) -> Any:
        # From pandas 3 on, a shallow copy sees no later edits.
        return value.copy(deep=sys.modules["pandas"].__version__ < "3")

    def parts(self, contents: list[Any]) -> Iterator[Any]:
        return chain.from_iterable(column for each in contents for _, column in _of_objects(each))

    def mapped(self, content: Any, change: Callable[[Any], Any]) -> Any:
        content = self.read(content)
        for place, column in _of_objects(content):
            cells = type(column)(list(map(change, column)), column.index, object, column.name)
            if content.ndim == 1:
                return cells
            content.isetitem(place, cells)
        return content

    def write(self, target: Any, content: Any) -> None:
        target.__setstate__(self.read(content).__getstate__())

    def still_hold(self, objects: list[Any], contents: list[Any]) -> bool:
        return all(now.equals(then) for now, then in zip(objects, contents, strict=True))


def _of_objects(table: Any) -> Iterable[tuple[int, Any]]:
    columns = [table] if table.ndim == 1 else [column for _, column in table.items()]
    return [(place, column) for place, column in enumerate(columns) if column.dtype == object]


LIST, TUPLE = Container(), _Tuple()
FIXED, OPAQUE = Container(), Container()  # it cannot change; there is no looking into it
_OF_PYTHON = {
    dict: _OtherDict(),
    list: LIST,
    collections.deque: LIST,
    tuple: TUPLE,
    set: _Set(),
    bytearray: _Bytes(),
}
DICT = Keyed()


def _container_of(kind: type) -> Container:
    package, name = str(kind.__module__).partition(".")[0], kind.__name__
    if kind in IMMUTABLE or issubclass(kind, _FIXED) or package in _FIXED_PACKAGES:
        return FIXED
    if kind is dict:
        return DICT
    for base, container in _OF_PYTHON.items():
        if issubclass(kind, base):
            return container
    if package == "numpy":
        is_scalar = issubclass(kind, sys.modules["numpy"].generic) and name != "void"
        return FIXED if is_scalar else _Array() if name == "ndarray" else OPAQUE
    if package == "pandas":
        if name in ("Timestamp", "Timedelta", "Period", "Interval", "NaTType", "NAType"):
            return FIXED
        return _Table() if name in ("DataFrame", "Series") else OPAQUE
    is_model = hasattr(kind, "__pydantic_fields_set__")
    is_plain = all(map(is_users_class, kind.__mro__[:-1])) and kind is not object
    if hasattr(kind, "__del__"):  # a copy of it would close what it holds
        return OPAQUE
    if is_model or is_plain or dataclasses.is_dataclass(kind) or kind is SimpleNamespace:
        return _Fields(kind)
    return OPAQUE


container_of: Callable[[type], Container] = functools.lru_cache(maxsize=512)(_container_of)


def can_change(kinds: Iterable[type]) -> list[type]:
    return [kind for kind in set(kinds) - IMMUTABLE if container_of(kind) is not FIXED]


def are_scalars(values: Iterable[Any]) -> bool:
    return IMMUTABLE.issuperset(map(type, values))
