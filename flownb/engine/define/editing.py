"""Which steps may change their message in place. The others need no copy of it."""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType
from typing import Any

from flownb.engine.define.binding import Binding, ComponentBinding, FunctionBinding
from flownb.engine.values.containers import can_change
from flownb.graph.model import Graph
from flownb.identity.parameters import may_edit, use_of
from flownb.identity.values import is_ours

_FACTS = frozenset({"index", "total", "item", "parent", "run_id", "meta", "key", "attempt"})


def work_may_edit(binding: Binding) -> bool:
    options = binding.options
    if options.get("executor") == "process":
        return False
    if isinstance(binding, FunctionBinding):
        given = [*binding.args, *binding.kwargs.values()]
        has_helpers = any(map(callable, given)) or bool(can_change(map(type, given)))
        return has_helpers or binding.core is not None or may_edit(binding.function)
    if isinstance(binding, ComponentBinding) and is_ours(type(binding.component)):
        return _any_may_edit(value for _, value in binding.component.settings)
    return True  # a module may be hosted in this process


def reads_its_item(binding: Binding) -> bool:
    """Whether it may get at ``ctx.item``."""
    if not isinstance(binding, FunctionBinding):
        return isinstance(binding, ComponentBinding) and not is_ours(type(binding.component))
    if (context := binding.shape.context_parameter) is None:
        return False
    attributes = use_of(binding.function, context).attributes
    return attributes is None or "item" in attributes


def only_reads_of_context(binding: Binding) -> frozenset[str] | None:
    """The facts that it reads of its context, if that is all and it cannot keep the context."""
    if not isinstance(binding, FunctionBinding):
        return None
    function, context = binding.function, binding.shape.context_parameter
    is_bare = type(function) is FunctionType and not hasattr(function, "__wrapped__")
    if not is_bare or context in function.__code__.co_cellvars:
        return None
    attributes = use_of(function, context).attributes
    return attributes if attributes is not None and attributes <= _FACTS else None


def editing_steps(graph: Graph) -> set[str]:
    """With the functions among their options, and on their wires."""
    found = {name for name, step in graph.steps.items() if work_may_edit(step.binding)}
    readers = [(name, step.binding.options) for name, step in graph.steps.items()]
    for name, options in (*readers, *((wire.source, wire.options) for wire in graph.wires)):
        if "map" in options and options["map"].template is None:
            found.update([name] * may_edit(options["map"].function))
    return found


def _any_may_edit(settings: Iterable[Any]) -> bool:
    return any(callable(value) and may_edit(value) for value in settings)
