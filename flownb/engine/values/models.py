"""Knows pydantic's objects without importing it: until something has, none can exist."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, TypeGuard

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError


def is_model(value: Any) -> TypeGuard[type[BaseModel]]:
    return isinstance(value, type) and issubclass(value, _loaded("pydantic.main", "BaseModel"))


def is_model_instance(value: Any) -> TypeGuard[BaseModel]:
    return isinstance(value, _loaded("pydantic.main", "BaseModel"))


def is_validation_error(error: BaseException) -> TypeGuard[ValidationError]:
    return isinstance(error, _loaded("pydantic_core", "ValidationError"))


def _loaded(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, ())
