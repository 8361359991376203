"""Whose fault a failed run is. Only the client's own mistakes are explained to it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from flownb.engine import ComponentBinding, Failure, FunctionBinding, RunRecord, is_model
from flownb.expressions import ExpressionError
from flownb.files.reading import ReadError
from flownb.graph.model import Step
from flownb.masking import mask_text

MOST_FIELDS_SHOWN = 20
# The built-ins that send nothing but what came to them, in some shape.
_RESHAPING = frozenset(
    {"http_server", "each", "array_iterator", "array_split", "collect", "where", "route", "read"}
    | {"fork", "merge", "batch", "join", "map", "delay", "debug"}
)


def clients_mistake(record: RunRecord) -> tuple[int, dict[str, Any]] | None:
    """A status and an explanation, if it was the request's own data that failed the run."""
    if (failure := record.failure) is None:
        return None
    error, graph = failure.error, record.graph
    step = graph.steps[failure.step.partition(".")[0]]  # for a wire, the one that it leaves
    gets_request = all(_only_reshapes(graph.steps[name]) for name in _leading_to(record, step))
    # With a traceback, it was raised by the user's code, which may have read anything.
    on_request_alone = gets_request and error.__traceback__ is None
    if isinstance(error, ValidationError):
        problems = error.errors(include_url=False, include_context=False)[:MOST_FIELDS_SHOWN]
        if on_request_alone or _came_with(record.message, problems, gets_request):
            fields = [
                {"field": ".".join(map(str, problem["loc"])), "message": mask_text(problem["msg"])}
                for problem in problems
            ]
            return 422, {"error": "the input is not valid", "fields": fields, **_place(failure)}
    if not on_request_alone or not _only_reshapes(step):
        return None
    if isinstance(error, ReadError):
        return 400, {"error": mask_text(str(error).replace(error.file or "", "the body", 1))}
    if isinstance(error, ExpressionError):
        return 422, {"error": mask_text(str(error)), **_place(failure)}
    if step.role == "loop" and isinstance(error, TypeError | KeyError):
        if failure.input is record.message and not step.binding.templates():
            return None  # the flow loops over the request itself, which no client can mend
        return 422, {"error": "the input does not hold the array that this flow goes over"}
    return None


def left_out(record: RunRecord) -> dict[str, Any]:
    """Where a partial run's failed items were, so that the client can send only those again."""
    places = [
        {"index": index, **({"parent": loop.parent} if loop.parent else {})}
        for loop in record.root.walk()
        for index, (failure, _) in sorted(loop.failures.items())
        if not failure.from_inner_loop
    ]
    return {"error": "some items failed, and their results are missing", "failed": places}


def _leading_to(record: RunRecord, step: Step) -> set[str]:
    """Leaves out the other triggers, which may feed the same steps."""
    assert record.entry is not None
    graph, trigger = record.graph, record.entry[0]
    return graph.upstream(step.name) & {trigger, *graph.downstream(trigger)}


def _only_reshapes(step: Step) -> bool:
    binding = step.binding
    if isinstance(binding, FunctionBinding):
        return is_model(binding.function)
    if not isinstance(binding, ComponentBinding) or binding.component.name not in _RESHAPING:
        return False
    component = binding.component
    if component.name == "map":
        return bool(component.templates())
    return bool(getattr(component.settings, "source", None) is None or component.templates())


def _place(failure: Failure) -> dict[str, Any]:
    if failure.index is None:
        return {}
    return {"index": failure.index, **({"parent": failure.parent} if failure.parent else {})}


def _came_with(request: Any, problems: Sequence[ErrorDetails], step_gets_request: bool) -> bool:
    """Whether each invalid value is one of the request's own objects."""
    unmatched = list(problems)
    for part in _parts(request):
        unmatched = [each for each in unmatched if not _is_in(each, part, step_gets_request)]
        if not unmatched:
            return True
    return False


def _is_in(problem: ErrorDetails, part: Any, step_gets_request: bool) -> bool:
    value = problem["input"]
    if type(part) is dict:
        if any(key in part and part[key] is value for key in problem["loc"]):
            return True
        # ``Model(**body)`` validates a copy.
        if step_gets_request and type(value) is dict and value.keys() == part.keys():
            return all(value[key] is field for key, field in part.items())
    # Python has only one None, 0 or "", so being the same object says little of those.
    is_shared = value is None or isinstance(value, int) or (type(value) is str and len(value) < 2)
    return value is part and (not is_shared or (step_gets_request and not problem["loc"]))


def _parts(request: Any) -> Iterator[Any]:
    unvisited, seen = [request], set()
    while unvisited:
        yield (part := unvisited.pop())
        if type(part) in (dict, list) and id(part) not in seen:
            seen.add(id(part))
            unvisited += part.values() if type(part) is dict else part
