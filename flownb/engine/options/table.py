"""The one table of options, which drives the checks, the help, the forms and the reference."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from flownb.engine.calls.readers import function_or_template, key_reader
from flownb.engine.calls.validation import Validator
from flownb.engine.options.retry import Retry
from flownb.errors import suggest


class ArgumentError(TypeError):
    """A step cannot be made as written.

    *argument* is the keyword, option or position at fault, if it is one. Where a template is at
    fault, ``__cause__`` is its syntax error.
    """

    def __init__(self, reason: str, argument: str | int | None = None) -> None:
        super().__init__(reason)
        self.argument = argument


@dataclass(frozen=True)
class Option:
    name: str
    example: str
    doc: str
    prepare: Callable[[Any], Any]  # checks a value, and gives the form that the engine uses
    on_wires: bool = False


def positive_number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ValueError(f"needs a number, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"needs a finite number above 0, not {value!r}")
    return float(value)


def _retry(value: Any) -> Retry:
    return value if isinstance(value, Retry) else Retry(value)


def _size(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 1:
        raise ValueError(f"needs a whole number of inputs, 1 or more, not {value!r}")
    return int(value)


def _name(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError(f"needs a name in quotes, not {value!r}")
    return value


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"needs True or False, not {value!r}")
    return value


def _cache(value: Any) -> bool | str:
    if not isinstance(value, bool | str) or value == "":
        raise ValueError(f'needs True, or a version in quotes such as "v2", not {value!r}')
    return value


def _executor(value: Any) -> Any:
    if value == "process" or (hasattr(value, "submit") and not isinstance(value, type)):
        return value
    needs = f'needs "process", an Executor or a Dask client, not {value!r}'
    if value == "dask":
        needs += '. For Dask, pip install "flownb[dask]", and give a distributed.Client'
    raise ValueError(needs)


_ROWS = (
    Option(
        "retry",
        "3",
        "Further tries, with growing waits: a number, or `Retry(3, on=, wait=, max_wait=)`. "
        "`Permanent` and a request that a service calls wrong are not tried again. "
        "On a step it repeats that step's own work. On a wire "
        "it repeats everything downstream, for `Retryable` errors only.",
        _retry,
        on_wires=True,
    ),
    Option("timeout", "5", "Seconds for one try. A late result is thrown away.", positive_number),
    Option(
        "cache",
        "True",
        "Stores each result on disk, and answers the same call from there until the function or "
        'what it reads changes. With a version, as in `cache="v2"`, results last until that text '
        "changes.",
        _cache,
    ),
    Option(
        "once",
        '"id"',
        "A key: a field name, a function or an expression. Work whose key has succeeded is not "
        "done again, and its earlier result goes on.",
        key_reader,
    ),
    Option("rate", "20", "Tries a second, over all workers together.", positive_number),
    Option(
        "map",
        '{"id": "{{$.id}}"}',
        "A template or a function that builds the input from the arriving message.",
        function_or_template,
        on_wires=True,
    ),
    Option(
        "into",
        '"label"',
        'Sends a copy of the arriving dict with the step\'s result in this field. With `into="*"`, '
        "each field of the result goes beside the dict's own.",
        _name,
    ),
    Option(
        "batch",
        "64",
        "Calls the function with a list of up to that many inputs, and gives each item its own "
        "result from the list that it returns.",
        _size,
    ),
    Option("schema", "Order", "Validates the input against a type.", Validator),
    Option("keep", "True", "Keeps this step's messages for `run.outputs`.", _flag),
    Option(
        "executor",
        '"process"',
        'Where the function runs: `"process"`, any `concurrent.futures.Executor`, or a Dask '
        "client.",
        _executor,
    ),
    Option("module", '"geo"', "Runs the step on the workers of that module.", _name),
)
OPTIONS = {option.name: option for option in _ROWS}


def check_options(values: Mapping[str, Any], *, on_wire: bool = False) -> dict[str, Any]:
    """*values* as the engine uses them. None stands for an option that is not set."""
    allowed = [option.name for option in _ROWS if option.on_wires or not on_wire]
    prepared = {}
    for name, value in values.items():
        if name not in allowed:
            hint = suggest(name, allowed) or f" The options are: {', '.join(allowed)}."
            raise ArgumentError(
                f"a {'wire' if on_wire else 'step'} has no option {name!r}.{hint}", name
            )
        if value is None or (name == "cache" and value is False):
            continue
        try:
            prepared[name] = OPTIONS[name].prepare(value)
        except (TypeError, ValueError) as error:
            raise ArgumentError(
                f"{name}: {error}. For example: {name}={OPTIONS[name].example}", name
            ) from error
    return prepared
