"""Harmless likenesses of the user's values, for checking a text with none of the user's code run.

Even ``isinstance`` may call a property, so a value is judged only by its exact type.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from flownb.engine import Component, Declaration

_name_of = vars(type)["__name__"].__get__
_bases_of = vars(type)["__mro__"].__get__
_attributes_of = vars(type)["__dict__"].__get__


class Unknown:
    """A value that only running code could tell. It passes for a function."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("a stand-in is never called")

    def __getattr__(self, name: str) -> Any:
        return _unknown_attribute(self, name)


class UnknownComponent(Unknown):
    """Only making one would tell its ports."""


class StandIns(Mapping[str, Any]):
    def __init__(self, names: Mapping[str, Any]) -> None:
        # One atomic copy, as a running cell may add names meanwhile.
        self._names = dict.copy(names) if isinstance(names, dict) else dict(names)

    def __getitem__(self, name: str) -> Any:
        return _stand_in(self._names[name])

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._names if type(name) is str)

    def __len__(self) -> int:
        return len(self._names)


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self.__members = StandIns(vars(module))
        self.__name = module.__name__

    def __getattr__(self, name: str) -> Any:
        if name in self.__members:
            return self.__members[name]
        if "__getattr__" in self.__members:
            return Unknown()
        reason = f"module {self.__name!r} has no attribute {name!r}"
        raise AttributeError(reason, name=name, obj=self)

    def __dir__(self) -> list[str]:
        return list(self.__members)


def _stand_in(value: Any) -> Any:
    kind = type(value)
    if value is sys.modules["flownb"]:
        return value
    if kind is ModuleType:
        return _Module(value)
    if kind is FunctionType:
        return _function_like(value)
    if issubclass(kind, type) and any(base is Component for base in _bases_of(value)):
        return UnknownComponent()
    if callable(value):
        return Unknown()
    members: dict[str, Any] = {"__getattr__": _unknown_attribute}
    if any("__iter__" in _attributes_of(base) for base in _bases_of(kind)):
        members["__iter__"] = None
    return type(_name_of(kind), (), members)()


def _unknown_attribute(owner: Any, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return Unknown()


def _function_like(function: FunctionType) -> Any:
    """One with the same parameters and ports, but none of its defaults or annotations."""
    own = vars(function)
    if "__wrapped__" in own or "__signature__" in own:
        return Unknown()
    code = function.__code__
    like = FunctionType(code, {}, function.__name__, closure=function.__closure__)
    like.__module__ = function.__module__ if type(function.__module__) is str else ""
    # From Python 3.14, reading annotations evaluates them.
    is_annotated = getattr(function, "__annotate__", None) or function.__annotations__
    if is_annotated:  # any parameter may be the Context, which the text does not give
        like.__defaults__ = (None,) * code.co_argcount
        like.__kwdefaults__ = dict.fromkeys(inspect.signature(like).parameters)
    else:
        like.__defaults__ = (None,) * len(function.__defaults__ or ())
        like.__kwdefaults__ = dict.fromkeys(function.__kwdefaults__ or ())
    if type(declared := own.get("__flownb__")) is Declaration:
        vars(like)["__flownb__"] = Declaration(dict.fromkeys(declared.ports))
    return like
