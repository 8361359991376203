"""The ``@step`` decorator."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

from flownb.engine.options.table import check_options

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Declaration:
    ports: Mapping[str, Any] = field(default_factory=dict)  # each out-port's schema
    core: Callable[..., Any] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


@overload
def step(function: Function, /) -> Function: ...
@overload
def step(
    *,
    ports: Iterable[str] | Mapping[str, Any] = (),
    core: Callable[..., Any] | None = None,
    **options: Any,
) -> Callable[[Function], Function]: ...
def step(
    function: Any = None,
    /,
    *,
    ports: Iterable[str] | Mapping[str, Any] = (),
    core: Callable[..., Any] | None = None,
    **options: Any,
) -> Any:
    """Declare a function's out-ports and default options. It stays an ordinary function.

    *ports* lists names, or maps each name to a schema. *core* is a pure function that a flow
    calls first; the decorated function gets its result and does the effect. A DROP or an Emit
    from *core* skips the effect.
    """
    check_options(options)
    names = [ports] if isinstance(ports, str) else ports
    schemas = dict(names) if isinstance(names, Mapping) else dict.fromkeys(names)

    def declare(function: Function) -> Function:
        function.__flownb__ = Declaration(schemas, core, options)  # type: ignore[attr-defined]
        return function

    return declare if function is None else declare(function)


def declaration_of(function: Any) -> Declaration | None:
    while isinstance(function, functools.partial):
        function = function.func
    declared = getattr(function, "__flownb__", None)
    return declared if isinstance(declared, Declaration) else None
