"""What a class of the user's own consists of."""

from __future__ import annotations

import dataclasses
import enum
import sys
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

from flownb.identity.libraries import is_users_class

# Python and pydantic keep these for themselves, and some fill up as the class is used.
_BOOKKEEPING = frozenset(
    {"__module__", "__qualname__", "__dict__", "__weakref__", "__slotnames__", "__firstlineno__"}
    | {"__static_attributes__", "__abstractmethods__", "_abc_impl", "__signature__"}
    | {"__annotate_func__", "__annotations_cache__", "__annotations__", "__class_vars__"}
    | {"__dataclass_fields__", "__dataclass_params__", "model_fields", "model_computed_fields"}
)


def members_of(kind: Any) -> dict[str, Any]:
    """Its methods and attributes, and its fields with their types and descriptions."""
    members = {
        name: each
        for name, each in vars(kind).items()
        if name not in _BOOKKEEPING
        and not name.startswith("__pydantic")
        and not isinstance(each, MemberDescriptorType | GetSetDescriptorType)
    }
    if issubclass(kind, enum.Enum):
        members = {name: each for name, each in members.items() if not _is_enums_own(name)}
        return members | {name: each.value for name, each in kind.__members__.items()}
    model = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    if model is not None and issubclass(kind, model):
        kind.model_rebuild(raise_errors=False)  # a type that was named before it was defined
        fields = {
            name: (each.annotation, each.default_factory, list(each.__repr_args__()))
            for name, each in kind.model_fields.items()
        }
        return members | {"__fields__": fields}
    if dataclasses.is_dataclass(kind):
        members["__fields__"] = [
            (each.name, each.default_factory, dict(each.metadata))
            for each in dataclasses.fields(kind)
        ]
    return members | {"__annotations__": _annotations_of(kind)}


def is_called_by_python(kind: type, method: str) -> bool:
    """Or by a library whose class it derives from; either way, with no mention of its name."""
    if method in ("__init__", "__post_init__", "__repr__", "__eq__"):
        return False
    inherited = any(hasattr(base, method) for base in kind.__mro__ if not is_users_class(base))
    return inherited or method.startswith("__")


def _is_enums_own(name: str) -> bool:
    return name.startswith("_") and name.endswith("_") and not name.endswith("__")


def _annotations_of(kind: type) -> dict[str, Any]:
    try:
        return dict(kind.__annotations__)
    except (NameError, AttributeError):
        return {}
