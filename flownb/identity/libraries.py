"""Which code is the user's own, and what counts of an object whose class is a library's."""

from __future__ import annotations

import contextlib
import functools
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FunctionType, MemberDescriptorType
from typing import Any

from flownb.identity.values import IMMUTABLE, is_instance

# Their objects are values, which their pickles give whole.
DATA_PACKAGES = frozenset(
    {"builtins", "collections", "datetime", "decimal", "fractions", "pathlib", "re", "uuid"}
    | {"array", "enum", "functools", "operator", "types", "typing", "typing_extensions"}
    | {"zoneinfo", "numpy", "pandas", "polars", "pyarrow", "scipy", "PIL"}
)
# Their objects say when and how a call is made, or watch it, and have no part in its result.
MACHINERY_PACKAGES = frozenset(
    {"_thread", "threading", "asyncio", "_asyncio", "concurrent", "multiprocessing", "queue"}
    | {"_queue", "socket", "_socket", "ssl", "_ssl", "http", "weakref", "_weakrefset", "_abc"}
    | {"_contextvars", "logging", "loguru", "structlog", "opentelemetry", "tqdm", "rich"}
    | {"tenacity", "backoff", "stamina", "retry", "ratelimit", "limits", "pyrate_limiter"}
    | {"aiolimiter", "IPython", "ipykernel", "ipywidgets", "pydantic_core"}
)
_ADDRESSES = (
    *("base_url", "_base_url", "url", "endpoint", "endpoint_url", "api_base", "api_endpoint"),
    *("host", "port", "dsn", "database", "dbname", "connection_kwargs"),
)
_SETTINGS = (
    *("model", "model_name", "model_id", "name_or_path", "deployment", "_azure_deployment"),
    *("api_version", "_api_version", "region_name", "project", "location"),
    *("headers", "_custom_headers", "params", "_custom_query"),
)
# A part of a client has its address by one of these.
_OWNERS = ("_client", "client", "_api_client", "_http_options", "meta", "connection_pool")
_VERSION_HEADERS = frozenset({"user-agent", "accept-encoding", "x-goog-api-client"})


@functools.cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    folders = [paths["stdlib"], paths["platstdlib"], paths["scripts"], site.getusersitepackages()]
    return tuple(str(Path(folder, "_"))[:-1] for folder in (*folders, *site.getsitepackages()))


def is_users_file(file: str) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return not is_installed and not file.startswith(_library_folders())


@functools.lru_cache(maxsize=4096)
def _is_users(name: str, file: str | None) -> bool:
    package = name.partition(".")[0]
    if package == "flownb":
        return False
    if name == "__main__":  # it may be an installed launcher, which runs the user's code as its own
        return True
    if file is not None:
        return is_users_file(file)
    # A compiled package makes modules that have no file, and its own has one.
    own_file = getattr(sys.modules.get(package), "__file__", None) if package != name else None
    return package not in sys.stdlib_module_names and (own_file is None or is_users_file(own_file))


def is_users_namespace(names: Mapping[str, Any]) -> bool:
    folder = next(iter(names.get("__path__", ())), None)
    return _is_users(str(names.get("__name__") or ""), names.get("__file__") or folder)


def is_users_function(function: Any) -> bool:
    return type(function) is FunctionType and is_users_namespace(function.__globals__)


def is_users_class(kind: type) -> bool:
    if kind.__flags__ & (1 << 8) or not kind.__flags__ & (1 << 9):  # it is written in C
        return False
    module = sys.modules.get(name := str(kind.__module__))
    if name == "builtins":  # as `exec` names them in a namespace with no name
        return True
    return _is_users(name, getattr(module, "__file__", None))


def package_of(definition: Any) -> str:
    if type(definition) is FunctionType:  # `wraps` gives it another's `__module__`
        return str(definition.__globals__.get("__name__")).partition(".")[0]
    return str(getattr(definition, "__module__", "")).partition(".")[0]


def only_passes_on(wrapper: Any) -> bool:
    """Whether it is a library's decorator that calls the function with the same arguments."""
    package = package_of(wrapper if type(wrapper) is FunctionType else type(wrapper))
    is_known = package in MACHINERY_PACKAGES or isinstance(wrapper, functools._lru_cache_wrapper)
    return is_known and hasattr(wrapper, "__wrapped__")


def is_machinery(value: Any) -> bool:
    kind = type(value)
    is_cookies = "cookie" in kind.__name__.lower() or kind.__name__ in ("SecretStr", "SecretBytes")
    return is_cookies or package_of(kind) in MACHINERY_PACKAGES


def has_a_position(value: Any) -> bool:
    """Iterators, open files and random generators give something else each time."""
    kind = type(value)
    return hasattr(kind, "__next__") or "random" in str(kind.__module__)


def client_settings(value: Any, depth: int = 3) -> dict[str, Any] | None:
    """Its address and its model, if it is a client or a connection."""
    if is_instance(value, "sqlite3", "Connection"):
        with contextlib.suppress(Exception):  # it is closed, or another thread's
            return {"database": [row[2] for row in value.execute("PRAGMA database_list")]}
        return {}
    found = dict(_plain_attributes(value, _ADDRESSES))
    for name in _OWNERS if depth else ():
        owner = attribute_of(value, name)
        if owner is not None and (inner := client_settings(owner, depth - 1)) is not None:
            found[name] = inner
    can_close = any(hasattr(type(value), name) for name in ("close", "aclose"))
    return found | dict(_plain_attributes(value, _SETTINGS)) if found or can_close else None


def attribute_of(value: Any, name: str) -> Any:
    """An attribute or a property, or None. A client that makes up any name is not asked."""
    try:
        inspect.getattr_static(value, name)
        return getattr(value, name)
    except Exception:
        return None


def _plain_attributes(value: Any, names: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    for name in names:
        found = attribute_of(value, name)
        if isinstance(found, Mapping):
            pairs = ((str(key).lower(), each) for key, each in found.items())
            yield name, {key: each for key, each in pairs if key not in _VERSION_HEADERS}
        elif "URL" in type(found).__name__:
            yield name, str(found)
        elif type(found) in IMMUTABLE and found is not None:
            yield name, found


def attributes_of(value: Any) -> dict[str, Any]:
    """What it stores, in its dict and its slots, but for what a cached property has put there."""
    kind = type(value)
    found = {
        name: each
        for name, each in (getattr(value, "__dict__", None) or {}).items()
        if "cached_property" not in type(getattr(kind, str(name), None)).__name__
    }
    for base in kind.__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if type(member) is MemberDescriptorType:
                with contextlib.suppress(AttributeError):
                    found[name] = member.__get__(value)
    return found


def only_public(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in attributes.items() if not str(name).startswith("_")}
