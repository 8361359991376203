"""Pickles a function with all that it reaches of the user's modules, as they are in memory.

The other process still imports those modules, for what cannot be pickled. But their files may have
been edited since, and their attributes set, so each name that the code uses is sent as a setting.
"""

from __future__ import annotations

import contextlib
import dis
import enum
import functools
import inspect
import io
import marshal
import sys
from collections.abc import Iterator
from itertools import accumulate
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from flownb.engine.concurrency.generators import is_generator
from flownb.engine.concurrency.unpacking import (
    Parcel,
    Setting,
    class_at,
    fill_function,
    function_at,
    is_users_module,
    module_named,
    new_function,
    this_process,
)
from flownb.engine.concurrency.unsent import Unsent, unsent
from flownb.identity.libraries import is_users_function

_HEADER = ("__name__", "__file__", "__package__", "__path__")
_DEFAULTS = ("__defaults__", "__kwdefaults__")
_LABELS = ("__name__", "__qualname__", "__module__", "__doc__", "__annotations__", "__dict__")
_MODEL_PARTS = ("__pydantic_validator__", "__pydantic_serializer__")
_LOOKS_UP_BY_TEXT = frozenset({"getattr", "globals", "vars", "eval", "__dict__"})


def pack(value: Any) -> Parcel:
    reach = _Reach()
    pickler = _Pickler(file := io.BytesIO(), reach)
    pickler.dump(value)
    pickler.dump(pickler.generators)
    pickler.generators = []
    pickler.dump((list(reach.settings()), pickler.generators))  # filled by the time it is pickled
    modules = [owner for owner in reach.owners.values() if isinstance(owner, ModuleType)]
    return Parcel(file.getvalue(), {m.__name__: id(m.__spec__) for m in modules}, this_process())


class _Reach:
    """The names that the pickled code uses, and what of the user's may own them."""

    def __init__(self) -> None:
        self.owners: dict[int, Any] = {}
        self.wrappers: dict[int, Any] = {}  # by the function that each wraps
        self.is_in_modules = False
        self._names: set[str] = set()

    def add(self, owner: Any) -> None:
        self.owners[id(owner)] = owner

    def add_code(self, code: CodeType, package: str = "") -> None:
        self._names.update(name for each in _nested(code) for name in each.co_names)
        for name in _imported_by(code, package):
            if is_users_module(module := sys.modules.get(name)):
                self.add(module)

    def settings(self) -> Iterator[Setting]:
        """Trying whether one can be pickled finds what it reaches in turn."""
        done: set[tuple[int, str | int]] = set()
        before, self.is_in_modules = None, True
        while before != (before := (len(self.owners), len(self._names))):
            for owner in list(self.owners.values()):
                for name, value in self._attributes(owner):
                    if (id(owner), name) not in done:
                        done.add((id(owner), name))
                        yield self._setting(owner, name, value)

    def _attributes(self, owner: Any) -> Iterator[tuple[str | int, Any]]:
        if isinstance(owner, FunctionType):
            yield from _state(owner, _DEFAULTS).items()
        is_class, takes_any = isinstance(owner, type), self._names & _LOOKS_UP_BY_TEXT
        for name, value in list(vars(owner).items()):
            is_named = name in self._names and not name.startswith("__")
            if not is_class:
                is_any = takes_any and not name.startswith("__") and type(value) is not ModuleType
                is_wanted = is_named or bool(is_any)
            elif hasattr(type(value), "__get__"):
                is_wanted = _is_users_method(value)
            else:
                is_wanted = (is_named or name in _MODEL_PARTS) and not issubclass(owner, enum.Enum)
            if is_wanted:
                yield name, value

    def _setting(self, owner: Any, name: str | int, value: Any) -> Setting:
        is_global = isinstance(owner, ModuleType)
        is_empty = value is None or (type(value) in (dict, list, set) and not value)
        if not self._can_be_sent(value):
            is_used = name in self._names or isinstance(owner, FunctionType)
            value = unsent(value, self._can_be_sent) if is_used else Unsent("", {}, {})
        is_filled_later = is_empty and name not in _DEFAULTS
        if is_global and not is_filled_later and not isinstance(value, FunctionType | ModuleType):
            is_filled_later = _is_assigned_in(owner, name)
        return Setting(owner, name, value, is_filled_later)

    def _can_be_sent(self, value: Any) -> bool:
        try:
            _Pickler(_Nowhere(), self).dump(value)
        except Exception:
            return False
        return True


class _Nowhere:
    def write(self, _: bytes) -> None:
        pass


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: Any, reach: _Reach) -> None:
        super().__init__(file)
        self._reach = reach
        self.generators: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is CodeType:  # cloudpickle leaves out its file's name, which tracebacks need
            self._reach.add_code(value)
            return marshal.loads, (marshal.dumps(value),)
        if is_users_module(value):
            self._reach.add(value)
            names = vars(value)
            return module_named, ({name: names[name] for name in _HEADER if name in names},)
        if kind is FunctionType and (module := _module_of(value)):
            return self._reduce_function(value, module)
        if issubclass(kind, type):
            for each in filter(_home_of, value.__mro__):
                self._reach.add(each)
            if home := _home_of(value):
                return class_at, (home, value.__qualname__)
        elif is_generator(value):
            self.generators.append(value)
        elif (
            callable(value) and "__wrapped__" in getattr(value, "__dict__", ()) and _home_of(value)
        ):
            self._add_wrapped(value)
        return super().reducer_override(value)

    def _add_wrapped(self, wrapper: Any) -> None:
        """A library's decorator is pickled by name, which would leave out the function in it."""
        if type(inner := inspect.unwrap(wrapper)) is FunctionType and _module_of(inner):
            self._reach.wrappers[id(inner)] = wrapper
            self._reach.add(inner)

    def _reduce_function(self, function: FunctionType, module: ModuleType) -> Any:
        self._reach.add_code(code := function.__code__, module.__package__ or "")
        named = self._reach.wrappers.get(id(function), function)
        if home := _home_of(named):
            self._reach.add(function)
            if "__wrapped__" in vars(function):
                self._add_wrapped(function)
            return function_at, (home, named.__qualname__, module, code)
        if not self._reach.is_in_modules:  # a lambda is no reason to import the module that has it
            return super().reducer_override(function)
        state = _state(function, _DEFAULTS + _LABELS)
        return new_function, (module, code), state, None, None, fill_function


def _module_of(function: FunctionType) -> ModuleType | None:
    """The user's module whose globals it has."""
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    return module if is_users_module(module) and vars(module) is function.__globals__ else None


def _home_of(definition: Any) -> ModuleType | None:
    """The user's module in which its name finds it."""
    module = sys.modules.get(getattr(definition, "__module__", ""))
    if is_users_module(module):
        with contextlib.suppress(AttributeError):
            if functools.reduce(getattr, definition.__qualname__.split("."), module) is definition:
                return module
    return None


def _state(function: FunctionType, attributes: tuple[str, ...]) -> dict[str | int, Any]:
    state: dict[str | int, Any] = {name: getattr(function, name) for name in attributes}
    for index, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # it is empty
            state[index] = cell.cell_contents
    return state


def _is_users_method(member: Any) -> bool:
    holders = ("__func__", "fget", "func", "__wrapped__")
    if isinstance(member, classmethod | staticmethod | property | functools.cached_property):
        member = next(getattr(member, name) for name in holders if hasattr(member, name))
    return callable(member) and is_users_function(inspect.unwrap(member))


def _is_assigned_in(module: ModuleType, name: str | int) -> bool:
    """Whether one of its functions sets the global."""
    functions = [each for each in list(vars(module).values()) if type(each) is FunctionType]
    codes = (getattr(inspect.unwrap(each), "__code__", each.__code__) for each in functions)
    return any(name in _operands(code, "STORE_GLOBAL") for code in codes)


@functools.lru_cache(maxsize=4096)
def _imported_by(code: CodeType, package: str) -> frozenset[str]:
    """The modules that it may import as it runs, by their full names."""
    names = set(_operands(code, "IMPORT_NAME"))
    if any({"import_module", "__import__"} & set(each.co_names) for each in _nested(code)):
        names.update(c for each in _nested(code) for c in each.co_consts if isinstance(c, str))
    names.update([f"{start}.{name}".rstrip(".") for start in _lineage(package) for name in names])
    return frozenset(each for name in names for each in _lineage(name))


def _lineage(module: str) -> Iterator[str]:
    return accumulate(module.split("."), "{}.{}".format)


@functools.lru_cache(maxsize=4096)
def _operands(code: CodeType, operation: str) -> frozenset[str]:
    steps = (step for each in _nested(code) for step in dis.get_instructions(each))
    return frozenset(step.argval for step in steps if step.opname == operation)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
