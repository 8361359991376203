"""Values as pickles that hold none of flownb's classes, and name the user's own."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import io
import pickle
import pkgutil
import sys
from collections.abc import Mapping
from types import FunctionType, NoneType
from typing import Any

from flownb.engine import describe
from flownb.files.reading import Records, read
from flownb.files.reading.sources import MemorySource, PathSource
from flownb.identity.values import is_ours

PROTOCOL = 5
_NAMES_A_CLASS = pickle.STACK_GLOBAL[0]  # a pickle without this byte names none
StoredError = tuple[bytes | None, str, str]  # its pickle if it has one, its class's name, its text


class Unstorable(TypeError):
    """A value cannot be stored."""


class Unloadable(Exception):
    """A stored value cannot be made again here."""


class Pickles:
    """*names* is the flow's namespace. A class comes back as whatever now has its name."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self._names = names
        self._are_plain = False

    def dumps(self, value: Any) -> bytes:
        try:
            if self._are_plain:  # most steps give the same kinds of value each time
                try:
                    if _NAMES_A_CLASS not in (data := pickle.dumps(value, PROTOCOL)):
                        return data
                except Exception:
                    self._are_plain = False
            pickler = _Pickler(file := io.BytesIO(), PROTOCOL)
            pickler.pickles = self
            pickler.dump(value)
        except Exception as error:
            raise Unstorable(describe(error)) from None
        self._are_plain = _NAMES_A_CLASS not in (data := file.getvalue())
        return data

    def loads(self, data: bytes) -> Any:
        try:
            if _NAMES_A_CLASS not in data:
                return pickle.loads(data)
            unpickler = _Unpickler(io.BytesIO(data))
            unpickler.pickles = self
            return unpickler.load()
        except Exception as error:
            raise Unloadable(describe(error)) from None

    def dumps_for_show(self, value: Any) -> bytes:
        """With a description in place of each part that cannot be stored."""
        try:
            return self.dumps(value)
        except Unstorable:
            return self.dumps(self._described(value, depth=8))

    def _described(self, value: Any, depth: int) -> Any:
        with contextlib.suppress(Unstorable):
            self.dumps(value)
            return value
        if depth and isinstance(value, list | tuple):
            parts = [self._described(part, depth - 1) for part in value]
            return parts if isinstance(value, list) else tuple(parts)
        if depth and isinstance(value, dict):
            return {str(key): self._described(part, depth - 1) for key, part in value.items()}
        return f"<a {type(value).__name__}, not stored>"

    def resolve(self, reference: str) -> Any:
        """The class or function that ``module:qualified.name`` stands for."""
        module, _, name = reference.partition(":")
        first, *rest = name.rpartition("<locals>.")[2].split(".")
        in_flow = None
        with contextlib.suppress(KeyError, AttributeError):
            found = functools.reduce(getattr, rest, self._names[first])
            in_flow = found if found.__qualname__ == name else None
        if in_flow is not None and module in (in_flow.__module__, "__main__"):
            return in_flow
        try:
            return functools.reduce(getattr, name.split("."), importlib.import_module(module))
        except (ImportError, AttributeError):
            if in_flow is not None:  # the same code may have another module name this time
                return in_flow
            where = "" if module == "__main__" else f" of {module}"
            raise LookupError(f"no class or function{where} is named {name}") from None

    def pack_error(self, error: BaseException) -> StoredError:
        try:
            data = self.dumps(error)
        except Unstorable:
            data = None
        return data, type(error).__name__, describe(error)

    def unpack_error(self, stored: StoredError) -> Exception:
        """The error itself, or else one with the same name and text."""
        data, name, text = stored
        with contextlib.suppress(Unloadable):
            error = data and self.loads(data)
            if isinstance(error, Exception) and describe(error) == text:
                return error
        stand_in: Exception = type(name, (Exception,), {})(text)
        return stand_in


class _Pickler(pickle.Pickler):
    pickles: Pickles

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Records:
            return _reading_again(value), ()
        if value is read:
            return pkgutil.resolve_name, ("flownb:read",)
        if not isinstance(value, type | FunctionType) or value is NoneType:
            return NotImplemented
        if is_ours(value):
            raise Unstorable(f"it holds flownb's own {value.__name__}")
        module, name = value.__module__, value.__qualname__
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is value:
            return NotImplemented
        # Pickle would refuse an instance of a class whose cell has been run again since.
        self.pickles.resolve(reference := f"{module}:{name}")
        return pkgutil.resolve_name, (reference,)


def _reading_again(records: Records) -> functools.partial[Records]:
    source, options = records._source, records._options
    keywords = {field.name: getattr(options, field.name) for field in dataclasses.fields(options)}
    if isinstance(source, PathSource):
        return functools.partial(read, str(source.path), **keywords)
    if isinstance(source, MemorySource) and not source.is_text:
        return functools.partial(read, bytes(source.content), **keywords)
    raise Unstorable("it holds records that do not come from a path or from bytes")


class _Unpickler(pickle.Unpickler):
    pickles: Pickles

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("pkgutil", "resolve_name"):
            return self.pickles.resolve
        if module == "builtins":
            return super().find_class(module, name)
        return self.pickles.resolve(f"{module}:{name}")
