"""Loads a parcel in another process, and makes the user's modules there match the run's."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import io
import os
import pickle
import sys
import threading
import time
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from flownb.engine.concurrency.generators import generators_in, reseed, reseed_global_generators
from flownb.engine.concurrency.unsent import Unsent, make_alike
from flownb.identity.libraries import is_users_namespace

_IMPORTED = os.urandom(8)
_SHIPMENTS_KEPT = 8
_WHY_EMPTY = "__import_error__"


class Parcel(NamedTuple):
    pickles: bytes  # of the value, and then of its settings and generators
    imports: dict[str, int]  # for each module of the user's, a number that a reload changes
    origin: tuple[int, bytes]


class Setting(NamedTuple):
    """An attribute of a module, a class or a function. A number names a closure's cell."""

    owner: Any
    name: str | int
    value: Any
    is_filled_later: bool  # so a pool's initializer may have done that


def this_process() -> tuple[int, bytes]:
    return os.getpid(), _IMPORTED


def is_users_module(module: Any) -> bool:
    """Whether it is the user's own, and is imported from source."""
    if not issubclass(type(module), ModuleType):  # a C library may only claim to be one
        return False
    names = object.__getattribute__(module, "__dict__")  # which wakes no lazy module
    is_source = str(names.get("__file__") or ("__path__" in names and ".py")).endswith(".py")
    is_main = names.get("__name__") in ("__main__", "__mp_main__")
    return is_source and not is_main and is_users_namespace(names)


class Arrivals:
    """The functions of the latest shipments. Each parcel is unpacked once."""

    def __init__(self, in_own_process: bool) -> None:
        self._in_own_process = in_own_process
        self._unpacked: dict[bytes, list[Any]] = {}
        self._lock = threading.RLock()

    def __contains__(self, shipment: bytes) -> bool:
        return shipment in self._unpacked

    def function(self, shipment: bytes, parcels: list[Parcel]) -> Any:
        with self._lock:
            values = self._unpacked[shipment] = self._unpacked.pop(shipment, [])
            if len(self._unpacked) > _SHIPMENTS_KEPT:
                del self._unpacked[next(iter(self._unpacked))]
            for parcel in parcels[len(values) :]:
                values.append(_unpack(parcel, self._in_own_process))
            return values[0]


def _unpack(parcel: Parcel, in_own_process: bool) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(parcel.pickles))
    value = unpickler.load()
    if parcel.origin == this_process():  # its modules are the run's own
        settings, generators = [], unpickler.load()
    else:
        generators, (settings, more) = unpickler.load(), unpickler.load()
        generators += more
        reseed_global_generators()  # a fork has its parent's, and an import may have seeded them
    for setting in settings:
        if type(setting.value) is Unsent:
            generators += generators_in(_own_value(setting, in_own_process))
        elif in_own_process or not setting.is_filled_later:
            _apply(setting)
    for generator in generators:
        reseed(generator)
    return value


def _apply(setting: Setting) -> None:
    owner, name, value, _ = setting
    if isinstance(name, int):
        owner.__closure__[name].cell_contents = value
    elif isinstance(owner, type):
        type.__setattr__(owner, name, value)
    else:
        setattr(owner, name, value)


def _own_value(setting: Setting, in_own_process: bool) -> Any:
    owner, name, wanted, is_filled_later = setting
    if isinstance(name, int):
        own, name = owner.__closure__[name].cell_contents, owner.__code__.co_freevars[name]
    else:
        own = getattr(owner, name, None)
    # In a pool of the user's, an initializer may have put something else there on purpose.
    is_alike = type(own).__name__ == wanted.kind
    if wanted.kind and not is_filled_later and (is_alike or in_own_process):
        make_alike(own, wanted, f"{owner.__name__}.{name}")
    return own


def module_named(header: dict[str, Any]) -> ModuleType:
    """If it cannot be imported here, an empty one, for the settings to fill."""
    name = header["__name__"]
    was_empty = _WHY_EMPTY in getattr(sys.modules.get(name), "__dict__", ())
    stand_in = sys.modules.pop(name) if was_empty else None
    try:
        return sys.modules.get(name) or importlib.import_module(name)
    except Exception as error:
        module = sys.modules[name] = stand_in or ModuleType(name)
        vars(module).update({**header, _WHY_EMPTY: f"{type(error).__name__}: {error}"})
        return module


def class_at(home: ModuleType, path: str) -> Any:
    try:
        return functools.reduce(getattr, path.split("."), home)
    except AttributeError:
        why = vars(home).get(_WHY_EMPTY, "it has no such class")
        raise ImportError(f"{path} needs {home.__name__} to be imported there, but {why}") from None


def new_function(module: ModuleType, code: CodeType) -> FunctionType:
    return FunctionType(code, vars(module), closure=tuple(CellType() for _ in code.co_freevars))


def fill_function(function: FunctionType, state: dict[str | int, Any]) -> None:
    for name, value in state.items():
        _apply(Setting(function, name, value, False))


def function_at(home: ModuleType, path: str, module: ModuleType, code: CodeType) -> FunctionType:
    """The function that *path* names or wraps, which others here may hold already, with *code*."""
    found: Any = None
    with contextlib.suppress(AttributeError):
        found = functools.reduce(getattr, path.split("."), home)
        found = inspect.unwrap(found, stop=lambda each: _fits(each, module, code))
    function = found if _fits(found, module, code) else new_function(module, code)
    assert isinstance(function, FunctionType)
    function.__code__ = code
    return function


def _fits(function: Any, module: ModuleType, code: CodeType) -> bool:
    if type(function) is not FunctionType or function.__globals__ is not vars(module):
        return False
    own = function.__code__
    return (own.co_name, own.co_freevars) == (code.co_name, code.co_freevars)


class Imports:
    """The user's modules in one of flownb's processes, which are imported anew once out of date."""

    def __init__(self) -> None:
        self._versions: dict[str, int] = {}
        self._others = set(sys.modules)
        self._since = time.time()
        self._places: object = None

    def refresh(self, parcels: list[Parcel], places: object) -> bool:
        """True if they were dropped. *places* stands for where imports look."""
        versions = {name: new for parcel in parcels for name, new in parcel.imports.items()}
        names = sys.modules.keys() - self._others
        self._others.update(name for name in names if not is_users_module(sys.modules[name]))
        names -= self._others
        is_reloaded = any(self._versions.get(name, new) != new for name, new in versions.items())
        is_stale = is_reloaded or places != self._places or any(map(self._is_edited, names))
        if is_stale:
            for name in names:
                del sys.modules[name]
            self._versions, self._since, self._places = {}, time.time(), places
        self._versions.update(versions)
        return is_stale

    def _is_edited(self, name: str) -> bool:
        try:
            file = sys.modules[name].__file__
            return file is not None and self._since < Path(file).stat().st_mtime <= time.time()
        except OSError:
            return False
