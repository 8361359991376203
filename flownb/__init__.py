"""Run your own functions over many records: drawn live, validated, retried, resumable."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flownb.engine import (
        DROP,
        Busy,
        Collector,
        Component,
        Context,
        Emit,
        Permanent,
        Retry,
        Retryable,
        count,
        step,
    )
    from flownb.errors import DefinitionError, FlowError, OnceWarning, Stop
    from flownb.expressions import ExpressionError
    from flownb.files.reading import ReadError, ReadWarning, read
    from flownb.files.writing import JsonArrayWriter
    from flownb.flow import Flow
    from flownb.graph.model import Port
    from flownb.run import Run
    from flownb.steps.registry import register
    from flownb.stored import open_run
    from flownb.text.evaluating import evaluate
    from flownb.tracing import Event
    from flownb.triggers import Response

# Each name loads on first use, so a worker process or a script pays only for what it needs.
_HOMES = {
    "engine": [
        "DROP",
        "Busy",
        "count",
        "Collector",
        "Component",
        "Context",
        "Emit",
        "Permanent",
        "Retry",
        "Retryable",
        "step",
    ],
    "errors": ["DefinitionError", "FlowError", "OnceWarning", "Stop"],
    "expressions": ["ExpressionError"],
    "files.reading": ["ReadError", "ReadWarning", "read"],
    "files.writing": ["JsonArrayWriter"],
    "flow": ["Flow"],
    "graph.model": ["Port"],
    "run": ["Run"],
    "steps.registry": ["register"],
    "stored": ["open_run"],
    "text.evaluating": ["evaluate"],
    "tracing": ["Event"],
    "triggers": ["Response"],
}

__all__ = [
    "DROP",
    "Busy",
    "Collector",
    "Component",
    "Context",
    "DefinitionError",
    "Emit",
    "Event",
    "ExpressionError",
    "Flow",
    "FlowError",
    "JsonArrayWriter",
    "OnceWarning",
    "Permanent",
    "Port",
    "ReadError",
    "ReadWarning",
    "Response",
    "Retry",
    "Retryable",
    "Run",
    "Stop",
    "count",
    "evaluate",
    "open_run",
    "read",
    "register",
    "step",
]


def load_ipython_extension(shell: Any) -> None:
    from flownb.notebook import load

    load(shell)


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(importlib.import_module(f"flownb.{home}"), name)
            return value
    raise AttributeError(f"module 'flownb' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
