"""What counts of each object that a function reads."""

from __future__ import annotations

import collections
import copyreg
import enum
import functools
import os
import stat
import sys
from pathlib import Path
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any, Protocol

import xxhash

from flownb.identity.arguments import MOST_SETTINGS
from flownb.identity.code import facts_of
from flownb.identity.credentials import is_credential
from flownb.identity.libraries import (
    DATA_PACKAGES,
    attributes_of,
    client_settings,
    has_a_position,
    is_machinery,
    is_users_class,
    is_users_function,
    is_users_namespace,
    only_passes_on,
    only_public,
    package_of,
)
from flownb.identity.values import (
    IMMUTABLE,
    Hasher,
    SetSorter,
    digest_by,
    is_instance,
    is_namespace,
    is_ours,
    plain_bytes,
)

LARGE = 1000  # elements
_CONTAINERS = (dict, list, tuple, collections.deque, str, bytes, int, float)


class Walk(Protocol):
    """The description that is being made."""

    large: dict[int, tuple[Any, int, bytes]]
    texts: set[str]
    room: int | None  # for how many more objects, if it is rough

    def label_of_function(self, function: FunctionType) -> str: ...
    def label_of_class(self, kind: type) -> str: ...
    def labels_of_module(self, module: ModuleType) -> Any: ...
    def counts(self, attribute: str, value: Any) -> bool: ...
    def cannot_see_into(self, value: Any) -> None: ...


def file_facts(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    return (found.st_size, found.st_mtime_ns) if stat.S_ISREG(found.st_mode) else None


class ObjectEncoder(SetSorter):
    def __init__(self, file: Hasher, walk: Walk) -> None:
        super().__init__(file)
        self._walk = walk
        self._met: dict[int, tuple[int, Any]] = {}
        self._whole: Any = None  # the large value that this encoder is for
        self._is_data_alone = True

    def _digest(self, value: Any, skipping: Any = None) -> tuple[bytes, bool]:
        """Of a part by itself, and whether that is only data."""
        inner: list[ObjectEncoder] = []

        def encoder(file: Hasher) -> ObjectEncoder:
            inner.append(ObjectEncoder(file, self._walk))
            inner[-1]._met, inner[-1]._whole = self._met.copy(), skipping
            return inner[-1]

        found = digest_by(encoder, None, value)
        self._is_data_alone &= inner[-1]._is_data_alone
        return found, inner[-1]._is_data_alone

    def digest_of_member(self, member: Any) -> bytes:
        return plain_bytes(member) or self._digest(member)[0]

    def persistent_id(self, value: Any) -> Any:
        kind, walk = type(value), self._walk
        if kind in IMMUTABLE:
            if kind is str and self._whole is None:
                walk.texts.add(value)
            return None
        if walk.room is not None and kind is not FunctionType:
            walk.room -= 1
            if walk.room < 0 or package_of(kind) in ("polars", "pyarrow", "scipy", "PIL"):
                return kind.__name__
        if value is not self._whole and (size := _size_of(value)) > min(LARGE, walk.room or LARGE):
            return "large", size if walk.room is not None else self._digest_of_large(value, size)
        if kind is dict and len(value) <= MOST_SETTINGS:
            if any(map(is_credential, value, value.values())):
                return [(key, each) for key, each in value.items() if not is_credential(key, each)]
        elif isinstance(value, set | frozenset):
            return kind, super().persistent_id(value), self._counted(attributes_of(value))
        return None

    def _digest_of_large(self, value: Any, size: int) -> bytes:
        _, earlier_size, found = self._walk.large.get(id(value), (None, 0, b""))
        if earlier_size == size:
            return found
        if type(value) in (list, tuple, dict, set, frozenset) and (data := plain_bytes(value)):
            found, is_data_alone = xxhash.xxh3_128_digest(data), True
        else:
            found, is_data_alone = self._digest(value, skipping=value)
        if is_data_alone:
            self._walk.large[id(value)] = value, size, found
        return found

    def parts_of(self, value: Any) -> tuple[Any, ...] | None:
        kind = type(value)
        if issubclass(kind, type):
            return self._class(value)
        if is_users_function(value):
            self._is_data_alone = False
            return "function", self._walk.label_of_function(value)
        if kind is CodeType:
            return "code", facts_of(value).digest
        if issubclass(kind, ModuleType):
            is_users = is_users_namespace(vars(value))
            self._is_data_alone &= not is_users
            return ("module", self._walk.labels_of_module(value) if is_users else value.__name__)
        if isinstance(value, Path):
            return kind, str(value), file_facts(value)
        if (parts := self._of_python(value)) is not None:
            return parts
        is_users = is_users_class(kind)
        if not is_users and package_of(kind) in DATA_PACKAGES and not is_namespace(value):
            if not has_a_position(value) and _can_be_pickled(value):
                return super().parts_of(value)
        elif is_ours(kind) and kind.__name__ == "Records":
            return super().parts_of(value)
        if id(value) in self._met:
            return "again", self._met[id(value)][0]
        self._met[id(value)] = len(self._met), value
        content = self._of_users if is_users or is_namespace(value) else self._of_library
        return kind, content(value)

    def _class(self, kind: type) -> tuple[Any, ...]:
        if not is_users_class(kind):
            return (
                package_of(kind),
                kind.__qualname__,
                getattr(kind, "__pydantic_generic_metadata__", {}).get("args"),
            )
        self._is_data_alone = False
        return "class", self._walk.label_of_class(kind)

    def _of_python(self, value: Any) -> tuple[Any, ...] | None:
        """For the objects that functions and classes are made of."""
        kind = type(value)
        if kind is MethodType:
            return "method", value.__func__, value.__self__
        if kind is BuiltinFunctionType:
            owner = None if isinstance(value.__self__, ModuleType) else value.__self__
            return "built in", value.__module__, value.__name__, owner
        if kind in (staticmethod, classmethod):
            return kind, value.__func__
        if kind is property:
            return kind, value.fget, value.fset, value.fdel
        if kind is functools.cached_property:
            return kind, value.func
        if kind is MappingProxyType:
            return kind, dict(value)
        if kind is FunctionType or only_passes_on(value):
            return self._library_function(value)
        if isinstance(value, enum.Enum):
            return kind, value.name, value.value
        if value is os.environ:
            return ("the environment",)
        if kind.__name__ == "ForwardRef":
            return kind, value.__forward_arg__
        if kind.__name__ in ("TypeVar", "_tuplegetter", "wrapper_descriptor", "method_descriptor"):
            return kind, getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
        return None

    def _library_function(self, function: Any) -> tuple[Any, ...]:
        if only_passes_on(function):
            return "passed on", function.__wrapped__
        if id(function) in self._met:
            return "again", self._met[id(function)][0]
        self._met[id(function)] = len(self._met), function
        # What a decorator or a factory was given is in its closure.
        given = [_contents(cell) for cell in function.__closure__ or ()]
        name = function.__code__.co_qualname
        return (
            package_of(function),
            name,
            vars(function).get("__wrapped__"),
            given * ("<locals>" in name),
        )

    def _counted(self, attributes: dict[str, Any]) -> dict[str, Any]:
        self._is_data_alone &= not attributes
        counts = self._walk.counts
        return {name: each for name, each in attributes.items() if counts(str(name), each)}

    def _of_users(self, value: Any) -> Any:
        kind, attributes = type(value), attributes_of(value)
        attributes.pop("__pydantic_fields_set__", None)
        base = next((each for each in _CONTAINERS if isinstance(value, each)), None)
        if base is not None:
            content = list(dict.items(value)) if base is dict else _as(base, value)
            return self._counted(attributes), content, getattr(value, "default_factory", None)
        library = next((each for each in kind.__mro__[:-1] if not is_users_class(each)), None)
        if hasattr(library, "close") and (settings := client_settings(value)) is not None:
            return settings, self._counted(only_public(attributes))  # its library's are among these
        if package_of(library) in ("numpy", "pandas", "datetime", "decimal"):
            return self._counted(attributes), super().parts_of(value) or value.__reduce_ex__(2)[1:]
        if isinstance(value, BaseException):
            return self._counted(attributes), value.args
        return self._counted(attributes)

    def _of_library(self, value: Any) -> Any:
        if is_machinery(value):
            return None
        kind = type(value)
        if has_a_position(value):
            if not (hasattr(value, "writable") and hasattr(value, "closed") and _writes(value)):
                self._walk.cannot_see_into(value)
            return None
        if is_instance(value, "pydantic.main", "BaseModel"):
            return only_public(attributes_of(value)), value.model_extra
        if (settings := client_settings(value)) is not None:
            return settings
        if self._walk.room is not None and package_of(kind) not in sys.stdlib_module_names:
            return None
        if hasattr(kind, "state_dict") and hasattr(kind, "named_parameters"):  # PyTorch's
            return repr(value), dict(value.state_dict())
        if hasattr(kind, "__array__") and (array := _array_of(value)) is not None:
            return array
        if isinstance(value, dict):
            return list(value.items())
        if isinstance(value, _CONTAINERS):
            return value.__reduce_ex__(2)[1:3], _listed(value)
        attributes = attributes_of(value)
        if shown := only_public(attributes):
            return shown
        if not attributes and _can_be_pickled(value):  # its class is compiled
            return reduced[1:3] if isinstance(reduced := value.__reduce_ex__(2), tuple) else reduced
        if hasattr(kind, "items") and hasattr(kind, "keys"):
            return dict(value.items())
        if attributes or not hasattr(value, "__dict__"):
            self._walk.cannot_see_into(value)
        return None


def _size_of(value: Any) -> int:
    kind = type(value)
    if kind in (list, tuple, dict, set, frozenset):
        return len(value)
    is_table = kind.__name__ in ("ndarray", "memmap", "DataFrame", "Series")
    return int(value.size) if is_table and package_of(kind) in ("numpy", "pandas") else 0


def _as(base: Any, value: Any) -> Any:
    """The content of an object whose class derives from one of Python's own."""
    if base in (list, tuple, collections.deque):
        return list(base.__iter__(value))
    return base.__getnewargs__(value)


def _listed(value: Any) -> list[Any] | None:
    return list(value) if isinstance(value, list | collections.deque) else None


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _writes(file: Any) -> bool:
    return file.closed or bool(file.writable())


def _array_of(value: Any) -> Any:
    try:
        tensor = value.detach().cpu().float() if hasattr(value, "detach") else value
        return sys.modules["numpy"].asarray(tensor)
    except Exception:
        return None


def _can_be_pickled(value: Any) -> bool:
    if package_of(type(value)) in ("numpy", "pandas") or type(value) in copyreg.dispatch_table:
        return True
    try:
        value.__reduce_ex__(3)
    except Exception:
        return False
    return True
