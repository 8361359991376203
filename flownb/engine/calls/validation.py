"""Validates a message on its way into a step."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import typing
from collections.abc import Callable, Iterator, Mapping
from types import NoneType, UnionType
from typing import Any

from flownb.engine.values.models import is_model, is_validation_error

MAX_PROBLEMS_SHOWN = 5


class Validator:
    """Checks against any type that pydantic knows. ``check`` returns the validated value."""

    check: Callable[[Any], Any]

    def __init__(self, schema: Any) -> None:
        self.schema, check = schema, self._checker(schema)
        names = tuple(dict.fromkeys(_names_that_allow_none(schema)))
        self.check = _with_none_for_nan(check, names) if names else check

    @staticmethod
    def _checker(schema: Any) -> Callable[[Any], Any]:
        if is_model(schema):
            schema.model_rebuild(raise_errors=False)
            validate = schema.__pydantic_validator__.validate_python
            # pydantic would run an instance's "after" validators a second time.
            return lambda message: message if type(message) is schema else validate(message)
        from pydantic import ConfigDict, PydanticUserError, TypeAdapter

        if not callable(schema) and not hasattr(schema, "__args__"):
            raise TypeError(f"needs a type, not {schema!r}")
        try:
            adapter = TypeAdapter(schema)
        except PydanticUserError:  # a class of the user's, which is checked with isinstance
            adapter = TypeAdapter(schema, config=ConfigDict(arbitrary_types_allowed=True))
        validate = adapter.validator.validate_python
        element = typing.get_args(schema)[:1] if typing.get_origin(schema) is list else ()
        if element and is_model(element[0]):
            valid = set(element)
            return lambda message: (
                message
                if type(message) is list and valid.issuperset(map(type, message))
                else validate(message)
            )
        return validate


def _names_that_allow_none(schema: Any) -> Iterator[str]:
    """Of the fields of a model, a dataclass or a TypedDict, also in a list or a union."""
    for inner in typing.get_args(schema):
        yield from _names_that_allow_none(inner)
    if not isinstance(schema, type):
        return
    if is_model(schema):
        for name, field in schema.model_fields.items():
            if _allows_none(field.annotation):
                alias = field.validation_alias
                choices = getattr(alias, "choices", [alias])
                yield from (name, *(each for each in choices if isinstance(each, str)))
    elif dataclasses.is_dataclass(schema) or issubclass(schema, dict):
        with contextlib.suppress(NameError):  # pydantic has ways of its own to find a name
            hints = typing.get_type_hints(schema)
            yield from (name for name, hint in hints.items() if _allows_none(hint))


def _allows_none(hint: Any) -> bool:
    return typing.get_origin(hint) in (typing.Union, UnionType) and NoneType in hint.__args__


def _with_none_for_nan(check: Callable[[Any], Any], names: tuple[str, ...]) -> Callable[[Any], Any]:
    def cleaned(message: Any) -> Any:
        if type(message) is dict:
            for name in names:
                if isinstance(value := message.get(name), float) and value != value:
                    message = {**message, name: None}
        elif type(message) is list and message and type(message[0]) is dict:
            return list(map(cleaned, message))
        return message

    return lambda message: check(cleaned(message))


def describe(error: BaseException) -> str:
    """The error's message; for invalid input, each field with its reason, on one line."""
    if not is_validation_error(error):
        try:
            return str(error).encode(errors="backslashreplace").decode()
        except Exception:
            return f"<a {type(error).__name__} that cannot be printed>"
    problems = list(map(_problem, error.errors(include_url=False)))
    more = len(problems) - MAX_PROBLEMS_SHOWN
    shown = "; ".join(problems[:MAX_PROBLEMS_SHOWN]) + (f"; and {more} more" if more > 0 else "")
    return f"not a valid {error.title}: {shown}"


def _problem(problem: Mapping[str, Any]) -> str:
    field = ".".join(map(str, problem["loc"])) or "the message"
    # Only the type of what came, since the value may be a credential.
    came = "None" if problem["input"] is None else type(problem["input"]).__name__
    wrong_type = problem["type"].endswith("_type")
    return f"{field}: {problem['msg']}" + (f", not {came}" if wrong_type else "")


_validator = functools.lru_cache(maxsize=256)(Validator)


def validator_for(schema: Any) -> Validator:
    try:
        return _validator(schema)
    except TypeError:  # an annotation that cannot be hashed
        return Validator(schema)
